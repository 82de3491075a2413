"""Turning what is said of classes into the vision-language model's vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from features.backbones import Backbone
from features.errors import ZslError
from features.texts import embed_texts
from zsl.data.catalogue import Catalogue
from zsl.data.class_texts import ClassText, phrase
from zsl.data.sheets.attributes import Attribute
from zsl.stages.steps.inputs import vlm_of
from zsl.storage.run import Run
from zsl.storage.text_vectors import remembered_vectors
from zsl.storage.workspace import Workspace

MAX_PHRASES = 2000  # Each takes about a tenth of a second on a CPU.


@dataclass(frozen=True)
class Describer:
    vlm: Backbone
    prompt: str
    folder: Path  # of the remembered vectors
    device: str

    @classmethod
    def of(cls, run: Run, device: str) -> Self | None:
        if not run.record.n_vlm_features:
            return None
        return cls(vlm_of(run.record), run.record.settings["prompt"], Workspace.of(run).texts, device)

    def classes(self, classes: Sequence[ClassText]) -> np.ndarray:
        """Returns (n_class, 3 n_vlm), with NaN where a class has no prose."""
        return self._unit_vectors([text for each in classes for text in each.texts(self.prompt)]).reshape(
            len(classes), -1
        )

    def catalogue(self, catalogue: Catalogue, n_vlm: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The classes' descriptions (n_class, n_attribute + 3 n_vlm), and the phrases (n_attribute, n_vlm)."""
        texts = self.classes([ClassText.of(name, catalogue.sheet) for name in catalogue.names])
        if n_vlm and (dim := texts.shape[1] // 3) != n_vlm:
            raise ZslError(
                f'The column vlm_embedding has {n_vlm} numbers per photo, and "{self.vlm.name}" gives {dim}. Give '
                "`--vlm` the model that made the column, or use `--vlm none`."
            )
        return np.concatenate([catalogue.descriptions, texts], axis=1), self._phrases(catalogue.attributes, texts)

    def _phrases(self, attributes: list[Attribute], texts: np.ndarray) -> np.ndarray:
        if not 0 < len(attributes) <= MAX_PHRASES:
            return np.zeros((len(attributes), texts.shape[1] // 3), np.float32)
        return self._unit_vectors([phrase(attribute) or "?" for attribute in attributes])

    def _unit_vectors(self, texts: list[str]) -> np.ndarray:
        """Returns (n_text, n_vlm), with NaN for an empty text."""
        said = list(filter(None, texts))
        found = remembered_vectors(self.folder, self.vlm.key, said, lambda new: embed_texts(self.vlm, new, self.device))
        vectors = np.full((len(texts), found.shape[1]), np.nan, np.float32)
        vectors[list(map(bool, texts))] = found / np.linalg.norm(found, axis=1, keepdims=True)
        return vectors
