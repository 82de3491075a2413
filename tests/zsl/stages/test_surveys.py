"""Boxes, events and what a survey hands on."""

import json
import shutil
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import zsl
from features import cuts, decode, embed
from tests.cameras import COLOURS, Cameras
from tests.helpers import cli, cli_json, counts, decisions, write_tiny_backbone, write_tiny_vlm
from zsl.zero_shot.events import pooled


@pytest.fixture
def model(boxed_home):
    return zsl.load(shutil.copytree(boxed_home / "workspace", "workspace"))


@pytest.fixture
def card():
    cameras, noon = Cameras("card"), datetime(2026, 5, 1, 12)
    cameras.chance = np.random.default_rng(1)
    for name, seconds, *subjects in [
        ("north/1.jpg", 0, "Fox"),
        ("north/2.jpg", 20, "Fox", "Fox"),
        ("north/3.jpg", 40),
        ("north/4.jpg", 7200, "Jay", "Frog"),
        ("south/1.jpg", 10, "person", "Gull"),
        ("south/2.jpg", 9000),
    ]:
        cameras.frame(name, *subjects, time=noon + timedelta(seconds=seconds))
    return cameras


def firsts(table):
    return [(row["id"], row.get("box"), row["class_name"]) for row in table.to_pylist() if row["rank"] == 1]


CARD = [
    *[("north/1.jpg", 0, "Fox"), ("north/2.jpg", 0, "Fox"), ("north/2.jpg", 1, "Fox"), ("north/3.jpg", None, "Blank")],
    *[("north/4.jpg", 0, "Jay"), ("north/4.jpg", 1, "Frog"), ("south/1.jpg", 0, "person"), ("south/1.jpg", 1, "Gull")],
    ("south/2.jpg", None, "Blank"),
]


def test_a_label_holds_for_its_photos_boxes_but_not_for_the_person_beside(model):
    assert counts(model) == dict.fromkeys(COLOURS, 8) and Counter(model.labels()["box"].to_pylist()) == {0: 24, 1: 8}
    assert model.metrics["groups"]["by"] == "frame" and model.metrics["generalized"]["seen"] > 0.9
    assert counts(model.add(labels=decisions({"Fox/1.jpg": "Jay", "Frog/4.jpg": "reject"}))) == {
        "Fox": 6,
        "Jay": 10,
        "Frog": 6,
        "Gull": 8,
    }


@pytest.mark.parametrize(
    "spell", [str, str.upper, "./card/{}".format, lambda name: f"D:/2026/{name}".replace("/", "\\")]
)
def test_each_box_is_answered_however_the_paths_are_spelt(model, card, spell):
    assert firsts(model.classify("card", boxes=card.boxes(spell), unknown=0)) == CARD


def test_a_frame_is_decoded_once_an_empty_one_never_and_a_killed_run_goes_on(model, card):
    boxes, decoded, whole = card.boxes(), Counter(), embed.load_models

    def counted(picture, *more, real=decode.decode):
        decoded[str(picture)[-11:]] += isinstance(picture, Path)
        return real(picture, *more)

    with patch.object(cuts, "FILES_PER_JOB", 2), patch.object(decode, "decode", counted):
        models = iter([whole])
        with patch.object(embed, "load_models", lambda *given: next(models)(*given)), pytest.raises(StopIteration):
            model.classify("card", boxes=boxes)
        decoded.clear()
        assert firsts(model.classify("card", boxes=boxes, unknown=0)) == CARD
        assert +decoded == {"north/4.jpg": 1, "south/1.jpg": 1}
        shutil.move("card", "moved")
        assert firsts(model.classify("moved", boxes=boxes, unknown=0)) == CARD and decoded.total() == 2


