"""Matching Networks (Vinyals et al., 2016): every example votes for its class, weighted by attention."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from zsl.distances import cosine
from zsl.heads import Head, Task
from zsl.heads.parts import Scale, in_chunks
from zsl.prototypes import Distance


class MatchingHead(Head):
    """The softmax of its scores is each class's share of the attention."""

    def __init__(self, dim: int, distance: Distance = cosine, inverse_temperature: float = 15.0) -> None:
        super().__init__(dim)
        self.distance = distance
        self.sharpen = Scale(inverse_temperature)  # Bare cosines would make a flat softmax.

    def forward(self, task: Task) -> Tensor:
        def votes(queries: Tensor) -> Tensor:
            logits = -self.sharpen(self.distance(queries, task.support))
            return logits.unflatten(-1, (task.n_way, -1)).logsumexp(-1)

        return in_chunks(votes, task.queries, task.support.shape[:2].numel())


class FullContextHead(MatchingHead):
    """Matching after full context embeddings, in which each vector depends on the whole support set.

    The paper's LSTMs are as wide as the vectors. These are narrow, and reach the vectors through linear maps that
    start at zero: the cost grows only linearly with `dim`, and training starts from plain matching.
    """

    order: Tensor

    def __init__(self, dim: int, hidden: int = 32, n_read: int = 3) -> None:
        super().__init__(dim)
        self.n_read = n_read
        self.support_lstm = nn.LSTM(dim, hidden, batch_first=True, bidirectional=True)
        self.query_cell = nn.LSTMCell(2 * dim, hidden)
        self.from_support, self.from_query = nn.Linear(2 * hidden, dim, bias=False), nn.Linear(hidden, dim, bias=False)
        nn.init.zeros_(self.from_support.weight)
        nn.init.zeros_(self.from_query.weight)
        self.register_buffer("order", torch.randn(dim))

    def forward(self, task: Task) -> Tensor:
        support = self._support_in_context(normalize(task.support, dim=-1))
        queries = normalize(task.queries, dim=-1)
        queries = in_chunks(lambda chunk: self._queries_in_context(chunk, support), queries, support.shape[:2].numel())
        return super().forward(replace(task, support=support, queries=queries))

    def _support_in_context(self, support: Tensor) -> Tensor:
        """support: (n_episode, n_support, dim). Returns the same shape."""
        # The LSTM reads the examples sorted by their content, so their order cannot give the labels away.
        order = (support * self.order).sum(-1, keepdim=True).argsort(1)
        states, _ = self.support_lstm(support.take_along_dim(order, 1))
        return support + self.from_support(states.take_along_dim(order.argsort(1), 1))

    def _queries_in_context(self, queries: Tensor, support: Tensor) -> Tensor:
        """queries: (n_episode, n_query, dim). support: (n_episode, n_support, dim). Returns the queries' shape."""
        current, state = queries, None
        for _ in range(self.n_read):
            read = self.sharpen(current @ support.mT).softmax(-1) @ support
            state = self.query_cell(torch.cat([queries, read], -1).flatten(0, 1), state)
            current = queries + self.from_query(state[0]).view_as(queries)
        return current
