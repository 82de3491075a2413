"""Two people with quick hands share the page, one at a desk and one on a phone, while runs and servers come and go.

The full trial: BROWSER_ACTIONS=1000 pytest tests/flows/web/test_two_people.py
"""

import os
import random
import shutil
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import zsl
from features.pictures import picture_key
from tests.flows.web.conftest import DESK, PHONE
from tests.helpers import write_photo

N_ACTIONS, SEED = int(os.environ.get("BROWSER_ACTIONS", "25")), int(os.environ.get("SEED", "0"))
A_WHILE, QUICKLY = 1000, (0, 60, 200, 300)  # milliseconds on the page's clock
KEYS = ["Enter"] * 4 + [*"arrkc1234snxeuuy", "Space", "ArrowRight", "ArrowLeft", "ArrowDown", "Escape"]
TARGETS = (  # The account knows no change of the classes, so Browse's buttons for those are left out.
    "main :is(button, .tick label):not(.profile *, .wrapping *), dialog :is(button, [role=option]), "
    ".pending button:not(.primary)"
)
PLACES = """selector => [...document.querySelectorAll(selector)].flatMap(each => {
    const {left, top, width, height} = each.getBoundingClientRect(), place = [left + width / 2, top + height / 2];
    return !each.disabled && each.contains(document.elementFromPoint(...place)) ? [place] : [];
})"""
SCREEN = """() => ({
    photos: [...document.querySelectorAll("main [data-id]")].map(each => each.dataset.id),
    ticks: [...document.querySelectorAll(".tick input")].map(each => each.checked),
    classes: [...document.querySelectorAll(".part h2")].map(each => each.textContent),
    dialogs: [...document.querySelectorAll("dialog")].map(each => each.ariaLabel),
    typed: [...document.querySelectorAll("input:not([type=checkbox])")].map(each => each.value),
})"""
TOLD = """() => ({
    saves: witness.takeSaves(),
    bar: document.querySelector(".pending b").textContent,
    mayUndo: !document.querySelector(".pending button").disabled,
    tiles: [...document.querySelectorAll(".photos .tile")].map(each => [each.key, each.querySelector("b").textContent]),
})"""


class Account:
    """What the server has acknowledged. A word is a batch, a key, a label and the batch that it undoes."""

    def __init__(self):
        files = [*Path("photos").glob("*/*.png"), *Path("inbox").glob("*.png")]
        self.words, self.keys = [], {file: f"#{picture_key(file)}" for file in files}
        self.in_data = {key: file.parent.name for file, key in self.keys.items() if file.parts[0] == "photos"}

    def counting(self):
        undone, found = set(), []
        for batch, key, label, undoes in sorted(self.words, key=lambda word: -int(word[0])):
            if (batch, key) not in undone:
                undone.add((undoes, key))
                found.append((batch, key, label, undoes))
        return found

    def pasts(self):
        """Each photo's labels so far, the oldest first."""
        found = {key: [self.in_data.get(key)] for key in self.keys.values()}
        for _, key, label, undoes in reversed(self.counting()):
            found[key] += [] if undoes else [label]
        return found

    def with_data(self):
        return {key: labels[-1] for key, labels in self.pasts().items() if labels[-1]}


