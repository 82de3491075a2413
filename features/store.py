"""The feature store on disk: immutable HDF5 shards, and a manifest that names them."""

import hashlib
import io
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import h5py
import numpy as np

from features.backbones import Backbone
from features.errors import TransientError
from features.files import PARTIAL, check_version, locked, write_bytes, write_json
from features.photos import stamp

FORMAT_VERSION = 2
FULL_SHARD = 4096
MAX_SMALL_SHARDS = 16
# Raise this when some files come to give another picture, and teach the migration of stores which.
DECODING_VERSION = 2
MISSING = "missing"  # the folder for the vectors of photos that are gone
DAYS_KEPT_MISSING = 30

Item = TypeVar("Item")


class Entry(NamedTuple):
    """The photo behind one row of a shard."""

    id: str
    stamp: str
    digest: str  # as from `vector_key`


class Shard(NamedTuple):
    file: str
    rows: int


class Skip(NamedTuple):
    stamp: str
    reason: str


ENTRY_DATASETS = ("ids", "stamps", "digests")
HDF5_ERRORS = (OSError, KeyError, RuntimeError, ValueError)


def write_shard(folder: Path, entries: Sequence[Entry], features: np.ndarray, prefix: str = "") -> Shard:
    """features: (len(entries), dim). The name follows from the entries, so writing twice does no harm."""
    # Built in memory, because HDF5 does not recover from a failed write.
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs["format_version"], file.attrs["decoding_version"] = FORMAT_VERSION, DECODING_VERSION
        file.create_dataset("features", data=features, dtype="f4", fletcher32=True)
        for name, column in zip(ENTRY_DATASETS, zip(*entries, strict=True), strict=True):
            text = np.array([value.encode() for value in column])
            file.create_dataset(name, data=text.astype(h5py.string_dtype(length=text.itemsize)), fletcher32=True)
    shard = Shard(prefix + hashlib.sha256(json.dumps(entries).encode()).hexdigest()[:20] + ".h5", len(entries))
    write_bytes(folder / shard.file, buffer.getvalue())
    return shard


def store_suffix(model_key: str, source: Path) -> str:
    """Ids are relative to a folder or table, so each needs a store of its own."""
    return f"{model_key[:8]}-{hashlib.sha256(bytes(source)).hexdigest()[:8]}"


class StoreReader:
    """The content of a store's folder. Without the store's lock, a shard may be gone by the time it is read."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, folder / "manifest.json"
        self.shards: list[Shard] = []
        self.skipped: dict[str, Skip] = {}
        self.settled: dict[str, str] = {}  # the last whole extraction's fingerprint, by the state that it left
        self.sums: dict[str, str] = {}  # by file, each shard's part of the fingerprint, once that is known

    def load(self) -> None:
        try:
            manifest = json.loads(self.manifest.read_bytes())
            check_version(self.manifest, manifest["format_version"], FORMAT_VERSION)
            self.shards = [Shard(**shard) for shard in manifest["shards"]]
            self.skipped = {id: Skip(**skip) for id, skip in manifest["skipped"].items()}
            self.settled, self.sums = manifest["settled"], dict(manifest.get("sums", {}))
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            # The shards describe themselves, so a lost manifest is made again from them.
            self.shards, self.skipped, self.settled = [], {}, {}

    def entries(self, file: str) -> list[Entry]:
        return list(map(Entry, *(map(bytes.decode, each.tolist()) for each in self.columns(file, *ENTRY_DATASETS))))

    def columns(self, file: str, *names: str) -> list[np.ndarray]:
        """Some of the `ENTRY_DATASETS`, each (rows,) in UTF-8. The features stay on the disk unless this fails."""
        with suppress(*HDF5_ERRORS), h5py.File(self.folder / file, locking=False) as shard:
            check_version(self.folder / file, int(shard.attrs["format_version"]), FORMAT_VERSION)
            return [shard[name][:] for name in names]
        with self._open(file) as shard:
            return [shard[name][:] for name in names]

    def photos(self, file: str) -> Iterator[tuple[str, str]]:
        """Each row's id and stamp."""
        ids, stamps, _ = self.columns(file, *ENTRY_DATASETS)  # Reading the digests checks them.
        return zip(map(bytes.decode, ids.tolist()), map(bytes.decode, stamps.tolist()), strict=True)

    def features(self, file: str) -> np.ndarray:
        """Returns (rows, dim)."""
        with self._open(file) as shard:
            return shard["features"][:]

    @contextmanager
    def _open(self, file: str) -> Iterator[h5py.File]:
        path = self.folder / file
        content = io.BytesIO(path.read_bytes())  # Read first, so that a drive's error is not taken for damage.
        try:
            with h5py.File(content) as shard:
                check_version(path, int(shard.attrs["format_version"]), FORMAT_VERSION)
                yield shard
        except HDF5_ERRORS as error:
            path.unlink()
            raise TransientError(
                f"{path} was damaged and is removed. The next extraction computes its photos again."
            ) from error

    def rows(self, shards: Iterable[Shard]) -> Iterator[tuple[Entry, np.ndarray]]:
        for shard in shards:
            yield from zip(self.entries(shard.file), self.features(shard.file), strict=True)

    def listing(self) -> list[Entry]:
        return [entry for shard in self.shards for entry in self.entries(shard.file)]

    def chunks(self) -> Iterator[np.ndarray]:
        """The features of `listing`, shard by shard, each (rows, dim)."""
        return (self.features(shard.file) for shard in self.shards)


