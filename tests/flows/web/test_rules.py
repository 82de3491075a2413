"""The page's three rules, with one test for each way in which a quick hand or a second person broke them."""

import errno
import re
import shutil
import threading
from pathlib import Path
from unittest.mock import patch

import pytest

import zsl
from tests.flows.web.conftest import DESK, idle, needs_chromium, press, shows
from tests.flows.web.test_labelling import at_new_photos, waiting
from tests.helpers import decisions, write_photo
from zsl.search_words import search_key, stems
from zsl.stages.start import typed_names
from zsl.training import relearning


def wait(page, milliseconds):
    """Stop the page's clock, and move it on by this much."""
    idle(page)
    page.evaluate("time => (witness.stop(), witness.wait(time))", milliseconds)


def middle(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def double_tap(page, selector):
    wait(page, 1000)
    page.mouse.click(*(place := middle(page, selector)))
    wait(page, 200)
    page.mouse.click(*place)
    idle(page)


def test_a_quick_hand_acts_once_and_only_on_what_it_saw(serve, tab):
    page, first = at_new_photos(tab, client := serve())
    wait(page, 1000)
    press(page, "a")
    wait(page, 200)
    press(page, "r")
    assert waiting(client) == [(first, "Teal")]
    double_tap(page, "button:has-text('Accept')")
    assert len(waiting(client)) == 2
    double_tap(page, ".pending button:has-text('Undo')")
    assert waiting(client) == [(first, "Teal")]
    double_tap(page, "button:has-text('Other class')")
    assert waiting(client) == [(first, "Teal")] and page.locator("dialog.picker .choice").count() == 6
    press(page, "Escape")

    wait(page, 1000)
    for _ in range(3):  # a key that is held down
        page.keyboard.down("a")
        wait(page, 1000)
    page.keyboard.up("a")
    assert len(waiting(client)) == 2

    page.evaluate("scrollTo(0, 1000)")
    assert page.evaluate("witness.visible()")  # The photo stays beside the last answer.
    page.evaluate("document.querySelector('.stage').style.position = 'static'")
    page.set_viewport_size({"width": 360, "height": 500})
    page.evaluate("scrollTo(0, 1000)")
    wait(page, 1000)
    press(page, "a")  # The photo is off the screen, so this brings it back.
    assert len(waiting(client)) == 2 and page.evaluate("witness.visible()")
    wait(page, 1000)
    press(page, "a")
    assert len(waiting(client)) == 3


def test_nothing_is_decided_on_a_picture_that_is_on_its_way_or_gone(serve, tab):
    page, held, client = tab(), [], serve()
    page.route("**/photo?*size=large*", lambda route: held.append(route))
    with page.expect_request("**/photo?*size=large*"):
        page.goto(f"{client.base_url}#review")
    page.keyboard.press("r")
    idle(page, withPictures=False)
    page.route("**/photo?*size=large*", lambda route: route.fulfill(status=404))
    held[0].fulfill(status=404)
    shows(page, ".stage", "No picture")
    press(page, "r")
    assert waiting(client) == []


def test_two_people_get_different_photos_and_settle_only_real_conflicts(serve, paints, tab):
    client = serve()
    (one, first), (other, second) = at_new_photos(tab, client), at_new_photos(tab, client)
    assert first != second
    for page in (one, other):
        page.evaluate("location.hash = 'history'")
        shows(page, ".empty")
    other.evaluate("location.hash = 'grid'")
    shows(other, ".under", "Confirm 3 photos")
    alike, differs, odd = other.locator(".tick").evaluate_all("tiles => tiles.map(tile => tile.dataset.id)")
    other.locator(".tick label").last.click()
    other.locator(".zoom").first.click()
    paints.model.add(labels=decisions({alike: "Teal"}))
    client.post("/review/decide", json={"id": differs, "label": "Red"}).raise_for_status()
    idle(other, withNews=True)
    assert other.locator("dialog.large img").get_attribute("alt") == alike
    press(other, "Escape")
    other.click("text=Confirm 2 photos")
    shows(other, "dialog", f"{differs} is now Red, and you said Teal")
    assert [label for _, label in waiting(client)] == ["Teal", "Red"]
    other.click("text=Change to Teal")
    shows(other, ".pending", f"Teal for {differs}")
    press(other, "u", "u", "u")
    assert waiting(client) == [(differs, "Red")] and odd not in other.inner_text(".pending")

    idle(one, withNews=True)
    press(one, "u")
    one.click("text=Show newer")
    one.fill("input[type=search]", "RED")
    shows(one, "h1", "1 decision")
    assert one.get_attribute(".past time", "datetime")
    one.click(".past >> text=Undo")
    shows(one, "dialog", "made elsewhere")
    assert waiting(client) == [(differs, "Red")]
    one.click("text=Undo it")
    shows(one, ".pending", "Undone: Red for")
    assert waiting(client) == []
    press(one, "y")
    assert waiting(client) == [(differs, "Red")]


def test_a_key_in_the_grid_goes_to_the_class_in_view(serve, paints, tab):
    for number in range(24):
        write_photo(f"inbox/{number}.png", paints.colours[("Red", "Green")[number % 2]], number)
    zsl.inbox("inbox", precision="fp32")
    page = tab(f"{serve(unknown=0).base_url}#grid")
    shows(page, ".part")
    before = page.locator(".part h2").all_inner_texts()
    press(page, "ArrowRight")
    page.evaluate("scrollTo(0, 10000)")
    press(page, "2")
    after = page.locator(".part h2").all_inner_texts()
    assert after[0] == before[0] and after[-1] != before[-1]


def test_the_bar_keeps_track_through_failures_and_a_restart(serve, tab, caplog):
    page, first = at_new_photos(tab, client := serve())
    press(page, "a")
    serve(is_stopping=True)
    press(page, "u")
    shows(page, "#notice", "zsl does not answer")
    client = serve(port=client.base_url.port)
    with patch.object(relearning, "learn", side_effect=OSError(errno.ENOSPC, "No space left", "runs")):
        page.click(".pending >> text='Publish'")
        page.click("text=Publish now")
        shows(page, "#notice", "the decisions still wait. runs: No space left")
    assert "Publishing failed. runs: No space left" in caplog.text

    may_end = threading.Event()
    with patch.object(relearning, "learn", lambda *_: 1 / (not may_end.wait(90))):
        page.click(".pending >> text='Publish'")
        page.click("text=Publish now")
        shows(page, ".pending", "Publishing…")
        client = serve(port=client.base_url.port)
        may_end.set()
        shows(page, "#notice", "zsl was restarted")
    shows(page, ".pending", "1 decision to publish")
    press(page, "u")
    shows(page, f".question[data-id='{first}']")
    assert waiting(client) == []


def test_adding_photos_goes_on_after_a_broken_one_and_asks_before_it_relabels(serve, paints, tab):
    page = tab(f"{(client := serve()).base_url}#browse?class=Teal", DESK)
    Path("broken.png").write_text("?")
    new = [write_photo(f"{number}.png", paints.colours["Teal"], 50 + number) for number in range(2)]
    page.set_input_files(".file input", [new[0], "broken.png", paints.folder / "photos/Red/3.png", new[1]])
    shows(page, "dialog", "3.png is now Red, and you said Teal")
    page.click("text=Keep Red")
    shows(page, "#notice", '"broken.png" cannot be read')
    for key, n_waiting in (("Shift", 2), ("u", 0), ("y", 2)):
        press(page, key)
        assert [label for _, label in waiting(client)] == ["Teal"] * n_waiting


def test_the_start_screen_takes_dropped_files_and_keeps_them_during_a_training(serve, paints, tab):
    shutil.rmtree("workspace")
    page, may_end = tab(str(serve().base_url)), threading.Event()
    page.fill("textarea", "Banana, Lemon, banana")
    page.click("text='Check'")
    shows(page, ".found .problem", "anana")
    assert not re.search(r"uploads|\.csv|\.txt", page.inner_text(".found"))
    page.fill("textarea", "")
    needs_chromium(page)
    files = [str(paints.folder / name) for name in ("paints.csv", "photos", "inbox/2.png")]
    session, data = page.context.new_cdp_session(page), {"items": [], "files": files, "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 180, "y": 100, "data": data})
    shows(page, ".dropped", "paints.csv and 43 photos")
    page.click("text='Check'")
    shows(page, ".found", "6 classes, 42 labelled photos and 1 without a label")
    with patch("zsl.stages.start.Start.train", lambda *_: may_end.wait(90)):
        page.click("text='Train'")
        shows(page, ".pending", "Training…")
        is_off = page.locator("button:text-is('Check'):disabled").count()
        may_end.set()
    assert is_off and Path("workspace/uploads/sheet/paints.csv").exists()


@pytest.mark.parametrize(
    "text", ["Banana, Lemon, Kiwi", " Banana;Lemon ;Kiwi;\n\n", "Banana\tLemon\tKiwi", "Banana,\r\n\r\nLemon,\r\nKiwi"]
)
def test_typed_names(text):
    assert typed_names(text) == ["Banana", "Lemon", "Kiwi"]
    assert typed_names("Apple, red\nApple, green") == ["Apple, red", "Apple, green"]


def test_a_plural_has_the_stem_of_its_singular():
    singular = "apple berry tomato peach egg glass cookie bee pie kiwi fox crème-brûlée"
    plural = "Apples berries tomatoes peaches eggs glasses cookies bees pies kiwis foxes creme brulees"
    assert stems(search_key(singular)) == stems(search_key(plural))