def test_what_the_detector_lacks_or_failed_on_is_listed_and_never_empty(model, card, caplog):
    card.images[0], card.images[2] = (
        {"file": "north/1.jpg", "failure": "bad"},
        {"file": "north/3.jpg", "detections": None},
    )
    del card.images[-1]
    card.frame("north/5.jpg", "Fox", confidence=0.2)
    found = firsts(model.classify("card", boxes=card.boxes(), unknown=0))
    assert [row for row in found if row[2] == "Blank"] == [("north/5.jpg", None, "Blank")]
    assert all(f"Skipped {id}" in caplog.text for id in ("north/1.jpg", "north/3.jpg", "south/2.jpg"))
    assert ("north/5.jpg", 0, "Fox") in firsts(model.classify("card", boxes=card.boxes(), box_threshold=0.1, unknown=0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content["images"], 'has no "images"'),
        (lambda content: content["images"][0]["detections"][0].update(bbox=[5, 5, 80, 90]), "in pixels"),
        (lambda content: content["images"][0]["detections"][0].clear(), "an entry lacks 'bbox'"),
        (
            lambda content: [each.update(file=f"x{n}/1.jpg") for n, each in enumerate(content["images"])] and None,
            "none of its paths fits",
        ),
        (lambda content: content["images"].append({"file": "north/1.jpg", "detections": []}), "two entries"),
        (lambda content: content.update(images=[{"file": "1.jpg", "detections": []}]), "may be"),
    ],
)
def test_a_faulty_file_of_boxes_is_named(model, card, change, message):
    content = json.loads((path := card.boxes()).read_text())
    path.write_text(json.dumps(change(content) or content))
    with pytest.raises(zsl.ZslError, match=message):
        model.classify("card", boxes=path)


def test_without_boxes_it_says_so_and_answers_from_the_frame(model, boxed_home, caplog):
    assert firsts(model.classify(boxed_home / "photos/Jay/0.jpg", unknown=0))[0][2] == "Jay"
    assert "answers from the whole frame alone" in caplog.text
    assert (
        model.classify(model.embed(boxed_home / "photos/Jay"))["class_name"]
        == model.classify(boxed_home / "photos/Jay")["class_name"]
    )
    with patch("zsl.storage.onnx_graph.write_module") as write:  # The exporter itself takes seconds.
        model.export("onnx", format="onnx")
    _, whole, pixels, _, _ = write.call_args.args
    assert whole(list(pixels.values()))[0].sum(1).tolist() == pytest.approx([1, 1])


def test_a_catalogue_may_have_finer_vehicles(model, card):
    card.frame("road/1.jpg", "vehicle")
    assert firsts(model.classify("card/road", boxes=card.boxes()))[0][2] == "vehicle"
    finer = model.rename("Jay", "Blue car").rename("Gull", "White van").rename("Frog", "Human")
    found = finer.classify("card", boxes=card.boxes(), top=9, unknown=0).to_pandas().groupby(["id", "box"]).class_name
    assert set(found.get_group(("road/1.jpg", 0))) <= {"Blue car", "White van"}
    assert list(found.get_group(("south/1.jpg", 0))) == ["Human"]


def test_the_table_of_sightings(model, card):
    model.classify("card", boxes=card.boxes(), event=60, events="seen.csv", report="seen.html", unknown=0)
    rows = pd.read_csv("seen.csv")
    assert rows[["event", "class_name", "count", "n_photos", "folder"]].to_numpy().tolist() == [
        ["north/1.jpg", "Fox", 2, 2, "north"],
        ["north/4.jpg", "Frog", 1, 1, "north"],
        ["north/4.jpg", "Jay", 1, 1, "north"],
        ["south/1.jpg", "Gull", 1, 1, "south"],
        ["south/1.jpg", "person", 1, 1, "south"],
        ["south/2.jpg", "Blank", 0, 1, "south"],
    ]
    assert (rows.start[0], rows.end[0]) == ("2026-05-01 12:00:00", "2026-05-01 12:00:20")
    assert Path("seen.html").read_text().count("data:image/svg") == 3


def test_events_by_a_column_keep_the_tables_other_columns(model, card):
    files = [each["file"] for each in card.images]
    pd.DataFrame({"File": files, "Visit": [1, 1, 1, 2, 3, 3], "Site": ["=A1"] * 4 + ["B"] * 2}).to_csv(
        "card/list.csv", index=False, sep=";"
    )
    for asked in ("card/list.csv", "card"):
        cli_json("classify", asked, "--boxes", card.boxes(), "--event", "visit", "--events", "seen.csv", "--unknown", 0)
        assert pd.read_csv("seen.csv")[["event", "site"]].drop_duplicates().to_numpy().tolist() == [
            [1, "'=A1"],
            [2, "'=A1"],
            [3, "B"],
        ]
    assert 'Did you mean "visit"' in cli("classify", "card", "--event", "vist").stderr


def test_one_clear_frame_names_the_blurred_ones_and_two_classes_survive():
    blurred, fox, jay = np.log([[0.3, 0.4, 0.3], [0.99, 0.005, 0.005], [0.005, 0.005, 0.99]])
    assert pooled(np.array([blurred] * 4 + [fox]))[0].argmax(1).tolist() == [0] * 5
    scores, subjects = pooled(np.array([fox, fox, fox, blurred, jay]))
    assert scores.argmax(1).tolist() == [0, 0, 0, 0, 2] and subjects.tolist() == [0, 0, 0, 0, 1]
    np.testing.assert_allclose(scores[0], (3 * fox + blurred) / 2)


