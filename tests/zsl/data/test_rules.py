"""A reading must explain the folder, and each refusal has a command that settles it."""

import json
import shlex
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import zsl
from tests.helpers import cli, counts, write_csv, write_photo
from tests.zsl.data.exports import reading, write_files
from zsl.data.choices import Choices, Doubt
from zsl.data.detections import Detections
from zsl.data.readers import open_listing, open_source
from zsl.options import TrainOptions
from zsl.stages.check import opened_as_trained

# Two cameras, whose photos have the same names.
SEEN = {
    f"{place}/IMG_{n}.jpg": ["fox", "deer", "hare"][(n + len(place)) % 3]
    for place in ("east", "north")
    for n in range(3)
}
FOLDERS = {path: path.partition("/")[0] for path in SEEN}
ROWS = [[path, label] for path, label in SEEN.items()]


def write_survey(files=()):
    write_files({f"data/{path}": "" for path in SEEN} | {f"data/{name}": text for name, text in dict(files).items()})


def lines(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def labels(data="data", *data_column, labels_from=None):
    source = open_source(data, Choices(data_column=data_column, labels_from=labels_from))
    ids = source.photo_ids()
    return {id: label for id, label in zip(ids, source.labels_of(ids), strict=True) if label}


def refusal(data="data", **options):
    with pytest.raises(Doubt) as raised:
        zsl.check(data, **options)
    return raised.value


TAGS = "".join(f'<image name="{path}"><tag label="{label}"/></image>' for path, label in ROWS)
EVIDENCE = {
    "export.csv": (lines(["Datei", "Tier"], *ROWS), "Tier=label"),
    "labels.csv": (lines(["file", "species"], *ROWS), "species=label"),
    "deep/down/all.txt": ("".join(f"{label} {path}\n" for path, label in ROWS), "column 1=label"),
    "annotations.xml": (f"<annotations><version>1</version>{TAGS}</annotations>", "tag.label=label"),
    "via.json": (json.dumps({"all": {f"{p}9": {"filename": p, "of": {"kind": x}} for p, x in ROWS}}), "of.kind=label"),
    "output.manifest": ("\n".join(json.dumps({"ref": f"s3://b/{p}", "job": x}) for p, x in ROWS), "job=label"),
}


@pytest.mark.parametrize("name", EVIDENCE)
def test_a_file_that_names_the_photos_is_never_passed_over(name):
    text, role = EVIDENCE[name]
    write_survey({name: text})
    assert f"{name} names 6 of the 6 photos" in str(doubt := refusal())
    assert [each.flags() for each in doubt.remedies] == [["--data-column", role], ["--labels-from", "folders"]]
    assert labels("data", role) == SEEN and labels(labels_from="folders") == FOLDERS
    result = zsl.check("data", data_column=role)
    assert name in result["labels_from"] and not result["warnings"]


@pytest.mark.parametrize(
    "files",
    [
        {"dump.sql": "".join(f"INSERT INTO seen VALUES ('{path}', '{label}');\n" for path, label in ROWS)},
        {"tags.yaml": "".join(f"- photo: {path}\n  is: {label}\n" for path, label in ROWS)},
        {"media.csv": lines(["mediaID", "filePath"], *enumerate(SEEN)), "observations.csv": "mediaID,name\n0,fox\n"},
        {"parts.csv": lines(["file", "split"], *zip(SEEN, ["train", "test"] * 3, strict=True))},
        {"cut.json": json.dumps(ROWS)[:-9]},
        {"deep.json": "[" * 5000 + json.dumps(ROWS) + "]" * 5000},
        {path.replace("jpg", "json"): json.dumps({"shapes": [{"label": label}]}) for path, label in ROWS},
    ],
    ids=lambda files: min(files),
)
def test_what_cannot_be_read_is_named_too(files):
    write_survey(files)
    assert min(files) in str(refusal()) and labels(labels_from="folders") == FOLDERS


ORDINARY = {
    "README.md": "See east/IMG_0.jpg.",
    "LICENSE": "Free to use.",
    "list.txt": "\n".join(SEEN),
    "sums.md5": "".join(f"{n:032x}  {path}\n" for n, path in enumerate(SEEN)),
    "captions.csv": lines(["image", "caption"], *([path, f"a {label}"] for path, label in ROWS)),
    "credits.csv": lines(["file", "license", "author", "width"], *([p, x, x, len(x)] for p, x in ROWS)),
    "same.csv": lines(["file", "class", "weather"], *([p, FOLDERS[p].upper(), x] for p, x in ROWS)),
    "captions.json": json.dumps([{"image": path, "caption": f"a {label}"} for path, label in ROWS]),
    "boxes.json": json.dumps({"images": [{"file": path, "detections": []} for path in SEEN]}),
    "answers.csv": lines(["id", "rank", "class_name"], *([path, 1, label] for path, label in ROWS)),
    "review.csv": lines(["id", "reason", "label", "suggested"], *([path, "label", x, x] for path, x in ROWS)),
    "labels.csv": lines(["id", "box", "label", "origin", "file"], *([p, "", x, "training", p] for p, x in ROWS)),
}


def test_files_that_cannot_contradict_the_folders_are_no_reason_to_stop():
    write_survey(ORDINARY | {path.replace("jpg", "txt"): "An animal walks by the gate." for path in SEEN})
    assert labels() == FOLDERS and zsl.check("data")["labels_from"] == "the folders' names"


def test_zsls_own_table_of_boxes_is_data_unless_a_frame_has_two_classes():
    rows = [[path, label, "test" if "2" in path else "added", path, box] for box in (0, 1) for path, label in ROWS]
    write_survey({"labels.csv": lines(["id", "label", "origin", "file", "box"], *rows)})
    assert reading("data/labels.csv") == (SEEN, {"east/IMG_2.jpg", "north/IMG_2.jpg"})
    rows[-1][1] = "boar"
    write_survey({"labels.csv": lines(["id", "label", "origin", "file", "box"], *rows)})
    assert "A frame with two classes cannot be DATA" in str(refusal("data/labels.csv"))


def test_a_table_beside_boxes_must_agree_with_them():
    write_files({f"data/{n}.{end}": f"{n % 2} 0.5 0.5 0.2 0.2" for n in range(4) for end in ("jpg", "txt")})
    write_files(
        {
            "data/classes.txt": "fox\ndeer",
            "data/a.csv": lines(["file", "label"], *([f"{n}.jpg", "fox"] for n in range(4))),
        }
    )
    assert refusal().remedies[-1].labels_from == "annotations" and set(labels("data", "label=label").values()) == {
        "fox"
    }
    assert "a.csv" in zsl.check("data", labels_from="annotations")["warnings"][0]


def test_a_name_in_several_folders_is_settled_by_another_column_or_refused():
    rows = [[*path.split("/")[::-1], label] for path, label in ROWS]
    write_survey({"t.csv": lines(["File", "Kamera", "Species"], *rows)})
    assert labels() == labels("data/t.csv") == SEEN
    shutil.rmtree("data/north")
    assert labels("data/t.csv") == {f"IMG_{n}.jpg": SEEN[f"east/IMG_{n}.jpg"] for n in range(3)}
    write_survey({"t.csv": lines(["File", "Species"], *(row[::2] for row in rows[:3]))})
    assert 'row 2: "IMG_0.jpg" fits 2 photos' in str(refusal("data/t.csv")) and "fits 2 photos" in str(refusal())


def test_two_columns_that_name_the_folders_differently_need_a_role():
    other = {"east": "north", "north": "east"}
    rows = ([*path.split("/"), other[FOLDERS[path]], label] for path, label in ROWS)
    write_survey({"t.csv": lines(["camera", "file", "facing", "label"], *rows)})
    assert [each.data_column for each in refusal("data/t.csv").remedies] == [("camera=folder",), ("facing=folder",)]
    assert labels("data/t.csv", "camera=folder") == SEEN


def test_a_path_of_one_camera_never_lands_on_the_photo_of_another():
    write_survey({"t.csv": lines(["file", "label"], *([f"D:/cards/{path}", label] for path, label in ROWS))})
    Path("data/east/IMG_1.jpg").unlink()
    assert labels("data/t.csv") == {path: label for path, label in ROWS if path != "east/IMG_1.jpg"}
    shutil.rmtree("data/east")
    assert labels("data/t.csv") == {Path(path).name: label for path, label in ROWS if path.startswith("north")}


def test_tables_with_the_same_columns_in_several_folders_are_one():
    for place in ("east", "north"):
        own = ([Path(path).stem, label] for path, label in ROWS if path.startswith(place))
        write_survey({f"{place}/seen.csv": lines(["Bild", "Tier"], *own)})
    assert labels("data", *refusal().remedies[0].data_column) == SEEN


def write_flat(**columns):
    write_files({f"data/{n}.jpg": "" for n in range(4)})
    write_csv("data/t.csv", [["file", *columns], *zip((f"{n}.jpg" for n in range(4)), *columns.values(), strict=True)])


def test_columns_that_divide_the_photos_differently_are_shown_with_a_command_each():
    write_flat(**{"class": ["Aves"] * 2 + ["Mammalia"] * 2, "Tier name": ["Wren", "Robin", "Vole", "Vole"]})
    message = cli("check", "data", "--json").stderr
    assert '"class" ("Aves", "Mammalia")' in message and '"Tier name" ("Vole", "Wren", "Robin")' in message
    _, *arguments = shlex.split(message.splitlines()[-1])
    assert arguments == ["check", "data", "--json", "--data-column", "Tier name=label"]
    assert json.loads(cli(*arguments).stdout)["n_seen"] == 3 and "data_column={'Tier name': 'label'}" in str(refusal())
    assert zsl.check("data", data_column={"tier_name": "ignored"})["n_seen"] == 2
    with pytest.raises(zsl.ZslError, match=r'no table with a column "Tiername".*Did you mean "Tier name"'):
        zsl.check("data", data_column={"Tiername": "label"})


def test_columns_that_agree_or_have_other_roles_are_no_rivals():
    write_flat(species="aabb", code="xxyy", site="pqpq", count="1212", when=["2031-04-01", "2031-04-02"] * 2)
    assert "".join(labels().values()) == "aabb" and '"species" of' in cli("check", "data").stdout


def test_a_competitions_other_tables_give_no_labels():
    write_flat(label="aabb", age="1212")
    write_files({f"data/test/{n}.jpg": "" for n in range(4, 8)} | {"data/classes.csv": "id,name\n1,x\n2,y\n3,z\n"})
    write_csv("data/test.csv", [["file", "age"], *([f"{n}.jpg", n % 2] for n in range(4, 8))])
    write_csv("data/sample_submission.csv", [["file", "label"], *([f"{n}.jpg", "a"] for n in range(4, 8))])
    assert "".join(labels().values()) == "aabb"


def test_a_column_may_be_the_group_or_the_time():
    write_flat(label="aabb", Lauf="pqpq", Zeit=[f"2031:04:02 06:0{n}:00" for n in range(4)], Tag=["01/02/2031"] * 4)
    assert zsl.check("data", data_column={"Lauf": "group"})["groups"]["column"] == "Lauf"
    listed = open_listing(Path("data").resolve(), Choices(data_column=("Zeit=time",)))
    assert listed.columns["Taken"]()["3.jpg"] == "2031-04-02T06:03:00 "
    with pytest.raises(zsl.ZslError, match='the time "01/02/2031"'):
        zsl.check("data", data_column={"Tag": "time"})


def test_tables_of_features_and_texts_take_a_column_of_labels():
    for column in ({"embedding": [[1.0], [2.0]]}, {"text": ["one", "two"]}):
        result = zsl.check(pa.table({"label": ["x", "y"], "Art": ["a", "b"]} | column), data_column={"Art": "label"})
        assert [each["class_name"] for each in result["classes"]] == ["a", "b"]


OBSERVED = [[9000 + n, f"2031-04-0{n + 1}", name] for n, name in enumerate(["Wren", "Robin"] * 3)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["id", "observed_on", "common_name"], *OBSERVED], '"common_name" repeats .* observations'),
        ([["gbifID", "vernacularName"], *(row[::2] for row in OBSERVED)], '"vernacularName" repeats'),
        ([["id", "observed_on", "common_name"], *(row[:2] for row in OBSERVED)], '"common_name", is empty'),
        ([["day", "wind"], *([row[1], 3] for row in OBSERVED)], 'the dates in "day"'),
    ],
)
def test_a_sheet_of_observations_is_refused(rows, message):
    with pytest.raises(Doubt, match=message):
        zsl.check(attributes=write_csv("sheet.csv", rows))


