"""Comparing a folder of photos with its store.

The comparison is a join in a temporary SQLite database, which spills to disk: memory stays flat however
many photos there are.
"""

import logging
import sqlite3
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np

from features.errors import TransientError, ZslError
from features.file_digests import has_pairs
from features.photos import ENDINGS, Photo, find_photos, printable_id, stamp, text_digest
from features.pictures import vector_key
from features.reuse import framings_of, shards_of, stored_vectors
from features.store import Entry, Shard, Skip, Store, batched

log = logging.getLogger("zsl")

SCHEMA = """
    CREATE TABLE photo (id TEXT PRIMARY KEY, stamp TEXT, vector INTEGER, skipped INTEGER) WITHOUT ROWID;
    CREATE TABLE vector (id TEXT, stamp TEXT, digest TEXT, file TEXT, position INTEGER);
    CREATE INDEX vector_by_id ON vector (id, stamp);
    CREATE TABLE ticked (id TEXT);
"""
PENDING = "FROM photo WHERE vector IS NULL AND skipped IS NULL"
MATCHED = "FROM photo JOIN vector ON photo.vector = vector.rowid"
UNMATCHED = "FROM vector WHERE rowid NOT IN (SELECT vector FROM photo WHERE vector IS NOT NULL)"
PHOTOS_PER_SEARCH = 2**15
SIZE = "substr(stamp, 1, instr(stamp, ':'))"


def photos_of(store: Store) -> Iterator[Photo]:
    if store.texts:
        return (Photo(id, text_digest(text)) for id, text in store.texts.items())
    if store.listed:
        return (Photo(id, stamp(store.root / id)) for id in store.listed[1])
    return find_photos(store.root)