@given(st.integers(0, 10**6), st.integers(1, 8))
def test_pooling_does_not_depend_on_the_order_of_the_frames(seed, n_box):
    chance = np.random.default_rng(seed)
    logs, order = np.log(chance.dirichlet([0.5] * 5, n_box)), chance.permutation(n_box)
    np.testing.assert_allclose(pooled(logs)[0][order], pooled(logs[order])[0])


def test_the_detectors_file_comes_back_with_all_its_fields_and_the_classes(model, card):
    card.images[0]["camera"] = "Ä"
    card.images[0]["detections"] += [{"category": "1", "conf": 0.01, "bbox": [0, 0, 1, 1], "note": 1}]
    boxes = card.boxes(extra=[1])
    model.classify("card", boxes=boxes, output="out.json", unknown=0)
    written = json.loads(Path("out.json").read_text())
    names, best = written.pop("classification_categories"), []
    assert written["info"].pop("classifier") and all(map(str.isdecimal, names))
    for each in (detection for image in written["images"] for detection in image["detections"]):
        best += [names[each.pop("classifications")[0][0]]] if each.pop("zsl_checked", None) is not None else []
    assert written == json.loads(boxes.read_text()) and best == ["Fox", "Fox", "Fox", "Frog", "Jay", "Gull", "person"]
    with pytest.raises(zsl.ZslError, match="written over"):
        model.classify("card", boxes=boxes, output=boxes)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("link", [False, True])
def test_sorting_overwrites_nothing_stays_inside_and_can_be_repeated(model, card, link):
    before = {name: Path("card", name).read_bytes() for name in files_in("card")}
    (own := Path("sorted/Jay/north/4.jpg")).parent.mkdir(parents=True)
    own.write_text("mine")
    for each in (model, model, model.rename("Fox", "../../Fox")):
        each.classify("card", boxes=card.boxes(), sort="sorted", link=link, unknown=0)
    foxes = {name for name in files_in("sorted") if "Fox" in name}
    assert {name.partition("/")[2] for name in foxes} == {"north/1.jpg", "north/2.jpg"} and len(foxes) == 2
    assert files_in("sorted") - foxes == {
        *("Blank/north/3.jpg", "Blank/south/2.jpg", "Jay/north/4.jpg", "Jay/north/4 (2).jpg", "Frog/north/4.jpg"),
        *("person/south/1.jpg", "Gull/south/1.jpg", "sorted.csv"),
    }
    assert own.read_text() == "mine" and Path("sorted/Frog/north/4.jpg").is_symlink() == link
    assert before == {name: Path("card", name).read_bytes() for name in files_in("card")}
    with pytest.raises(zsl.ZslError, match="lies inside"):
        model.classify("card", sort="card/sorted")


def test_the_inbox_brings_its_boxes_to_the_review_and_a_decision_reaches_every_output(model, card):
    assert zsl.inbox("card", boxes=card.boxes(), event=60, unknown=0)["n_photos"] == 6
    assert firsts(zsl.load().classify("card", boxes=card.boxes(), event=60, unknown=0)) == CARD
    assert zsl.inbox(unknown=0)["extracted"] == 0 == zsl.inbox(unknown=0)["classified"]
    rows = model.review(reason="uncertain", unknown=0).to_pandas().set_index("id")
    assert rows.event.to_dict() == {
        id: id.replace("2", "1") for id in ("north/1.jpg", "north/2.jpg", "north/4.jpg", "south/1.jpg")
    }
    taught = model.add(labels=decisions({"north/2.jpg": "Gull", "south/1.jpg": "Jay"}))
    assert (counts(taught)["Gull"], counts(taught)["Jay"]) == (10, 9)
    table = taught.classify(
        "card", boxes=card.boxes(), event="folder", output="out.json", events="seen.csv", sort="sorted", unknown=0
    )
    checked = [("north/2.jpg", 0, "Gull"), ("north/2.jpg", 1, "Gull"), ("south/1.jpg", 1, "Jay")]
    assert firsts(table.filter(table["checked"])) == checked and ("south/1.jpg", 0, "person") in firsts(table)
    assert list(pd.read_csv("seen.csv").query("checked").class_name) == ["Gull", "Jay"]
    assert list(pd.read_csv("sorted/sorted.csv").query("checked").file) == ["Gull/north/2.jpg", "Jay/south/1.jpg"]
    assert Path("out.json").read_text().count('"zsl_checked": true') == 3


