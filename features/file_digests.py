"""From the SHA-256 of a file, by which releases up to 0.3 knew a photo, to the key of its picture.

Only the file tells both. It may be on a drive that is not mounted, or have been moved, so each pair is noted when its
file is met, in the folder of the feature stores.
"""

import sqlite3
from collections.abc import Container, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from features.photos import digest
from features.pictures import picture_of_vector, vector_key

FORMAT_VERSION = 1
PAIRS = ".file-digests.sqlite"
DIGEST_LENGTH = 64


def has_pairs(parent: Path) -> bool:
    """Whether anything in this workspace has gone by a file's digest."""
    return (parent / PAIRS).exists()


def digests_of(parent: Path, files: Mapping[str, Path]) -> dict[str, list[str]]:
    """By each file's vector key, the digests that it has and had. The pairs of these files are noted."""
    found: dict[str, list[str]] = {key: [] for key in files}
    pairs = set(_noted(parent, files.values()))
    with suppress(sqlite3.Error, OSError), _opened(parent) as stored:
        for key in files:
            pairs.update(stored.execute("SELECT digest, key FROM pair WHERE key = ?", [key]))
    for each, key in pairs:
        found.get(key, []).append(each)
    return found


def pictures_of(parent: Path, files: Mapping[str, Iterable[Path]]) -> dict[str, str]:
    """The pictures' keys that can be found for these digests. `files` says where each digest's file may be."""
    found: dict[str, str] = {}
    with suppress(sqlite3.Error, OSError), _opened(parent) as pairs:
        for each in files:
            found.update(pairs.execute("SELECT digest, key FROM pair WHERE digest = ?", [each]))
    found.update(_noted(parent, (file for each, own in files.items() if each not in found for file in own)))
    return {each: picture_of_vector(key) for each, key in found.items()}


def copy_pairs(parent: Path, target: Path, pictures: Container[str]) -> None:
    """Give another workspace the pairs of these pictures."""
    if has_pairs(parent):
        with _opened(parent) as ours, _opened(target) as theirs:
            pairs = (pair for pair in ours.execute("SELECT * FROM pair") if picture_of_vector(pair[1]) in pictures)
            theirs.executemany("INSERT INTO pair VALUES (?, ?)", pairs)


def _noted(parent: Path, files: Iterable[Path]) -> list[tuple[str, str]]:
    """The digest and the vector key of each file that can be read."""

    def pair_of(file: Path) -> tuple[str, str] | None:
        with suppress(OSError):
            return digest(file), vector_key(file)
        return None

    with ThreadPoolExecutor(4) as pool:
        met = list(filter(None, pool.map(pair_of, set(files))))
    with suppress(sqlite3.Error, OSError), _opened(parent) as pairs:  # An export may be read-only.
        pairs.executemany("INSERT OR IGNORE INTO pair VALUES (?, ?)", met)
    return met


@contextmanager
def _opened(parent: Path) -> Iterator[sqlite3.Connection]:
    parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(parent / PAIRS, timeout=60)) as pairs, pairs:
        if not pairs.execute("PRAGMA user_version").fetchone()[0]:
            pairs.execute("CREATE TABLE IF NOT EXISTS pair (digest TEXT PRIMARY KEY, key TEXT) WITHOUT ROWID")
            pairs.execute("CREATE INDEX IF NOT EXISTS pair_by_key ON pair (key)")
            pairs.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        yield pairs
