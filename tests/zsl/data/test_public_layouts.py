"""Layouts of public data sets and tools, in small: each is read rightly, or refused with a command that does so."""

import json
from pathlib import Path

import pytest

import zsl
from tests.zsl.data.exports import write_files
from tests.zsl.data.test_rules import FOLDERS, ROWS, SEEN, labels, lines, refusal, write_flat, write_survey
from zsl.data.choices import Choices
from zsl.data.decisions import read_decisions
from zsl.data.readers import contents, open_source

PLACED = [[*path.split("/")[::-1], label] for path, label in ROWS]
CLASSES = sorted(set(SEEN.values()))
OF_CLASS = {name: [path for path, label in ROWS if label == name] for name in CLASSES}


def offered(data="data"):
    return [remedy.data_column for remedy in refusal(data).remedies if remedy.data_column]


@pytest.mark.parametrize(("title", "cells"), [("Species", "      "), ("Tierart", "      "), ("Tierart", "aaaaaa")])
def test_cameras_are_no_classes_while_the_labels_are_not_filled_in(title, cells):
    rows = ([*row[:2], cell, ""] for row, cell in zip(PLACED, cells, strict=True))
    write_survey({"t.csv": lines(["File", "RelativePath", title, "Notes"], *rows)})
    assert f'belong in "{title}", fill' in str(refusal()) and labels(labels_from="folders") == FOLDERS


def test_cameras_that_each_saw_one_species_are_no_classes():
    truth = {path: {"east": "fox", "north": "deer"}[folder] for path, folder in FOLDERS.items()}
    write_survey({"t.csv": lines(["file", "species"], *truth.items())})
    assert labels("data", *offered()[0]) == truth
    write_survey({"t.csv": lines(["file", "species"], *([path, f"{folder} wind"] for path, folder in FOLDERS.items()))})
    assert labels() == FOLDERS


def test_a_coarse_column_that_agrees_does_not_excuse_a_likelier_one():
    rows = ([path, CLASSES.index(label), len(FOLDERS[path])] for path, label in ROWS)
    write_survey({"t.csv": lines(["path", "class_id", "super_class_id"], *rows)})
    assert offered()[0] == ("class_id=label",)


@pytest.mark.parametrize(("title", "phrase"), [("text", "{}"), ("Befund", "It is a {}, for sure.")])
def test_recurring_phrases_across_the_folders_may_be_the_labels(title, phrase):
    truth = {path: phrase.format("fox" if label == "fox" else "deer") for path, label in ROWS}
    write_survey({"t.tsv": f"file\t{title}\n" + "".join(f"{path}\t{label}\n" for path, label in truth.items())})
    assert labels("data", *offered()[0]) == truth


def test_recurring_captions_are_no_labels():
    captions = ([path, ["By the gate", "At the pond"][label == "fox"]] for path, label in ROWS)
    write_survey({"metadata.csv": lines(["file_name", "text"], *captions)})
    assert labels() == FOLDERS


def test_labels_of_the_photos_sequences_are_evidence():
    write_survey({"images.csv": lines(["path", "sequence_id"], *([path, f"s-{label}"] for path, label in ROWS))})
    write_survey({"sequences.csv": lines(["sequence_id", "weather"], *([f"s-{name}", "dry"] for name in CLASSES))})
    assert labels() == FOLDERS
    write_survey({"sequences.csv": lines(["sequence_id", "species"], *([f"s-{name}", name] for name in CLASSES))})
    assert "sequences.csv has labels" in str(refusal())


def in_json(value):
    return '"{}"'.format(json.dumps(value).replace('"', '""'))


def marks(yes, no):
    return lines(["file", *CLASSES], *([path, *(yes if x == label else no for x in CLASSES)] for path, label in ROWS))


