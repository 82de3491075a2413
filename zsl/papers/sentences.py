"""The sentence encoders of the HATT and Induction papers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from zsl.papers.words import PADDING

CNN_WORD_DROPOUT, LSTM_WORD_DROPOUT = 0.2, 0.1
WINDOW, OFFSET_WIDTH = 3, 5
SPAN_LENGTH = 6.0  # of a span's vector, at which it weighs about as much as the filters
REVIEWS_PER_GROUP = 11


def with_words_dropped(words: Tensor, share: float) -> Tensor:
    return words * (torch.rand(words.shape, device=words.device) >= share)


class PositionCnn(nn.Module):
    """A convolution over the words and their offsets from two entities, then the maximum over the sentence.

    The paper's encoder ends there, as this one does with `span_dim=0`. The filters keep only what tells the training
    relations apart, so the mean words of each entity, and of the span between them, pass by them.
    """

    def __init__(
        self, table: nn.Module, width: int, length: int, n_filter: int = 230, span_dim: int = 128, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.table, self.length, self.dim = table, length, n_filter + 3 * span_dim
        self.from_head, self.from_tail = (nn.Embedding(2 * length + 1, OFFSET_WIDTH) for _ in range(2))
        self.drop = nn.Dropout(dropout)
        # Two layers, so that no gradient is computed for frozen words.
        self.of_words = nn.Linear(WINDOW * width, n_filter)
        self.of_offsets = nn.Linear(WINDOW * 2 * OFFSET_WIDTH, n_filter, bias=False)
        nn.init.normal_(self.of_offsets.weight, std=self.of_words.weight.std().item())
        self.of_spans = nn.ModuleList(nn.Linear(width, span_dim, bias=False) for _ in range(3 if span_dim else 0))

    def forward(self, sentences: Tensor) -> Tensor:
        """sentences: (n, 4 + length), the first places of the head and tail entities, their last, then the words.

        Returns (n, dim).
        """
        first, last, words = sentences.split([2, 2, self.length], 1)
        places = torch.arange(self.length, device=words.device)
        entities = (places >= first[..., None]) & (places <= last[..., None])
        between = (places > last.amin(1, keepdim=True)) & (places < first.amax(1, keepdim=True))
        sums = torch.cat([entities, between[:, None]], 1).float() @ self.table(words)
        spans = self.drop(SPAN_LENGTH * functional.normalize(sums, dim=-1)).unbind(1)
        passed = [layer(span) for layer, span in zip(self.of_spans, spans, strict=False)]
        return torch.cat([self._filtered(words, first, last), *passed], 1)

    def _filtered(self, words: Tensor, first: Tensor, last: Tensor) -> Tensor:
        """Only the windows around real words are computed. Returns (n, n_filter)."""
        rows, centres = (words != PADDING).nonzero().T
        places = centres[:, None] + torch.arange(WINDOW, device=words.device) - WINDOW // 2

        def windows(numbers: Tensor) -> Tensor:
            return functional.pad(numbers, (WINDOW // 2, WINDOW // 2))[rows[:, None], places + WINDOW // 2]

        vectors = self.table(windows(with_words_dropped(words, CNN_WORD_DROPOUT * self.training)))
        # A sentence loses the same dimensions of all its words.
        vectors = vectors * self.drop(vectors.new_ones(len(words), 1, vectors.shape[-1]))[rows]
        offsets = places[..., None] - places[..., None].clamp(first[rows, None], last[rows, None]) + self.length
        where = torch.cat([self.from_head(offsets[..., 0]), self.from_tail(offsets[..., 1])], -1)
        where = where * (windows(words) != PADDING)[..., None]
        maps = self.of_words(vectors.flatten(1)) + self.of_offsets(where.flatten(1))
        # The zeros take the place of a ReLU; there is one more column, so that every sentence has some.
        return maps.new_zeros(len(words), self.length + 1, maps.shape[1]).index_put((rows, centres), maps).max(1).values


class AttentiveBiLstm(nn.Module):
    """A bidirectional LSTM whose states are pooled by self-attention."""

    def __init__(self, table: nn.Module, width: int, hidden: int = 128) -> None:
        super().__init__()
        self.table, self.dim = table, 2 * hidden
        self.forwards, self.backwards = (nn.LSTM(width, hidden, batch_first=True) for _ in range(2))
        self.attend = nn.Sequential(nn.Linear(self.dim, 64, bias=False), nn.Tanh(), nn.Linear(64, 1, bias=False))

    def forward(self, words: Tensor) -> Tensor:
        """words: (n, length), each row with a word or more. Returns (n, dim)."""
        # Texts of like length go together, without their padding. Packed sequences are several times slower on a CPU.
        lengths, order = (words != PADDING).sum(1).sort(stable=True)
        groups = lengths.split(REVIEWS_PER_GROUP if words.is_cpu else len(words))
        texts = [words[rows, : each[-1]] for rows, each in zip(order.split(len(groups[0])), groups, strict=True)]
        numbers = torch.cat([each.flatten() for each in texts])
        vectors = self.table(with_words_dropped(numbers, LSTM_WORD_DROPOUT * self.training))
        parts = zip(vectors.split([each.numel() for each in texts]), groups, strict=True)
        return torch.cat([self._pooled(each.unflatten(0, (len(group), -1)), group) for each, group in parts])[
            order.argsort()
        ]

    def _pooled(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """vectors: (n, n_word, width). lengths: (n,). Returns (n, dim)."""
        rows, places = (torch.arange(size, device=vectors.device) for size in vectors.shape[:2])
        # Each text from its last word to its first, and then its padding.
        mirrored = (len(places) * rows[:, None] + (lengths[:, None] - 1 - places) % len(places)).flatten()

        def mirror(values: Tensor) -> Tensor:
            return values.flatten(end_dim=1).index_select(0, mirrored).view(values.shape)

        states = torch.cat([self.forwards(vectors)[0], mirror(self.backwards(mirror(vectors))[0])], -1)
        attention = self.attend(states)[..., 0].where(places < lengths[:, None], -torch.inf).softmax(1)
        return (attention[:, None] @ states)[:, 0]
