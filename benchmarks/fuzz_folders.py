"""Writes labelled photo sets in made-up layouts, titles and languages, and reads them as a user would.

Each must be read rightly, or be refused with a command that then reads it rightly. Anything else ends the run.
"""

import argparse
import csv
import json
import random
import shlex
import tempfile
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

import openpyxl

from zsl.data.choices import Choices, Doubt
from zsl.data.readers import open_source
from zsl.options import DataOptions

# The classes, the places, and the titles of the file, the label, the folder and two other columns.
LANGUAGES = [
    ("Red Fox|Badger|Hare|Roe Deer|Magpie", "North|South|Old Mill", "file_name|label|folder|weather|notes"),
    ("sealed|torn|dented|wet|open", "line 1|line 2|line 3", "Image|Species|RelativePath|shift|comment"),
    ("oak|ash|elm|yew|lime", "A|B|C", "picture|what it is|where|light|remarks"),
    ("Fuchs|Dachs|Hase|Reh|Möwe", "Nord|Süd|Mühle", "Datei|Tierart|Ordner|Wetter|Bemerkung"),
    ("chêne|frêne|orme|if|tilleul", "Est|Ouest|Étang", "Fichier|Espèce|Dossier|Météo|Légende"),
    ("zorro|tejón|liebre|corzo|urraca", "cam01|cam02|cam03", "archivo|etiqueta|carpeta|tiempo|nota"),
    ("キツネ|タヌキ|ウサギ|シカ|カラス", "北|南|東", "ファイル名|種名|フォルダ|天気|備考"),
    ("лиса|ёж|заяц|лось|волк", "юг|запад|пруд", "файл|вид|папка|погода|заметки"),
]
LAYOUTS = ["{label}", "{part}/{label}", "", "images", "{part}", "{place}", "{place}", "{place}/{card}", "pics/{place}"]
SPELLINGS = ["path", "path", "name", "stem", "windows", "url"]
FORMS = ["csv", "csv", "csv", "xlsx", "jsonl", "records", "tasks", "by file", "by class", "xml", "tags", "one-hot"]
FORMS += ["no header", "lines", "in each folder"]


class Photo(NamedTuple):
    path: Path  # below the root
    label: str


class Case(NamedTuple):
    data: Path
    truth: dict[Path, str]
    meant: list[str]  # what its user would pick among a refusal's options: one of these


def write_case(root: Path, chance: random.Random) -> Case:
    classes, places, titles = (each.split("|") for each in chance.choice(LANGUAGES))
    layout, classes = chance.choice(LAYOUTS), classes[: chance.randint(2, 5)]
    are_folders, form, spelling = "{label}" in layout, chance.choice(FORMS), chance.choice(SPELLINGS)
    has_columns = form not in ("by file", "by class", "lines", "no header", "one-hot")
    repeats = chance.random() < 0.5 and (has_columns or spelling in ("path", "windows", "url"))
    photos = _write_photos(root, layout, classes, places, repeats, chance)
    _write_clutter(root, photos, are_folders, chance)
    truth = {root / photo.path: photo.label for photo in photos}
    if are_folders and chance.random() < 0.5:
        return Case(root, truth, ["folders"])
    file, label, folder, weather, notes = titles
    columns = {file: [_spelt(photo.path, spelling) for photo in photos], label: [photo.label for photo in photos]}
    if has_columns:
        if repeats and spelling in ("name", "stem"):
            columns[folder] = [str(photo.path.parent).replace("/", chance.choice("/\\")) for photo in photos]
        others = {
            chance.choice(["class", "category", "type", "family"]): [
                f"group {classes.index(p.label) // 2}" for p in photos
            ],
            weather: [chance.choice(["sun", "rain", "fog"]) for _ in photos],
            notes: [f"It was seen at the edge of the wood, on day {day}." for day in range(len(photos))],
            "DateTime": [f"2031-04-{1 + day % 28:02} 06:00:00" for day in range(len(photos))],
            "n": [str(chance.randint(1, 3)) for _ in photos],
            "photographer": [chance.choice(["Ann", "Bo"]) for _ in photos],
        }
        columns |= {title: others[title] for title in chance.sample(sorted(others), chance.randint(0, 4))}
        columns = {title: columns[title] for title in chance.sample(sorted(columns), len(columns))}
    stem = root / chance.choice(["labels", "export", "Tabelle1", "annotations/all"])
    stem.parent.mkdir(exist_ok=True)
    table, title = _write_labels(stem, form, columns, file, label, photos, root, chance)
    is_given = table.parent == root and chance.random() < 0.3 and form != "in each folder"
    return Case(table if is_given else root, truth, [f"{title}=label", *["folders"] * (are_folders and not is_given)])


