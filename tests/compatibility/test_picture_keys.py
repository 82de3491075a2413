"""6ad0894 knew a photo by its file's digest, and gave a frame's label to its boxes."""

import shutil
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

import zsl
from tests.cameras import tag
from tests.compatibility import offers
from tests.helpers import counts, killed_at
from zsl.options import HardwareOptions
from zsl.stages.add import publish_waiting
from zsl.storage.workspace import Workspace

PUBLISHED = {"Fox": 2, "Jay": 4, "Frog": 7, "Gull": 6}
WITH_WAITING = PUBLISHED | {"Fox": 3, "Jay": 2}
CHECKED = [
    ("0.jpg", 0, "Gull"),
    ("0.jpg", 1, "Gull"),
    ("1.jpg", 0, "Jay"),  # It was rejected, but is a copy of a photo in DATA.
    ("2.jpg", 1, "Frog"),
    ("3.jpg", 0, "Fox"),
]


@pytest.fixture(autouse=True)
def unpacked(tmp_path):
    offers.unpack(offers.RELEASES[2], tmp_path)
    with patch("features.embed.load_models", None):  # No photo may be extracted again.
        yield


def checked(card="card"):
    rows = (
        zsl.load("survey").classify(card, boxes="card.json", unknown=0, precision="fp32").to_pandas().query("checked")
    )
    return list(zip(rows.id, rows.box, rows.class_name, strict=True))


def publish():
    return counts(zsl.Model(publish_waiting(Workspace("survey"), HardwareOptions(precision="fp32"))[0]))


def test_a_survey_keeps_its_labels_and_waiting_decisions_and_then_outlives_tagging():
    assert counts(zsl.load("survey")) == PUBLISHED and checked() == CHECKED
    for path in Path().glob("*/**/*.jpg"):
        if path.parts[0] in ("card", "traps"):
            tag(path)
    assert zsl.inbox(workspace="survey", precision="fp32")["extracted"] == 0
    assert publish() == counts(zsl.train(workspace="survey")) == WITH_WAITING and checked() == CHECKED


def test_labels_find_photos_that_were_away_during_the_upgrade():
    for folder in ("card", "traps"):
        Path(folder).rename(f"moved {folder}")
    assert publish() == WITH_WAITING and checked("moved card") == CHECKED
    options = {"boxes": "traps.json", "backbone": "backbone", "precision": "fp32"}
    assert counts(zsl.train("moved traps", workspace="survey", **options)) == WITH_WAITING


def test_a_review_that_was_written_before_the_upgrade_is_taken():
    table = pd.read_csv("survey-review.csv").query("id == '5.jpg'").assign(label="Frog")
    assert counts(zsl.load("survey").add(labels=table)) == PUBLISHED | {"Frog": 9}


def test_a_correction_outlives_the_undoing_of_the_entry_that_brought_its_photo():
    first, _ = zsl.additions("survey")
    assert counts(zsl.load("survey").add(undo=first["id"])) == dict.fromkeys(PUBLISHED, 4) | {"Gull": 6}


def test_a_conversion_that_is_killed_at_any_step_goes_on():
    shutil.copytree("survey/additions", "before")
    for step in range(1, 100, 3):
        shutil.rmtree("survey/additions")
        shutil.copytree("before", "survey/additions")
        was_killed = killed_at(step, lambda: zsl.additions("survey"))
        assert checked() == CHECKED and len(list(Path("survey/additions").glob("*/waiting/[0-9]*"))) == 2
        if not was_killed:
            break
    assert step > 5


def test_a_workspace_that_cannot_be_written_is_read_as_it_lies():
    expected = zsl.load(shutil.copytree("exported", "writable")).labels().select(["id", "label"])
    with patch("zsl.storage.migrate.log.os.access", lambda *_: False):
        assert zsl.load("exported").labels().select(["id", "label"]) == expected
    assert not list(Path("exported").rglob("*.version-2"))


def test_an_export_of_an_upgraded_run_keeps_the_decisions_on_its_training_photos():
    expected = (model := zsl.load("survey")).labels().select(["id", "box", "label"])
    for _ in range(2):
        model.export("out")
    shutil.rmtree("traps")
    assert zsl.load("out").labels().select(["id", "box", "label"]) == expected
