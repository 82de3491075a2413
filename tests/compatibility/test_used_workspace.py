"""The labels, inbox, waiting decisions and exports that record.py made with two releases go on being learnt from."""

import shutil
from pathlib import Path

import pytest

import zsl
from tests.compatibility import offers
from tests.helpers import counts, killed_at
from zsl.options import HardwareOptions
from zsl.stages.add import publish_waiting
from zsl.storage.migrate import inputs
from zsl.storage.workspace import Workspace

PAINTS = {"Paint 0": 5, "Renamed": 6, "Paint 2": 4, "Paint 3": 5, "Paint 4": 5, "Paint 5": 5, "Paint 6": 0}
HELD = PAINTS | {"Lilac": 2, "Black": 2, "Paint 11": 2}


of_bf850cf_alone = pytest.mark.parametrize("unpacked", offers.RELEASES[1:2], indirect=True, ids=["bf850cf"])


@pytest.fixture(autouse=True, params=offers.RELEASES[1:], ids=lambda path: path.name)
def unpacked(request, tmp_path):
    offers.unpack(request.param, tmp_path)


def test_a_new_training_holds_every_label_and_extracts_nothing():
    assert counts(zsl.load("used")) == HELD
    assert zsl.extract("shop/photos", workspace="used", backbone="backbone", precision="fp32")["extracted"] == 0
    assert counts(zsl.train(workspace="used")) == HELD


def test_waiting_decisions_are_published_and_the_inbox_remembers_the_others():
    assert publish_waiting(Workspace("used"), HardwareOptions())[1] == 2
    model = zsl.load("used")
    assert counts(model) == HELD | {"Paint 2": 5, "Paint 3": 4, "Paint 4": 6}
    assert model.review(reason="uncertain")["id"].to_pylist() == ["3.png"]


def test_each_addition_can_be_undone_or_restored():
    by_class = {each["classes"][0]: each["id"] for each in zsl.additions("used")}
    model = zsl.load("used").add(restore=by_class["Undone"]).add(undo=by_class["Black"])
    assert counts(model) == {name: n for name, n in HELD.items() if name != "Black"} | {"Undone": 1}


@of_bf850cf_alone
def test_the_other_catalogue_keeps_its_own():
    zsl.promote(zsl.runs("used")[0]["run_id"], workspace="used")
    assert counts(zsl.train(workspace="used")) == {f"Tin {number}": 5 for number in range(11)} | {"Black": 2}


def test_a_migration_that_is_killed_goes_on():
    step = 1
    while killed_at(step, lambda: zsl.additions("used")):
        step += 2
    assert step > 5 and counts(zsl.train(workspace="used")) == HELD


@pytest.mark.parametrize("folder", ["exported", "unphotographed"])
def test_it_learns_without_data(folder):
    before = counts(model := zsl.load(folder))
    shutil.rmtree("shop")
    shutil.rmtree("used")
    assert counts(model.add(photos="Undone")) == before | {"Undone": 1}


@of_bf850cf_alone
def test_an_addition_fits_on_the_labels_that_the_run_had_and_a_training_follows_a_swap():
    for old, new in (("Paint 0", "X"), ("Paint 2", "Paint 0"), ("X", "Paint 2")):
        Path("shop/photos", old).rename(Path("shop/photos", new))
    zsl.extract("shop/photos", workspace="used", backbone="backbone", precision="fp32")
    shutil.copytree("used", "copy")
    assert counts(zsl.load("copy").add(photos="Undone")) == HELD | {"Undone": 1}
    assert counts(zsl.train(workspace="used")) == HELD | {"Paint 0": 4, "Paint 2": 5}


@of_bf850cf_alone
def test_photos_beyond_the_kept_sample_are_found_in_data(monkeypatch):
    sample = inputs._sample
    monkeypatch.setattr(inputs, "_sample", lambda *arguments: sample(*arguments)[12:])
    assert counts(zsl.load("used").add(photos="Undone")) == HELD | {"Undone": 1}


def test_waiting_decisions_outlive_a_move_of_the_photos():
    Path("shop").rename("moved")
    assert publish_waiting(Workspace("used"), HardwareOptions())[1] == 2


def test_an_export_knows_its_photos_by_the_stores_at_home_and_gets_no_copy():
    model = zsl.load("exported")
    with pytest.raises(zsl.ZslError, match="has all of this already"):
        model.add(photos="shop/photos/Paint 4")
    assert not list(Path("exported").rglob("*.png"))
