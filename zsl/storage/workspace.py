"""The workspace: its runs, and which of them is published."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from features.errors import ZslError
from features.files import PARTIAL, DamagedError, local_path, locked, read_json, write_bytes, write_json
from zsl.options import AUTO, NO_VLM, WorkspaceOptions, absolute
from zsl.storage.run import FORMAT_VERSION, PROTOTYPES, REMEDY, Run

log = logging.getLogger("zsl")

RUN_ID = "%Y%m%d-%H%M%S-%f"
OWN_FILES = (PROTOTYPES, "settings.json", "promotion.json", "inbox.json", "pending.json", "export.json")
OWN_FOLDERS = ("runs", "features", "crops", "texts", "additions", "predictions", "models", "papers", "demo", ".prefect")

Chosen = TypeVar("Chosen", bound=WorkspaceOptions)


class Workspace:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = local_path(path or os.environ.get("ZSL_WORKSPACE") or "workspace").resolve()
        if self.path.is_file():
            raise ZslError(f"{self.path} is a file. Give `--workspace` a folder.")
        self.features = self.path / "features"
        self.crops = self.path / "crops"
        self.additions = self.path / "additions"
        self.demo = self.path / "demo"
        self.table = self.path / PROTOTYPES
        self.training_lock = self.path / ".training.lock"
        self._publishing_lock = self.path / ".publishing.lock"
        self._runs = self.path / "runs"
        self.texts = self.path / "texts"
        self._settings = self.path / "settings.json"
        self._promotion = self.path / "promotion.json"

    @classmethod
    def of(cls, run: Run) -> "Workspace":
        return cls(run.folder.parents[1])

    def runs(self) -> list[Run]:
        """The finished runs, oldest first."""
        return [Run(record.parent) for record in sorted(self._runs.glob("[0-9]*/run.json"))]

    def published(self) -> Run | None:
        """The newest whole run that was not held back, unless another was promoted after it.

        This is worked out, never stored, so no kill can leave it at odds with the runs.
        """
        runs, promoted, until = self.runs(), None, ""
        if self._promotion.exists():
            remedy = "Delete it, which publishes the newest run; `zsl promote` then chooses another."
            id, newest = read_json(self._promotion, FORMAT_VERSION, remedy, _promotion)
            promoted = next((run for run in runs if run.id == id and not run.fault()), None)
            until = newest if promoted else ""
        newer = (run for run in reversed(runs) if run.id > until)
        return next((run for run in newer if not run.fault() and not run.record.held_back), promoted)

    def find(self, run_id: str | None = None) -> Run:
        run = next((run for run in self.runs() if run.id == run_id), None) if run_id else self.published()
        if run_id:
            if not run:
                raise ZslError(f'{self.path} has no run "{run_id}". `zsl runs` lists them.')
            return run
        faults = [fault for each in self.runs() if (not run or each.id > run.id) and (fault := each.fault())]
        if not run and faults:
            raise ZslError(f"{faults[-1]}, and no other run is published. {REMEDY}")
        if not run:
            raise ZslError(f"{self.path} has no finished run. Train one with `zsl run DATA`, or set `--workspace`.")
        for fault in faults:
            log.warning("Using run %s, because %s.", run.id, fault)
        if faults and (lacking := self._additions_lacking(run)):
            log.warning("It lacks the additions %s. To publish them: zsl promote %s", ", ".join(lacking), run.id)
        return run

    def _additions_lacking(self, run: Run) -> list[str]:
        """Of its own catalogue, or of any if it is older than they are."""
        entries = self.additions.glob(f"{run.record.catalogue or '[0-9]*'}/[0-9]*.safetensors")
        standing = (path.stem for path in entries if not path.with_suffix(".undone").exists())
        return sorted(set(standing) - {run.id, *run.record.entries})

    def readable_runs(self) -> list[Run]:
        """Those whose record can be read, oldest first."""
        readable = []
        for run in self.runs():
            with suppress(DamagedError):
                readable += [run] if run.record else []
        return readable

    def training_of(self, run: Run) -> str:
        """The id of the run that fitted this one's encoder. The first release recorded only each run's parent."""
        if run.record.training or not run.record.parent:
            return run.record.training or run.id
        parent = next((each for each in self.readable_runs() if each.id == run.record.parent), None)
        return self.training_of(parent) if parent else run.record.parent

    def has_unrecorded_additions(self) -> bool:
        return not self.additions.exists() and any(run.record.has_additions for run in self.readable_runs())

    def vlm_choice(self) -> str:
        """The last `--vlm`. A workspace from before there was such an option stays without the model."""
        if not self._settings.exists():
            return NO_VLM if self._runs.exists() or self.features.exists() else AUTO
        remedy = "Delete it, and give `--vlm` once more."
        return read_json(self._settings, FORMAT_VERSION, remedy, lambda settings: str(settings["vlm"]))

    def keep_vlm_choice(self, given: str | None) -> None:
        """Call this before the first store or run is made."""
        kept = self.vlm_choice()
        if not self._settings.exists() or given not in (None, kept):
            write_json(self._settings, {"format_version": FORMAT_VERSION, "vlm": given or kept})

    def training_turn(self) -> AbstractContextManager[None]:
        """Whatever makes or deletes runs queues here."""
        return locked(self.training_lock)

    @contextmanager
    def draft(self) -> Iterator[Run]:
        """Yield a draft, which becomes a run in one step if the block succeeds. Needs the training turn."""
        self.keep_vlm_choice(None)
        for leftover in self._runs.glob(f"{PARTIAL}*"):
            shutil.rmtree(leftover)
        draft = Run(self._runs / f"{PARTIAL}{self._next_id()}")
        draft.folder.mkdir(parents=True)
        try:
            yield draft
            draft.seal()
            draft.folder.rename(self._runs / draft.id)
        finally:
            shutil.rmtree(draft.folder, ignore_errors=True)

    def _next_id(self) -> str:
        """The time in UTC, but always after the newest run, even if the clock was set back."""
        now = datetime.now(UTC).replace(tzinfo=None)
        for run in self.runs()[-1:]:
            with suppress(ValueError):
                now = max(now, datetime.strptime(run.id, RUN_ID) + timedelta(milliseconds=1))
        return now.strftime(RUN_ID)[:-3]

    def publish(self) -> None:
        """Make `prototypes.parquet` the published run's table, if it is not."""
        with locked(self._publishing_lock):
            for leftover in self.path.glob(f"{PARTIAL}*"):
                leftover.unlink()
            if run := self.published():
                table = run.file(PROTOTYPES).read_bytes()
                if not self.table.exists() or self.table.read_bytes() != table:
                    if not run.record.checksums:
                        run.table(PROTOTYPES)  # The first release's can only be seen to open.
                    write_bytes(self.table, table)

    def whole(self, run_id: str) -> Run:
        """The run, with every file checked."""
        run = self.find(run_id)
        if fault := run.fault(is_thorough=True):
            raise ZslError(f"{fault}. {REMEDY}")
        run.table(PROTOTYPES)
        return run

    def promote(self, run_id: str) -> Run:
        run = self.whole(run_id)
        with locked(self._publishing_lock):
            promotion = {"format_version": FORMAT_VERSION, "run_id": run.id, "newest_run_id": self.runs()[-1].id}
            write_json(self._promotion, promotion)
        self.publish()
        return run

    def prune(self, keep: int) -> list[str]:
        """Delete all but the newest `keep` runs and the published one. Returns the ids deleted."""
        with self.training_turn(), locked(self._publishing_lock):
            spared = [self.published()]
            if self.has_unrecorded_additions():  # The newest run of each catalogue is all that holds them.
                newest = {tuple(run.record.classes): run for run in self.readable_runs()}
                spared += [run for run in newest.values() if run.record.has_additions]
            old = [run for run in self.runs()[:-keep] if run not in spared]
            for run in old:
                shutil.rmtree(run.folder.rename(self._runs / f"{PARTIAL}{run.id}"))
        return [run.id for run in old]


def _promotion(content: dict[str, Any]) -> tuple[str, str]:
    return content["run_id"].strip(), content["newest_run_id"].strip()


def is_workspaces_own(path: Path) -> bool:
    """Whether an absolute path is, or lies in, something that a workspace keeps, be that there yet or not."""
    return any(
        each.name.lower() in (*OWN_FILES, *OWN_FOLDERS) and Workspace(each.parent).runs()
        for each in (path, *path.parents)
        if each.parent.is_dir()
    )


def with_absolute_paths(options: Chosen) -> Chosen:
    """For options that are stored or handed to another process. Names such as "cub" stay as they are."""
    paths: dict[str, Any] = {"workspace": str(Workspace(options.workspace).path)}
    for name in ("data", "attributes", "split", "backbone", "vlm"):
        value = getattr(options, name, None)
        if not isinstance(value, str) or not value or (name == "vlm" and value.lower() in (AUTO, NO_VLM)):
            continue
        if absolute(value).exists() and not (name == "split" and absolute(value).is_dir()):
            paths[name] = str(absolute(value))
    return replace(options, **paths)
