"""Comparing a folder of photos with its store.

The comparison is a join in a temporary SQLite database, which spills to disk: memory stays flat however
many photos there are.
"""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby

import numpy as np

from features.errors import TransientError, ZslError
from features.photos import ENDINGS, Photo, digest, find_photos, printable_id, text_digest
from features.store import Entry, Shard, Skip, Store

log = logging.getLogger("zsl")

SCHEMA = """
    CREATE TABLE photo (id TEXT PRIMARY KEY, stamp TEXT, vector INTEGER, skipped INTEGER) WITHOUT ROWID;
    CREATE TABLE vector (id TEXT, stamp TEXT, digest TEXT, file TEXT, position INTEGER);
    CREATE INDEX vector_by_id ON vector (id, stamp);
    CREATE TABLE ticked (id TEXT);
"""
PENDING = "FROM photo WHERE vector IS NULL AND skipped IS NULL"


def photos_of(store: Store) -> Iterator[Photo]:
    if store.texts:
        return (Photo(id, text_digest(text)) for id, text in store.texts.items())
    return find_photos(store.root)


class Survey:
    """Brings the store in line with the photos on disk, as far as that needs no backbone."""

    def __init__(self, store: Store, photos: Iterable[Photo]) -> None:
        self.store, self.listing = store, 0
        self.misnamed: list[Photo] = []
        self.db = sqlite3.connect("")
        self.db.executescript(SCHEMA)
        remembered, store.skipped = store.skipped, {}
        self.db.executemany("INSERT INTO photo (id, stamp) VALUES (?, ?)", self._with_text_ids(photos))
        self.n_photos = self._count("FROM photo") + len(store.skipped)
        if not self.n_photos:
            # Checked before anything is dropped: the folder may be a drive that is not mounted.
            raise ZslError(f"{store.root} holds no photos ({', '.join(ENDINGS)}). Check the path.")
        shards = self._index_shards()
        self._match_by_stamp()
        self._keep_skipping(remembered)
        self._match_by_content()
        store.replace_shards(self._without_dead_rows(shards))

    def close(self) -> None:
        self.db.close()

    def pending(self) -> Iterator[Photo]:
        """The photos that have no vector yet, in order."""
        return map(Photo._make, self.db.execute(f"SELECT id, stamp {PENDING} ORDER BY id"))

    def lacks(self, photo: Photo) -> bool:
        return self.db.execute(f"SELECT 1 {PENDING} AND id = ?", [photo.id]).fetchone() is not None

    def listed(self) -> Iterator[Photo]:
        """The photos that it was given."""
        yield from map(Photo._make, self.db.execute("SELECT id, stamp FROM photo"))
        yield from self.misnamed

    def tick_off(self, ids: Iterable[str]) -> None:
        self.db.executemany("INSERT INTO ticked VALUES (?)", ((id,) for id in ids))

    def each_has_one_vector(self) -> bool:
        """Whether the ids ticked off are the photos that were not skipped, each of them once."""
        expected = self.n_photos - len(self.store.skipped)
        return self._count("FROM ticked") == self._count("FROM photo WHERE id IN ticked") == expected

    def _count(self, rows: str) -> int:
        return self.db.execute(f"SELECT count(*) {rows}").fetchone()[0]

    def _with_text_ids(self, photos: Iterable[Photo]) -> Iterator[Photo]:
        for photo in photos:
            self.listing += photo.mark
            if (printable := printable_id(photo.id)) == photo.id:
                yield photo
            else:
                self.misnamed.append(photo)
                self.store.skipped[printable] = Skip(photo.stamp, "its name is not UTF-8; rename it")

    def _index_shards(self) -> list[Shard]:
        shards = []
        for file in self.store.files():
            try:
                entries = self.store.entries(file)
            except TransientError as damage:
                log.warning("%s", damage)
                continue
            rows = ((*entry, file, position) for position, entry in enumerate(entries))
            self.db.executemany("INSERT INTO vector VALUES (?, ?, ?, ?, ?)", rows)
            shards.append(Shard(file, len(entries)))
        return shards

    def _match_by_stamp(self) -> None:
        self.db.execute(
            "UPDATE photo SET vector ="
            " (SELECT min(rowid) FROM vector WHERE vector.id = photo.id AND vector.stamp = photo.stamp)"
        )

    def _keep_skipping(self, remembered: dict[str, Skip]) -> None:
        """A broken photo is tried again only once it changes."""
        for id, skip in remembered.items():
            update = "UPDATE photo SET skipped = 1 WHERE id = ? AND stamp = ? AND vector IS NULL"
            if self.db.execute(update, (id, skip.stamp)).rowcount:
                self.store.skipped[id] = skip

    def _match_by_content(self) -> None:
        """A photo that was only touched, renamed or moved keeps its vector."""
        self.db.executescript("""
            CREATE TABLE orphan AS SELECT digest, rowid AS vector FROM vector
                WHERE rowid NOT IN (SELECT vector FROM photo WHERE vector IS NOT NULL);
            CREATE INDEX orphan_by_digest ON orphan (digest);
        """)
        if not self._count("FROM orphan"):
            return
        self.db.create_function("digest_of", 1, self._digest_of)
        self.db.executescript(f"""
            CREATE TABLE content AS SELECT id, digest_of(id) AS digest {PENDING};
            UPDATE photo SET vector = orphan.vector FROM content JOIN orphan USING (digest)
                WHERE content.id = photo.id;
        """)

    def _digest_of(self, id: str) -> str | None:
        if self.store.texts:
            return text_digest(self.store.texts[id])
        with suppress(OSError):
            return digest(self.store.root / id)
        return None

    def _without_dead_rows(self, shards: list[Shard]) -> list[Shard]:
        """Keep the shards that are right as they stand; copy the live rows of the others to new ones."""
        matched = "FROM photo JOIN vector ON photo.vector = vector.rowid"
        same = "photo.id = vector.id AND photo.stamp = vector.stamp"
        unchanged = set(self.db.execute(f"SELECT file, count(*) {matched} WHERE {same} GROUP BY file"))
        self.db.execute("CREATE TABLE intact (file TEXT PRIMARY KEY)")
        intact = [shard for shard in shards if shard in unchanged]
        self.db.executemany("INSERT INTO intact VALUES (?)", [(shard.file,) for shard in intact])
        moving = self.db.execute(
            f"SELECT file, position, photo.id, photo.stamp, digest {matched}"
            " WHERE file NOT IN intact ORDER BY file, photo.id"
        )

        def rows() -> Iterator[tuple[Entry, np.ndarray]]:
            for file, group in groupby(moving, key=lambda row: row[0]):
                features = self.store.features(file)
                for _, position, *entry in group:
                    yield Entry(*entry), features[position].copy()

        return intact + self.store.write_rows(rows())