def _write_photos(
    root: Path, layout: str, classes: list[str], places: list[str], repeats: bool, chance: random.Random
) -> list[Photo]:
    """With `repeats`, each folder numbers its photos from the start, as cameras do."""
    name = chance.choice(["IMG_{:04}.JPG", "dsc{:05}.jpeg", "shot {}.png", "{}.jpg", "é{:02}.v2.webp"])
    counts, photos = Counter[str](), []
    for number in range(chance.randint(4, 8) * len(classes)):
        label, turn = classes[number % len(classes)], number // len(classes)
        where = {"place": places[turn % 3], "part": ["train", "val"][turn % 2], "card": f"10{turn // 3}MEDIA"}
        folder = layout.format(label=label, **where)
        counts[folder if repeats else ""] += 1
        photos.append(Photo(Path(folder, name.format(counts[folder if repeats else ""])), label))
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / photos[-1].path).touch()
    return chance.sample(photos, len(photos))


def _write_clutter(root: Path, photos: list[Photo], are_folders: bool, chance: random.Random) -> None:
    paths = [photo.path.as_posix() for photo in photos]
    files = {
        "README.md": f"# Our photos\n\nSee {paths[0]} for an example.\n",
        "LICENSE": "Free to use, with credit.\n",
        "md5sums.txt": "".join(f"{chance.getrandbits(128):032x}  {path}\n" for path in paths),
        "captions.csv": "image,caption\n" + "".join(f"{path},A thing by the gate\n" for path in paths),
        "sheet.csv": "name,size\n" + "".join(f"{label},3\n" for label in sorted({photo.label for photo in photos})),
    }
    if are_folders:
        files["captions.json"] = json.dumps({path: [f"Seen near gate {n % 3}"] for n, path in enumerate(paths)})
    for name in chance.sample(sorted(files), chance.randint(0, 3)):
        (root / name).write_text(files[name])


def _spelt(path: Path, spelling: str) -> str:
    return {
        "path": path.as_posix(),
        "name": path.name,
        "stem": path.stem,
        "windows": "D:\\Survey 31\\" + str(path).replace("/", "\\"),
        "url": f"https://example.org/bucket/{quote(path.as_posix())}",
    }[spelling]


