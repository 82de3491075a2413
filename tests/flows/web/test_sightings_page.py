"""An ecologist's job in a browser: from a detector's file, through corrections and Publish, to the table."""

import io
import shutil
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import zsl
from flows.web.app import make_app
from flows.web.options import WebOptions
from tests.cameras import Cameras
from tests.flows.web.conftest import _serving, idle, press, shows
from tests.made_up_surveys import COLOURS

LAPTOP = {"width": 1366, "height": 650}
FRAMES = [
    *[("north/1.jpg", 0, "Fox"), ("north/2.jpg", 5, "Fox", "Fox"), ("north/3.jpg", 10)],
    *[("north/4.jpg", 900), ("north/5.jpg", 905)],
    *[("south/1.jpg", 90_000, "Wolf", "Wolf"), ("south/2.jpg", 99_000, "Fox")],
]


@pytest.fixture
def boxes(unerring):
    shutil.copytree(unerring, "workspace")
    cameras = Cameras("card")
    with patch("tests.cameras.COLOURS", COLOURS):
        for name, seconds, *subjects in FRAMES:
            cameras.frame(name, *subjects, time=datetime(2026, 5, 1, 12) + timedelta(seconds=seconds))
    return cameras.boxes()


def test_from_a_detectors_file_to_the_downloaded_table(boxes, tab):
    def click(name):
        idle(page)
        page.get_by_role("button", name=name).first.click()
        idle(page)

    def pick(name):
        page.get_by_label("Class", exact=True).fill(name)
        press(page, "Enter")

    def open_event(name):
        page.locator(f"a[data-event='{name}']").first.click()
        shows(page, f".one-event[data-event='{name}']")

    with _serving(unknown=0) as client:
        page = tab(f"{client.base_url}/#sightings", LAPTOP)
        page.get_by_label("Folder").fill(str(Path("nowhere").absolute()))
        click("Start")
        shows(page, ".problem", "is not a folder")
        page.get_by_label("Folder").fill(str(Path("card").absolute()))
        page.get_by_label("Boxes").fill(str(boxes.absolute()))
        click("Start")
        shows(page, ".note", "3 sightings in 4 events of 7 frames")

        open_event("north/1.jpg")
        assert (
            page.locator(".strip .frame").count() == 3 and page.locator(".close .frame").bounding_box()["width"] > 250
        )
        assert all(each.bounding_box()["y"] < LAPTOP["height"] - 30 for each in page.locator(".panel button").all())
        press(page, ".", ".", "+")
        shows(page, ".close", "This frame has no box")
        assert page.locator(".window").get_attribute("data-zoom") == "1.6"
        page.get_by_label("Count of Fox").fill("5")
        click("Save")
        press(page, "u")
        assert page.get_by_label("Count of Fox").input_value() == "2"
        press(page, "y")
        assert page.get_by_label("Count of Fox").input_value() == "5"

        press(page, "ArrowRight")
        shows(page, ".one-event[data-event='south/1.jpg']")
        press(page, "b", "c")
        pick("Fox")
        shows(page, ".own-sighting[data-class=Fox]", "Checked")
        press(page, "ArrowRight", "r")

        page.get_by_role("link", name="Sightings").last.click()
        page.get_by_label("Class").select_option(label="Empty events (1)")
        open_event("north/4.jpg")
        press(page, ".", "m")
        pick("Wolf")
        page.goto(f"{client.base_url}/#history")
        shows(page, ".past", "5 × Fox")
        assert page.locator(".past").count() == 4  # one for each action
        click("Publish")
        click("Publish now")
        shows(page, "dialog", "Published")
        click("Close")

        page.goto(f"{client.base_url}/#sightings")
        page.get_by_label("Site").select_option("south")
        page.wait_for_url("**site=south")
        shows(page, "a", "Download these 2 rows")
        page.get_by_label("Checked").select_option("Not checked")
        shows(page, "a", "Download this row")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the table").click()
        file = download.value.path()  # Firefox saves it in that folder, but under the name that the server gave.
        table = pd.read_csv(file if file.exists() else file.with_name(download.value.suggested_filename))
    assert table[["event", "class_name", "count", "checked"]].to_numpy().tolist() == [
        ["north/1.jpg", "Fox", 5, True],
        ["north/4.jpg", "Wolf", 1, True],
        ["south/1.jpg", "Fox", 1, True],
        ["south/1.jpg", "Wolf", 1, False],
        ["south/2.jpg", "(rejected)", 0, True],
    ]
    zsl.load().classify("card", boxes=boxes, events="seen.csv", unknown=0, precision="fp32")
    pd.testing.assert_frame_equal(table, pd.read_csv("seen.csv"), atol=1e-4)


def test_every_screen_counts_events_and_frames_and_gives_the_tables_answers(boxes):
    def get(path, **parameters):
        return client.get(path, params=parameters).raise_for_status().json()

    zsl.inbox("card", boxes=boxes, event=60, precision="fp32")
    client = TestClient(make_app(WebOptions(precision="fp32", unknown=0)), "http://127.0.0.1")
    overview, rows = get("/overview"), {each["event"]: each for each in get("/sightings", finding="sighting")["rows"]}
    assert (overview["n_events"], overview["n_frames"], overview["n_photos"]) == (4, 7, {"training": 32, "inbox": 4})
    assert {each["class_name"]: each["n_photos"] for each in get("/review/grid")["classes"]} == {"Fox": 2, "Wolf": 1}
    assert [each["predicted"] for each in get("/photos", origin="inbox")["photos"]] == ["Fox", "Fox", "Wolf", "Fox"]
    for question in get("/review", reason="uncertain", limit=9)["questions"]:
        shares = [each["probability"] or 0 for each in question["choices"]]
        assert sum(shares) < 1.001 and shares[0] == pytest.approx(rows[question["event"]]["probability"], abs=0.01)
        assert len(question["stills"]) == {"north/1.jpg": 3}.get(question["event"], 1)
    assert get("/sightings", first_day="2026-05-02", last_day="2026-05-02")["total"] == 2
    with Image.open(io.BytesIO(client.get("/photo?id=south/1.jpg&box=1&view=crop&size=large").content)) as crop:
        assert crop.size == (640, 640) and np.abs(np.subtract(crop.getpixel((120, 120)), COLOURS["Wolf"])).max() < 30
    client.post("/review/decide", json={"id": "north/1.jpg", "box": 0, "label": "Fox"}).raise_for_status()
    assert get("/review", reason="uncertain")["counts"]["uncertain"] == 2  # Its sighting is checked.


def test_a_server_for_other_machines_opens_none_of_its_folders(boxes):
    options, headers = WebOptions(host="192.0.2.1", token="secret"), {"Authorization": "Bearer secret"}
    client = TestClient(make_app(options), "http://127.0.0.1", headers=headers)
    assert client.post("/sightings/start", json={"folder": "card"}).status_code == 403
    assert client.get("/sightings/setup").json() == {"is_ready": False, "may_start": False, "last": None}
