"""Runs with `run.json` 1 or 2, read as today's. Listing them needs neither Arrow nor torch."""

import json
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zsl.data.sheets.cells.units import unit_key
from zsl.names import name_key
from zsl.options import NO_VLM, ModelSettings, TrainOptions
from zsl.registry import BACKBONE, FAST, VLM, WHOLE
from zsl.storage.record import Record
from zsl.storage.run import (
    ATTRIBUTES,
    CATALOGUE,
    MEANS,
    METRICS,
    PHOTOS,
    PREDICTIONS,
    PROTOTYPES,
    RECORD,
    ReadTexts,
    Run,
)

if TYPE_CHECKING:
    import pyarrow as pa
    import torch

    from zsl.data.catalogue import Catalogue
    from zsl.data.photo_set import PhotoSet
    from zsl.zero_shot.classifier import Classifier
    from zsl.zero_shot.familiarity import Familiarity

EXAMPLES, WITHHELD, ADDED = "examples.safetensors", "withheld.safetensors", "added.safetensors"
UNCHANGED = [
    *("run_id", "parent", "held_back", "versions", "data_fingerprint", "reads_text", "skipped", "has_photos"),
    *("has_test_split", "encoder", "chosen", "validation", "attributes", "warnings", "checksums"),
]


def open_run(folder: Path) -> Run:
    return OldRun(folder) if (folder / EXAMPLES).exists() or (folder / ADDED).exists() else Run(folder)


def predates_vlm(workspace: Path) -> bool:
    """Of a workspace without `settings.json`: whether it was made before there was a vision-language model."""
    is_used = any(workspace.glob("features/*/manifest.json")) or any(workspace.glob(f"runs/*/{EXAMPLES}"))
    return is_used and not (workspace / "export.json").exists()


class OldRun(Run):
    answering = (MEANS, ADDED, PROTOTYPES)
    essential = (RECORD, *answering, WITHHELD, EXAMPLES, ATTRIBUTES, PREDICTIONS, METRICS)

    @cached_property
    def stored(self) -> dict[str, Any]:
        """`run.json`, with the keys that version 2 added."""
        added = {
            "n_vlm_features": 0,
            "has_photos": True,
            "columns": {},
            "entries": [],
            "corrections": [],
            "checksums": {},
        }
        return (
            added
            | dict.fromkeys(["vlm_key", "training", "catalogue"])
            | json.loads((self.folder / RECORD).read_bytes())
        )

    def _parse(self, content: dict[str, Any]) -> Record:
        old, n_vlm = self.stored, self.stored["n_vlm_features"]
        widths = {view: n for view, n in {BACKBONE: old["n_features"] - n_vlm, VLM: n_vlm}.items() if n}
        is_logged = old["catalogue"] and (self.folder.parents[1] / "additions" / old["catalogue"]).is_dir()
        has_own_additions = not is_logged and (old["additions"] or old["corrections"])
        # Version 1 recorded no readings, and split every cell at commas, semicolons and slashes.
        columns = {
            each["column"]: {"role": each["kind"], "unit": unit_key(each.get("unit", "")), "is_literal": True}
            for each in old["attributes"]
        }
        new = {
            "training": self._training(),
            "fitted_by": self._training(),
            "settings": {
                "vlm": NO_VLM,
                "prompt": TrainOptions.prompt,
                "group": None,
                "boxes": None,
                "box_threshold": TrainOptions.box_threshold,
            }
            | old["settings"],
            "models": {view: vars(model) for view, model in self._models().items() if view in widths},
            "widths": widths,
            "catalogue": old["catalogue"] if is_logged else None,
            "entries": [self.id] if has_own_additions else old["entries"],
            "classes": list(dict.fromkeys([*old["classes"], *self.added_names()])),
            "columns": columns | old["columns"],
        }
        return Record.parse({name: old[name] for name in UNCHANGED} | new)

    def _models(self) -> dict[str, ModelSettings]:
        settings, key = self.stored["settings"], self.stored["backbone_key"]
        mirrored, fast = settings["quality"] == "best" and not self.stored["reads_text"], settings["precision"] == FAST
        is_first = bool(key) and "vlm" not in settings  # Such a training pooled plainly, and shrank for speed.
        return {
            BACKBONE: ModelSettings(settings["backbone"], key, mirrored, fast, is_first, is_first and fast),
            VLM: ModelSettings(settings.get("vlm", NO_VLM), self.stored["vlm_key"], mirrored, fast),
        }

    def _training(self) -> str:
        if self.stored["training"] or not (parent := self.stored["parent"]):
            return self.stored["training"] or self.id
        with suppress(OSError, ValueError):  # Version 1 recorded only each run's parent.
            return OldRun(self.folder.with_name(parent))._training()
        return parent

    def added_names(self) -> list[str]:
        """The class of each of the run's additions, in the spelling that its table has."""
        spelling = {name_key(name): name for name in self.stored["classes"]}
        return [spelling.setdefault(name_key(each["name"]), each["name"]) for each in self.stored["additions"]]

    def metrics(self) -> dict[str, Any]:
        figures = super().metrics()
        value, ci95 = figures["zero_shot"].get("accuracy"), figures["zero_shot"].get("ci95")
        figures["zero_shot"].setdefault(
            "interval", None if ci95 is None else [max(0, value - ci95), min(1, value + ci95)]
        )
        return figures

    def table(self, name: str) -> "pa.Table":
        import pyarrow as pa

        table, root = super().table(name), self.stored["photo_root"]
        if name != PREDICTIONS:
            return table
        return table.append_column("file", pa.array([f"{root}/{id}" if root else "" for id in table["id"].to_pylist()]))

    def catalogue(self) -> "Catalogue":
        from zsl.storage.migrate.inputs import catalogue_of

        return catalogue_of(self, self.stored)

    def photos(self) -> "PhotoSet":
        from zsl.storage.migrate.inputs import photos_of
        from zsl.storage.migrate.keys import with_present_keys

        return with_present_keys(photos_of(self, self.stored), self.folder.parents[1])

    def hand_on_inputs(self, draft: Run) -> None:
        from zsl.storage.inputs import write_catalogue, write_photos

        write_catalogue(draft.folder / CATALOGUE, self.catalogue())
        write_photos(draft.folder / PHOTOS, self.photos())

    def tensors(self) -> "dict[str, torch.Tensor]":
        from zsl.storage.migrate.weights import tensors_of

        return tensors_of(self, self.stored, self.added_names())

    def familiarity(self, classifier: "Classifier", fit: str, read: ReadTexts) -> "Familiarity":
        from zsl.storage.migrate.familiarity import familiarity_of

        return familiarity_of(self, self.added_names(), classifier, fit, read)

    def classifier(self, device: "torch.device", fit: str = WHOLE) -> "Classifier":
        from zsl.storage.migrate.weights import with_added_photos

        return with_added_photos(super().classifier(device, fit), self, self.added_names())
