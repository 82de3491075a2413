"""The options of `zsl reproduce`."""

from dataclasses import MISSING, dataclass

from zsl.options import DeviceOptions, WorkspaceOptions, option
from zsl.registry import HEADS, WITH_ATTRIBUTES

DATASETS = {
    "omniglot": "zsl.papers.omniglot:rows",
    "fewrel": "zsl.papers.fewrel:rows",
    "arsc": "zsl.papers.arsc:rows",
    "mini-imagenet": "zsl.papers.mini_imagenet:rows",
}
_HEADS = [name for name in HEADS if name != WITH_ATTRIBUTES]


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions(WorkspaceOptions, DeviceOptions):
    dataset: str = option(MISSING, "The published table.", DATASETS)
    data: str | None = option(None, "The data set's folder, or its parent.")
    head: list[str] | None = option(
        None, "A head to train; repeatable. Default: prototype; also hatt on fewrel; induction on arsc.", _HEADS
    )
    noise: list[float] | None = option(
        None,
        "The share of wrong examples; repeatable. Default: 0, and on fewrel also 0.1, 0.3 and 0.5.",
        least=0,
        most=1,
    )
    train_episodes: int | None = option(None, "Training episodes per model. Default: what suits a CPU.", least=1)
    episodes: int = option(1000, "Test episodes per row.", least=2)
    full_schedule: bool = option(False, "Train as long as the paper does, which needs a GPU.")
    glove: str | None = option(None, "A GloVe text file of word vectors. Default: those of --word-model.")
    word_model: str = option(
        "sentence-transformers/all-MiniLM-L6-v2", "A BERT-like model, by hub name or folder, that lends word vectors."
    )
    sentence_model: str | None = option(
        None, "On fewrel and arsc: a pretrained sentence encoder, by hub name or folder, in place of the paper's."
    )
    fixed_class_order: bool = option(False, "On arsc: tell the network which class is the positive one.")
    seed: int = option(0, "Fixes episodes and initial weights.", least=0, most=2**32 - 1)
