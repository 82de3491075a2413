"""The workspace: its runs, and which of them is published."""

import json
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
from features.files import PARTIAL, DamagedError, is_held, local_path, locked, read_json, write_bytes, write_json
from zsl.options import AUTO, NO_VLM, ModelSettings, WorkspaceOptions, absolute
from zsl.storage.migrate.runs import open_run, predates_vlm
from zsl.storage.run import FORMAT_VERSION, PROTOTYPES, REMEDY, Run

log = logging.getLogger("zsl")

PLAN = "plan.json"
STAGED = ".additions"  # in a draft: the files that join the log when it becomes a run
RUN_ID = "%Y%m%d-%H%M%S-%f"
OWN_FILES = (PROTOTYPES, "settings.json", "promotion.json", "inbox.json", "export.json")
OWN_FOLDERS = (
    "runs",
    "features",
    "crops",
    "texts",
    "additions",
    "predictions",
    "models",
    "papers",
    "demo",
    ".prefect",
    "audits",
)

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
        self.models = self.path / "models"  # in an export
        self.training_lock_file = self.path / ".training.lock"
        self._publishing_lock = self.path / ".publishing.lock"
        self._runs = self.path / "runs"
        self._settings = self.path / "settings.json"
        self._promotion = self.path / "promotion.json"
        self._next = self.path / ".next"

    @classmethod
    def of(cls, run: Run) -> "Workspace":
        return cls(run.folder.parents[1])

    def runs(self) -> list[Run]:
        """The finished runs, oldest first."""
        self._finish_publishing()
        return [open_run(record.parent) for record in sorted(self._runs.glob("[0-9]*/run.json"))]

    def published(self) -> Run | None:
        """The run that was published last or, if that is not whole, the newest whole one that was not held back."""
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
            raise ZslError(f"{self.path} has no finished run. Train one with `zsl train`, or set `--workspace`.")
        for fault in faults:
            log.warning("Using run %s, because %s.", run.id, fault)
        held = (
            {id for each in self.readable_runs() if each.id > run.id for id in each.record.entries} if faults else set()
        )
        if lacking := sorted(held - set(run.record.entries)):
            log.warning("It lacks the additions %s. To publish them: zsl promote %s", ", ".join(lacking), run.id)
        return run

    def readable_runs(self) -> list[Run]:
        """Those whose record can be read, oldest first."""
        readable = []
        for run in self.runs():
            with suppress(DamagedError):
                readable += [run] if run.record else []
        return readable

    def model_name(self, model: ModelSettings) -> str:
        """The folder of an export's copy of a model, or else its own name."""
        return str(copy) if (copy := self.models / (model.key or "presumed")).is_dir() else model.name

    def vlm_choice(self) -> str:
        """The last `--vlm`."""
        if not self._settings.exists():
            return NO_VLM if predates_vlm(self.path) else AUTO
        remedy = "Delete it, and give `--vlm` once more."
        return read_json(self._settings, FORMAT_VERSION, remedy, lambda settings: str(settings["vlm"]))

    def keep_vlm_choice(self, given: str | None) -> None:
        """Call this before the first store or run is made."""
        kept = self.vlm_choice()
        if not self._settings.exists() or given not in (None, kept):
            write_json(self._settings, {"format_version": FORMAT_VERSION, "vlm": given or kept})

    def training_lock(self) -> AbstractContextManager[None]:
        """Whatever makes or deletes runs, or changes the log, queues here."""
        return locked(self.training_lock_file)

    @contextmanager
    def draft(self) -> Iterator[Run]:
        """Yield the folder of a new run, which goes again unless it is published or kept. Needs the training lock."""
        self.keep_vlm_choice(None)
        draft = Run(self._runs / f"{PARTIAL}{self._next_id()}")
        for leftover in self._runs.glob(f"{PARTIAL}*"):
            shutil.rmtree(leftover)
        draft.folder.mkdir(parents=True)
        try:
            yield draft
        finally:
            self._finish_publishing()
            shutil.rmtree(draft.folder, ignore_errors=True)

    def _next_id(self) -> str:
        """The time in UTC, but always after the newest run, even if the clock was set back."""
        now = datetime.now(UTC).replace(tzinfo=None)
        for run in self.runs()[-1:]:
            with suppress(ValueError):
                now = max(now, datetime.strptime(run.id, RUN_ID) + timedelta(milliseconds=1))
        return now.strftime(RUN_ID)[:-3]

    def keep(self, draft: Run) -> Run:
        """Make a run of a sealed draft, without publishing it."""
        self._take_staged(draft)
        return Run(draft.folder.rename(self._runs / draft.id))

    def _take_staged(self, draft: Run) -> None:
        for path in list((staged := draft.folder / STAGED).glob("*/*")):
            (target := self.additions / path.relative_to(staged)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
        shutil.rmtree(staged, ignore_errors=True)

    def publish(self, run: Run, files: dict[Path, Any]) -> Run:
        """Publish a run or a sealed draft, and write these JSON files; None deletes one. Needs the training lock.

        Replacing `prototypes.parquet` is the step that counts. After a kill, nothing has happened if that was not
        reached, and otherwise whoever lists the runs next does the rest.
        """
        newest = max(each.id for each in [run, *self.runs()])
        files = files | {self._promotion: {"format_version": FORMAT_VERSION, "run_id": run.id, "newest_run_id": newest}}
        plan = {"run_id": run.id, "files": {str(path.relative_to(self.path)): each for path, each in files.items()}}
        with locked(self._publishing_lock):
            (self._next / PLAN).unlink(missing_ok=True)
            write_bytes(self._next / PROTOTYPES, run.file(PROTOTYPES).read_bytes())
            write_json(self._next / PLAN, plan)
            (self._next / PROTOTYPES).replace(self.table)
        return self.find(run.id)

    def _finish_publishing(self) -> None:
        def is_due() -> bool:
            return (self._next / PLAN).exists() and not (self._next / PROTOTYPES).exists()

        if not is_due():
            return
        with locked(self._publishing_lock):
            if is_due():
                plan = json.loads((self._next / PLAN).read_bytes())
                self._take_staged(draft := Run(self._runs / f"{PARTIAL}{plan['run_id']}"))
                for name, content in plan["files"].items():
                    write_json(self.path / name, content) if content else (self.path / name).unlink(missing_ok=True)
                if draft.folder.exists():
                    self.keep(draft)
                (self._next / PLAN).unlink()

    def mend_table(self) -> None:
        """Put `prototypes.parquet` back, if it was deleted or damaged, or its run was. Needs the training lock."""
        for leftover in self.path.glob(f"{PARTIAL}*"):
            leftover.unlink(missing_ok=True)
        if run := self.published():
            table = run.file(PROTOTYPES).read_bytes()
            if not self.table.exists() or self.table.read_bytes() != table:
                run.table(PROTOTYPES)
                write_bytes(self.table, table)

    def whole(self, run_id: str) -> Run:
        """The run, with every file checked."""
        run = self.find(run_id)
        if fault := run.fault(is_thorough=True):
            raise ZslError(f"{fault}. {REMEDY}")
        run.table(PROTOTYPES)
        return run

    def prune(self, keep: int, only_disposable: bool = False) -> list[str]:
        """Delete all but the newest `keep` runs and the published one. Needs the training lock."""
        runs = [run for run in self.readable_runs() if run.record.is_disposable] if only_disposable else self.runs()
        published = self.published()
        old = [run for run in runs[:-keep] if run != published and not (only_disposable and is_held(run.folder))]
        for run in old:
            shutil.rmtree(run.folder.rename(self._runs / f"{PARTIAL}{run.id}"))
        return [run.id for run in old]


def time_of(run_id: str) -> int:
    """When a run was begun, in microseconds since 1970."""
    with suppress(ValueError):
        return (datetime.strptime(run_id, RUN_ID) - datetime(1970, 1, 1)) // timedelta(microseconds=1)
    return 0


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
    for name in ("data", "attributes", "split", "backbone", "vlm", "boxes", "inbox_boxes", "unlabelled"):
        value = getattr(options, name, None)
        if (
            not isinstance(value, str)
            or not value
            or (name in ("vlm", "unlabelled") and value.lower() in (AUTO, NO_VLM))
        ):
            continue
        if absolute(value).exists() and not (name == "split" and absolute(value).is_dir()):
            paths[name] = str(absolute(value))
    return replace(options, **paths)
