"""Recognise classes of which you have few photos, or none.

    model = zsl.train("birds/", attributes="birds.xlsx")
    model.classify("garden.jpg", top=3)
    zsl.load("workspace").prototypes(unseen=True)

Keyword options are the command line's, with `_` for `-`.
"""

from features.errors import ZslError
from zsl.api import check, extract, load, promote, prune, reproduce, runs, train
from zsl.model import Model

__all__ = ["Model", "ZslError", "check", "extract", "load", "promote", "prune", "reproduce", "runs", "train"]
