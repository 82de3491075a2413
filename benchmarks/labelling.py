"""How many taps and keys it takes to label the grocery photos rightly through the grid, from the sheet alone.

python -m benchmarks.labelling DATA

A script plays the user in Chromium. It knows each photo's class, and does what is cheapest on the screen before it.
"""

import argparse
import json
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

import zsl
from benchmarks.names import show
from tests.helpers import BIN

PAUSE = 450  # milliseconds, after which the same key is no double tap


class User:
    def __init__(self, page: Page) -> None:
        self.page, self.actions = page, Counter[str]()

    def tap(self, kind: str, selector: str) -> None:
        self.actions[kind] += 1
        self.page.click(selector)

    def press(self, kind: str, key: str) -> None:
        self.actions[kind] += 1
        self.page.keyboard.press(key)

    def settle(self) -> None:
        self.page.wait_for_timeout(PAUSE)
        self.page.wait_for_selector(".grid-screen > .card")

    def name(self, label: str) -> None:
        """Opening the picker, typing, and Enter."""
        self.press("name a class", "c")
        self.page.fill("dialog input", label)
        self.actions["name a class"] += 1
        self.press("name a class", "Enter")

    def leave_ticked(self, wanted: list[bool]) -> None:
        """By unticking each odd one, by cutting off the end first, or by starting from none."""
        tile, end = ".tick:nth-child({})", max(place for place, each in enumerate(wanted) if each) + 1
        if sum(wanted) + 1 < wanted[:end].count(False) + (end < len(wanted)):
            self.press("tick", "n")
            toggled = [place for place, each in enumerate(wanted) if each]
        else:
            if end < len(wanted):
                self.tap("tick", f"{tile.format(end + 1)} .cut")
            toggled = [place for place, each in enumerate(wanted[:end]) if not each]
        for place in toggled:
            self.tap("tick", f"{tile.format(place + 1)} label")

    def screen(self, may_wait: bool) -> bool:
        """Whether there was one. While the model has more to learn, scattered photos are left for the next round."""
        ids = self.page.locator(".tick").evaluate_all("tiles => tiles.map(tile => tile.dataset.id)")
        if not ids:
            return False
        labels, shown = [id.partition("/")[0] for id in ids], self.page.inner_text(".heading h1")
        label = shown if shown in labels else Counter(labels).most_common(1)[0][0]
        wanted = [each == label for each in labels]
        if may_wait and False in wanted[(start := wanted.index(True)) :]:
            end = wanted.index(False, start)
            wanted = [each and place < end for place, each in enumerate(wanted)]
        self.leave_ticked(wanted)
        self.press("confirm", "Enter") if label == shown else self.name(label)
        self.settle()
        return True

    def publish(self) -> None:
        self.tap("publish", ".pending >> text='Publish'")
        self.press("publish", "Enter")
        self.page.wait_for_selector("dialog.outcome")
        self.press("publish", "Enter")
        self.settle()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--vectors", type=Path, help="a workspace whose texts' and photos' vectors are reused")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as workspace, sync_playwright() as playwright:
        for name in ("texts", "features") if arguments.vectors else ():
            shutil.copytree(arguments.vectors / name, Path(workspace, name))
        zsl.train(attributes=arguments.data / "grocery/sheet.csv", workspace=workspace)
        n_photo = zsl.inbox(arguments.data / "grocery/photos", workspace=workspace)["n_photos"]
        with subprocess.Popen(
            [BIN / "zsl", "web", "--port", "0", "--json", "--workspace", workspace], stdout=subprocess.PIPE
        ) as server:
            try:
                user = User(playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page())
                user.page.set_default_timeout(300_000)
                user.page.goto(json.loads(server.stdout.readline())["url"] + "#grid")
                user.settle()
                show("round", "photos labelled", "actions")
                for number in range(1, 20):
                    while user.screen(may_wait=number == 1):
                        pass
                    if user.page.is_disabled(".pending >> text='Publish'"):
                        break
                    user.publish()
                    show(number, len(zsl.load(workspace).labels()), user.actions.total())
            finally:
                server.send_signal(signal.SIGINT)
        labels = zsl.load(workspace).labels().to_pandas()
        n_right = (labels.id.str.split("/").str[-2] == labels.label).sum()
        print(
            f"{n_right} of {n_photo} photos are labelled rightly, by {user.actions.total()} actions: {dict(user.actions)}"
        )


if __name__ == "__main__":
    main()