class Person:
    def __init__(self, page, trial):
        self.page, self.trial, self.random = page, trial, trial.random
        self.batches, self.to_redo, self.slow, self.last_input = set(), [], None, None
        self.was_asked = False
        self.idle()
        page.evaluate("witness.stop()")

    def idle(self, **how):
        self.page.evaluate("how => witness.idle(how)", {"withPictures": self.slow is None} | how)

    def wait(self, milliseconds):
        self.page.evaluate("time => witness.wait(time)", milliseconds)

    def screen(self):
        return self.page.evaluate(SCREEN)

    def book(self):
        """Check what the last input has saved, and put it in the account. Returns the requests."""
        self.idle()
        account, saves = self.trial.account, self.page.evaluate("witness.takeSaves()")
        for save in saves:
            sent, reply = save["sent"], save["reply"]
            assert save["input"] != self.last_input, f"One input has saved twice: {save}"
            self.last_input = save["input"]
            if "take-back" in save["url"]:
                assert sent["batch"] in self.batches or self.was_asked, f"Undid someone else's decision: {save}"
                own = [key for batch, key, *_ in account.counting() if batch == sent["batch"]]
                own = [key for key in own if sent.get("key") in (None, key)]
                assert bool(own) == bool(reply["batch"]), f"The undo and the account disagree: {save}"
                account.words += [(reply["batch"], key, None, sent["batch"]) for key in own]
                self.batches.add(reply["batch"])
                self.to_redo.append(reply["redo"])
                self.trial.done["undos"] += 1
                continue
            before, refused = account.pasts(), {each["key"] for each in reply["conflicts"]}
            for each in sent:
                assert sent in self.to_redo or save["seen"].get(each["id"], 0) > 0, f"Not seen: {each} of {save}"
                *earlier, label = before[each["key"]]
                is_kept = each.get("undecided") and earlier[-1:] == [label]  # Someone has decided to keep it.
                is_conflict = label != each["label"] and bool(label != each["was"] or (is_kept and label))
                assert is_conflict == (each["key"] in refused), f"{each} met {label}: {reply}"
                if not is_conflict:
                    account.words.append((reply["batches"][0], each["key"], each["label"], None))
            assert not refused or self.page.locator("dialog .frame").count(), "A conflict was not shown."
            self.batches.update(reply["batches"])
            self.trial.done.update(decisions=len(sent) - len(refused), conflicts=len(refused))
        self.was_asked = any("made elsewhere" in each for each in self.screen()["dialogs"])
        return saves

    def place(self, selector=TARGETS):
        return self.random.choice(self.page.evaluate(PLACES, selector) or [None])

    def touch(self, place):
        if place:
            is_phone = self.page.viewport_size == PHONE
            (self.page.touchscreen.tap if is_phone else self.page.mouse.click)(*place)
        return self.book()

    def key(self, key):
        self.page.keyboard.press(key)
        return self.book()

    def close_dialogs(self):
        while self.screen()["dialogs"]:
            self.key("Escape")

    # The actions.

    def tap(self):
        self.wait(self.random.choice([A_WHILE, A_WHILE, *QUICKLY]))
        self.touch(self.place())

    def press(self):
        self.wait(self.random.choice([A_WHILE, A_WHILE, *QUICKLY]))
        self.key(self.random.choice(KEYS))

    def double_tap(self):
        self.wait(A_WHILE)
        self.touch(place := self.place())
        self.wait(self.random.choice(QUICKLY))
        assert not self.touch(place), "The second tap of a double tap has saved something."

    def two_quick_keys(self):
        self.wait(A_WHILE)
        first = self.random.choice(["Enter", "r", "u", "1"])
        saves = self.key(first)
        self.wait(self.random.choice(QUICKLY))
        later = self.key(first if first == "u" else self.random.choice(["Enter", "r", "2"]))
        assert not (saves and later), "A key has acted on what had only just appeared."

    def decide_with_care(self):
        """Whoever has looked, and then answers, must be heard."""
        self.pictures_arrive()
        self.close_dialogs()
        if self.page.locator(".question button:has-text('Accept')").count():
            self.page.evaluate("scrollTo(0, 0)")
            self.wait(A_WHILE)
            shown = self.screen()["photos"]
            assert [each["id"] for save in self.key("a") for each in save["sent"]] == shown, "An answer was lost."
        elif any((screen := self.screen())["ticks"]):
            self.page.evaluate("document.activeElement.blur()")
            for _ in range(40):
                self.wait(A_WHILE)
                if saves := self.key("Enter"):
                    break
            ticked = [id for id, is_ticked in zip(screen["photos"], screen["ticks"], strict=True) if is_ticked]
            assert [each["id"] for save in saves for each in save["sent"]] == ticked, "A screenful was lost."

    def answer_a_dialog(self):
        self.wait(A_WHILE)
        self.touch(self.place("dialog :is(.primary, [role=option])") or self.place())

    def meet_a_conflict(self):
        """A program decides on the photo that is on the screen."""
        before, client = self.screen(), self.trial.client
        if before["photos"] and self.page.locator(".question, .tick").count():
            source = self.page.get_attribute(".stage img, .tick img", "src")
            (key,), label = parse_qs(urlsplit(source).query)["key"], self.random.choice(["Red", "Teal"])
            made = client.post("/review/decide", json={"id": before["photos"][0], "key": key, "label": label}).json()
            self.trial.account.words.append((made["batch"], key, label, None))
            self.idle(withNews=True)
            assert self.screen() == before
            self.decide_with_care()

    def scroll(self):
        self.page.evaluate("by => scrollBy(0, by)", self.random.choice([-2000, -300, 150, 300, 700, 4000]))

    def go_elsewhere(self):
        screen = self.random.choice(["review"] * 4 + ["grid"] * 2 + ["history", "browse?show=inbox"])
        self.page.evaluate("hash => { location.hash = hash }", screen)
        self.book()

    def pictures_become_slow(self):
        if self.slow is None:
            self.slow = held = []
            self.page.route("**/photo?*", lambda route: held.append(route) if self.slow is held else route.continue_())

    def pictures_arrive(self):
        if (held := self.slow) is not None:
            self.slow = None
            for route in held:
                route.continue_()
            self.idle()
            self.page.unroute_all(behavior="wait")

    def publish(self):
        self.close_dialogs()
        self.idle(withNews=True)
        if self.page.locator(".pending .primary:enabled").count():
            for selector in (".pending .primary", "dialog .primary"):
                self.wait(A_WHILE)
                self.touch(self.place(selector))
            self.trial.done["publications"] += 1
            if self.random.random() < 0.5:  # The other goes on meanwhile.
                self.trial.other(self).decide_with_care()
            self.page.wait_for_selector("dialog.outcome")
            self.book()
            return "both have acted"

    def restart(self):
        self.trial.serve(is_stopping=True)
        before = self.screen()
        self.wait(A_WHILE)
        if not before["dialogs"]:
            assert not self.key("r")
        self.trial.client = self.trial.serve(port=self.trial.port, unknown=0)
        self.idle(withNews=True)
        assert self.screen() == before

    def check_against_the_log(self, n_pending):
        self.idle(withNews=True)
        told, labels = self.page.evaluate(TOLD), self.trial.account.with_data()
        assert not told["saves"], "Something was saved without an input."
        assert told["bar"].startswith(f"{n_pending} decision" if n_pending else "Nothing to publish")
        for key, text in told["tiles"]:
            label = labels.get(key)
            assert text == label.replace("reject", "Rejected") if label else text.endswith("?"), (label, text)
        standing = {batch for batch, _, _, undoes in self.trial.account.counting() if not undoes}
        assert told["mayUndo"] != self.batches.isdisjoint(standing)


