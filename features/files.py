"""Writing files so that a kill, a full disk or a second process cannot spoil them."""

import json
import logging
import os
import re
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path, PurePath
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from features.errors import ZslError

log = logging.getLogger("zsl")

PARTIAL = ".partial-"
URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+:)/(/?)")  # A `Path` keeps one slash of the two.

AnyPath = TypeVar("AnyPath", bound=PurePath)
Content = TypeVar("Content")


class DamagedError(ZslError):
    """A stored file is not as it was written."""


def local_path(given: str | os.PathLike[str]) -> Path:
    """A path as a user gives it. A URL would pass for a folder named "s3:"."""
    text = os.fspath(given)
    if (url := URL.match(text)) and (url[2] or not Path(url[1]).is_dir()):
        raise ZslError(
            f"{url[1]}//{text[url.end() :]} is a URL, and zsl reads and writes local paths only. Give a folder or file "
            "on this machine or on a mounted drive, and copy to or from the URL with another tool."
        )
    return Path(text).expanduser()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` in one step if the block succeeds."""
    partial = path.with_name(PARTIAL + uuid.uuid4().hex)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise ZslError(
            f"{path} cannot be written: {reason}. Free some space or choose another place, then run again."
        ) from error
    finally:
        if partial.exists():
            partial.unlink()


def numbered(path: AnyPath) -> Iterator[AnyPath]:
    """Yield the path, and then the names to try if it is taken: "a (2).jpg", "a (3).jpg" and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem} ({number})") for number in count(2))


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_bytes(path, json.dumps(content, indent=1, allow_nan=False).encode())


def read_json(path: Path, newest: int, remedy: str, parse: Callable[[dict[str, Any]], Content]) -> Content:
    """What `parse` makes of a file that `write_json` wrote, with a format version of at most `newest`."""
    try:
        content = json.loads(path.read_bytes())
        check_version(path, content["format_version"], newest)
        return parse(content)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged. {remedy}") from error


def check_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise ZslError(f"{path} has format version {found}, and this zsl reads up to {newest}. Upgrade zsl.")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold an exclusive lock, queueing for it if need be. The system frees it if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_locked(path):
        log.info("Waiting for another run that is using %s", path.parent)
    with FileLock(path):
        yield


def hold(folder: Path, owner: object) -> None:
    """Share a lock on the folder for as long as `owner` lives. Windows has no such lock."""
    with suppress(ImportError, OSError):
        import fcntl

        weakref.finalize(owner, os.close, descriptor := os.open(folder, os.O_RDONLY))
        fcntl.flock(descriptor, fcntl.LOCK_SH)


def is_held(folder: Path) -> bool:
    with suppress(ImportError, OSError), ExitStack() as stack:
        import fcntl

        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True