class Store(StoreReader):
    """The vectors that one backbone gives for the photos below one folder. Use it inside `lock`.

    With `texts`, by id, it holds their vectors instead, and `root` is the table that they come from. With `listed`,
    a table and the ids that it names, it holds those photos alone.
    """

    def __init__(
        self,
        parent: Path,
        root: Path,
        backbone: Backbone,
        texts: dict[str, str] | None = None,
        listed: tuple[Path, list[str]] | None = None,
        may_be_empty: bool = False,
    ) -> None:
        self.root, self.backbone, self.texts, self.may_be_empty = root, backbone, texts, may_be_empty
        self.listed = listed
        name = re.sub(r"[^A-Za-z0-9]+", "-", Path(backbone.name).name)
        super().__init__(parent / f"{name}-{store_suffix(backbone.store_key, listed[0] if listed else root)}")
        self.lock_file = self.folder / ".lock"

    def for_model(self, model: Backbone) -> "Store":
        return Store(self.folder.parent, self.root, model, self.texts, self.listed, self.may_be_empty)

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.lock_file)

    def save(self) -> None:
        write_json(
            self.manifest,
            {
                "format_version": FORMAT_VERSION,
                "decoding_version": DECODING_VERSION,
                "backbone": self.backbone.name,
                "backbone_key": self.backbone.key,
                "root": str(self.root),
                "shards": [shard._asdict() for shard in self.shards],
                "skipped": {id: skip._asdict() for id, skip in self.skipped.items()},
                "settled": self.settled,
                "sums": {shard.file: self.sums[shard.file] for shard in self.shards if shard.file in self.sums},
            },
        )

    def files(self) -> list[str]:
        """Every shard on disk, the manifest's first. The others are finished work of a killed run."""
        listed = {shard.file for shard in self.shards}
        return sorted((path.name for path in self.folder.glob("*.h5")), key=lambda f: (f not in listed, f))

    def missing_files(self) -> list[str]:
        """The shards that were set aside. Each name starts with the Unix time at which that was."""
        return sorted(f"{MISSING}/{path.name}" for path in self.folder.glob(f"{MISSING}/[0-9]*-*.h5"))

    def set_aside(self, rows: Iterable[tuple[Entry, np.ndarray]]) -> None:
        """Keep the vectors of photos that are gone: their drive may only be unmounted."""
        self.write_rows(rows, f"{MISSING}/{time.time():.0f}-")

    def forget_long_missing(self) -> None:
        for file in self.missing_files():
            if time.time() - int(Path(file).name.partition("-")[0]) > DAYS_KEPT_MISSING * 86400:
                (self.folder / file).unlink()

    def state(self, listing: str) -> str:
        """Changes when any shard's file does, or `listing`, a digest of the photos' ids and stamps."""
        files = sorted((each.name, stamp(each)) for each in os.scandir(self.folder) if each.name.endswith(".h5"))
        return hashlib.sha256(repr((listing, files)).encode()).hexdigest()

    def fingerprint(self) -> str:
        """Of the photos' ids and contents. A sum of hashes does not depend on how the rows fall into shards."""
        for file in {shard.file for shard in self.shards} - self.sums.keys():
            hashes = (hashlib.sha256(f"{each.id} {each.digest}".encode()).digest() for each in self.entries(file))
            self.sums[file] = f"{sum(map(int.from_bytes, hashes)):x}"
        return f"{sum(int(self.sums[shard.file], 16) for shard in self.shards) % 2**256:064x}"

    def replace_shards(self, shards: Iterable[Shard]) -> None:
        """Make `shards` the store's content and delete everything else."""
        self.shards = list(shards)
        self.save()
        unlisted = set(self.files()) - {shard.file for shard in self.shards}
        for path in [*(self.folder / file for file in unlisted), *self.folder.rglob(f"{PARTIAL}*")]:
            path.unlink(missing_ok=True)

    def add(self, shard: Shard) -> None:
        """List a new shard, and merge the small ones once there are many."""
        self.shards.append(shard)
        small = [shard for shard in self.shards if shard.rows < FULL_SHARD // 2]
        merged = small if len(small) >= MAX_SMALL_SHARDS else []
        if merged:
            self.shards = [shard for shard in self.shards if shard not in merged] + self.write_rows(self.rows(merged))
        self.save()
        for file in {shard.file for shard in merged} - {shard.file for shard in self.shards}:
            (self.folder / file).unlink()

    def skip(self, skipped: dict[str, Skip]) -> None:
        """Make these the skipped photos, setting aside the vectors of those that were not skipped before."""
        dropped, self.skipped = skipped.keys() - self.skipped.keys(), dict(skipped)
        if dropped:
            hit = [shard for shard in self.shards if any(entry.id in dropped for entry in self.entries(shard.file))]
            self.set_aside(row for row in self.rows(hit) if row[0].id in dropped)
            kept = self.write_rows(row for row in self.rows(hit) if row[0].id not in dropped)
            self.replace_shards([shard for shard in self.shards if shard not in hit] + kept)

    def write_rows(self, rows: Iterable[tuple[Entry, np.ndarray]], prefix: str = "") -> list[Shard]:
        """Write (entry, vector) pairs to as few shards as will hold them."""
        return [
            write_shard(self.folder, entries, np.stack(vectors), prefix)
            for batch in batched(rows, FULL_SHARD)
            for entries, vectors in [zip(*batch, strict=True)]
        ]


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
