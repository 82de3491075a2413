"""The record of a new run."""

import platform
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version

from zsl.data.catalogue import Catalogue
from zsl.options import NO_VLM, PHOTO_BACKBONE, TrainOptions
from zsl.stages.extract import Features
from zsl.storage.run import Record, Run
from zsl.storage.workspace import with_absolute_paths

RECORDED_VERSIONS = ("zsl", "torch", "torchvision", "transformers", "timm", "pillow", "numpy", "pyarrow", "h5py")


def new_record(draft: Run, options: TrainOptions, catalogue: Catalogue, loaded: Features) -> Record:
    """What is known before any fitting. Its settings name the models that were used, so that they repeat the run."""
    settings = with_absolute_paths(TrainOptions.pick(vars(options))).settings()
    settings["backbone"] = loaded.backbone.name if loaded.backbone else settings["backbone"] or PHOTO_BACKBONE
    settings["vlm"] = loaded.vlm.name if loaded.vlm else NO_VLM
    return Record(
        run_id=draft.id,
        settings=settings,
        versions=_versions(),
        data_fingerprint=loaded.fingerprint,
        has_test_split=bool(catalogue.withheld.any()),
        has_photos=bool(catalogue.ids),
        photo_root=None,
        backbone_key=loaded.backbone.key if loaded.backbone else None,
        vlm_key=loaded.vlm.key if loaded.vlm else None,
        reads_text=False,
        n_features=loaded.vectors.dim,
        n_vlm_features=loaded.n_vlm,
        encoder=None,
        chosen={},
        validation=dict.fromkeys(["zero_shot", "seen", "harmonic"]),
        classes=catalogue.names,
        attributes=[asdict(attribute) for attribute in catalogue.attributes],
        columns=catalogue.sheet.recorded_columns() if catalogue.sheet else {},
        skipped=loaded.skipped,
        warnings=catalogue.warnings,
    )


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in RECORDED_VERSIONS:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