def test_codes_with_one_name_are_classes_if_photos_or_the_user_say_so():
    sheet = write_csv(
        "sheet.csv", [["sku", "product name", "size"], *([f"X{n}-B", ["Bolt", "Nut"][n % 2], n] for n in range(4))]
    )
    assert zsl.check(attributes=sheet, column=refusal(None, attributes=sheet).remedies[0].column)["n_unseen"] == 4
    write_files({f"data/X{n}-B/1.jpg": "" for n in range(4)})
    assert zsl.check("data", attributes=sheet)["n_seen"] == 4


def test_test_photos_that_are_copies_are_named_and_not_scored():
    write_files(
        {
            f"data/{part}/{name}/{n}.jpg": f"{name}{n}"
            for name in "ab"
            for part, n in (("train", 1), ("test", 1), ("test", 2))
        }
    )
    result = zsl.check("data")
    assert result["n_photos"] == 4 and 'training photos: "test/a/1.jpg", "test/b/1.jpg".' in result["warnings"][0]


def test_defects_that_are_only_tested_are_named_with_a_command():
    write_files({f"data/{at}/1.jpg": "" for at in ("train/good", "test/good", "test/dent", "ground_truth/dent")})
    message = cli("check", "data", "--json").stderr
    assert '"dent" are kept for testing' in message
    assert json.loads(cli(*shlex.split(message.splitlines()[-1])[1:]).stdout)["n_seen"] == 2