def _write_labels(
    stem: Path,
    form: str,
    columns: dict[str, list[str]],
    file: str,
    label: str,
    photos: list[Photo],
    root: Path,
    chance: random.Random,
) -> tuple[Path, str]:
    """Return the file, and the title that zsl gives its column of labels."""
    rows, pairs = list(zip(*columns.values(), strict=True)), list(zip(columns[file], columns[label], strict=True))
    records, classes = [dict(zip(columns, row, strict=True)) for row in rows], sorted(set(columns[label]))
    tags, delimiter = {title: title.replace(" ", "_") for title in columns}, chance.choice(",;\t")

    def text(ending: str, content: str) -> Path:
        stem.with_suffix(ending).write_text(content)
        return stem.with_suffix(ending)

    def table(lines: list, path: Path | None = None) -> Path:
        path = path or stem.with_suffix(".csv")
        with path.open("w", newline="", encoding="utf-8-sig") as out:
            csv.writer(out, delimiter=delimiter).writerows(lines)
        return path

    if form == "csv":
        return table([*[["Exported by us"], []] * (chance.random() < 0.2), list(columns), *rows]), label
    if form == "xlsx":
        workbook = openpyxl.Workbook()
        for row in [list(columns), *rows]:
            workbook.active.append(row)
        workbook.save(stem.with_suffix(".xlsx"))
        return stem.with_suffix(".xlsx"), label
    if form == "in each folder":
        by_folder = defaultdict(list)
        for photo, record in zip(photos, records, strict=True):
            by_folder[photo.path.parent].append((record | {file: photo.path.name}).values())
        return [table([list(columns), *own], root / at / "list.csv") for at, own in by_folder.items()][-1], label
    if form == "one-hot":
        return table(
            [[file, *classes], *([name, *(int(own == each) for each in classes)] for name, own in pairs)]
        ), classes[0]
    if form == "no header":
        return table(pairs), "column 2"
    if form == "lines":
        gap = "\t" if any(" " in name + own for name, own in pairs) else " "
        return text(".txt", "".join(f"{name}{gap}{own}\n" for name, own in pairs)), "column 2"
    if form == "jsonl":
        return text(".jsonl", "\n".join(map(json.dumps, records))), label
    if form == "records":
        return text(".json", json.dumps({"version": "2", "items": records})), label
    if form == "tasks":
        tasks = [{"id": 9000 + n, "data": r, "result": [{"picked": [r.pop(label)]}]} for n, r in enumerate(records)]
        return text(".json", json.dumps(tasks)), "result.picked"
    if form == "by file":
        return text(".json", json.dumps(dict(pairs))), "value"
    if form == "by class":
        return text(".json", json.dumps({c: [name for name, own in pairs if own == c] for c in classes})), "key 1"
    document = ElementTree.Element("export")
    for record in records:
        item = ElementTree.SubElement(document, "item", {tags[t]: c for t, c in record.items() if t != label})
        if form == "tags":
            ElementTree.SubElement(item, "tag", name=record[label])
        else:
            ElementTree.SubElement(item, tags[label]).text = record[label]
    return text(".xml", ElementTree.tostring(document, "unicode")), "tag.name" if form == "tags" else tags[label]


def labels_by(command: list[str]) -> dict[Path, str]:
    """Return each photo's label as a command line `zsl check ...` reads it."""
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("--data-column", action="append")
    parser.add_argument("--labels-from")
    options = DataOptions(**vars(parser.parse_args(command[2:])))
    source = open_source(options.data, Choices.of(options))
    ids = source.photo_ids()
    return {source.photos / id: label for id, label in zip(ids, source.labels_of(ids), strict=True) if label}


def attempt(seed: int, folder: Path) -> str:
    """Return "read" or "refused"."""
    case = write_case(folder.resolve() / str(seed), random.Random(seed))
    command = ["zsl", "check", str(case.data)]
    try:
        outcome, labels = "read", labels_by(command)
    except Doubt as doubt:
        message = doubt.with_flags(command)
        words = ["the folders are", *case.truth.values()]  # Its user knows the right column by its values.
        pairs = (pair for pair in pairwise(message.splitlines()) if any(word in pair[0] for word in words))
        offered = [shlex.split(line) for _, line in pairs if line.startswith("  zsl ")]
        picked = [each for meant in case.meant for each in offered if meant in each]
        assert picked, f"Seed {seed}: none of {case.meant} is offered.\n{message}"
        outcome, labels = "refused", labels_by(picked[0])
    assert labels == case.truth, f"Seed {seed} is {outcome}, and gives {Counter(labels.values())}."
    return outcome


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        seeds = range(given.first_seed, given.first_seed + given.sets)
        print(dict(Counter(attempt(seed, Path(scratch)) for seed in seeds)))
