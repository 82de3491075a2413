"""A label belongs to what the person saw: one test for each way in which it went astray."""

import os
import shutil
import threading
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import zsl
from flows.web.app import make_app
from flows.web.options import WebOptions
from tests.cameras import Cameras, labelled, tag
from tests.helpers import counts, decisions, killed_at, write_csv, write_photo
from zsl.data.subjects import Subject, matched
from zsl.training import relearning


@pytest.fixture
def card(boxed_home):
    shutil.copytree(boxed_home / "workspace", "workspace")
    (cameras := Cameras("card")).chance = np.random.default_rng(1)
    return cameras


def page():
    return TestClient(make_app(WebOptions(unknown=0)), "http://127.0.0.1")


def post(client, route, **content):
    return client.post(f"/review/{route}", json=content or None).raise_for_status().json()


def scan(card):
    zsl.inbox("card", boxes=card.boxes(), event="folder", unknown=0)


def checked(card):
    rows = zsl.load().classify("card", boxes=card.boxes(), event="folder", events="seen.csv", unknown=0).to_pylist()
    return {(row["id"], row["box"]): row["class_name"] for row in rows if row["checked"]}


def labels():
    return {Path(row["id"]).name: row["label"] for row in zsl.load().labels().to_pylist() if row["origin"] == "added"}


@pytest.mark.parametrize("is_on_the_page", [True, False])
def test_a_herd_is_labelled_even_if_its_boxes_coincide(card, is_on_the_page):
    card.frame("a/1.jpg", "Fox", "Fox")
    card.images[0]["detections"] *= 2
    scan(card)
    if is_on_the_page:
        post(client := page(), "decide", id="a/1.jpg", label="Jay")
        assert post(client, "publish")["gained"] == {"Jay": 2}
    else:
        assert counts(zsl.load().add(labels=decisions({"a/1.jpg": "Jay"})))["Jay"] == 10
    assert checked(card) == {("a/1.jpg", box): "Jay" for box in range(4)}
    assert list(pd.read_csv("seen.csv")["count"]) == [4]


def test_accepting_an_event_spares_the_other_animal_which_gets_a_label_of_its_own(card):
    for name, *animals in [("a/1.jpg", "Fox"), ("a/2.jpg", "Fox", "Frog"), ("a/3.jpg", "Fox")]:
        card.frame(name, *animals)
    scan(card)
    client = page()
    asked = {each["suggested"]: each for each in client.get("/review?reason=uncertain").json()["questions"]}
    post(client, "decide", id=asked["Fox"]["id"], others=asked["Fox"]["others"], label="Fox")
    assert checked(card) == {(f"a/{number}.jpg", 0): "Fox" for number in (1, 2, 3)}
    assert list(pd.read_csv("seen.csv").class_name) == ["Fox", "Frog"]
    post(client, "decide", id="a/2.jpg", box=1, label="Gull")
    assert post(client, "publish")["gained"] == {"Fox": 3, "Gull": 1}
    assert client.post("/review/decide", json={"id": "a/2.jpg", "box": 2, "label": "Gull"}).status_code == 404


def test_a_hiker_and_a_smaller_deer_each_get_their_own_label(card):
    zsl.load().rename("Jay", "Hiker").rename("Gull", "Ranger")
    card.frame("a/1.jpg", "person", "Fox")
    scan(card)
    zsl.load().add(labels=decisions({"a/1.jpg": "Frog"})).add(labels=decisions({"a/1.jpg": "Ranger"}))
    assert checked(card) == {("a/1.jpg", 0): "Ranger", ("a/1.jpg", 1): "Frog"}


def test_a_table_of_the_review_finds_its_box_after_another_detector_has_renumbered_it(card):
    card.frame("a/1.jpg", "Fox", "Frog")
    scan(card)
    table = zsl.load().review(reason="uncertain", unknown=0).to_pandas().query("box == 1").assign(label="Gull")
    card.images[0]["detections"][0]["bbox"][2:] = 0.22, 0.55
    scan(card)
    zsl.load().add(labels=table)
    assert checked(card) == {("a/1.jpg", 0): "Gull"}
    for box, message in (("2", r'"a/1.jpg" has no box 2. Its boxes are 0, 1'), ("left", 'the box cannot be "left"')):
        with pytest.raises(zsl.ZslError, match=message):
            zsl.load().add(labels=write_csv("table.csv", [["id", "box", "label"], ["a/1.jpg", box, "Fox"]]))


