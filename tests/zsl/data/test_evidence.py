"""A folder or a column gives the classes only if there is evidence for that."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import zsl
from tests.helpers import counts, write_csv, write_features, write_photo
from tests.zsl.data.exports import reading, write_files
from zsl.data.readers import open_listing, open_source

GROUPS = {"Wren": "Birds", "Robin": "Birds", "Stoat": "Mammals", "Vole": "Mammals"}
NAMES = list(GROUPS)


def classes(data="data", **options):
    return {each["class_name"]: each["n_photos"] for each in zsl.check(data, **options)["classes"]}


def write_sheet(names=NAMES):
    return write_csv("sheet.csv", [["group", "name", "size"], *([GROUPS.get(n, "Other"), n, len(n)] for n in names)])


def write_labels(cells, title="label", table="data/metadata.csv"):
    write_files({f"data/{number}.jpg": "" for number in range(len(cells))})
    write_csv(table, [["file_name", title], *([f"{number}.jpg", cell] for number, cell in enumerate(cells))])


def test_folders_below_groups_are_the_classes_that_the_sheet_names(tiny_backbone):
    for number, (name, group) in enumerate(GROUPS.items()):
        for seed in range(2):
            write_photo(f"data/{group}/{name}/site {seed}/0.png", (60 * number, 0, 0), seed)
    assert classes() == {"Birds": 4, "Mammals": 4}
    with pytest.raises(zsl.ZslError, match='no row for the photo folder "Vole"'):
        classes(attributes=write_sheet(NAMES[:3]))
    model = zsl.train("data", attributes=write_sheet(), backbone=tiny_backbone, encoder="eszsl")
    write_photo("more/Birds/Wren/0.png", (0, 0, 0), 7)
    assert "Wren" in (scores := json.dumps(model.evaluate("more")).replace("Birds/Wren", "")) and "Birds" not in scores
    assert counts(model.add(photos="more")) == dict.fromkeys(NAMES, 2) | {"Wren": 3}


def test_a_tools_folder_is_a_class_only_if_the_sheet_names_it():
    write_files({f"data/{name}/1.jpg": "" for name in ("Masks", "Hats", "Gloves", "Hats/thumbnails")})
    with pytest.raises(zsl.ZslError, match=r'"Masks" is what tools call .* attributes=SHEET'):
        classes()
    result = zsl.check("data", attributes=write_sheet(["Masks", "Hats", "Gloves"]))
    assert result["n_photos"] == 3 and 'masks or thumbnails: "Hats/thumbnails"' in result["warnings"][0]


@pytest.mark.parametrize("names", [("mask", "no mask"), ("valid", "invalid"), ("cat images", "dog images")])
def test_classes_may_be_named_much_like_a_tools_folders(names):
    write_files({f"data/{name}/1.jpg": "" for name in names})
    assert set(classes()) == set(names)


def test_files_that_are_not_read_are_counted_with_the_classes_that_they_empty():
    files = ("a/1.jpg", "a/1.NEF", "a/Thumbs.db", "b/1.jpg", "Owl/1.NEF", "Owl/2.mov", "sheet.csv")
    write_files({f"data/{file}": "" for file in files})
    warning = zsl.check("data")["warnings"][0]
    assert "3 files are not read (2 .NEF, 1 .mov)" in warning and 'leaves no photo in "Owl".' in warning
    with pytest.raises(zsl.ZslError, match="2 files are not read"):
        zsl.check("data/Owl")


def test_a_cell_with_one_choice_is_that_class():
    cells = ['{"choices": ["Wren"]}', '["Wren"]', "['Wren']", "[Wren]", '[{"choices": ["Wren"]}]', '["Gull, grey"]']
    write_labels([*cells, "[a] or [b]", '{"choices": []}', "[]", "{}", "-1"])
    assert list(reading("data")[0].values()) == ["Wren"] * 5 + ["Gull, grey", "[a] or [b]"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ('{"choices": ["Wren", "Vole"]}', 'row 3: it has the classes "Wren", "Vole"'),
        ("['Wren', 'Vole']", 'row 3: it has the classes "Wren", "Vole"'),
        ('[{"x": 1, "rectanglelabels": ["Wren"]}]', "row 3: the label .* names no class"),
        ('{"choices": ["Wr', "row 3: the label .* names no class"),
    ],
)
def test_any_other_json_is_refused_by_its_row(cell, message):
    write_labels(["Wren", cell])
    with pytest.raises(zsl.ZslError, match=message):
        open_source("data")


@pytest.mark.parametrize(
    ("cells", "kept"), [([-1, 0, 1], ["0", "1"]), ([-1, 1], ["-1", "1"]), ([-2, -1], ["-2", "-1"])]
)
def test_minus_one_is_no_label_unless_it_is_one_of_a_scale(cells, kept):
    write_labels(cells)
    features = write_features("a.parquet", range(len(cells)), cells, [[1.0]] * len(cells))
    texts = write_csv("texts.csv", [["text", "label"], *(["words", cell] for cell in cells)])
    for data in ("data", features, texts):
        assert list(filter(None, open_source(str(data)).listing().labels)) == kept


def test_a_word_for_unknown_is_no_label_among_numbers_but_is_a_name_among_names():
    for cells, n_kept in ((["-1.0", "NA", "(1)", "0.0", "2.0"], 2), (["NA", "EU", "unknown", "7"], 4)):
        write_labels(cells)
        assert list(reading("data")[0].values()) == cells[-n_kept:]


@pytest.mark.parametrize("label", [["Wren"], {"choices": ["Wren"]}])
def test_typed_files_hold_choices_too(label):
    records = [{"file_name": "1.jpg", "label": label}]
    write_files({"data/1.jpg": "", "data/a.jsonl": json.dumps(records[0])})
    pq.write_table(pa.Table.from_pylist(records), "data/a.parquet")
    assert reading("data/a.jsonl")[0] == reading("data/a.parquet")[0] == {"1.jpg": "Wren"}
    assert list(open_source(str(write_features("a.parquet", "1", [label], [[1.0]]))).features.labels) == ["Wren"]


def test_a_table_without_labels_says_what_it_has_and_still_lists_photos():
    write_labels(["Ann", "Bo"], "photographer")
    for data in ("data", "data/metadata.csv"):
        with pytest.raises(zsl.ZslError, match=r'has "file_name", "photographer", and no title'):
            zsl.check(data)
    assert open_listing(Path("data/metadata.csv").resolve()).photo_ids() == ["0.jpg", "1.jpg"]


@pytest.mark.parametrize("data", ["table", "table/data"])
@pytest.mark.parametrize(("log", "kind"), [("_delta_log/0.json", "Delta"), ("metadata/v2.metadata.json", "Iceberg")])
def test_a_table_with_a_log_is_no_folder_of_parts(data, log, kind):
    write_files({f"table/{log}": "{}", "table/data/_SUCCESS": ""})
    write_features("table/data/0.parquet", "ab", "xy", [[1.0], [2.0]])
    with pytest.raises(zsl.ZslError, match=kind):
        open_source(data)


HOLDERS = ["images", "Images", "JPEGImages", "imgs", "train_images", "images/train", "train/images", "photos", "data"]
COPIES = ["masks", "labels", "Annotations", "SegmentationClass", "thumbnails", "thumbs", "ground_truth", "val_masks"]
FACTS = {
    **dict.fromkeys(["text", "caption", "alt", "notes", "name"], ("A wren on the old gate.", "It runs along a wall.")),
    **dict.fromkeys(["photographer", "credit", "taken by", "scene"], ("Ann Lee", "Bo")),
    **dict.fromkeys(["date", "taken", "type"], ("2024-05-01", "2024-06-02")),
    "objects": ('{"bbox": [[1, 2, 3, 4]]}', "{}"),
    "is blurred": (0, 1),
}
CELLS = ["{}", '["{}"]', "['{}']", '{{"choices": ["{}"]}}', '[{{"value": {{"choices": ["{}"]}}}}]', '{{"x": "{}"}}']


def write_random_tree(root, chance):
    """Two photos of each class. Whether anything tells their classes is left to chance."""
    holder = chance.choice(["", "", *HOLDERS])
    shape = chance.choice(["{name}/{n}.jpg", "{group}/{name}/{n}.jpg", "{n}.jpg"])
    truth = {Path(holder, shape.format(name=n, group=GROUPS[n], n=at)): n for at, n in enumerate(NAMES * 2)}
    files = dict.fromkeys(truth, "")
    for copy in chance.sample(COPIES, chance.choice([0, 0, 1, 2])):
        is_inside = chance.random() < 0.5
        files |= {(each.parent / copy if is_inside else Path(copy)) / f"{each.stem}.png": "" for each in truth}
    write_files({root / file: "" for file in files})
    columns = {title: FACTS[title] * 4 for title in chance.sample(sorted(FACTS), chance.randint(0, 2))}
    if chance.random() < 0.4:
        columns[chance.choice(["label", "choice", "Species"])] = list(map(chance.choice(CELLS).format, truth.values()))
    if columns:
        rows = [["file_name", *columns], *zip(map(Path.as_posix, truth), *columns.values(), strict=True)]
        write_csv(root / chance.choice(["metadata.csv", "labels.csv", "info.csv"]), rows)


def test_check_never_passes_with_a_tools_folder_a_caption_or_json_as_a_class():
    sheet, n_read = write_sheet(), 0
    for seed in range(200):
        write_random_tree(root := Path(str(seed)), chance := random.Random(seed))
        try:
            found = classes(root, attributes=chance.choice([None, None, sheet]), vlm="none")
        except zsl.ZslError:
            continue
        assert found in (dict.fromkeys(NAMES, 2), {"Birds": 4, "Mammals": 4}), seed
        n_read += 1
    assert 40 < n_read < 160
