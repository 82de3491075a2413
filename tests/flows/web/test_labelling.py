"""In a browser: labels are neither lost nor misplaced, and are quick to give."""

import shutil
from pathlib import Path

import pandas as pd
from PIL import Image
from pillow_heif import from_pillow

import zsl
from tests.flows.web.conftest import needs_chromium, press, shows
from tests.helpers import counts, decisions, wait_for, write_photo


def waiting(client):
    return [
        (each["name"], each["label"]) for each in client.get("/review/history").json()["decisions"] if each["batch"]
    ]


def at_new_photos(tab, client):
    page = tab(f"{client.base_url}#review")
    page.click("text=New photos")
    shows(page, ".question", "What is this?")
    return page, page.get_attribute(".question", "data-id")


def pick(page, text, *keys):
    page.fill("dialog.picker input", text)
    for key in (*keys, "Enter"):
        press(page, key)
    page.wait_for_selector("dialog.picker", state="detached")


def publish(page):
    page.click(".pending >> text='Publish'")
    page.click("text=Publish now")
    shows(page, ".outcome", "The accuracy to expect")
    outcome = page.inner_text(".outcome")
    page.click(".outcome button")
    return outcome


def test_enter_after_a_click_accepts_and_the_last_photo_moves_nothing(serve, tab):
    page, _ = at_new_photos(tab, client := serve())
    page.click("button:has-text('Skip')")
    shows(page, ".question", "2 of 3")
    second = page.get_attribute(".question", "data-id")
    press(page, "Enter")
    shows(page, ".pending", f"Teal for {second}")
    press(page, "a")
    shows(page, ".question", "1 of 1")
    place = page.locator(".pending >> text='Publish'").bounding_box()
    page.click("button:has-text('Accept')")
    shows(page, ".empty", "No new photos")
    assert (
        page.locator(".pending >> text='Publish'").bounding_box()["y"] in (place["y"], 50 + place["y"])
        and len(waiting(client)) == 3
    )
    page.click(".pending >> text='Publish'")
    shows(page, "dialog", "Publish 3 decisions?")
    page.click("text=Cancel")
    assert len(waiting(client)) == 3


def test_a_published_decision_is_shown_by_identify_and_can_be_corrected_or_undone(serve, paints, tab):
    page, first = at_new_photos(tab, client := serve())
    press(page, "c")
    pick(page, "Red")
    shows(page, ".pending", "Red for")
    publish(page)
    page.click("nav >> text=Identify")
    page.set_input_files("input[type=file]", paints.folder / "inbox" / first)
    shows(page, ".result:has(.candidate) .label", "Its label is Red")
    page.click("text=History")
    shows(page, ".past", "Published")
    page.click("text=Change label")
    pick(page, "Green")
    shows(page, ".past", "Changed since")
    publish(page)
    assert (counts(zsl.load())["Red"], counts(zsl.load())["Green"]) == (8, 10)
    page.click(".past >> text=Undo")
    shows(page, ".pending", "Undone: Green for")
    assert client.post("/review/decide", json={"id": first, "label": None, "was": "Red"}).is_success
    publish(page)
    assert counts(zsl.load()) == counts(paints.model) and client.get("/review").json()["counts"]["uncertain"] == 3


def test_a_rejected_copy_and_a_name_with_a_space_in_front(serve, paints, tab):
    Path("inbox").mkdir()
    shutil.copy(paints.folder / "inbox/2.png", "inbox/ 2.png")
    zsl.inbox("inbox", precision="fp32")
    page, _ = at_new_photos(tab, serve())
    held = []
    page.route("**/review?*reason=uncertain*", lambda route: held.append(route))
    with page.expect_request("**/review?*reason=uncertain*"):
        page.keyboard.press("Enter")
    page.click("text=Duplicates")  # while the next question is on its way
    held.pop().continue_()
    page.click("text=Reject the copy")
    shows(page, ".pending", "2 decisions")
    publish(page)
    labels = zsl.load().labels().to_pandas().set_index("id").label
    assert labels["Green/0.png"] == "Green" and "Green/0 again.png" not in labels and labels.iloc[-1] == "Teal"


def test_the_picker_takes_the_exact_name_and_search_knows_plurals_and_prose(serve, paints, tab):
    sheet = pd.read_csv(paints.folder / "paints.csv").assign(about="", kind="paint")
    more = {
        "Pink Lady": ("apple", ""),
        "Apple juice": ("drink", ""),
        "Red berry": ("fruit", "It grows in hedges."),
        "Apple": ("apple", ""),
        "Pineapple": ("fruit", ""),
        "Crème-Brûlée": ("sweet", ""),
        "A Red": ("fruit", ""),
    }
    rows = [[name, 1, 2, n, about, kind] for n, (name, (kind, about)) in enumerate(more.items())]
    options = {"backbone": paints.model._run.record.settings["backbone"], "column": {"about": "text"}}
    zsl.train(
        paints.folder / "photos", attributes=pd.concat([sheet, pd.DataFrame(rows, columns=sheet.columns)]), **options
    )
    page, first = at_new_photos(tab, client := serve())
    press(page, "c")
    pick(page, "apple")
    shows(page, ".pending", f"Apple for {first}")
    page.click("nav >> text=Browse")
    for words, found in {
        "apples": ["Apple", "Pink Lady", "Apple juice", "Pineapple"],
        "berries": ["Red berry"],
        "creme brulee": ["Crème-Brûlée"],
        "hedge": ["Red berry"],
    }.items():
        page.goto(f"{client.base_url}#browse?text={words}")
        page.wait_for_function(
            "words => document.querySelector('input')?.value === words && document.querySelector('.tile')", arg=words
        )
        assert page.locator(".classes .name").all_inner_texts() == found
    page.goto(f"{client.base_url}#browse?show=unseen")
    shows(page, ".classes", "Teal")
    assert page.locator(".classes .tile").count() == 8


