"""How quick `zsl web` and `zsl review` are with many photos: the table of docs/evidence/speed.md.

python -m benchmarks.web [--photos 100000] [--classes 500] [--keep FOLDER]

A fifth of the photos is in the inbox. Their stores are filled with drawn vectors of the default models' widths, so that
nothing is extracted. The models are random ones of a single block: the times leave out the backbone's.
"""

import argparse
import json
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx
import numpy as np
import psutil

import zsl
from benchmarks.names import show
from features.backbones import Backbone, find_backbone, find_vlm
from features.photos import find_photos
from features.pictures import vector_key
from features.store import Entry, Store
from tests.helpers import BIN, write_photo, write_tiny_backbone, write_tiny_vlm

N_BACKBONE, N_VLM, NOISE, REPEATS = 384, 768, 3, 5


def fill(root: Path, n_photo: int, n_class: int, models: dict[Backbone, np.ndarray], workspace: Path) -> None:
    """Copy each class's one picture many times, and store a vector near the class's centre for each copy."""
    for number in range(n_photo):
        path = root / f"Class {number % n_class}" / f"{root.name}-{number}.png"
        if number < n_class:
            write_photo(path, (90, 120, 150), [number, n_photo])
        else:  # Bytes after a PNG's end give it a content of its own.
            path.write_bytes(path.with_name(f"{root.name}-{number % n_class}.png").read_bytes() + b"%d" % number)
    chance, photos = np.random.default_rng(n_photo), sorted(find_photos(root))
    entries = [Entry(*photo, vector_key(root / photo.id)) for photo in photos]
    classes = [int(photo.id.split("/")[0].split()[1]) for photo in photos]
    for model, centres in models.items():
        vectors = centres[classes] + NOISE * chance.standard_normal((n_photo, centres.shape[1]), np.float32)
        store = Store(workspace / "features", root, model)
        store.replace_shards(store.write_rows(zip(entries, vectors, strict=True)))


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def time_requests(client: httpx.Client, photo: Path) -> None:
    def get(path: str, **parameters: object) -> dict:
        return client.get(path, params=parameters).raise_for_status().json()

    def first_screen() -> None:
        """The page's requests, up to the first question's picture."""
        for path in ("/state", "/review/pending", "/overview"):
            get(path)
        question = get("/review", wait=False)["questions"][0]
        client.get("/photo", params={"id": question["id"], "size": "large"}).raise_for_status()

    def decide() -> None:
        (question, _) = get("/review", reason="uncertain", wait=False)["questions"]
        client.post("/review/decide", json={"id": question["id"], "label": question["suggested"]}).raise_for_status()

    like = f"{photo.parent.name}/{photo.name}"
    requests = {
        "the review's first screen": first_screen,
        "the rest of the review": lambda: get("/review"),
        "the grid": lambda: get("/review/grid"),
        "classify a photo": lambda: client.post("/classify", files={"files": photo.read_bytes()}).raise_for_status(),
        "list classes": lambda: get("/classes"),
        "decide, and get the next photo": decide,
        "list the inbox": lambda: get("/photos", origin="inbox"),
        "find by text": lambda: get("/photos", text="a yellow bird"),
        "find by photo": lambda: get("/photos", like=like),
        "find by class": lambda: get("/photos", **{"class": "Class 7"}),
        "get a thumbnail": lambda: client.get("/photo", params={"id": like}).raise_for_status(),
    }
    show("request", "first", f"then, median of {REPEATS}")
    for title, request in requests.items():
        first, *later = (seconds(request) for _ in range(1 + REPEATS))
        show(title, f"{first:.2f} s", f"{1000 * statistics.median(later):.0f} ms")
    show("publish", f"{seconds(lambda: client.post('/review/publish').raise_for_status()):.1f} s", "")
    show("the new run's first screen", f"{seconds(first_screen):.1f} s", "")


def build(folder: Path, n_photo: int, n_class: int) -> None:
    workspace, n_inbox, chance = folder / "workspace", n_photo // 5, np.random.default_rng(0)
    backbone = find_backbone(str(write_tiny_backbone(folder / "backbone", dim=N_BACKBONE)))
    vlm = find_vlm(str(write_tiny_vlm(folder / "vlm", dim=N_VLM)))
    widths = {backbone: N_BACKBONE, vlm: N_VLM}
    models = {each: chance.standard_normal((n_class, dim), np.float32) for each, dim in widths.items()}
    fill(folder / "photos", n_photo - n_inbox, n_class, models, workspace)
    fill(folder / "inbox", n_inbox, n_class, models, workspace)
    zsl.train(folder / "photos", backbone=backbone.name, vlm=vlm.name, workspace=workspace)
    zsl.inbox(folder / "inbox", workspace=workspace)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=100_000)
    parser.add_argument("--classes", type=int, default=500)
    parser.add_argument("--keep", type=Path, help="a folder in which the photos and the workspace stay for next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(arguments.keep or scratch).resolve()
        if not (workspace := folder / "workspace").exists():
            build(folder, arguments.photos, arguments.classes)
        print(f"model.review(): {seconds(zsl.load(workspace).review):.1f} s", flush=True)

        command = [BIN / "zsl", "web", "--port", "0", "--json", "--workspace", workspace]
        launch = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                address = json.loads(server.stdout.readline())["url"]
                print(f"The server gives its address after {time.perf_counter() - launch:.1f} s.", flush=True)
                with httpx.Client(base_url=address, trust_env=False, timeout=None) as client:
                    time_requests(client, folder / "photos/Class 0/photos-0.png")
                print(f"The server holds {psutil.Process(server.pid).memory_info().rss / 2**30:.1f} GiB.")
            finally:
                server.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main()
