"""Small catalogues and backbones that the tests and the fault script make for themselves."""

import csv
import io
import itertools
import json
import logging
import os
import socket
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[1]
CUB = ROOT.parent / "shared/data/cub"
BIN = Path(sys.executable).parent


class World:
    """Classes whose features follow from their attributes, so that zero-shot learning can succeed."""

    def __init__(self, folder, n_class=30, n_unseen=6, n_photo=25, n_attribute=6, dim=24, names=(), blur=1, quirk=0):
        """blur: how much photos of one class differ. quirk: how much of a class its attributes leave out."""
        self.blur = blur
        self.folder, self.chance = Path(folder), np.random.default_rng(0)
        self.names = [*names, *(f"Class {number:04}" for number in range(len(names), n_class))]
        self.unseen = self.names[:n_unseen]
        self.columns = [f"trait {letter}" for letter in "abcdefghijklmnop"[:n_attribute]]
        self.attributes = self.chance.uniform(0, 100, (n_class, n_attribute)).round(1)
        self.mixing = self.chance.normal(size=(n_attribute, dim)) / 30
        self.labels = np.repeat(np.arange(n_class), n_photo)
        self.ids = [f"{self.names[label]}/{row:05}.jpg" for row, label in enumerate(self.labels)]
        self.features = self.draw(self.attributes[self.labels])
        self.features += quirk * self.chance.normal(size=(n_class, dim))[self.labels]
        self.table = self.write_table("table.parquet")
        self.sheet = write_csv(self.folder / "sheet.csv", self.rows())
        self.split = self.folder / "unseen.txt"
        self.split.write_text("\n".join(self.unseen))
        self.workspace = self.folder / "workspace"

    def draw(self, attributes):
        centres = np.asarray(attributes) @ self.mixing
        return (centres + self.blur * self.chance.normal(size=centres.shape)).astype(np.float32)

    def rows(self):
        return [["class", *self.columns], *([n, *a] for n, a in zip(self.names, self.attributes.tolist(), strict=True))]

    def write_table(self, name, rows=slice(None), features=None):
        ids, labels = np.array(self.ids)[rows], np.array(self.names)[self.labels][rows]
        return write_features(self.folder / name, ids, labels, (self.features if features is None else features)[rows])

    def options(self, **changes):
        return {"data": self.table, "attributes": self.sheet, "workspace": self.workspace} | changes


class Small(World):
    def __init__(self, folder, **changes):
        Path(folder).mkdir(exist_ok=True)
        super().__init__(Path(folder).resolve(), **{"n_class": 8, "n_unseen": 2, "n_photo": 6, "dim": 8} | changes)

    def train(self, **changes):
        import zsl

        return zsl.train(**self.options(**{"encoder": "eszsl", "workspace": "workspace"} | changes))

    def photos(self, *classes, offset=0):
        """Three new ones of each."""
        ids, labels = [f"{name}-{number}" for name in classes for number in range(3)], np.repeat(classes, 3)
        return write_features(f"{classes[0]}.parquet", ids, labels, self.draw(self.attributes[[0] * len(ids)]) + offset)


def counts(model):
    return {row["class_name"]: row["n_photos"] for row in model.prototypes().to_pylist()}


def decisions(labels):
    """labels: by id."""
    return pa.table({"id": list(labels), "label": list(labels.values())})


def decide_at_the_desk(id, label):
    """As the page does, without a server."""
    import zsl
    from zsl.labelling.desk import Asked, Desk
    from zsl.labelling.known import Known

    Desk(Known(zsl.load()._loaded.labelled)).decide([Asked(id, label)])


@contextmanager
def standing_in_for_the_inbox(photos):
    """photos: gives the `PhotoSet` that takes the place of the inbox's stored vectors."""
    from zsl.storage.inbox import Inbox
    from zsl.storage.workspace import Workspace

    with (
        patch.object(Inbox, "of", return_value=Inbox(Workspace(), Path("inbox"))),
        patch.object(Inbox, "photos", side_effect=lambda models: photos()),
    ):
        yield


def write_features(path, ids, labels, features):
    pq.write_table(pa.table({"id": list(ids), "label": list(labels), "embedding": list(features)}), path)
    return path


def write_csv(path, rows, encoding="utf-8", **dialect):
    with Path(path).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return Path(path)


