"""Each learned head against a naive version of its paper's formulas, and what all heads must hold to."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional
from torch.testing import assert_close

from zsl.heads import Task, head_named, parts
from zsl.registry import HEADS

NAMES = [name for name in HEADS if name != "prototype+attributes"]
DIM = 6
sizes, seeds = st.integers(1, 7), st.integers(0, 1000)
few = settings(max_examples=8)


def shaken(name, seed):
    """A head in which no weight is still at a special value that could hide a mistake."""
    torch.manual_seed(seed)
    head = head_named(name, DIM).double().eval().requires_grad_(False)
    for weights in head.parameters():
        weights += (0.05 if weights.ndim else 0.005) * torch.randn_like(weights)
    return head


def random_task(n_way, n_shot, n_episode=2, n_query=3):
    support, queries = (0.4 * torch.randn(n_episode, n, DIM).double() for n in (n_way * n_shot, n_query))
    return Task(n_way, support, torch.arange(n_way).repeat_interleave(n_shot), queries)


def one_by_one(task, score):
    """score: from one query and one class's examples."""
    scores = [
        [[float(score(query, support[task.support_labels == k])) for k in range(task.n_way)] for query in queries]
        for support, queries in zip(task.support, task.queries, strict=True)
    ]
    return torch.tensor(scores, dtype=torch.float64)


def unit(vector):
    return vector / vector.norm()


def votes(head, query, support, labels):
    attention = head.sharpen(torch.stack([unit(query) @ unit(example) for example in support])).softmax(0)
    return torch.stack([attention[labels == k].sum() for k in labels.unique()])


@few
@given(sizes, seeds)
def test_matching_sums_the_attention_of_each_class(n_shot, seed):
    head, task = shaken("matching", seed), random_task(3, n_shot)
    expected = votes(head, task.queries[1, 2], task.support[1], task.support_labels)
    assert_close(head.probabilities(head(task))[1, 2], expected)


@few
@given(sizes, seeds)
def test_full_context_follows_the_paper(n_shot, seed):
    head, task = shaken("matching-fce", seed), random_task(3, n_shot)
    pairs = sorted(zip(map(unit, task.support[1]), task.support_labels, strict=True), key=lambda p: p[0] @ head.order)
    support, labels = map(torch.stack, zip(*pairs, strict=True))
    support = support + head.from_support(head.support_lstm(support)[0])
    query = current = unit(task.queries[1, 2])
    state = None
    for _ in range(3):
        read = head.sharpen(support @ current).softmax(0) @ support
        state = head.query_cell(torch.cat([query, read]), state)
        current = query + head.from_query(state[0])
    assert_close(head.probabilities(head(task))[1, 2], votes(head, current, support, labels))


@few
@given(sizes, seeds)
def test_relation_is_an_mlp_over_the_joined_pair(n_shot, seed):
    head, task = shaken("relation", seed), random_task(3, n_shot)
    first = torch.cat([head.of_class.weight, head.of_query.weight], 1)

    def score(query, examples):
        hidden = (first @ torch.cat([unit(examples.sum(0)), unit(query)]) + head.of_class.bias).relu()
        return head.sharpen(head.output(hidden))

    assert_close(head(task), one_by_one(task, score))


@pytest.mark.parametrize(
    ("name", "instance", "feature"), [("hatt", 1, 1), ("hatt-instance", 1, 0), ("hatt-feature", 0, 1)]
)
@few
@given(seeds)
def test_hatt_follows_the_paper_at_five_shots(name, instance, feature, seed):
    head, task = shaken(name, seed), random_task(3, 5)

    def score(query, examples):
        query, examples = head.amplify(query), head.amplify(examples)
        prototype, weights = examples.mean(0), 1
        if instance:
            alpha = torch.stack([(head.key(x) * head.key(query)).tanh().sum() for x in examples]).softmax(0)
            prototype = sum(share * x for share, x in zip(alpha, examples, strict=True))
        if feature:
            weights = examples[None]
            layers = [each for each in head.modules() if isinstance(each, torch.nn.Conv2d)]
            for layer, padding in zip(layers, (2, 2, 0), strict=True):
                weights = functional.conv2d(weights, layer.weight, layer.bias, padding=(padding, 0)).relu()
        return -(weights * (prototype - query) ** 2).sum()

    assert_close(head(task), one_by_one(task, score))


@few
@given(sizes, seeds)
def test_induction_follows_the_paper(n_shot, seed):
    head, task = shaken("induction", seed), random_task(3, n_shot)

    def squash(vector):
        return (vector @ vector) / (1 + vector @ vector) * unit(vector)

    def score(query, examples):
        capsules = torch.stack([squash(head.transform(unit(example))) for example in examples])
        logits = torch.zeros(n_shot, dtype=torch.float64)
        for _ in range(3):
            vector = squash(logits.softmax(0) @ capsules)
            logits += capsules @ vector
        relations = torch.stack([vector @ matrix @ unit(query) for matrix in head.slices.unbind(1)])
        return head.sharpen(head.output(relations.relu()))

    assert_close(head(task), one_by_one(task, score))


@pytest.mark.parametrize("name", ["relation", "induction"])
def test_squared_error_heads(name):
    head, wanted = head_named(name, DIM), torch.tensor([[[0.8, 0.4], [0.1, 0.3]]])
    assert head.loss(wanted.logit(), torch.tensor([0, 1])).item() == pytest.approx((0.04 + 0.16 + 0.01 + 0.49) / 4)
    assert_close(head.probabilities(wanted.logit()), torch.tensor([[[2 / 3, 1 / 3], [1 / 4, 3 / 4]]]))


@pytest.mark.parametrize("name", NAMES)
@few
@given(sizes, sizes, seeds)
def test_the_order_of_the_classes_says_nothing(name, n_way, n_shot, seed):
    head, task = shaken(name, seed), random_task(n_way, n_shot)
    order = torch.randperm(n_way)
    scores = head(task)
    assert scores.shape == (2, 3, n_way) and scores.isfinite().all()
    assert_close(head(replace(task, support=task.by_class[:, order].flatten(1, 2))), scores[..., order])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("n_shot", [1, 4, 23])
def test_a_score_depends_on_no_other_query_or_episode_nor_on_the_chunks(name, n_shot, monkeypatch):
    head, task = shaken(name, 0), random_task(3, n_shot)
    scores = head(task)
    assert_close(head(replace(task, support=task.support[1:], queries=task.queries[1:, 2:])), scores[1:, 2:])
    monkeypatch.setattr(parts, "NUMBERS_PER_CHUNK", 1)
    assert_close(head(task), scores)


@pytest.mark.parametrize("name", NAMES)
def test_hundreds_of_classes_fit_in_bounded_memory(name):
    class Largest(torch.overrides.TorchFunctionMode):
        size = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    head, task = shaken(name, 0), random_task(400, 5, n_episode=1, n_query=1200)
    with Largest() as largest:
        scores = head(task)
    assert scores.numel() <= largest.size <= parts.NUMBERS_PER_CHUNK


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_a_gpu_gives_the_same_scores(name):
    head, task = shaken(name, 0), random_task(3, 5)
    moved = Task(3, task.support.cuda(), task.support_labels.cuda(), task.queries.cuda())
    assert_close(head(task), head.cuda()(moved).cpu())