def write_real_survey(root="data", seed=0):
    for number, (path, label) in enumerate(ROWS):
        write_photo(f"{root}/{path}", (80 * ["fox", "deer", "hare"].index(label), 0, 0), seed + number)


def test_a_run_remembers_its_choices(tiny_backbone):
    for seed, root in enumerate(("data", "more")):
        write_real_survey(root, 10 * seed)
        write_csv(f"{root}/t.csv", [["Datei", "Tier"], *ROWS])
    first = zsl.train("data", data_column={"Tier": "label"}, backbone=tiny_backbone)
    assert counts(first) == counts(zsl.train()) == dict.fromkeys(["deer", "fox", "hare"], 2)
    assert first.evaluate("more")["n_photos"] == len(first.classify("more/t.csv", top=1)) == 6
    assert counts(zsl.load().add(photos="more")) == dict.fromkeys(["deer", "fox", "hare"], 4)


def test_a_schedule_goes_on_with_a_warning_unless_its_reading_is_plainly_wrong(tiny_backbone, caplog):
    write_real_survey()
    zsl.train("data", backbone=tiny_backbone)
    write_csv("data/t.csv", [["file", "weather"], *ROWS])
    options = TrainOptions(data="data")
    assert opened_as_trained(options, is_unattended=True)[0].labels_from == "folders"
    assert "t.csv names 6" in caplog.text and "--labels-from folders" in caplog.text
    with pytest.raises(Doubt):
        zsl.train()
    write_csv("data/t.csv", [["file", "label"], *zip(SEEN, ["north", *list(FOLDERS.values())[1:]], strict=True)])
    assert opened_as_trained(options, is_unattended=True)[0].labels_from == "folders"
    write_csv("data/t.csv", [["file", "species"], *ROWS])
    with pytest.raises(Doubt):
        opened_as_trained(options, is_unattended=True)


