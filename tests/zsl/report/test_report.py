import shutil

import pytest

import zsl
from tests.helpers import World, write_paints

pytestmark = pytest.mark.report

NAMES = ["<script>alert(1)</script>", "=1+1", "O'Brien's \"Gull\"", r"$\frac$ & 鳥", "Long" * 40]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, model):
    """The page at a phone's width, once it is known to be quiet, whole and no wider than the screen."""
    page, noise = browser.new_page(viewport={"width": 360, "height": 700}), []
    address = (model.run_dir / "report.html").as_uri()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: noise.append(what))
    page.on("request", lambda request: request.url == address or noise.append(request))
    page.goto(address)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert noise == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


def test_the_report_shows_the_figures_and_keeps_names_as_text(browser, tmp_path):
    world = World(tmp_path, n_class=12, n_attribute=2, names=NAMES)
    model = zsl.train(**world.options(split=world.split))
    page = opened(browser, model)
    text = page.inner_text("body")
    assert all(name in text for name in NAMES) and page.locator("script").count() == 0
    assert f"{100 * model.metrics['generalized']['harmonic']:.1f}%" in text and "They differ in" in text
    assert page.locator("img.plot").count() == 4


def test_confused_pairs_have_thumbnails(browser, tmp_path, tiny_backbone):
    write_paints(tmp_path)
    shutil.copytree("photos/Paint 0", "photos/Lookalike")
    model = zsl.train("photos", backbone=tiny_backbone)
    card = opened(browser, model).locator(".pairs .card").first
    assert sorted(card.locator("figcaption").all_inner_texts()) == ["Lookalike", "Paint 0"]
    shutil.rmtree("photos")
    model.report()
    assert opened(browser, model).locator(".pairs img").count() == 0


def test_the_report_copes_with_2000_classes(browser, tmp_path):
    world = World(tmp_path, n_class=2000, n_photo=3)
    model = zsl.train(**world.options(data=world.write_table("some.parquet", world.labels < 300)))
    assert "Class 1999" in opened(browser, model).inner_text("body")
    assert (model.run_dir / "report.html").stat().st_size < 2_000_000