class Trial:
    def __init__(self, serve, tab):
        self.random, self.account, self.done = random.Random(SEED), Account(), Counter()
        self.serve, self.client = serve, serve(unknown=0)
        self.port, address = self.client.base_url.port, f"{self.client.base_url}#review"
        self.people = [Person(tab(address, size), self) for size in (DESK, PHONE)]

    def other(self, person):
        return next(each for each in self.people if each is not person)

    def step(self, number):
        person = self.random.choice(self.people)
        weights = {"tap": 16, "press": 16, "double_tap": 16, "two_quick_keys": 10, "decide_with_care": 10, "scroll": 9}
        weights |= {"go_elsewhere": 8, "pictures_become_slow": 3, "pictures_arrive": 5, "publish": 1, "restart": 0.7}
        weights |= {"meet_a_conflict": 3, "answer_a_dialog": 40 if person.screen()["dialogs"] else 0}
        (name,) = self.random.choices(list(weights), list(weights.values()))
        name = {1: "meet_a_conflict", 12: "publish", 18: "restart"}.get(number, name)  # A short trial has these too.
        print(number, self.people.index(person), name)
        other = self.other(person)
        before = other.screen()
        have_both_acted = getattr(person, name)()
        self.done[name] += 1
        n_pending = self.client.get("/review/pending").json()["n_pending"]
        for each in self.people:
            each.check_against_the_log(n_pending)
        assert have_both_acted or other.screen() == before, "The screen has changed under its user."
        in_log = self.client.post("/review/labels", json=list(self.account.keys.values())).json()
        assert in_log == self.account.with_data()


def test_no_decision_is_unseen_or_lost_and_the_page_agrees_with_the_log(serve, paints, tab, monkeypatch, tiny_backbone):
    for figures in ("few_shot_rows", "shots_curve"):
        monkeypatch.setattr(f"zsl.training.scoring.{figures}", lambda *_: [])
    colours = list(paints.colours.values())
    for number in range(30 + N_ACTIONS // 2):
        write_photo(Path("inbox", f"new-{number}.png"), colours[number % len(colours)], 1000 + number)
    for name, colour in list(paints.colours.items())[:-1]:  # without copies, so that a key is one photo
        for number in range(4):
            write_photo(Path("photos", name, f"{number}.png"), colour, [*colour, number])
    shutil.rmtree("workspace")
    zsl.train("photos", attributes=paints.folder / "paints.csv", backbone=tiny_backbone, precision="fp32")
    zsl.inbox("inbox", precision="fp32")
    trial = Trial(serve, tab)
    for number in range(N_ACTIONS):
        trial.step(number)
    for person in trial.people:
        person.pictures_arrive()
    print(dict(trial.done))
    assert trial.done["decisions"] and trial.done["publications"]

    assert trial.client.post("/review/publish").status_code in (200, 409)
    published = {f"#{picture_key(Path(row['file']))}": row["label"] for row in zsl.load().labels().to_pylist()}
    assert published == {key: label for key, label in trial.account.with_data().items() if label != "reject"}
