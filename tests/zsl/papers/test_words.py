"""Word vectors and the sentence encoders."""

import pytest
import torch
from torch.testing import assert_close

from features.errors import ZslError
from zsl.papers.options import ReproduceOptions
from zsl.papers.sentences import AttentiveBiLstm, PositionCnn
from zsl.papers.words import Vocabulary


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


def test_the_cnn_takes_the_maximum_over_real_words():
    torch.manual_seed(0)
    vectors, words = torch.randn(9, 4), [3, 1, 7, 2]
    network = PositionCnn(vectors, length=6).eval()
    rows = [
        torch.cat([vectors[word], network.from_head.weight[6 + at - 2], network.from_tail.weight[6 + at]])
        for at, word in enumerate(words)
    ]
    expected = network.convolve(torch.stack(rows, 1)).amax(1).relu()
    assert_close(network(torch.tensor([[2, 0, *words, 0, 0]]))[0], expected)


def test_self_attention_pools_real_words():
    torch.manual_seed(0)
    vectors, words = torch.randn(9, 4), torch.tensor([3, 1, 7, 0, 0])
    network = AttentiveBiLstm(vectors, hidden=3).eval()
    states = network.lstm(vectors[words])[0][:3]
    first, second = network.attend.parameters()
    attention = torch.cat([second @ (first @ state).tanh() for state in states]).softmax(0)
    assert_close(network(words[None])[0], attention @ states)
