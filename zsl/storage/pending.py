"""The decisions that were made on the page and are not yet published, oldest first."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from features.files import locked, read_json, write_json
from zsl.storage.workspace import Workspace

FORMAT_VERSION = 1

Decision = tuple[str, str]  # a photo's id and its label


class Pending:
    def __init__(self, workspace: Workspace) -> None:
        self.file = workspace.path / "pending.json"
        self._lock = workspace.path / ".pending.lock"

    def read(self) -> list[Decision]:
        if not self.file.exists():
            return []
        return read_json(self.file, FORMAT_VERSION, "Mend it, or delete it to drop its decisions.", _decisions)

    @contextmanager
    def changing(self) -> Iterator[list[Decision]]:
        """Yield the list, and store it as it is afterwards if the block succeeds."""
        with locked(self._lock):
            yield (decisions := self.read())
            listed = [{"id": id, "label": label} for id, label in decisions]
            write_json(self.file, {"format_version": FORMAT_VERSION, "decisions": listed})


def _decisions(content: dict[str, Any]) -> list[Decision]:
    return [(str(each["id"]), str(each["label"])) for each in content["decisions"]]
