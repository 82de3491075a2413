"""No animal is gained or lost on the way from a camera's files to the outputs."""

import csv
import json
import os
import shutil
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import zsl
from tests.cameras import Cameras, tag
from tests.helpers import CUB, decisions, killed_at, write_csv
from tests.made_up_surveys import COLOURS, MadeUpSurvey, events_in, write_video
from zsl.data.cameras import with_file_times
from zsl.data.events import with_events
from zsl.data.photo_set import EVENT, TAKEN, PhotoSet
from zsl.data.readers import open_source
from zsl.storage import sorting

NOON = datetime(2026, 5, 1, 12)


@pytest.fixture
def model(unerring):
    with patch("tests.cameras.COLOURS", COLOURS):
        yield zsl.load(shutil.copytree(unerring, "workspace"))


def camera(folder, *frames, seed=0):
    """frames: each a name, its seconds after noon, and its subjects."""
    (cameras := Cameras(folder)).chance = np.random.default_rng(seed)
    for name, seconds, *subjects in frames:
        cameras.frame(name, *subjects, time=NOON + timedelta(seconds=seconds))
    return cameras


def seen(model, inputs, *columns, **options):
    model.classify(inputs, events="seen.csv", unknown=0, **options)
    return pd.read_csv("seen.csv")[list(columns or ["class_name", "count"])].to_numpy().tolist()


def events(*frames, event="60", **columns):
    """Numbers for the events of frames, each a name and its seconds after noon."""
    times = [f"{(NOON + timedelta(seconds=seconds)).isoformat()} " for _, seconds in frames]
    photos = PhotoSet.of([name for name, _ in frames], {}).knowing({TAKEN: times} | columns)
    return pd.factorize(with_events(photos, event).metadata[EVENT])[0].tolist()


@pytest.mark.parametrize("root", ["siteA/", "D:/2026/siteA/", "/media/me/siteA/", "D:/siteA/cam1/", ""])
def test_another_cameras_boxes_are_refused_though_its_folders_are_named_alike(model, root):
    name = "cam1/" * ("cam1" in root) + "DCIM/100RECNX/IMG_0001.JPG"
    first, _ = camera("siteA", (name, 0)), camera("siteB", (name, 0, "Fox"), seed=1)
    boxes = shutil.move(
        first.boxes(lambda own: root.removesuffix("cam1/") + own), "siteA/boxes.json" if not root else "b.json"
    )
    with pytest.raises(zsl.ZslError, match="none of its paths fits"):
        model.classify("siteB", boxes=boxes)
    assert seen(model, "siteA", boxes=boxes) == [["Blank", 0]]


def test_a_file_that_only_another_camera_still_has_gets_no_boxes(model):
    cameras = camera("card", ("a/DCIM/1.JPG", 0), ("a/DCIM/2.JPG", 900), ("b/DCIM/2.JPG", 0, "Fox"))
    del cameras.images[2]
    Path("card/a/DCIM/2.JPG").unlink()
    assert seen(model, "card", "site", "finding", boxes=cameras.boxes()) == [["a", "empty"], ["b", "failed"]]


def test_two_tables_of_the_same_names_are_two_cameras(model):
    cameras = camera("all", ("camA/1.jpg", 0, "Fox"), ("camB/1.jpg", 0, "Fox", "Fox"))
    tables = [write_csv(f"all/{name}/frames.csv", [["file", "sequence"], ["1.jpg", 1]]) for name in ("camA", "camB")]
    found = seen(model, [*tables, Path("all/camB/1.jpg").absolute()], "event", "count", boxes=cameras.boxes())
    assert found == [["all/camA/1", 1], ["all/camB/1", 2]]


def test_an_event_lies_within_one_camera_and_one_stretch_of_time():
    month, ones = 30 * 86400, ["1"] * 3
    assert events(("1.jpg", 0), ("2.jpg", month), ("3.jpg", 2 * month), event="sequence", sequence=ones) == [0, 1, 2]
    assert events(("1.jpg", 0), ("2.jpg", 0), ("3.jpg", 0), event="sequence", sequence=ones, site=[*"abb"]) == [0, 1, 1]
    assert events(("a/DCIM/100RECNX/RCNX9999.JPG", 0), ("a/DCIM/101RECNX/RCNX0001.JPG", 1), ("b/1.jpg", 2)) == [0, 0, 1]
    for names in ("IMG_{:04}.JPG", "{}.jpg"):
        for times in ([0, 1, 0, 1], [0, 1, 5, 6]):
            assert events(*zip(map(names.format, (1, 2, 501, 502)), times, strict=True)) == [0, 0, 1, 1]
    assert events(("1.jpg", 0), ("2.jpg", 900), ("3.jpg", 5), ("4.jpg", 6)) == [0, 1, 2, 2]
    assert events(("IMG_0001.JPG", 0), ("IMG_0002.MP4", 4000), ("IMG_0501.JPG", 0), ("IMG_0502.MP4", 9)) == [0, 1, 2, 2]


