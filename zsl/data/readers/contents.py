"""The files in a folder of DATA that name its photos: as tables, as files beside each photo, or in any other way."""

import html
import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from features.errors import ZslError
from features.photos import find_other_files
from features.video import is_video
from zsl.data import rules
from zsl.data.choices import Choices
from zsl.data.folders import split_folders
from zsl.data.locating import Finder, is_photo
from zsl.data.readers import nested, photo_table
from zsl.data.readers.photo_table import COUNT, PhotoTable
from zsl.data.sheets.formats import delimited, parquet, workbook
from zsl.names import name_key

HEAD, MAX_BYTES_SEARCHED = 1000, 2**23
PACKED = (*workbook.ENDINGS, *parquet.ENDINGS, *(f"{ending}.gz" for ending in delimited.ENDINGS))
TABLES = (*PACKED, *delimited.ENDINGS, ".jsonl", ".ndjson")
SIDECARS = (".json", ".xml", ".txt")  # may label the photo of their name, unlike .xmp, .nef or .mov
# Pages, logs, Office's locks, and the made-up labels of a competition's sample submission
NO_DATA = re.compile(r"\.(html?|svg|log)$|(^|/)~\$|submission[^/]*$", re.IGNORECASE)
ESCAPES = re.compile(r"(\\u[\da-fA-F]{4})+")  # of JSON
# zsl's answers in the MegaDetector format, and a detector's boxes that nothing has classified
NO_LABELS = re.compile(r'"classifier": "zsl, run |\A(?!.*"classifications")(?=.*"detections")(?=.*"file")', re.DOTALL)


class Other(NamedTuple):
    """A file that names photos, and is no table that zsl can read."""

    file: Path
    n_named: int
    why: str = ""


class Contents:
    def __init__(self, root: Path, choices: Choices, used: Collection[Path] = ()) -> None:
        """The files that another reader has `used` are not opened."""
        self.root, self.finder, self.ids = root, Finder(root), sorted(find_other_files(root))
        self.others: list[Other] = []
        self.sidecars: dict[str, dict[Path, Path]] = {}  # by ending: each file with its photo
        self.faults: list[ZslError] = []  # of the tables at the top, where labels are expected
        workspaces = tuple({match[1] for id in self.ids if (match := re.match(r"(.+/)runs/[^/]+/prototypes", id))})
        skipped = {*used, *(file for file in choices.used if not file.name.lower().endswith(TABLES))}
        files = [root / id for id in self.ids if not (is_video(id) or id.startswith(workspaces) or NO_DATA.search(id))]
        files = self._without_sidecars([file for file in files if file not in skipped])
        tops = {root, *(root / name for name in split_folders(root))} if files else set()
        self.n_photo = self.finder.count() if files or self.sidecars else 0
        tables = (self._read(file, choices, file.parent in tops) for file in files if self.n_photo and file.is_file())
        self.tables = photo_table.joined(list(filter(None, tables)))

    def _without_sidecars(self, files: list[Path]) -> list[Path]:
        by_ending = defaultdict[str, dict[Path, Path]](dict)
        for file in files:
            if photos := self.finder.by_name.get(name_key(file.stem)):
                by_ending[file.suffix.lower()][file] = self.finder.is_at(file.parent, file.stem) or photos[0]
        many = {ending: own for ending, own in by_ending.items() if len(own) >= rules.MANY}
        self.sidecars = {ending: own for ending, own in many.items() if ending in SIDECARS}
        return [file for file in files if file not in many.get(file.suffix.lower(), ())]

    def _read(self, file: Path, choices: Choices, is_at_top: bool) -> PhotoTable | None:
        is_table, is_packed = file.name.lower().endswith(TABLES), file.name.lower().endswith(PACKED)
        text = "" if is_packed else text_in(file)
        n_named, n_loose = self._count_named(text)
        if NO_LABELS.search(text) or not (n_loose or is_packed or (is_table and is_at_top)):
            return None
        why = ""
        try:
            if (table := photo_table.read(file, self.finder, choices)) and 2 * table.n_named >= n_named:
                return table if self._is_about_photos(table) else None
        except ZslError as error:
            why = error.args[0]
            self.faults += [error] * (is_table and is_at_top)
        self.others += [Other(file, n_named, why)] if n_named else []
        return None

    def _is_about_photos(self, table: PhotoTable) -> bool:
        """A note may mention a photo, and the numbers in a list of classes may be photos' stems too."""
        if table.has_counts:
            labels = (cells for title, cells in table.columns.items() if name_key(title) in rules.LABEL_TITLES)
            has_labels = table.is_sure and any(len(set(cells)) < len(cells) for cells in labels)
            return has_labels or table.n_named >= min(self.n_photo / 2, rules.ALWAYS_MANY)
        name = table.files[0].name.lower()
        is_table = name.endswith((*TABLES, *nested.ENDINGS)) and (table.has_header or not name.endswith(".txt"))
        return is_table or rules.names_many(table.n_named, self.n_photo)

    def _count_named(self, text: str) -> tuple[int, int]:
        """Return how many photos a text names, and how many if every word and count that is a stem is taken for one."""
        text = ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), unquote(html.unescape(text)))
        cells = Counter(re.split(r"""[\n\r\t"'<>,;|/\\=?\[\]]+""", text))
        words = Counter[str]()
        for cell, count in cells.items():
            for key in {name_key(word) for word in (cell, *cell.split())} & self.finder.by_name.keys():
                words[key] += count
        by_photo = {self.finder.by_name[key][0]: key for key in sorted(words, key=is_photo)}
        counts = {key: min(words[key], len(self.finder.by_name[key])) for key in by_photo.values()}
        sure = (n for key, n in counts.items() if is_photo(key) or (re.search(r"\d", key) and not COUNT.fullmatch(key)))
        return sum(sure), sum(counts.values())


def text_in(file: Path) -> str:
    """Return the start of a text file, as far as it is UTF-8 or ASCII, and "" for any other file."""
    try:
        with file.open("rb") as content:
            head = content.read(HEAD)
            if re.search(rb"\0\0\0|[\x01-\x08].*[\x01-\x08]", head, re.DOTALL):
                return ""
            return (head + content.read(MAX_BYTES_SEARCHED)).replace(b"\0", b"").decode(errors="ignore")
    except OSError:
        return ""