def test_evaluate_scores_each_frame_with_the_empty_ones(model):
    cameras = Cameras("new")
    cameras.chance = np.random.default_rng(5)
    for name, *subjects in [("Fox/1.jpg", "person", "Fox"), ("Fox/2.jpg",), ("Blank/1.jpg",), ("Jay/1.jpg", "Jay")]:
        cameras.frame(name, *subjects)
    figures = model.evaluate("new", boxes=cameras.boxes())
    assert {row["class_name"]: row["accuracy"] for row in figures["per_class"]} == {"Fox": 0.5, "Blank": 1, "Jay": 1}


def test_a_sheet_and_added_boxes_give_what_train_does_also_for_another_backbone(boxed_home, tiny_backbone, card):
    sheet, options = pd.DataFrame({"class": list(COLOURS)}), {"backbone": tiny_backbone, "vlm": write_tiny_vlm("vlm")}
    boxes = {"boxes": boxed_home / "photos.json"}
    start = zsl.train(attributes=sheet, **options)
    assert len(firsts(start.classify("card", boxes=card.boxes()))) == len(CARD)
    added = start.add(photos=boxed_home / "photos", **boxes)
    trained = zsl.train(boxed_home / "photos", attributes=sheet, workspace="whole", **boxes, **options)
    one, other = (each.classify("card", boxes=card.boxes(), unknown=0)["probability"] for each in (added, trained))
    np.testing.assert_allclose(one, other, atol=1e-3)
    changed = zsl.train(attributes=sheet, **options | {"backbone": write_tiny_backbone("other", 1, dim=16)})
    assert changed._run.record.widths["frame_embedding"] == 16 and counts(changed) == counts(trained)


def test_a_video_is_an_event_of_sampled_frames(model, card, caplog):
    av = pytest.importorskip("av")
    with av.open("card/north/clip.mp4", "w") as container, Image.open("card/north/1.jpg") as photo:
        stream = container.add_stream("mpeg4", rate=5, width=400, height=150)
        for _ in range(15):
            container.mux(stream.encode(av.VideoFrame.from_image(photo)))
        container.mux(stream.encode())
    Path("card/broken.avi").write_text("#EXTM3U")
    rows = (
        model.classify("card", top=1, unknown=0, output="out.json", sort="sorted")
        .to_pandas()
        .query("event == 'north/clip.mp4'")
    )
    assert list(rows.id) == [f"north/clip.mp4#{n}" for n in (2, 7, 12)] and rows.class_name.nunique() == 1
    assert "Skipped broken.avi" in caplog.text and f"{rows.class_name.iloc[0]}/north/clip.mp4" in files_in("sorted")
    found = [card.images[0]["detections"][0] | {"frame_number": n} for n in (0, 9)]
    card.images.append({"file": "north/clip.mp4", "detections": found})
    model.classify("card/north/clip.mp4", boxes=card.boxes(), event="folder", events="seen.csv", unknown=0)
    assert pd.read_csv("seen.csv")[["class_name", "count", "n_photos"]].to_numpy().tolist() == [["Fox", 1, 2]]


def test_the_boxes_of_another_camera_are_refused(model, card):
    del card.images[4:]
    with pytest.raises(zsl.ZslError, match="none of its paths fits"):
        model.classify("card/south", boxes=card.boxes())


def test_a_frame_called_empty_leaves_the_animals_of_its_event(model, card):
    zsl.inbox("card", boxes=card.boxes(), event=60, unknown=0)
    (false_alarms := Cameras("alarms")).frame("Blank/1.jpg", "shadow")
    taught = model.add(photos="alarms", boxes=false_alarms.boxes()).add(labels=decisions({"north/1.jpg": "Blank"}))
    taught.classify("card", boxes=card.boxes(), event=60, events="seen.csv", unknown=0)
    assert pd.read_csv("seen.csv").loc[0, ["class_name", "count", "checked"]].tolist() == ["Fox", 2, False]


@pytest.mark.parametrize(
    ("options", "message"), [({"sort": "sorted"}, "its own file"), ({"confidence": 0.9}, "does not go with events")]
)
def test_options_that_clash_with_the_sightings_are_refused(model, card, options, message):
    with pytest.raises(zsl.ZslError, match=message):
        model.classify("card", boxes=card.boxes(), events="sorted/sorted.csv", **options)
