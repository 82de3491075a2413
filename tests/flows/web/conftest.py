"""A catalogue of paints with a wrong label, a copy and an inbox, and real servers on the loopback address."""

import re
import shutil
import socket
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

import zsl
from flows.web.options import WebOptions
from flows.web.server import make_server
from tests.helpers import write_csv, write_photo

MARKUP = "<img src=x onerror=alert(1)> & co"
PAINTS = {"Red": (220, 30, 30), "Green": (30, 200, 40), "Blue": (30, 40, 220), MARKUP: (230, 220, 40)}
PAINTS |= {"Violet": (200, 40, 210), "Teal": (30, 200, 200)}  # The last has no photos.


@pytest.fixture(scope="session")
def _paints(tmp_path_factory, tiny_backbone):
    folder = tmp_path_factory.mktemp("paints")
    for number, (name, colour) in enumerate(list(PAINTS.items())[:-1]):
        for photo in range(8):
            write_photo(folder / "photos" / name / f"{photo}.png", colour, [number, photo])
    write_photo(folder / "photos/Blue/stray.png", PAINTS["Red"], 1)
    shutil.copy(folder / "photos/Green/0.png", folder / "photos/Green/0 again.png")
    for number, name in enumerate(["<b>#1?.png", "2.png", "3.png"]):
        write_photo(folder / "inbox" / name, PAINTS["Teal"], 100 + number)
    rows = [["class", "red", "green", "blue"], *([name, *colour] for name, colour in PAINTS.items())]
    options = {"backbone": tiny_backbone, "precision": "fp32"}
    zsl.train(folder / "photos", attributes=write_csv(folder / "paints.csv", rows), workspace=folder / "ws", **options)
    zsl.inbox(folder / "inbox", workspace=folder / "ws", precision="fp32")
    return folder


@pytest.fixture
def paints(_paints):
    """With a copy of the workspace in the default place."""
    shutil.copytree(_paints / "ws", "workspace")
    return SimpleNamespace(folder=_paints, markup=MARKUP, colours=PAINTS, model=zsl.load())


@contextmanager
def _serving(**options):
    server = make_server(WebOptions(workspace=Path("workspace"), precision="fp32", **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            with httpx.Client(base_url=address, trust_env=False, timeout=120) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve(paints):
    """Starts a server, in place of the last one, and gives a client of it."""
    with ExitStack() as stack:
        yield lambda **options: stack.close() or stack.enter_context(_serving(**options))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser):
    """Opens one as wide as a phone. Nothing may be logged in it but a refused decision, or fetched from elsewhere."""
    context, noise = browser.new_context(viewport={"width": 360, "height": 700}), []
    context.set_default_timeout(30_000)

    def opened(address=None):
        page = context.new_page()
        page.on("console", lambda message: re.search("409|ERR_CONNECTION", message.text) or noise.append(message))
        page.on("pageerror", lambda error: "meanwhile" in error.message or noise.append(error))
        page.on("dialog", lambda dialog: noise.append(dialog))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or noise.append(request))
        if address:
            page.goto(address)
        return page

    yield opened
    context.close()
    assert noise == []


@pytest.fixture
def page(tab):
    return tab()


def shows(page, selector, text=None):
    page.locator(selector, has_text=text).first.wait_for()
    if selector == ".pending":  # The bar is ahead of the next photo, and a key would be dropped until that is shown.
        page.wait_for_selector("[aria-busy]", state="detached")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
