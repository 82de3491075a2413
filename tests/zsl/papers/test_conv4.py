"""The fast image networks against the plain ones that the papers describe."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from zsl.heads import Task
from zsl.papers.conv4 import Conv4, FirstBlock, MapRelationHead, image_learner


@pytest.mark.parametrize(("channels", "padding"), [(1, 1), (3, 0)])
def test_the_first_block_is_convolution_batch_norm_relu_and_pooling(channels, padding):
    torch.manual_seed(0)
    fast = FirstBlock(channels, padding).double()
    convolve, norm = nn.Conv2d(channels, 64, 3, padding=padding, bias=False), nn.BatchNorm2d(64)
    plain = nn.Sequential(convolve, norm, nn.ReLU(), nn.MaxPool2d(2)).double()
    pairs = [(fast.filters, convolve.weight), (fast.gain, norm.weight), (fast.bias, norm.bias)]
    for ours, theirs in pairs:
        theirs.data = ours.data.normal_().clone()
    images, weights = torch.rand(25, channels, 28, 28).double(), torch.randn(25, 64, 1, 1)
    outputs = [block(images) for block in (fast, plain)]
    assert_close(*outputs)
    sum((output * weights).sum() for output in outputs).backward()
    for ours, theirs in pairs:
        assert_close(ours.grad, theirs.grad)
    assert_close(fast.eval()(images), plain.eval()(images), rtol=1e-3, atol=1e-3)


def test_the_widths_are_the_papers():
    drawings, photos = torch.zeros(2, 1, 28, 28, dtype=torch.uint8), torch.zeros(2, 3, 84, 84, dtype=torch.uint8)
    assert Conv4(1)(drawings).shape == (2, 64) and Conv4(3)(photos).shape == (2, 1600)
    assert Conv4(1, keep_maps=True)(drawings).shape == (2, 64 * 5 * 5)


def test_the_relation_module_reads_the_joined_maps():
    torch.manual_seed(0)
    head = MapRelationHead(5).eval()
    support, queries = torch.randn(2, 3, 2, 64, 5, 5), torch.randn(2, 4, 64, 5, 5)
    scores = head(Task(3, support.view(2, 6, -1), torch.arange(3).repeat_interleave(2), queries.flatten(2)))
    filters = torch.cat([head.of_class.weight, head.of_query.weight], 1)
    for episode, query, way in torch.cartesian_prod(*map(torch.arange, scores.shape)):
        joined = torch.cat([support[episode, way].mean(0), queries[episode, query]])[None]
        assert_close(scores[episode, query, way], head.compare(torch.conv2d(joined, filters, padding=1))[0, 0])


@pytest.mark.parametrize("head", ["prototype", "relation"])
def test_scoring_uses_no_statistics_of_the_batch(head):
    torch.manual_seed(0)
    learner, images = image_learner(head, 1, 28).train(), torch.randint(256, (8, 1, 28, 28), dtype=torch.uint8)
    together = learner.embed(images)
    assert_close(together[:1], learner.embed(images[:1]))
    scores = [learner.head(Task(2, together[None, :2], torch.arange(2), together[None, 2:end])) for end in (3, 8)]
    assert_close(scores[0], scores[1][:, :1])