def write_tiny_backbone(folder, seed=0, dim=32, crop=28):
    """A DINOv2 of one block with random weights: the real code, in milliseconds."""
    chance, folder = np.random.default_rng(seed), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    shapes = {
        "embeddings.cls_token": (1, 1, dim),
        "embeddings.mask_token": (1, dim),
        "embeddings.position_embeddings": (1, 10, dim),
    }
    layers = {"embeddings.patch_embeddings.projection": (dim, 3, 14, 14), "layernorm": (dim,)}
    block = {f"attention.attention.{part}": (dim, dim) for part in ("query", "key", "value")}
    block |= {"attention.output.dense": (dim, dim), "norm1": (dim,), "norm2": (dim,)}
    block |= {"mlp.fc1": (4 * dim, dim), "mlp.fc2": (dim, 4 * dim)}
    for name, shape in (layers | {f"encoder.layer.0.{part}": shape for part, shape in block.items()}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    shapes |= {f"encoder.layer.0.layer_scale{number}.lambda1": (dim,) for number in (1, 2)}
    weights = {name: chance.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}
    weights = {name: value + (value.ndim == 1 and "bias" not in name) for name, value in weights.items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    config = {"model_type": "dinov2", "hidden_size": dim, "num_hidden_layers": 1, "num_attention_heads": 2}
    config |= {"patch_size": 14, "image_size": 42, "layer_norm_eps": 1e-6}
    (folder / "config.json").write_text(json.dumps(config))
    steps = dict.fromkeys(["do_resize", "do_center_crop", "do_rescale", "do_normalize"], True)
    steps |= {"size": {"shortest_edge": crop + 4}, "crop_size": {"height": crop, "width": crop}, "resample": 3}
    steps |= {"image_mean": [0.5] * 3, "image_std": [0.25] * 3, "image_processor_type": "BitImageProcessor"}
    (folder / "preprocessor_config.json").write_text(json.dumps(steps))
    return folder


def write_tiny_vlm(folder, seed=0, dim=16):
    """A SigLIP of one block per tower with random weights, which reads letters and sees 32 × 32 pixels."""
    from tokenizers import Tokenizer, models, processors

    chance, folder = np.random.default_rng(seed), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    vocabulary = {token: id for id, token in enumerate(["<pad>", "<eos>", "<unk>", *map(chr, range(32, 127))])}
    mlp = {"mlp.fc1": (2 * dim, dim), "mlp.fc2": (dim, 2 * dim)}
    block = mlp | {f"self_attn.{part}_proj": (dim, dim) for part in ("q", "k", "v", "out")}
    block |= {"layer_norm1": (dim,), "layer_norm2": (dim,)}
    pool = mlp | {"attention.out_proj": (dim, dim), "layernorm": (dim,)}
    layers = {f"vision_model.head.{part}": shape for part, shape in pool.items()}
    for tower in ("vision_model", "text_model"):
        layers |= {f"{tower}.encoder.layers.0.{part}": shape for part, shape in block.items()}
    layers |= {"vision_model.embeddings.patch_embedding": (dim, 3, 16, 16), "vision_model.post_layernorm": (dim,)}
    layers |= {"text_model.final_layer_norm": (dim,), "text_model.head": (dim, dim)}
    shapes = {
        "logit_scale": (1,),
        "logit_bias": (1,),
        "vision_model.embeddings.position_embedding.weight": (4, dim),
        "vision_model.head.probe": (1, 1, dim),
        "vision_model.head.attention.in_proj_weight": (3 * dim, dim),
        "vision_model.head.attention.in_proj_bias": (3 * dim,),
        "text_model.embeddings.token_embedding.weight": (len(vocabulary), dim),
        "text_model.embeddings.position_embedding.weight": (64, dim),
    }
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    weights = {name: chance.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    weights = {name: value + ("norm" in name and "bias" not in name) for name, value in weights.items()}
    # Otherwise the padding would drown the letters, and all texts would get much the same vector.
    weights["text_model.embeddings.token_embedding.weight"][1:] *= 10
    weights["text_model.encoder.layers.0.self_attn.k_proj.weight"] *= 4
    save_file(weights, folder / "model.safetensors", {"format": "pt"})

    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    tokenizer.post_processor = processors.TemplateProcessing("$A <eos>", special_tokens=[("<eos>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    sizes = {"hidden_size": dim, "intermediate_size": 2 * dim, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = sizes | {"vocab_size": len(vocabulary), "bos_token_id": None, "eos_token_id": 1, "pad_token_id": 0}
    steps = dict.fromkeys(["do_resize", "do_rescale", "do_normalize"], True)
    steps |= {"size": {"height": 32, "width": 32}, "resample": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    for name, settings in {
        "config": {"model_type": "siglip", "text_config": text, "vision_config": sizes | {"image_size": 32}},
        "preprocessor_config": steps | {"image_processor_type": "SiglipImageProcessor"},
        "tokenizer_config": {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<pad>"},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(settings))
    return folder


def write_photo(path, colour, seed):
    pixels = np.random.default_rng(seed).normal(colour, 12, (40, 48, 3)).clip(0, 255).astype(np.uint8)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return Path(path)


def write_paints(folder, n_class=10, n_photo=6, n_unseen=2):
    """Photos of paints, and a sheet of their colours. The last paints have no photos."""
    colours = np.random.default_rng(1).integers(30, 226, (n_class, 3)).tolist()
    paints = {f"Paint {number}": colour for number, colour in enumerate(colours)}
    for number, (name, colour) in enumerate(list(paints.items())[: n_class - n_unseen]):
        for photo in range(n_photo):
            write_photo(Path(folder, "photos", name, f"{photo}.png"), colour, [number, photo])
    write_csv(Path(folder, "paints.csv"), [["class", "red", "green", "blue"], *([n, *c] for n, c in paints.items())])
    return paints


def cli(*arguments, encoding="utf-8"):
    """A `zsl` command line in this process: its `returncode`, `stdout` and `stderr`. A traceback is raised instead.

    Not for `run`, `demo` or `serve` once their data is accepted: they set up Prefect for the whole process.
    """
    from flows.cli import main

    out, err = io.TextIOWrapper(io.BytesIO(), encoding), io.StringIO()
    line, log, code = ["zsl", *map(str, arguments)], logging.getLogger("zsl"), 0
    level = log.level
    with patch("sys.argv", line), patch.multiple(log, handlers=[], propagate=True):
        try:
            with redirect_stdout(out), redirect_stderr(err):
                main()
        except SystemExit as ending:
            code = ending.code or 0
        finally:
            log.setLevel(level)
    if isinstance(code, str):  # as the interpreter does
        print(code, file=err)
        code = 1
    out.seek(0)
    return subprocess.CompletedProcess(line, code, out.read(), err.getvalue())


def cli_json(*arguments):
    return _printed_json(cli(*arguments, "--json"))


def run(program, *arguments, env=None, **options):
    """In a process of its own, which costs seconds of imports. Prefer `cli`."""
    command = [BIN / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=400, **options)


def zsl_json(*arguments, **options):
    return _printed_json(run("zsl", *arguments, "--json", **options))


def _printed_json(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@contextmanager
def refusing_address():
    """The address of a port that this process holds and does not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def killed_at(step, act):
    """Run `act` in a process that dies before its `step`th change of a file's name. Returns whether it got there."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, 9)
        return status == 9

    def counted(change):
        def call(*arguments, **options):
            if next(steps) == step:
                os._exit(9)
            return change(*arguments, **options)

        return call

    steps = itertools.count(1)
    os.replace, os.rename, os.unlink = map(counted, (os.replace, os.rename, os.unlink))
    try:
        act()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def wait_for(condition, seconds=120, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(pause)
    return result


def embedding(backbone, precision, device, *others):
    """A function from photos to their vectors, both models' side by side, or to the reason why one has none."""
    from features.embed import PhotoModels

    class Joined(PhotoModels):
        def __call__(self, photos):
            return [each if isinstance(each, str) else np.concatenate(each) for each in super().__call__(photos)]

    return Joined(backbone, precision, device, *others)


def read_store(folder):
    """Each id's vector, read as an outside program would."""
    import h5py

    vectors = {}
    for shard in json.loads(Path(folder, "manifest.json").read_text())["shards"]:
        with h5py.File(Path(folder, shard["file"])) as file:
            for id, vector in zip(file["ids"].asstr()[:], file["features"][:], strict=True):
                assert id not in vectors
                vectors[id] = vector
    return vectors


def prototypes_of(model):
    """Names, and each class's prototype followed by its bias."""
    rows = model.prototypes().to_pylist()
    return [row["class_name"] for row in rows], np.array([[*row["prototype"], row["bias"]] for row in rows])
