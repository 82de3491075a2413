"""How many taps and keys it takes to label the grocery photos rightly through the grid, from the sheet alone.

python -m benchmarks.labelling DATA

A script plays the user in Chromium. It knows each photo's class, and publishes when it has been through every class.
"""

import argparse
import json
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from playwright.sync_api import Locator, Page, sync_playwright

import zsl
from benchmarks.names import show
from tests.flows.web.conftest import idle, press
from tests.helpers import BIN

WITNESS = Path(__file__).parents[1] / "tests/flows/web/witness.js"  # With its clock, no tap is a double one.


class User:
    def __init__(self, page: Page) -> None:
        self.page, self.actions = page, Counter[str]()

    def tap(self, kind: str, target: Locator) -> None:
        self.actions[kind] += 1
        target.click()
        idle(self.page)

    def press(self, kind: str, key: str) -> None:
        self.actions[kind] += 1
        press(self.page, key)

    def settle(self) -> None:
        self.page.wait_for_selector(".grid-screen > .card")
        idle(self.page, withNews=True)

    def name(self, part: Locator, label: str) -> None:
        """One tap if it is offered. Otherwise opening the picker, typing, and Enter."""
        if (offered := part.locator(".rival", has=self.page.get_by_text(label, exact=True))).count():
            return self.tap("name a class", offered)
        self.tap("name a class", part.locator(".other"))
        self.page.fill("dialog input", label)
        self.actions["name a class"] += 1
        self.press("name a class", "Enter")
        self.page.wait_for_selector("dialog", state="detached")

    def screen(self) -> bool:
        """Whether there was one. Of each class the user takes the first photos, as far as they are of one product."""
        if not (parts := self.page.locator(".part").all()):
            return False
        for part in parts:
            ids = part.locator(".tick").evaluate_all("tiles => tiles.map(tile => tile.dataset.id)")
            labels = [id.partition("/")[0] for id in ids]
            if (odd := next((place for place, each in enumerate(labels) if each != labels[0]), None)) is not None:
                self.tap("untick", part.locator(".tick").nth(odd).locator(".cut"))
            if labels[0] != part.locator("h2").inner_text():
                self.name(part, labels[0])
        shown = parts[0].element_handle()
        while shown.is_visible():
            self.press("scroll or confirm", "Enter")
        self.settle()
        return True

    def publish(self) -> None:
        self.tap("publish", self.page.locator(".pending >> text='Publish'"))
        self.press("publish", "Enter")
        self.page.wait_for_selector("dialog.outcome", timeout=0)
        self.press("publish", "Enter")
        self.settle()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--vectors", type=Path, help="a workspace whose photos' vectors are reused")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as workspace, sync_playwright() as playwright:
        if arguments.vectors:
            shutil.copytree(arguments.vectors / "features", Path(workspace, "features"))
        zsl.train(attributes=arguments.data / "grocery/sheet.csv", workspace=workspace)
        n_photo = zsl.inbox(arguments.data / "grocery/photos", workspace=workspace)["n_photos"]
        with subprocess.Popen(
            [BIN / "zsl", "web", "--port", "0", "--json", "--workspace", workspace],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as server:
            try:
                user = User(
                    playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
                        viewport={"width": 1440, "height": 900}
                    )
                )
                user.page.add_init_script(path=WITNESS)
                user.page.set_default_timeout(60_000)
                user.page.goto(json.loads(server.stdout.readline())["url"] + "#grid")
                user.settle()
                show("round", "photos labelled", "actions")
                for number in range(1, 20):
                    while user.screen():
                        pass
                    if user.page.locator(".pending .primary:disabled").count():
                        break
                    user.publish()
                    show(number, len(zsl.load(workspace).labels()), user.actions.total())
            finally:
                server.send_signal(signal.SIGINT)
        labels = zsl.load(workspace).labels().to_pandas()
        n_right = (labels.id.str.split("/").str[-2] == labels.label).sum()
        print(f"{n_right} of {n_photo} are labelled rightly, by {user.actions.total()} actions: {dict(user.actions)}")


if __name__ == "__main__":
    main()
