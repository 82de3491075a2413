"""A catalogue of paints with a wrong label, a copy and an inbox, and real servers on the loopback address."""

import os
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

DESK, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 700}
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
def _serving(port=0, **options):
    server = make_server(WebOptions(workspace=Path("workspace"), precision="fp32", **options))
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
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
    """Starts a server, in place of the last one, and gives a client of it. With `is_stopping`, none follows."""

    def restart(is_stopping=False, **options):
        stack.close()
        return None if is_stopping else stack.enter_context(_serving(**options))

    with ExitStack() as stack:
        yield restart


@pytest.fixture(scope="module")
def browser():
    """Chromium or, with FIREFOX=firefox-esr in the environment, that program over WebDriver BiDi."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not (firefox := os.environ.get("FIREFOX")) and not chromium:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        if firefox:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=shutil.which(firefox))
        else:
            yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def tab(browser):
    """Opens one, by default of a phone. Nothing may be logged in it but a failed request, or fetched from elsewhere."""
    context, noise = browser.new_context(viewport=PHONE, has_touch=True), []
    context.set_default_timeout(90_000)
    context.add_init_script(path=Path(__file__).with_name("witness.js"))

    def opened(address=None, size=PHONE):
        page = context.new_page()
        page.set_viewport_size(size)
        page.on("console", lambda message: re.search("status of 4|net::ERR", message.text) or noise.append(message))
        page.on("pageerror", lambda error: "does not answer" in error.message or noise.append(error))
        page.on("dialog", lambda dialog: noise.append(dialog))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or noise.append(request))
        if address:
            page.goto(address)
            page.wait_for_selector("main > section, #summary:not(span)")
        return page

    yield opened
    context.close()
    assert noise == []


@pytest.fixture
def page(tab):
    return tab()


def needs_chromium(page):
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can be handed a folder")


def idle(page, **how):
    """Wait until the page has its replies and pictures. `withNews` has it look at the server first."""
    page.evaluate("how => witness.idle(how)", how)


def press(page, *keys):
    """As someone who waits for the page before each key."""
    for key in keys:
        idle(page)
        page.keyboard.press(key)
    idle(page)


def shows(page, selector, text=None):
    page.locator(selector, has_text=text).first.wait_for()
    idle(page)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