def test_speciesnets_results_are_boxes():
    found = [{"category": "2", "label": "human", "conf": 0.8, "bbox": [0.5, 0.1, 0.2, 0.8]}]
    entries = [{"detections": found}, {"detections": []}, {"failures": ["DETECTOR"]}]
    write_files({"p.json": json.dumps({"predictions": [{"filepath": f"{n}.jpg"} | e for n, e in enumerate(entries)]})})
    detected, failed = Detections.read(Path("p.json"), 0.2).of({n: f"/card/{n}.jpg" for n in "012"})
    assert [[box.kind for box in each.boxes] for each in detected.values()] == [["person"], []] and list(failed) == [
        "2"
    ]


@pytest.mark.parametrize(
    ("info", "message"),
    [
        ("NaN", "NaN"),
        ("[1e999]", "Infinity"),
        ("[" * 600 + "]" * 600, "deep"),
        ("[" * 10**5, "deep"),
        ("7", "no object"),
    ],
    ids=range(5),
)
def test_boxes_that_could_not_be_written_again_are_refused(info, message):
    write_files({"b.json": f'{{"images": [], "detection_categories": {{}}, "info": {info}}}'})
    with pytest.raises(zsl.ZslError, match=message):
        Detections.read(Path("b.json"), 0.2)
