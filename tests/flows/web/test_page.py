from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import zsl
from tests.flows.web.conftest import press, shows
from tests.helpers import write_tiny_vlm


def test_the_page_does_its_three_jobs(serve, paints, page):
    page.goto(f"{(client := serve(token='a-secret-word')).base_url}?token=a-secret-word")
    page.set_input_files("input[type=file]", paints.folder / "photos" / paints.markup / "0.png")
    shows(page, ".candidate[open] .name", paints.markup)
    assert page.locator(".candidate").count() == 3 and page.locator(".candidate[open] .examples img").count() == 4
    assert page.locator(".candidate[open] dd").all_inner_texts() == ["40", "220", "230"]
    page.wait_for_function("() => document.querySelector('.examples img').naturalWidth > 0")

    page.click("nav >> text=Review")
    shows(page, ".question[data-id='Blue/stray.png'] .suggested", "Red")
    press(page, "r")
    shows(page, ".pending", "Rejected Blue/stray.png")
    serve(port=client.base_url.port)
    page.reload()  # The decision and its undo outlive the server and the page.
    shows(page, ".pending", "1 decision")
    press(page, "u")
    shows(page, ".question[data-id='Blue/stray.png']")
    press(page, "Enter")
    page.click("text=Go on to new photos")
    shows(page, ".question", "1 of 3")
    press(page, "ArrowRight")
    shows(page, ".question", "2 of 3")
    press(page, "c")
    page.locator("dialog input").fill("tea")
    press(page, "Enter")
    shows(page, ".pending", "Teal for")
    page.click("text=Duplicates")
    shows(page, ".question[data-id='Green/0 again.png']")
    press(page, "a")
    shows(page, ".pending", "3 decisions")
    page.click("button:text-is('Publish')")
    press(page, "Enter")
    shows(page, ".outcome", "2 classes gained photos: Red +1, Teal +1")
    shows(page, ".outcome", "2 classes lost photos: Blue −1, Green −1")
    press(page, "Escape")
    page.click("text=New photos")
    shows(page, ".question", "1 of 2")
    counts = {row["class_name"]: row["n_photos"] for row in zsl.load().prototypes().to_pylist()}
    assert [counts[name] for name in ("Red", "Blue", "Green", "Teal")] == [9, 8, 8, 1]
    assert page.locator(".tabs .count").all_inner_texts()[1:3] == ["0", "2"]

    page.click("nav >> text=Browse")
    page.locator(".classes .tile", has_text=paints.markup).click()
    shows(page, ".profile h1", paints.markup)
    page.locator(".photos .tile", has_text="3.png").first.click()
    page.click("text=Find similar photos")
    shows(page, ".list:has(.tile)", "Photos like this one")
    page.fill("input[type=search]", "viol")
    press(page, "Enter")
    shows(page, ".note", "cannot search photos by words")
    shows(page, ".classes .tile", "Violet")
    assert page.locator(".classes .tile").count() == 1
    with page.expect_popup() as report:
        page.click("nav >> text=Report")
    report.value.locator("body", has_text=zsl.load().run_id).wait_for()


def test_the_page_says_none_of_these_and_asks_about_such_photos_first(serve, paints, page):
    noise = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    Path("inbox").mkdir()
    Image.fromarray(noise).save("inbox/noise.png")
    sheet = pd.read_csv(paints.folder / "paints.csv")[:-1]
    zsl.train(paints.folder / "photos", attributes=sheet, backbone=paints.model._run.record.settings["backbone"])
    zsl.inbox("inbox")
    page.goto(str(serve().base_url))
    page.set_input_files("input[type=file]", "inbox/noise.png")
    shows(page, ".verdict", "None of these")
    assert page.locator(".candidate").count() == 0
    page.click("nav >> text=Review")
    shows(page, ".question[data-id='noise.png']", "fits none of the classes")
    assert page.locator("button", has_text="Accept").count() == 0
    page.goto(page.url.replace("#review", "#browse?show=inbox"))
    shows(page, ".tile[title='noise.png']", "None of these")


def test_words_find_the_photos_that_find_does(serve, paints, page, tiny_backbone):
    options = {"attributes": paints.folder / "paints.csv", "backbone": tiny_backbone, "precision": "fp32"}
    model = zsl.train(paints.folder / "photos", vlm=write_tiny_vlm("vlm"), **options)
    page.goto(f"{serve().base_url}#browse")
    orders = []
    for words in ("a red & blue #1", "zigzag"):
        page.fill("input[type=search]", words)
        with page.expect_response(lambda response: "/photos?" in response.url):
            press(page, "Enter")
        shows(page, ".list:has(.photos .tile)", "Photos, the best fit first")
        orders.append(page.locator(".photos .tile").evaluate_all("tiles => tiles.map(tile => tile.title)"))
        assert orders[-1] == model.find(words, top=48)["id"].to_pylist()
    assert orders[0] != orders[1]