def test_names_that_say_nothing_of_the_order_split_no_event():
    times = [0, 1, 2, 500, 501, 502, 900, 901, 902]
    shuffled = [f"{number}.jpg" for number in (7, 2, 9, 4, 1, 8, 3, 6, 5)]
    for names in (shuffled, [f"still_{150 * number}.png" for number in range(9)]):
        assert events(*zip(names, times, strict=True)) == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_states_are_no_classes(model):
    frames = [("1.jpg", 0, "person"), ("2.jpg", 100, "rejected"), ("3.jpg", 200), ("4.jpg", 300, "Blank")]
    cameras = camera("card", *frames, ("5.jpg", 400, "Fox"), ("6.jpg", 401), ("7.jpg", 500, "Fox"), ("8.jpg", 501))
    zsl.inbox("card", boxes=cameras.boxes(), event=60)
    model = model.add(labels=decisions({"5.jpg": "reject", "7.jpg": "Blank"}))
    assert seen(model, "card", "class_name", "finding", "count", "checked", boxes=cameras.boxes(), sort="sorted") == [
        ["person", "person", 1, False],
        ["rejected", "named", 1, False],
        *[["Blank", "empty", 0, False]] * 2,
        ["(rejected)", "rejected", 0, True],
        ["Blank", "empty", 0, True],
    ]
    assert Path("sorted/rejected/2.jpg").exists() and Path("sorted/(rejected)/5.jpg").exists()
    by_threat = seen(model, "card", boxes=cameras.boxes(), by="main threat")
    assert by_threat[1:4] == [["none", 1], ["Blank", 0], ["Blank", 0]]


def test_two_labelled_species_outlive_a_detector_that_finds_neither(model):
    cameras = camera("card", ("1.jpg", 0, "Fox", "Wolf"))
    zsl.inbox("card", boxes=cameras.boxes(), event=60)
    model = model.add(labels=pd.DataFrame({"id": "1.jpg", "box": [0, 1], "label": ["Fox", "Wolf"]}))
    cameras.images[0]["detections"] = []
    assert seen(model, "card", boxes=cameras.boxes()) == [["Fox", 1], ["Wolf", 1]]


def test_the_json_gains_no_animal_and_describes_new_classes(model):
    cameras = camera("card", ("1.jpg", 0), ("2.jpg", 100), ("3.jpg", 200), ("4.jpg", 300, "Fox"))
    earlier = {"classification_categories": {"0": "deer"}, "classification_category_descriptions": {"0": ";;;;;;deer"}}
    zsl.inbox("card", boxes=(boxes := cameras.boxes(**earlier)), event=60)
    model = model.add(labels=decisions({"1.jpg": "Blank", "2.jpg": "reject", "3.jpg": "Wolf"}))
    model.classify("card", boxes=boxes, output="out.json", top=1, unknown=0)
    written = json.loads(Path("out.json").read_text())
    assert [len(each["detections"]) for each in written["images"]] == [0, 0, 1, 1]
    assert [each.get("zsl_finding") for each in written["images"]] == ["empty", "rejected", None, None]
    assert written["classification_category_descriptions"] == {"0": ";;;;;;deer", "1": ";;;;;;Wolf", "2": ";;;;;;Fox"}


