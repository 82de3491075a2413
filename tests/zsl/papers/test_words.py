"""Word vectors and the sentence encoders."""

import pytest
import torch
from torch import nn
from torch.nn.functional import conv1d
from torch.testing import assert_close

from features.errors import ZslError
from zsl.papers.options import ReproduceOptions
from zsl.papers.sentences import SPAN_LENGTH, AttentiveBiLstm, PositionCnn
from zsl.papers.words import PADDING, FrozenWords, Vocabulary


def vectors_of(words, width=8, **options):
    vocabulary = Vocabulary()
    numbers = vocabulary.encode(words, len(words) + 1)
    return vocabulary.vectors(width, ReproduceOptions(dataset="fewrel", **options))[numbers]


def test_glove_gives_its_vectors_and_zero_for_the_rest(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_text("the 1 2\ncat 3 4\ncat . . 9 9\ndog 5 6\n")
    assert vectors_of(["Cat", "yak", "the", "cat"], glove=path).tolist() == [[3, 4], [0, 0], [1, 2], [3, 4], [0, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "is not a file"),
        ("the 1 2\ncat 3\n", "line 2: this is not a word and 2 numbers"),
        ("cat 1 nan\n", "line 1"),
        ("cat one two\n", "line 1"),
        ("dog 1 2\n", "none of the data set's words"),
    ],
)
def test_a_bad_glove_file_is_named(content, message, tmp_path):
    if content:
        (tmp_path / "glove.txt").write_text(content)
    with pytest.raises(ZslError, match=f"glove.txt.*{message}"):
        vectors_of(["cat"], glove="glove.txt")


def test_a_model_lends_the_mean_of_a_words_pieces(tmp_path):
    from transformers import BertConfig, BertModel, BertTokenizer

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "cat", "dog", "!"]
    model = BertModel(
        BertConfig(vocab_size=8, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4)
    )
    model.save_pretrained(tmp_path)
    BertTokenizer(vocab={piece: n for n, piece in enumerate(pieces)}).save_pretrained(tmp_path)
    vectors = vectors_of(["cat", "dog", "!", "cat!"], word_model=tmp_path)
    assert_close(vectors[3], (vectors[0] + vectors[2]) / 2)
    ratios = torch.pdist(vectors[:3]) / torch.pdist(model.get_input_embeddings().weight[5:])
    assert_close(ratios, ratios.mean().expand(3), rtol=0.01, atol=0)
    assert_close(vectors_of(["dog"], word_model=tmp_path)[0], vectors[1])
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(ZslError, match="cannot be loaded"):
        vectors_of(["cat"], word_model=tmp_path)


@pytest.mark.parametrize(("head", "tail"), [((4, 5), (0, 1)), ((0, 0), (1, 1)), ((1, 1), (3, 5))])
@pytest.mark.parametrize("n_padding", [0, 3])
def test_the_cnn_is_a_convolution_beside_the_means_of_three_spans(head, tail, n_padding):
    torch.manual_seed(0)
    vectors, words, length = torch.randn(9, 4), [3, 1, 7, 2, 8, 5], 6 + n_padding
    vectors[PADDING] = 0
    network = PositionCnn(FrozenWords(vectors), 4, length).eval()

    def offset(at, span):
        return length + (at - span[0] if at < span[0] else max(0, at - span[1]))

    def convolved(layer, rows):
        return conv1d(torch.stack(rows, 1), layer.weight.unflatten(1, (3, -1)).mT, layer.bias, padding=1)

    offsets = [
        torch.cat([network.from_head.weight[offset(at, head)], network.from_tail.weight[offset(at, tail)]])
        for at in range(6)
    ]
    expected = [(convolved(network.of_words, list(vectors[words])) + convolved(network.of_offsets, offsets)).amax(1)]
    left, right = sorted([head, tail])
    spans = words[head[0] : head[1] + 1], words[tail[0] : tail[1] + 1], words[left[1] + 1 : right[0]]
    for layer, span in zip(network.of_spans, spans, strict=True):
        mean = vectors[span].mean(0)
        expected.append(layer(SPAN_LENGTH * mean / mean.norm() if span else torch.zeros(4)))
    sentence = [head[0], tail[0], head[1], tail[1], *words, *[0] * n_padding]
    other = [0, 1, 0, 1, 4, 6, *[0] * (length - 2)]
    assert_close(network(torch.tensor([other, sentence]))[1], torch.cat([expected[0].relu(), *expected[1:]]))


def test_self_attention_pools_a_bidirectional_lstm_over_each_text_alone():
    torch.manual_seed(0)
    vectors, texts = torch.randn(9, 4), [torch.randint(1, 9, [size]) for size in torch.randint(1, 12, [25])]
    network, plain = AttentiveBiLstm(FrozenWords(vectors), 4, hidden=3).eval(), nn.LSTM(4, 3, bidirectional=True)
    backwards = {f"{name}_reverse": each for name, each in network.backwards.state_dict().items()}
    plain.load_state_dict(network.forwards.state_dict() | backwards)
    first, second = network.attend.parameters()
    for text, found in zip(texts, network(nn.utils.rnn.pad_sequence(texts, batch_first=True)), strict=True):
        states = plain(vectors[text])[0]
        attention = torch.cat([second @ (first @ state).tanh() for state in states]).softmax(0)
        assert_close(found, attention @ states)
