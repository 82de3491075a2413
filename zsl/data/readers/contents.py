"""The files in a folder of DATA that name its photos: as tables, as files beside each photo, or in any other way."""

import html
import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import compress, filterfalse
from pathlib import Path
from urllib.parse import unquote

from features.errors import ZslError
from features.photos import find_other_files
from features.video import is_video
from zsl.data import rules
from zsl.data.choices import Choices, Remedy
from zsl.data.folders import split_folders
from zsl.data.locating import UPLOADED, Finder, is_photo, stem_of
from zsl.data.readers import nested, photo_table
from zsl.data.readers.photo_table import COUNT, PhotoTable
from zsl.data.sheets.formats import delimited, parquet, workbook
from zsl.names import listing, name_key

HEAD, BYTES_AT_ONCE = 1000, 2**23
PACKED = (*workbook.ENDINGS, *parquet.ENDINGS, *(f"{ending}.gz" for ending in delimited.ENDINGS))
TABLES = (*PACKED, *delimited.ENDINGS, ".jsonl", ".ndjson")
SIDECARS = (".json", ".xml", ".txt")  # may label the photo of their name, unlike .xmp, .nef or .mov
# Pages, logs, checksums, Office's locks, and the made-up labels of a competition's sample submission
NO_DATA = re.compile(r"\.(html?|svg|log|sfv)$|(^|/)~\$|submission[^/]*$", re.IGNORECASE)
MEASURE = re.compile(r" *-?\d\.\d+(e[-+]\d+)? *")  # most of a large file of features, and no name
ESCAPES = re.compile(r"(\\u[\da-fA-F]{4})+")  # of JSON
# zsl's answers in the MegaDetector format, and a detector's boxes that nothing has classified
NO_LABELS = re.compile(r'"classifier": "zsl, run |\A(?!.*"classifications")(?=.*"detections")(?=.*"file")', re.DOTALL)