class Stocktaking:
    """Brings the store in line with the photos on disk, as far as that needs no backbone."""

    def __init__(self, store: Store, photos: Iterable[Photo], unchanged: Sequence[Shard] = ()) -> None:
        """The `unchanged` shards are left as they are, and their photos are not among the `photos`."""
        self.store, self.n_postponed = store, 0
        self.db = sqlite3.connect("")
        self.db.executescript(SCHEMA)
        remembered, store.skipped = store.skipped, {}
        self.db.executemany("INSERT INTO photo (id, stamp) VALUES (?, ?)", self._with_text_ids(photos))
        self.n_photos = self._count("FROM photo") + len(store.skipped) + sum(shard.rows for shard in unchanged)
        if not (self.n_photos or store.may_be_empty):
            # Checked before anything is dropped: the folder may be a drive that is not mounted.
            raise ZslError(f"{store.root} holds no photos ({', '.join(ENDINGS)}). Check the path.")
        left = {shard.file for shard in unchanged}
        shards = self._index([file for file in store.files() if file not in left])
        missing = self._index(store.missing_files())
        self._match_by_stamp()
        self._keep_skipping(remembered)
        self._match_by_content()
        self._set_aside_unmatched(shards)
        store.replace_shards([*unchanged, *self._without_dead_rows(shards)])
        if missing:
            still_missing = {file for (file,) in self.db.execute(f"SELECT DISTINCT file {UNMATCHED}")}
            for file in {shard.file for shard in missing} - still_missing:
                (store.folder / file).unlink()

    def close(self) -> None:
        self.db.close()

    def pending(self) -> Iterator[Photo]:
        """The photos that have no vector yet, in order."""
        return map(Photo._make, self.db.execute(f"SELECT id, stamp {PENDING} ORDER BY id"))

    def postpone_all_but(self, ids: Container[str]) -> None:
        self.db.create_function("is_wanted", 1, ids.__contains__)
        others = f"id IN (SELECT id {PENDING}) AND NOT is_wanted(id)"
        self.n_postponed = self.db.execute(f"UPDATE photo SET skipped = 1 WHERE {others}").rowcount

    def borrow(self) -> None:
        """Give pending photos the vectors that their content has in any of the workspace's stores."""
        parent, model = self.store.folder.parent, self.store.backbone
        has_any = has_pairs(parent) or any(shards_of(parent, each) for each in framings_of(model))
        for photos in batched(self.pending(), PHOTOS_PER_SEARCH) if has_any else ():
            entries = [Entry(*photo, content) for photo in photos if (content := self._digest_of(photo.id))]
            found = stored_vectors(parent, model, {entry.digest: self.store.root / entry.id for entry in entries})
            rows = [(entry, found[entry.digest]) for entry in entries if entry.digest in found]
            for shard in self.store.write_rows(rows):
                self.store.add(shard)
            self.db.executemany("UPDATE photo SET vector = -1 WHERE id = ?", [(entry.id,) for entry, _ in rows])

    def lacks(self, photo: Photo) -> bool:
        return self.db.execute(f"SELECT 1 {PENDING} AND id = ?", [photo.id]).fetchone() is not None

    def tick_off(self, ids: Iterable[str]) -> None:
        self.db.executemany("INSERT INTO ticked VALUES (?)", ((id,) for id in ids))

    def each_has_one_vector(self, n_unchanged: int) -> bool:
        """Whether the ids ticked off, with so many unchanged ones, are the photos that were not skipped, each once."""
        expected = self.n_photos - len(self.store.skipped) - self.n_postponed - n_unchanged
        return self._count("FROM ticked") == self._count("FROM photo WHERE id IN ticked") == expected

    def _count(self, rows: str) -> int:
        return self.db.execute(f"SELECT count(*) {rows}").fetchone()[0]

    def _with_text_ids(self, photos: Iterable[Photo]) -> Iterator[Photo]:
        for photo in photos:
            if (printable := printable_id(photo.id)) == photo.id:
                yield photo
            else:
                self.store.skipped[printable] = Skip(photo.stamp, "its name is not UTF-8; rename it")

    def _index(self, files: list[str]) -> list[Shard]:
        shards = []
        for file in files:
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
        """A photo that was only touched, tagged, renamed or moved keeps its vector."""
        self.db.create_function("digest_of", 1, self._digest_of)
        self.db.executescript(f"""
            CREATE TABLE orphan AS SELECT id, digest, {SIZE} AS size, rowid AS vector {UNMATCHED};
            CREATE INDEX orphan_by_digest ON orphan (digest);
            CREATE TABLE content AS SELECT id, digest_of(id) AS digest
                {PENDING} AND ({SIZE} IN (SELECT size FROM orphan) OR id IN (SELECT id FROM orphan));
            CREATE INDEX content_by_id ON content (id);
            UPDATE photo SET vector = (
                SELECT vector FROM content JOIN orphan USING (digest) WHERE content.id = photo.id LIMIT 1
            ) WHERE id IN (SELECT id FROM content);
        """)

    def _digest_of(self, id: str) -> str | None:
        if self.store.texts:
            return text_digest(self.store.texts[id])
        with suppress(OSError):
            return vector_key(self.store.root / id)
        return None

    def _set_aside_unmatched(self, shards: list[Shard]) -> None:
        live = {shard.file for shard in shards}
        gone = self.db.execute(
            f"SELECT file, position, id, stamp, digest {UNMATCHED}"
            " AND id NOT IN (SELECT id FROM photo WHERE vector IS NOT NULL) ORDER BY rowid"
        )
        self.store.set_aside(self._with_vectors(row for row in gone if row[0] in live))

    def _without_dead_rows(self, shards: list[Shard]) -> list[Shard]:
        """Keep the shards that are right as they stand; copy the live rows of the others to new ones."""
        same = "photo.id = vector.id AND photo.stamp = vector.stamp"
        unchanged = set(self.db.execute(f"SELECT file, count(*) {MATCHED} WHERE {same} GROUP BY file"))
        self.db.execute("CREATE TABLE intact (file TEXT PRIMARY KEY)")
        intact = [shard for shard in shards if shard in unchanged]
        self.db.executemany("INSERT INTO intact VALUES (?)", [(shard.file,) for shard in intact])
        moving = self.db.execute(
            f"SELECT file, position, photo.id, photo.stamp, digest {MATCHED}"
            " WHERE file NOT IN intact ORDER BY file, photo.id"
        )
        return intact + self.store.write_rows(self._with_vectors(moving))

    def _with_vectors(self, rows: Iterable[tuple[str, int, str, str, str]]) -> Iterator[tuple[Entry, np.ndarray]]:
        """rows: a shard, a position in it, and the entry to give that vector, grouped by shard."""
        for file, group in groupby(rows, key=lambda row: row[0]):
            features = self.store.features(file)
            for _, position, id, its_stamp, content in group:
                yield Entry(id, its_stamp, content), features[position].copy()
