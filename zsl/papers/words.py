"""Word vectors, from a GloVe file or from a pretrained model's embedding table."""

import logging
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag

from features.errors import ZslError
from zsl.options import absolute
from zsl.papers.options import ReproduceOptions

log = logging.getLogger("zsl")

PADDING = 0


class Vocabulary:
    """Numbers words as they come, from 1."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def encode(self, words: Iterable[str], length: int) -> list[int]:
        """The first `length` words' numbers, padded to that length."""
        numbers = [self.numbers.setdefault(word.lower(), len(self.numbers) + 1) for word in list(words)[:length]]
        return numbers + [PADDING] * (length - len(numbers))

    def vectors(self, width: int, options: ReproduceOptions) -> Tensor:
        """(1 + n_word, width); a GloVe file keeps its own width. Zero for padding and for unknown words.

        A word's vector does not depend on the other words, so nothing is learnt from the test set's.
        """
        words = list(self.numbers)
        table = _glove(absolute(options.glove), words) if options.glove else _lent(options.word_model, words, width)
        return torch.cat([torch.zeros_like(table[:1]), table])


class FrozenWords(nn.Module):
    """From words' numbers (...) to their vectors (..., width), which are not in checkpoints."""

    vectors: Tensor

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors, persistent=False)

    def forward(self, words: Tensor) -> Tensor:
        return embedding(words, self.vectors)


def _glove(path: Path, words: list[str]) -> Tensor:
    remedy = "Give `--glove` a text file with a word and its numbers on each line, such as glove.6B.50d.txt."
    if not path.is_file():
        raise ZslError(f"{path} is not a file. {remedy}")
    rows, width = {word: row for row, word in enumerate(words)}, 0
    found: dict[int, Tensor] = {}
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as lines:
        for number, line in enumerate(lines, 1):
            width = width or line.strip().count(" ")
            if line.partition(" ")[0] not in rows:
                continue
            # A few of GloVe's own words hold spaces.
            word, *values = line.rstrip().rsplit(" ", width)
            try:
                vector = torch.tensor([float(value) for value in values]).view(width or -2)
            except (ValueError, RuntimeError):
                vector = torch.tensor(torch.nan)
            if not vector.isfinite().all():
                raise ZslError(f"{path}, line {number}: this is not a word and {width} numbers. {remedy}")
            if word in rows:
                found[rows[word]] = vector
    if not found:
        raise ZslError(f"{path} has none of the data set's words. {remedy}")
    log.info("%s has %d of the %d words.", path, len(found), len(words))
    return torch.zeros(len(words), width).index_copy(0, torch.tensor(list(found)), torch.stack(list(found.values())))


def _lent(name: str, words: list[str], width: int) -> Tensor:
    """The mean of each word's pieces, along the main axes of the model's whole table, at about GloVe's scale."""
    from transformers import AutoModel, AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise ZslError(
            f'The model "{name}" cannot be loaded ({type(error).__name__}). Check the name and the connection, give '
            "`--word-model` a folder that holds the model, or give `--glove` a file."
        ) from error
    table = model.get_input_embeddings().weight.detach().double()
    table = table - table.mean(0)
    axes = torch.linalg.eigh(table.T @ table).eigenvectors[:, -width:]
    table = table @ (axes * axes.sum(0).sign())  # An axis's sign is otherwise up to the library.
    # Rounded, so that the last bits, which vary with the number of threads, do not disown a checkpoint.
    table = (table * 0.5 / table.std()).half().float()
    pieces = tokenizer(words, add_special_tokens=False)["input_ids"]
    sizes = torch.tensor([len(each) for each in pieces])
    return embedding_bag(torch.tensor([piece for each in pieces for piece in each]), table, sizes.cumsum(0) - sizes)
