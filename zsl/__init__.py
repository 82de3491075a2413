"""Recognise classes of which you have few photos, or none.

model = zsl.train("birds/", attributes="birds.xlsx")
model.classify("garden.jpg", top=3)
zsl.load("workspace").prototypes(unseen=True)
"""

import pkgutil
from typing import TYPE_CHECKING

from features.errors import ZslError
from zsl.api import additions, check, compare, extract, inbox, load, promote, prune, reproduce, runs, train
from zsl.model import Model

__version__ = "0.4.0"

__all__ = [
    "Model",
    "ZeroShotClassifier",
    "ZslError",
    "additions",
    "check",
    "class_means",
    "compare",
    "extract",
    "inbox",
    "load",
    "promote",
    "prototype_loss",
    "prototype_scores",
    "prune",
    "reproduce",
    "runs",
    "train",
]

if TYPE_CHECKING:
    from zsl.estimator import ZeroShotClassifier
    from zsl.prototypes import class_means, prototype_loss, prototype_scores
else:

    def __getattr__(name: str) -> object:
        """These names need torch, which takes seconds to import."""
        if name not in __all__:
            raise AttributeError(f"module 'zsl' has no attribute '{name}'")
        return pkgutil.resolve_name(f"zsl.{'estimator' if name == 'ZeroShotClassifier' else 'prototypes'}:{name}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