def test_the_page_follows_a_publication_and_going_back_keeps_the_place(serve, paints, tab):
    page = tab(f"{(client := serve()).base_url}#browse")
    page.locator(".tile", has_text="Violet").scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    page.click(".tile:has-text('Violet')")
    shows(page, ".profile", "Violet")
    page.go_back()
    shows(page, ".classes")
    assert page.evaluate("scrollY") == place > 0
    page.goto(f"{client.base_url}#review")
    shows(page, ".question[data-id='Blue/stray.png']")
    paints.model.add(labels=decisions({"Blue/stray.png": "Red"}))
    shows(page, "#notice", "A new model has been published")
    press(page, "s")
    assert page.locator(".question[data-id='Blue/stray.png']").count() == 0


def test_a_heic_photo_has_a_preview_and_may_found_a_class_that_is_renamed(serve, paints, tab):
    from_pillow(Image.open(write_photo("new.png", (250, 150, 20), 0))).save("new.heic")
    page = tab(str(serve().base_url))
    page.set_input_files("input[type=file]", "new.heic")
    page.wait_for_function("() => document.querySelector('.result figure img')?.naturalWidth === 48")
    page.click("text=Give a label")
    pick(page, "Amber", "ArrowDown")
    shows(page, ".label", "Its label is Amber")
    for key, words in (("u", "It has no label"), ("y", "Its label is Amber")):
        press(page, key)
        shows(page, ".label", words)
    assert "1 new class: Amber" in publish(page)
    page.goto(page.url.partition("#")[0] + "#browse?class=Amber")
    page.wait_for_function("() => document.querySelector('.photos img')?.naturalWidth > 0")
    page.click("text=Rename or merge")
    pick(page, "Red")
    page.click("button:text-is('Merge')")
    shows(page, "#notice", "Merged Amber into Red")
    assert counts(zsl.load())["Red"] == 9 and "Amber" not in counts(zsl.load())
    press(page, "u")
    shows(page, ".pending", "Undone: Merged Amber into Red")
    assert counts(zsl.load())["Amber"] == 1


def test_the_grid_works_by_keyboard_and_one_undo_takes_it_back(serve, tab):
    page = tab(f"{(client := serve()).base_url}#grid")
    shows(page, ".under", "Confirm 3 photos")
    ids = page.locator(".tick").evaluate_all("tiles => tiles.map(tile => tile.dataset.id)")
    for key in ("ArrowRight", "ArrowRight", "Space"):
        press(page, key)
    page.set_viewport_size({"width": 360, "height": 400})
    page.evaluate("scrollTo(0, 0)")
    while page.locator(".under .primary").bounding_box()["y"] > 340:
        press(page, "Enter")
        assert waiting(client) == []
    press(page, "Enter")
    shows(page, ".empty", "You have been through every class")
    assert sorted(waiting(client)) == sorted((id, "Teal") for id in ids[::2])
    press(page, "u")
    shows(page, ".under", "Confirm 2 photos")
    assert waiting(client) == []


def test_a_label_changes_in_browse(serve, tab):
    page = tab(f"{(client := serve()).base_url}#browse?class=Blue")
    page.click(".tile[title='Blue/1.png']")
    page.click("text=Change label")
    pick(page, "violet")
    shows(page, ".viewer", "Its label is Violet")
    assert waiting(client) == [("Blue/1.png", "Violet")]


def test_the_report_on_the_page_has_links_in_place_of_commands(serve, tab):
    page = tab(f"{serve().base_url}/report")
    assert page.inner_text("#summary").count(". ") == 2 and page.locator("code").count() == 0
    page.click("#photograph-next >> text=Teal")
    shows(page, ".profile", "Add photos")


def test_an_empty_workspace_is_started_on_the_page(serve, paints, tab, monkeypatch, tiny_backbone):
    shutil.rmtree("workspace")
    monkeypatch.setattr("zsl.embedding.extraction.PHOTO_BACKBONE", str(tiny_backbone))
    page = tab(str(serve(unknown=0).base_url))
    needs_chromium(page)
    page.set_input_files("[aria-label=Sheet]", paints.folder / "paints.csv")
    page.set_input_files("[aria-label='Folder of photos']", paints.folder / "photos")
    page.set_input_files("[aria-label=Photos]", paints.folder / "inbox/2.png")
    page.click("text='Check'")
    shows(page, ".found", "6 classes, 42 labelled photos and 1 without a label")
    page.click("text='Train'")
    shows(page, ".drop", "What is in your photo?")
    wait_for(lambda: zsl.load().review(reason="uncertain", unknown=0)["id"].to_pylist() == ["2.png"])


def test_rejecting_a_copy_keeps_a_correction_that_waits(serve):
    client = serve()
    for id, label in (("Green/0.png", "Blue"), ("Green/0 again.png", "reject")):
        client.post("/review/decide", json={"id": id, "label": label}).raise_for_status()
    client.post("/review/publish").raise_for_status()
    labels = zsl.load().labels().to_pandas().set_index("id").label
    assert labels["Green/0.png"] == "Blue" and "Green/0 again.png" not in labels