LAYOUTS = {
    "a list for each class": {f"{name}.txt": "\n".join(paths) for name, paths in OF_CLASS.items()},
    "a column for each class": {"t.csv": lines(CLASSES, *zip(*OF_CLASS.values(), strict=True))},
    "crosses": {"t.csv": marks("x", "")},
    "true and false": {"t.csv": marks("true", "false")},
    "photos in a cell": {"t.csv": lines(["Name", "Images"], *([x, f'"{", ".join(p)}"'] for x, p in OF_CLASS.items()))},
    "JSON in cells": {
        "t.csv": lines(
            ["annotations", "subject"],
            *([in_json([{"value": x}]), in_json({70 + n: {"Filename": p}})] for n, (p, x) in enumerate(ROWS)),
        )
    },
    "JSON for each photo": {p.replace("/", "/ann/") + ".json": json.dumps({"tags": [{"name": x}]}) for p, x in ROWS},
    "text for each photo": {path.replace("jpg", "txt"): f"{label}\n" for path, label in ROWS},
    "converted photos": {"t.csv": lines(["file", "species"], *([p.replace("jpg", "CR2"), x] for p, x in ROWS))},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_first_commands_lead_to_the_labels(name):
    write_survey(LAYOUTS[name])
    roles = offered()[0]
    if roles[0].endswith("=file"):
        roles += refusal(data_column=list(roles)).remedies[0].data_column
    assert labels("data", *roles) == SEEN


def test_a_row_may_have_its_photos_in_several_columns():
    write_files({f"data/{name}{n}.jpg": "" for name in "ab" for n in range(3)})
    rows = ([name, *(f"{name}{n}.jpg" for n in range(3))] for name in "ab")
    write_files({"data/t.csv": lines(["label", "front", "back", "side"], *rows)})
    assert "".join(labels("data", *offered()[0]).values()) == "aaabbb"


def test_a_stem_stands_in_only_if_no_name_fits():
    write_flat()
    write_files({"data/t.csv": lines(["file", "label"], ["0.jpg", "a"], ["1.jpg", "b"], ["2.png", "b"])})
    assert labels() == {"0.jpg": "a", "1.jpg": "b"}


def test_photos_are_found_by_the_names_that_label_studio_gave_their_uploads():
    rows = ([f"/data/upload/3/0a1b2c3{n}-{n}.jpg", "ab"[n % 2]] for n in range(4))
    write_flat()
    write_files({"data/t.csv": lines(["image", "choice"], *rows)})
    assert "".join(labels().values()) == "abab"


def test_names_far_into_a_file_are_found(monkeypatch):
    monkeypatch.setattr(contents, "BYTES_AT_ONCE", 100)
    write_survey({"t.json": json.dumps({"about": ["x" * 5000], "items": [{"file": p, "is": x} for p, x in ROWS]})})
    assert labels("data", *offered()[0]) == SEEN


def test_numbered_classes_rival_a_titled_column_but_measures_do_not():
    write_flat(species="aabb", grade="0101", weight=[30, 41, 30, 41], xmin="0110", ratio=[0.5, 1, 1, 0.5])
    assert 'columns "species", "grade" could' in str(refusal())
    assert "".join(labels("data", "grade=ignored").values()) == "aabb"


def test_findings_that_overlap_are_offered_one_by_one():
    write_flat(sex="fmfm", edema="1100", mass="0110", rash="0001")
    assert "".join(labels("data", *offered()[1]).values()) == "0110"


@pytest.mark.parametrize("table", ["trainLabels.csv", "answers.csv"])
def test_a_table_of_one_among_several_folders_with_the_same_names(table):
    write_files({f"data/{part}/{n}.jpg": "" for part in ("train", "test") for n in range(4)})
    write_files({f"data/{table}": lines(["file", "label"], *([f"{n}.jpg", "ab"[n % 2]] for n in range(4)))})
    roles = () if "train" in table else offered()[1]
    assert labels("data", *roles) == {f"train/{n}.jpg": "ab"[n % 2] for n in range(4)}


@pytest.mark.parametrize("inner", ["Images", "pets", "archive/pets"])
def test_class_folders_further_down_are_offered_as_data(inner):
    write_files({f"data/{inner}/{name}/1.jpg": "" for name in CLASSES})
    (remedy,) = refusal().remedies
    assert remedy.data == Path("data", inner).resolve() and zsl.check(remedy.data)["n_seen"] == 3


def test_credits_checksums_and_tags_are_no_reason_to_stop():
    write_survey(
        {
            "LICENSE.txt": "The photographers:\n" + "".join(f"{path} by {x} - https://a.example\n" for path, x in ROWS),
            "all.sfv": "".join(f"{path} {n:08X}\n" for n, path in enumerate(SEEN)),
            "files.csv": lines(
                ["path", "size_bytes", "source", "notes"], *([p, 900 + n, x, ""] for n, (p, x) in enumerate(ROWS))
            ),
            "captions.txt": lines(["image", "caption"], *([path, "On the grass ", " in the sun"] for path in SEEN)),
        }
        | {path.replace("jpg", "txt"): f"outdoors, {folder}, grass" for path, folder in FOLDERS.items()}
    )
    assert labels() == FOLDERS


def test_a_decision_without_a_box_may_come_from_r():
    write_files({"d.csv": '"id","box","label"\n"a.jpg",2,"fox"\n"b.jpg",NA,"deer"\n'})
    assert [each.box for each in read_decisions(Path("d.csv"), None)] == [2, None]


FLAT = {f"f00d{n}.jpg": ["cat", "dog"][n % 2] for n in range(6)}


def write_table_of_flat(*rows):
    write_files({f"data/images/{name}": "" for name in FLAT} | {"data/t.csv": lines(*rows)})


def trained_and_tested(data, remedy):
    source = open_source(data, Choices().following(remedy))
    ids = source.photo_ids()
    found = [(id, Path(id).name, label) for id, label in zip(ids, source.labels_of(ids), strict=True) if label]
    return [{name: label for id, name, label in found if source.is_test(id) == is_test} for is_test in (False, True)]


@pytest.mark.parametrize("data", ["data", "data/t.csv"])
def test_open_images_rows_of_absent_classes_are_no_labels(data):
    rows = ([name[:-4], "verification", x, int(x == own)] for name, own in FLAT.items() for x in ("cat", "dog"))
    write_table_of_flat(["ImageID", "Source", "LabelName", "Confidence"], *rows)
    assert trained_and_tested(data, refusal(data).remedies[0]) == [FLAT, {}]
    assert '"Confidence" denies the label in 6 of the rows' in str(refusal(data, data_column="LabelName=label"))


@pytest.mark.parametrize(
    ("title", "yes", "no"),
    [
        ("score", "0.9", "0.0"),
        ("is_present", "True", "False"),
        ("absent", 0, 1),
        ("occurrenceStatus", "present", "absent"),
    ],
)
def test_a_column_that_denies_labels_needs_a_role(title, yes, no):
    write_table_of_flat(["file", "label", title], *([*row, [yes, no][n == 5]] for n, row in enumerate(FLAT.items())))
    read, unread = refusal().remedies
    assert trained_and_tested("data", read) == [dict(list(FLAT.items())[:5]), {}]
    assert trained_and_tested("data", unread) == [FLAT, {}]


@pytest.mark.parametrize("data", ["data", "data/t.csv"])
def test_the_test_photos_of_a_vertex_import_are_not_trained_on(data):
    parts = ["training", "training", "validation", "UNASSIGNED", "test", "test"]
    write_table_of_flat(*([part, f"gs://b/images/{n}", x] for part, (n, x) in zip(parts, FLAT.items(), strict=True)))
    trained, tested = trained_and_tested(data, refusal(data).remedies[0])
    assert trained | tested == FLAT and list(tested) == list(FLAT)[4:]
    assert '"column 1" keeps 2 of the rows for testing' in str(refusal(data, data_column="column 3=label"))


@pytest.mark.parametrize("has_folders", [False, True])
@pytest.mark.parametrize(
    ("title", "train", "test"), [("Usage", "Training", "PublicTest"), ("is_train", 1, 0), ("holdout", "no", "yes")]
)
def test_a_column_that_keeps_photos_for_testing_needs_a_role(title, train, test, has_folders):
    paths = {f"{label}/" * has_folders + name: label for name, label in FLAT.items()}
    rows = ([*row, [train, test][n > 3]] for n, row in enumerate(paths.items()))
    write_files({f"data/{path}": "" for path in paths} | {"data/t.csv": lines(["file", "label", title], *rows)})
    trained, tested = trained_and_tested("data", refusal().remedies[0])
    assert trained | tested == FLAT and list(tested) == list(FLAT)[4:]


@pytest.mark.parametrize(
    ("title", "cells"),
    [("confidence", [0.5, 1] * 3), ("score", range(6)), ("night", [0, 1] * 3), ("notes", ["test", *[""] * 5])],
)
def test_other_columns_keep_no_row_from_training(title, cells):
    write_table_of_flat(
        ["file", "label", title], *([*row, cell] for row, cell in zip(FLAT.items(), cells, strict=True))
    )
    assert list(labels().values()) == list(FLAT.values())
    if title != "notes":
        with pytest.raises(zsl.ZslError, match="keeps no photo for testing"):
            labels("data", f"{title}=split")


def write_levels(tops, inner, name):
    files = (
        f"data/{top}/{each}/{name.format(top=top, inner=each, n=n)}.jpg" for top in tops for each in inner for n in "12"
    )
    write_files(dict.fromkeys(files, ""))


def classes(data="data", **options):
    return [each["class_name"] for each in zsl.check(data, vlm="none", **options)["classes"]]


@pytest.mark.parametrize(
    ("tops", "name"), [(["color", "grayscale", "segmented"], "{n}"), (["Farbe", "Grau"], "{inner} {n}")]
)
def test_versions_of_the_same_photos_are_no_classes(tops, name):
    write_levels(tops, inner := ["healthy", "rust", "scab"], name)
    first, *_, last = refusal().remedies
    assert classes(first.data) == inner and classes(labels_from=last.labels_from) == tops
    write_files({"sheet.csv": lines(["name", "spots"], *zip(inner, range(3), strict=True))})
    assert classes(attributes="sheet.csv") == inner


@pytest.mark.parametrize(
    ("inner", "n_warning"), [(["north", "south"], 1), (["seq 1", "seq 2"], 0), (["train", "val"], 0)]
)
def test_folders_that_recur_in_the_classes_may_be_sites(inner, n_warning):
    write_levels(["deer", "fox"], inner, "IMG_{n}")
    assert classes() == ["deer", "fox"]
    assert sum("recur in" in each for each in zsl.check("data", vlm="none")["warnings"]) == n_warning