@pytest.mark.parametrize("ending", ["avi", "mp4"])
def test_a_video_that_is_cut_short_keeps_its_animals_and_is_never_empty(model, ending):
    pytest.importorskip("av")
    cameras = camera("stills", ("1.jpg", 0, "Fox"))
    fox, noise = cameras.images.pop()["detections"][0], np.random.default_rng(0).integers(0, 40, (20, 150, 400, 3))
    pictures = [
        Image.fromarray((np.asarray(Image.open("stills/1.jpg")) // 1.2 + each).astype(np.uint8)) for each in noise
    ]
    Path("card").mkdir()
    for name, numbers in (("early", [1, 19]), ("late", [19]), ("none", [])):
        write_video(
            path := Path(f"card/{name}.{ending}"), pictures, **{"movflags": "faststart"} if ending == "mp4" else {}
        )
        os.truncate(path, path.stat().st_size * 2 // 3)
        cameras.images.append({"file": path.name, "detections": [fox | {"frame_number": n} for n in numbers]})
    assert seen(model, "card", "finding", boxes=cameras.boxes(), output="out.json") == [
        ["named"],
        ["failed"],
        ["failed"],
    ]
    early, *others = json.loads(Path("out.json").read_text())["images"]
    assert (early["frame_rate"], early["frames_processed"]) == (2, [1, 19]) and all(each["failure"] for each in others)


@pytest.mark.parametrize("hours", [0, 2, -5.5])
def test_a_video_has_its_cameras_time_and_joins_the_photo_before_it(hours):
    pytest.importorskip("av")
    photo = camera("card", ("IMG_0001.JPG", 0)).folder / "IMG_0001.JPG"
    start = NOON + timedelta(seconds=2, hours=-hours)
    write_video("card/IMG_0002.MP4", [Image.open(photo)] * 4, {"creation_time": f"{start.isoformat()}Z"})
    frames = with_file_times(PhotoSet.of(["IMG_0001.JPG", "IMG_0002.MP4"], {}, files=[str(photo), "card/IMG_0002.MP4"]))
    assert frames.metadata[TAKEN][1].strip() == "2026-05-01T12:00:02"
    assert set(with_events(frames, "60").metadata[EVENT]) == {"IMG_0001.JPG"}


def test_the_files_of_other_tools(model):
    pytest.importorskip("av")
    if not (tools := CUB.parent / "tools").exists():
        pytest.skip("needs ../shared/data/tools")
    answers = model.classify(tools / "odd-videos", top=1, output="out.json").to_pandas()
    assert answers.groupby("event").size().tolist() == [6, 6, 6, 4]
    assert all(each["frame_rate"] == 10 for each in json.loads(Path("out.json").read_text())["images"])
    starts = seen(model, tools / "video-time/card", "start")
    assert {each for (each,) in starts} == {"2031-04-02 06:00:00", "2031-04-03 21:15:00"}
    found = seen(model, tools / "package-to-sightings/data/datapackage.json", "event", "start")
    assert set(map(tuple, found)) == {("e0", "2031-04-02 06:00:00"), ("e3", "2031-04-02 06:30:03")}
    boxes = tools / "speciesnet-boxes/predictions.json"
    assert seen(model, boxes.with_name("card"), "finding", boxes=boxes, event="folder")[-1] == ["person"]


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.jpg")}


@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize("change", ["moved", "killed", "tagged"])
def test_sorting_leaves_no_copy_under_an_old_class(link, change):
    def sort(folder, name):
        photos = [sorting.Sorted(id, str(Path(folder, id).absolute()), name, False, False) for id in ("1.jpg", "2.jpg")]
        sorting.sort_photos(Path("sorted"), photos, link)

    camera("card", ("1.jpg", 0), ("2.jpg", 1))
    if change == "killed":
        put = sorting._put
        with patch.object(sorting, "_put", lambda *given: (put(*given), os._exit(9))):
            assert killed_at(0, lambda: sort("card", "Fox"))
    else:
        sort("card", "Fox")
    if change == "tagged":
        tag("card/1.jpg")
    sort(shutil.move("card", "moved") if change == "moved" else "card", "Wolf")
    assert files_in("sorted") == {"Wolf/1.jpg", "Wolf/2.jpg"} and not os.path.lexists("sorted/Fox")


def test_sorting_tells_apart_photos_of_one_name_size_and_time():
    for content in (b"one", b"two"):
        Path("1.jpg").write_bytes(content)
        os.utime("1.jpg", (0, 0))
        for _ in range(2):
            sorting.sort_photos(Path("sorted"), [sorting.Sorted("1.jpg", "1.jpg", "Fox", False, False)], False)
    assert {Path("sorted", name).read_bytes() for name in files_in("sorted")} == {b"one", b"two"}


def test_the_report_lists_events_flags_clocks_and_has_no_idle_panel(model):
    cameras = camera("card", ("IMG_0001.JPG", 900, "Fox", "Fox"), ("IMG_0002.JPG", 0), ("<b>.jpg", 5000))
    del cameras.images[2]
    model.classify("card", boxes=cameras.boxes(), report="seen.html", unknown=0)
    page = Path("seen.html").read_text()
    assert all(each in page for each in ("Clocks that run backwards", "1 empty event", "1 frame without a full answer"))
    assert "&lt;b&gt;.jpg" in page and "By site" not in page and "rejected event" not in page


DEPLOYMENTS = [
    ["Site", "Lat", "Lon", "Start", "End", "Time zone"],
    *([f"site{each}", "59,5", -10.25, "2026-04-01", "2026-09-01", "Europe/Oslo"] for each in "ABCD"),
]


def records(name):
    with Path("package", name).open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_package_has_the_sightings_and_is_read_back_to_the_same_labels(model):
    pytest.importorskip("av")
    survey = MadeUpSurvey("card", 5)
    zsl.inbox("card", **survey.options)
    shot = next(
        each for each in survey.shots if len(each.subjects) > 1 and "Fox" in each.subjects and not each.is_video
    )
    model = model.add(labels=pd.DataFrame({"id": [shot.id], "box": [shot.subjects.index("Fox")], "label": ["Fox"]}))
    options = survey.options | {"camtrap_dp": "package", "deployments": write_csv("sites.csv", DEPLOYMENTS)}
    model.classify("card", **options, events="seen.csv")
    table, observations = pd.read_csv("seen.csv", dtype={"event": str}), records("observations.csv")
    assert [
        (each["eventID"], each["observationTags"], int(each["count"] or 0), each["classificationMethod"] == "human")
        for each in observations
        if each["observationLevel"] == "event"
    ] == [(row.event, f"class:{row.class_name}", row["count"], row.checked) for _, row in table.iterrows()]
    assert {e["scientificName"] for e in observations if e["observationTags"] == "class:Fox"} == {"Vulpes vulpes"}
    assert [each["timestamp"] for each in records("media.csv")[:1]] == [f"{survey.shots[0].time.isoformat()}+02:00"]
    assert [(each["latitude"], each["deploymentEnd"]) for each in records("deployments.csv")] == [
        ("59.5", "2026-09-01T23:59:59+02:00")
    ] * 4
    source = open_source(Path("package"))
    found = [(os.path.relpath(box.photo.resolve(), "card"), source.labels[id]) for id, box in source.boxes.items()]
    assert sorted(found) == sorted(
        (each.id, name) for each in survey.shots if not each.is_video for name in each.subjects or ["Blank"]
    )
    before = events_in("seen.csv")
    model.classify("package/datapackage.json", events="again.csv", unknown=0)
    assert pd.read_csv("again.csv").event.nunique() == before.total()


def test_a_package_holds_no_photo_and_is_read_back_where_the_photos_are(model):
    cameras = camera("card", ("north/1..%2E.jpg", 0, "Fox"), ("south/2.jpg", 0, "person"), ("south/3.jpg", 900))
    model.classify("card", boxes=cameras.boxes(), camtrap_dp="package", unknown=0)
    assert {path.suffix for path in Path("package").rglob("*")} == {".csv", ".json"}
    assert {(each["filePath"], each["filePublic"]) for each in records("media.csv")} == {
        (f"media/{name}.jpg", "false") for name in ("north/1%2E%2E%252E", "south/2", "south/3")
    }
    assert sorted(open_source(Path("package")).labels.values()) == ["Blank", "Fox", "person"]
    assert len(seen(model, "package")) == 3
    Path("card").rename("moved")
    with pytest.raises(zsl.ZslError, match='write their folder as "zslMediaFolder"'):
        open_source(Path("package"))


def test_a_package_invents_nothing_and_keeps_what_its_user_fills_in(model, caplog):
    boxes = camera("card", ("north/1.jpg", 0, "Fox")).boxes()
    model.classify("card", boxes=boxes, camtrap_dp="package")
    assert [cell for cell in records("deployments.csv")[0].values() if cell] == ["north"]
    assert records("media.csv")[0]["timestamp"] == "2026-05-01T12:00:00" and "not yet valid" in caplog.text
    filled = {"latitude": 1, "longitude": 2} | dict.fromkeys(
        ["deploymentStart", "deploymentEnd"], "2026-05-01T12:00-05:00"
    )
    pd.read_csv("package/deployments.csv").assign(**filled).to_csv("package/deployments.csv", sep=";", index=False)
    description = json.loads(Path("package/datapackage.json").read_text()) | {"project": {"title": "Mine"}}
    Path("package/datapackage.json").write_text(json.dumps(description))
    model.classify("card", boxes=boxes, camtrap_dp="package")
    assert records("media.csv")[0]["timestamp"] == "2026-05-01T12:00:00-05:00"
    assert json.loads(Path("package/datapackage.json").read_text())["project"] == {"title": "Mine"}
    Path("package/datapackage.json").unlink()
    with pytest.raises(zsl.ZslError, match="which zsl did not write"):
        model.classify("card", boxes=boxes, camtrap_dp="package")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["south", 1, "2026-04-01", "2026-06-01"]], 'has no row for "north"'),
        ([["north", 91, "2026-04-01", "2026-06-01"]], 'row 2: lat cannot be "91"'),
        ([["north", 1, "01/04/2026", "2026-06-01"]], "Give the year first"),
        ([["north", 1, "2026-01-01", "2026-02-01"], ["north", 1, "2026-02-02", "2026-03-01"]], "may be of"),
    ],
)
def test_a_faulty_table_of_deployments_is_named(model, rows, message):
    table = write_csv("sites.csv", [["site", "lat", "start", "end"], *rows])
    with pytest.raises(zsl.ZslError, match=message):
        model.classify(
            "card", boxes=camera("card", ("north/1.jpg", 0)).boxes(), camtrap_dp="package", deployments=table
        )
    assert not Path("package").exists()