def test_overlapping_neighbours_are_not_taken_for_one():
    one, beside, redrawn = (Subject("p", (left, 0, 0.4, 0.4)).key for left in (0.1, 0.18, 0.11))
    assert matched([redrawn, beside], [one]) == {redrawn: one}
    assert matched([Subject("p", (0.3, 0, 0.4, 0.4)).key], [one]) == {}


def test_an_event_without_a_box_is_asked_about_and_a_labelled_box_outlives_its_detector(card):
    for name, *animals in [("a/1.jpg",), ("a/2.jpg",), ("b/1.jpg", "Fox"), ("b/2.jpg",)]:
        card.frame(name, *animals)
    scan(card)
    (question,) = (client := page()).get("/review?reason=empty").json()["questions"]
    post(client, "decide", id=question["id"], others=question["others"], label=question["suggested"])
    post(client, "decide", id="b/1.jpg", label="Jay")
    assert post(client, "publish")["gained"] == {"Jay": 1}
    card.images[1]["detections"], card.images[2]["detections"] = card.images[2]["detections"], []
    assert checked(card) == {("a/1.jpg", None): "Blank", ("b/1.jpg", None): "Jay"}
    post(client, "decide", id="a/1.jpg", label="reject")
    assert checked(card)["a/1.jpg", None] == "rejected"


def test_keywords_change_no_answer_and_no_label(card):
    files = [card.frame(f"{name}/1.jpg", "Fox") for name in "ab"]
    scan(card)
    expected = counts(zsl.load().add(labels=decisions({"a/1.jpg": "Jay", "b/1.jpg": "reject"})))
    for file in files:
        tag(file)
    with patch("features.embed.load_models", None):
        assert checked(card) == {("a/1.jpg", 0): "Jay", ("b/1.jpg", 0): "rejected"}
        scan(card)
        assert counts(zsl.load().add(labels=decisions({"a/1.jpg": "Gull"}))) == expected | {"Jay": 8, "Gull": 9}


def test_a_correction_outlives_the_undoing_of_the_first_label(paints):
    first = paints.model.add(labels=decisions({"2.png": "Red"}))
    first.add(labels=decisions({"2.png": "Blue"})).add(undo=first.run_id)
    assert labels() == {"2.png": "Blue"}


def test_rejecting_a_copy_on_the_page_leaves_the_label(paints):
    shutil.copy(shutil.copytree(paints.folder / "inbox", "inbox") + "/2.png", "inbox/same.png")
    zsl.inbox("inbox", precision="fp32")
    post(client := page(), "decide", id="2.png", label="Teal")
    post(client, "decide", id="same.png", label="reject")
    post(client, "publish")
    assert labels() == {"2.png": "Teal"}


def test_a_move_in_data_is_a_word_and_so_is_the_move_back(paints):
    def label():
        return next(row["label"] for row in zsl.load().labels().to_pylist() if row["id"].endswith("stray.png"))

    options = {"data": shutil.copytree(paints.folder / "photos", "photos"), "attributes": paints.folder / "paints.csv"}
    zsl.train(**options, backbone=paints.model._run.record.settings["backbone"], precision="fp32")
    decided = zsl.load().add(labels=decisions({"Blue/stray.png": "Red"}))
    for old, new in (("Blue", "Red"), ("Red", "Blue")):
        Path("photos", old, "stray.png").rename(Path("photos", new, "stray.png"))
        assert zsl.train() and label() == new
    assert zsl.promote(decided.run_id).run_id == decided.run_id and label() == "Red"


def test_undoing_a_published_correction_returns_the_photo_to_the_review(paints):
    post(client := page(), "decide", id="Blue/stray.png", label="Red")
    post(client, "publish")
    (past,) = client.get("/review/history").json()["decisions"]
    assert post(client, "undo", key=past["key"], time=past["time"])["label"] == "Blue"
    assert client.post("/review/undo", json={"key": past["key"], "time": past["time"]}).status_code == 409
    post(client, "publish")
    assert client.get("/review?reason=label").json()["questions"][0]["id"] == "Blue/stray.png"


