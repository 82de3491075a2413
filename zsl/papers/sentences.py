"""The sentence encoders of the HATT and Induction papers. Word vectors are frozen, and so not in checkpoints."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from zsl.papers.words import PADDING


class PositionCnn(nn.Module):
    """A convolution over the words and their offsets from two entities, then the maximum over the sentence."""

    vectors: Tensor

    def __init__(self, vectors: Tensor, length: int, dim: int = 230) -> None:
        super().__init__()
        self.length, self.dim = length, dim
        self.register_buffer("vectors", vectors, persistent=False)
        self.from_head, self.from_tail = nn.Embedding(2 * length, 5), nn.Embedding(2 * length, 5)
        self.drop = nn.Dropout1d(0.1)
        self.convolve = nn.Conv1d(vectors.shape[1] + 10, dim, 3, padding=1)

    def forward(self, sentences: Tensor) -> Tensor:
        """sentences: (n, 2 + length), the places of the head and tail entities, then the words. Returns (n, dim)."""
        words = sentences[:, 2:]
        real = (words != PADDING)[..., None]
        offsets = torch.arange(self.length, device=words.device) - sentences[:, :2, None] + self.length
        parts = [
            self.drop(embedding(words, self.vectors)),
            self.from_head(offsets[:, 0]),
            self.from_tail(offsets[:, 1]),
        ]
        maps = self.convolve((torch.cat(parts, -1) * real).mT)
        return (maps - 1e4 * ~real.mT).max(-1).values.relu()


class AttentiveBiLstm(nn.Module):
    """A bidirectional LSTM whose states are pooled by self-attention."""

    vectors: Tensor

    def __init__(self, vectors: Tensor, hidden: int = 128) -> None:
        super().__init__()
        self.dim = 2 * hidden
        self.register_buffer("vectors", vectors, persistent=False)
        self.drop = nn.Dropout1d(0.1)
        self.lstm = nn.LSTM(vectors.shape[1], hidden, batch_first=True, bidirectional=True)
        self.attend = nn.Sequential(nn.Linear(self.dim, 64, bias=False), nn.Tanh(), nn.Linear(64, 1, bias=False))

    def forward(self, words: Tensor) -> Tensor:
        """words: (n, length), each row with a word or more. Returns (n, dim)."""
        # The LSTM reads the padding too, as zeros: packed sequences are several times slower on a CPU.
        states, _ = self.lstm(self.drop(embedding(words, self.vectors)))
        attention = self.attend(states).masked_fill((words == PADDING)[..., None], -torch.inf).softmax(1)
        return (attention * states).sum(1)