class Contents:
    def __init__(self, root: Path, choices: Choices, used: Collection[Path] = ()) -> None:
        """The files that another reader has `used` are not opened."""
        self.root, self.ids = root, sorted(find_other_files(root))
        self.finder = Finder(root, takes_videos=choices.takes_videos)
        self.others: dict[Path, rules.LeftOver] = {}  # name photos, and are no tables that zsl can read
        self.sidecars: dict[str, dict[Path, list[Path]]] = {}  # by ending: each file with the photos it may be of
        self.faults: list[ZslError] = []  # of the tables at the top, where labels are expected
        workspaces = tuple({match[1] for id in self.ids if (match := re.match(r"(.+/)runs/[^/]+/prototypes", id))})
        skipped = {*used, *(file for file in choices.used if not file.name.lower().endswith(TABLES))}
        files = [root / id for id in self.ids if not (is_video(id) or id.startswith(workspaces) or NO_DATA.search(id))]
        files = self._without_sidecars([file for file in files if file not in skipped])
        tops = {root, *(root / name for name in split_folders(root))} if files else set()
        self.n_photo = self.finder.count() if files or self.sidecars else 0
        tables = (self._read(file, choices, file.parent in tops) for file in files if self.n_photo and file.is_file())
        self.tables = photo_table.joined(list(filter(None, tables)))
        for table in self.tables:
            table.add_names_of_lists(choices)
        if choices.titles("label") and choices.labels_from is None:
            own = (self.table_of_sidecars(ending, choices) for ending in self.sidecars)
            self.tables += [each for each in own if each and each.title_of.keys() & choices.titles("label")]

    def further_tables(self) -> list[Path]:
        """Return the CSV and TSV files that name no photos."""
        known = {*self.others, *(file for table in self.tables for file in table.files)}
        return [
            self.root / id for id in self.ids if id.lower().endswith((".csv", ".tsv")) and self.root / id not in known
        ]

    def table_of_sidecars(self, ending: str, choices: Choices) -> PhotoTable | None:
        """Return the files with this ending as a table with a row for each, or None if one of them cannot be read."""
        with suppress(ZslError, OSError):
            return photo_table.of_sidecars(self.sidecars[ending], choices)
        return None

    def _without_sidecars(self, files: list[Path]) -> list[Path]:
        by_ending = defaultdict[str, dict[Path, list[Path]]](dict)
        for file in files:
            if photos := self.finder.by_name.get(name_key(file.stem)):
                beside = self.finder.is_at(file.parent, file.stem)
                by_ending[file.suffix.lower()][file] = [beside] if beside else _most_alike(file, photos)
        many = {ending: own for ending, own in by_ending.items() if len(own) >= rules.MANY}
        self.sidecars = {ending: own for ending, own in many.items() if ending in SIDECARS}
        return [file for file in files if file not in many.get(file.suffix.lower(), ())]

    def _read(self, file: Path, choices: Choices, is_at_top: bool) -> PhotoTable | None:
        is_table, is_packed = file.name.lower().endswith(TABLES), file.name.lower().endswith(PACKED)
        words, n_named, n_loose = Counter[str](), 0, 0
        for text in () if is_packed else texts_in(file):
            if not n_loose and NO_LABELS.search(text):
                return None
            words.update(self._names_in(text))
            n_named, n_loose = self._count_named(words)
            if n_named >= rules.ALWAYS_MANY:
                break
        if not (n_loose or is_packed or (is_table and is_at_top)):
            return None
        why, remedies = "", []
        try:
            if (table := photo_table.read(file, self.finder, choices)) and 2 * table.n_named >= n_named:
                return table if self._is_about_photos(table) else None
            if table and len(own := [title for title, cells in table.columns.items() if any(map(is_photo, cells))]) > 1:
                remedies = [Remedy(f"each of {listing(own)} names photos", tuple(f"{title}=file" for title in own))]
        except ZslError as error:
            why = error.args[0]
            self.faults += [error] * (is_table and is_at_top)
        self.others |= {file: rules.LeftOver(str(file), n_named, remedies, why)} if n_named else {}
        return None

    def _is_about_photos(self, table: PhotoTable) -> bool:
        """A note may mention a photo, and the numbers in a list of classes may be photos' stems too."""
        if table.has_counts:
            labels = (cells for title, cells in table.columns.items() if name_key(title) in rules.LABEL_TITLES)
            has_labels = table.is_sure and any(len(set(cells)) < len(cells) for cells in labels)
            return has_labels or table.n_named >= min(self.n_photo / 2, rules.ALWAYS_MANY)
        name = table.files[0].name.lower()
        is_table = name.endswith((*TABLES, *nested.ENDINGS)) and (table.has_header or not name.endswith(".txt"))
        is_list = len(table.columns) == 1 and all(table.fits)  # perhaps of one small class among many
        return is_table or is_list or rules.names_many(table.n_named, self.n_photo)

    def _names_in(self, text: str) -> Counter[str]:
        """Return how often a text has each of the photos' names and stems."""
        text = ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), unquote(html.unescape(text)))
        cells = Counter(filterfalse(MEASURE.fullmatch, re.split(r"""[\n\r\t"'<>,;|/\\=?\[\]]+""", text)))
        words, known = Counter[str](), self.finder.by_name.keys()
        for cell, count in cells.items():
            keys = {name_key(word) for word in (cell, *cell.split())}
            for key in keys & known or {stem_of(UPLOADED.sub("", key)) for key in keys} & known:
                words[key] += count
        return words

    def _count_named(self, words: Counter[str]) -> tuple[int, int]:
        """Return how many photos these name, and how many if every word and count that is a stem is taken for one."""
        by_photo = {self.finder.by_name[key][0]: key for key in sorted(words, key=is_photo)}
        counts = {key: min(words[key], len(self.finder.by_name[key])) for key in by_photo.values()}
        sure = (n for key, n in counts.items() if is_photo(key) or (re.search(r"\d", key) and not COUNT.fullmatch(key)))
        return sum(sure), sum(counts.values())


def _most_alike(file: Path, photos: list[Path]) -> list[Path]:
    """Return the photos that have the most folders in common with a file, as north/img/ has with north/ann/."""
    shares = [len(set(file.parts).intersection(photo.parts)) for photo in photos]
    return list(compress(photos, map(max(shares).__eq__, shares)))


def texts_in(file: Path) -> Iterator[str]:
    """Yield a text file in pieces, as far as it is UTF-8 or ASCII, and nothing of any other file."""
    with suppress(OSError), file.open("rb") as content:
        if not re.search(rb"\0\0\0|[\x01-\x08].*[\x01-\x08]", content.read(HEAD), re.DOTALL):
            content.seek(0)
            while piece := content.read(BYTES_AT_ONCE) + content.readline(HEAD):
                yield piece.replace(b"\0", b"").decode(errors="ignore")