def test_decisions_and_undos_go_on_during_a_publication(paints):
    client, is_fitting, may_end, learn = page(), threading.Event(), threading.Event(), relearning.learn
    post(client, "decide", id="2.png", label="Teal")
    with patch.object(relearning, "learn", lambda *given: (is_fitting.set(), may_end.wait(60), learn(*given))):
        client.post("/review/publish?wait=false")
        is_fitting.wait(60)
        post(client, "undo")
        post(client, "decide", id="3.png", label="Red")
        assert not client.get("/state").json()["job"]["is_done"]
        may_end.set()
    assert post(client, "publish")["n_published"] == 2 and labels() == {"3.png": "Red"}


def test_an_addition_that_is_killed_during_its_fit_leaves_nothing(paints):
    def files():
        return {path for path in Path("workspace/additions").rglob("*") if path.is_file()}

    before = files()
    write_photo("Black/0.png", (0, 0, 0), 0)
    with patch.object(relearning, "score_run", lambda *_: os._exit(9)):
        assert killed_at(0, lambda: paints.model.add(photos="Black", precision="fp32"))
    assert files() == before and zsl.additions() == []


def test_the_start_screen_deletes_and_replaces_only_its_own_files():
    own = [Path("workspace/uploads", name) for name in ("notes.txt", "sheet/mine.csv", "photos/Oak/1.png")]
    for path in own:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    client, sent = page(), [("files", (name, b"sent")) for name in ("a.csv", "b.csv", "Oak/1.png", "Elm/1.png")]
    client.post("/start/files", files=sent).raise_for_status()
    found = {path.name for path in Path("workspace/uploads").rglob("[!.]*.*") if path not in own}
    client.post("/start/clear").raise_for_status()
    assert found == {"b.csv", "1 (2).png", "1.png"} and not Path("workspace/uploads/photos/Elm").exists()
    assert {path: path.read_text() for path in Path("workspace/uploads").rglob("[!.]*.*")} == dict.fromkeys(own, "mine")


def trained(model):
    return sorted((row["label"], row["box"]) for row in model.labels().to_pylist() if row["origin"] == "added")


def by_box(*rows):
    return pd.DataFrame(rows, columns=["id", "box", "label"])


def test_a_word_on_one_box_leaves_the_picture_its_label_until_all_its_animals_agree(card):
    card.frame("a/1.jpg", "Fox", "person")
    card.frame("b/1.jpg", "Fox", "Frog")
    zsl.inbox("card")
    zsl.load().add(labels=decisions({"a/1.jpg": "Fox", "b/1.jpg": "Fox"}))
    scan(card)
    model = zsl.load().add(labels=by_box(("a/1.jpg", 1, "person"), ("b/1.jpg", 1, "reject")))
    assert counts(model)["Fox"] == 10 and "person" not in counts(model)
    model = model.add(labels=by_box(("a/1.jpg", 0, "Jay")))
    assert (counts(model)["Fox"], counts(model)["Jay"]) == (9, 9)


def test_filing_a_frame_in_data_spares_its_second_animal_and_the_hiker(card):
    files = [card.frame("a/1.jpg", "Fox", "Frog"), card.frame("a/2.jpg", "Fox", "person")]
    scan(card)
    zsl.load().add(labels=by_box(("a/1.jpg", 1, "Frog"), ("a/2.jpg", 1, "person")))
    data = labelled("photos")
    for file, image in zip(files, card.images, strict=True):
        shutil.copy(file, f"photos/Fox/card {file.name}")
        data.images.append(image | {"file": f"Fox/card {file.name}"})
    zsl.train("photos", boxes=data.boxes(), backbone=zsl.load()._run.record.settings["backbone"])
    assert checked(card) == {("a/1.jpg", 1): "Frog", ("a/2.jpg", 1): "person"}


def test_a_model_with_an_undone_decision_is_exported(paints):
    post(client := page(), "decide", id="2.png", label="Red")
    post(client, "publish")
    (past,) = client.get("/review/history").json()["decisions"]
    post(client, "undo", key=past["key"], time=past["time"])
    undo = post(client, "publish")["run_id"]
    assert trained(shipped := zsl.load(zsl.load().export("out"))) == []
    assert trained(shipped.add(undo=undo)) == [("Red", None)]
