"""What a named class costs the text model, beside a plain loop with `transformers`.

python -m benchmarks.speed.texts [--classes 32] [--rounds 3]
"""

import argparse
from itertools import islice, product
from statistics import median

import torch
from torch.nn.functional import cosine_similarity

from benchmarks.speed.measure import Table, hardware, seconds, show
from features.backbones import find_vlm
from features.texts import embed_texts
from zsl.data.class_texts import ClassText
from zsl.options import AUTO_VLM, TrainOptions

COLOURS = ("Black", "Red", "Golden", "Grey", "White", "Olive", "Rusty", "Blue")
PARTS = ("throated", "winged", "crowned", "tailed")
BIRDS = ("Warbler", "Sparrow", "Woodpecker", "Tern", "Vireo", "Heron", "Finch", "Owl")
PROSE = "The {} is a small and restless bird of wet woods and hedges. It feeds on insects, and sings from a high perch."


def texts_of(n_class: int) -> list[str]:
    names = map(" ".join, islice(product(COLOURS, PARTS, BIRDS), n_class))
    return [text for name in names for text in ClassText(name, PROSE.format(name)).texts(TrainOptions.prompt)]


def table(n_class: int = 32, n_round: int = 3) -> Table:
    """The two take turns, with their models loaded. Neither has a cache."""
    from transformers import AutoTokenizer, SiglipTextModel

    vlm, texts, found = find_vlm(AUTO_VLM), texts_of(n_class), {}
    model, tokenizer = SiglipTextModel.from_pretrained(vlm.folder), AutoTokenizer.from_pretrained(vlm.folder)

    @torch.inference_mode()
    def plain() -> None:
        tokens = tokenizer(list(map(str.lower, texts)), padding="max_length", max_length=64, return_tensors="pt")
        found["plain"] = torch.cat([model(batch).pooler_output for batch in tokens["input_ids"].split(16)])

    def ours() -> None:
        found["ours"] = torch.tensor(embed_texts(vlm, texts, "cpu"))

    embed_texts(vlm, texts[:1], "cpu")
    rounds = [(seconds(plain), seconds(ours)) for _ in range(n_round)]
    yield ["a class's three texts", "seconds", "`transformers` in fp32", "ratio", "lowest cosine to it"]
    yield [
        "zsl",
        *(f"{median(each) / n_class:.3f}" for each in reversed([*zip(*rounds, strict=True)])),
        f"{median(own / peer for peer, own in rounds):.2f}",
        f"{cosine_similarity(found['ours'], found['plain']).min():.4f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(hardware())
    show(table(arguments.classes, arguments.rounds))
