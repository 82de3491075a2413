import io
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import zsl
from tests.helpers import BIN, cli, decisions, wait_for, write_photo
from zsl.answering.gallery import Gallery

N_ACTIONS = int(os.environ.get("ACTIONS", "120"))
TOKEN = "a-long-secret"


def test_eight_clients_get_the_answers_of_classify_while_runs_are_published_and_pruned(serve, paints):
    client, photos = serve(), sorted((paints.folder / "photos").glob("*/[01].png"))[:8]
    answers, done = [], threading.Event()

    def keep_asking(photo):
        while not done.is_set():
            answers.append((photo, client.post("/classify", files={"files": ("mine.png", photo.read_bytes())})))

    def rows_of(model):
        return {(model.run_id, photo): model.classify(photo, precision="fp32").to_pylist() for photo in photos}

    def all_have_heard_from(model):
        return {photo for photo, reply in answers[:] if model.run_id in reply.text} == set(photos)

    expected, model = rows_of(paints.model), paints.model
    with ThreadPoolExecutor(8) as pool:
        clients = [pool.submit(keep_asking, photo) for photo in photos]
        try:
            wait_for(lambda: all_have_heard_from(model), pause=0.02)
            write_photo("Crimson/1.png", paints.colours["Red"], 7)
            model = model.add(photos="Crimson", precision="fp32")
            zsl.prune(keep=1)
            wait_for(lambda: all_have_heard_from(model), pause=0.02)
        finally:
            done.set()
    expected |= rows_of(model)
    assert not any(each.exception() for each in clients) and {reply.status_code for _, reply in answers} == {200}
    for photo, reply in answers:
        rows = expected[reply.json()["run_id"], photo]
        assert reply.json()["predictions"] == [pytest.approx(row | {"id": "mine.png"}, abs=1e-4) for row in rows]
    assert client.get("/health").json() == {"run_id": model.run_id}


def test_a_damaged_run_does_not_take_over(serve, paints, caplog):
    client, broken = serve(), Path(shutil.copytree(paints.model.run_dir, "broken"))
    (broken / "model.safetensors").write_text("?")
    record = json.loads((broken / "run.json").read_text())
    (broken / "run.json").write_text(json.dumps(record | {"checksums": {}}))  # as in a run of the first release
    broken.rename("workspace/runs/99990101-000000-000")
    assert client.get("/health").json() == {"run_id": paints.model.run_id} and "is damaged" in caplog.text


def test_uploads_keep_their_names_and_broken_or_large_ones_get_a_message(serve, paints):
    client, photo = serve(max_upload=1), (paints.folder / "photos/Red/0.png").read_bytes()
    files = [
        ("files", (name, content)) for name, content in [("../a.csv", photo), ("b.png", b"?"), ("../a.csv", photo)]
    ]
    reply = client.post("/classify?top=1", files=files).json()
    assert [row["id"] for row in reply["predictions"]] == ["../a.csv"] * 2 and reply["skipped"] == ["b.png"]
    reply = client.post("/classify", files=files[1:2])
    assert reply.status_code == 400 and reply.json()["detail"].startswith('"b.png" cannot be read as a photo')
    assert client.post("/classify").status_code == 422

    large = client.build_request("POST", "/classify", files={"files": ("large.png", bytes(2**20))})
    in_chunks = client.post(
        "/classify", content=iter([large.read()]), headers={"Content-Type": large.headers["Content-Type"]}
    )
    assert [(each.status_code, "1 MB" in each.text) for each in (client.send(large), in_chunks)] == [(413, True)] * 2


def test_only_known_photos_are_served_and_only_to_this_site(serve, paints):
    client, private = serve(), write_photo("private.png", (1, 2, 3), 0).resolve()
    assert Image.open(io.BytesIO(client.get("/photo", params={"id": "<b>#1?.png"}).content)).size == (48, 40)
    for id in (str(private), "../paints.csv", "Red/../../inbox/2.png"):
        assert client.get("/photo", params={"id": id}).status_code == 404
        assert client.get("/photos", params={"like": id}).status_code == 404
    assert client.get("/page/%2e%2e/app.py").status_code == 404

    own = str(client.base_url).rstrip("/")
    assert client.get("/health", headers={"Origin": own}).is_success
    assert client.get("/health", headers={"Host": "localhost:9"}).is_success
    foreign = [{"Host": "example.test"}, {"Host": "localhost.example.test"}, {"Origin": "null"}]
    for headers in [*foreign, {"Origin": "http://example.test"}, {"Origin": "http://127.0.0.1:9"}]:
        assert client.get("/health", headers=headers).status_code == 403
        assert client.post("/review/undo", headers=headers).status_code == 403
    assert {"/classify", "/health"} < client.get("/openapi.json").json()["paths"].keys()
    assert client.get("/docs").status_code == 404


def test_another_host_needs_a_token(serve):
    refused = cli("web", "--host", "127.0.0.2")
    assert refused.returncode == 1 and "--token" in refused.stderr
    client = serve(host="127.0.0.2", token=TOKEN)
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        assert {client.get(path, headers=headers).status_code for path in ("/", "/health", "/?token=x")} == {401}
    assert client.get("/health", headers={"Authorization": f"Bearer {TOKEN}"}).is_success
    assert client.get(f"/?token={TOKEN}", follow_redirects=True).is_success and client.get("/health").is_success
    statuses = [client.get("/health", headers={"Host": host}).status_code for host in ("127.0.0.3:80", "example.test")]
    assert statuses == [200, 403]


def test_new_inbox_photos_join_the_queue(serve, paints):
    client = serve()
    assert client.get("/review").json()["counts"]["uncertain"] == 3
    write_photo(Path(shutil.copytree(paints.folder / "inbox", "inbox"), "4.png"), (9, 9, 9), 0)
    zsl.inbox("inbox", precision="fp32")
    wait_for(lambda: client.get("/review").json()["counts"]["uncertain"] == 4)


def test_the_command_serves_until_it_is_interrupted(paints):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in cli("web", "--port", taken.getsockname()[1]).stderr
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([BIN / "zsl", "web", "--port", "0", "--json"], text=True, **pipes) as process:
        try:
            address = json.loads(process.stdout.readline())["url"]
            assert httpx.get(f"{address}health", trust_env=False, timeout=60).json() == {"run_id": paints.model.run_id}
        finally:
            process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == ("", "") and process.returncode == 0


def test_decided_photos_leave_the_queue_until_they_are_taken_back(serve, paints):
    inbox = Path(shutil.copytree(paints.folder / "inbox", "inbox"))
    shutil.copy(inbox / "2.png", inbox / "same.png")
    zsl.inbox(inbox, precision="fp32")
    client, before = serve(), paints.model.review()["id"].to_pylist()
    decided = {"Blue/stray.png": "Blue", "Green/0 again.png": "Green", "2.png": "Teal", "3.png": "reject"}
    for id, label in decided.items():
        assert client.post("/review/decide", json={"id": id, "label": label}).is_success
    assert client.post("/review/decide", json={"id": "2.png", "label": "Mauve"}).status_code == 404
    published = client.post("/review/publish").json()
    after = zsl.load().review().to_pandas().set_index("id")
    assert set(after.index) == set(before) - {*decided, "same.png", "Green/0.png"}

    assert client.post("/review/publish").status_code == 409
    assert zsl.load().add(undo=published["run_id"]).review()["id"].to_pylist() == before


def test_a_waiting_decision_stays_with_its_photo_and_its_class(serve, paints):
    inbox = Path(shutil.copytree(paints.folder / "inbox", "inbox"))
    zsl.inbox(inbox, precision="fp32")
    client, decided = serve(), (inbox / "2.png").read_bytes()
    shown = client.get("/review", params={"at": "2.png"}).json()["questions"][0]
    for id in ("2.png", "3.png"):
        assert client.post("/review/decide", json={"id": id, "label": "Teal"}).is_success
    write_photo(inbox / "2.png", paints.colours["Red"], 7)
    (inbox / "3.png").unlink()
    zsl.inbox(precision="fp32")
    model = zsl.train().rename("Teal", "Cyan")
    wait_for(lambda: client.get("/health").json()["run_id"] == model.run_id)
    assert client.post("/review/decide", json={"id": "2.png", "label": "Red", "key": shown["key"]}).status_code == 409
    assert client.post("/review/publish").json()["n_published"] == 2
    added = zsl.load().labels().to_pandas().query("origin == 'added'")
    assert list(added.label) == ["Cyan", "Cyan"] and Path(added.file.iloc[0]).read_bytes() == decided
    assert "2.png" in zsl.load().review(reason="uncertain")["id"].to_pylist()


def test_an_upload_is_kept_if_the_inbox_has_lost_its_file(serve, paints):
    zsl.inbox(shutil.copytree(paints.folder / "inbox", "inbox"), precision="fp32")
    client, content = serve(), Path("inbox/2.png").read_bytes()
    Path("inbox/2.png").unlink()
    client.post("/review/keep", files={"file": ("mine.png", content)}, data={"label": "Teal"}).raise_for_status()
    (past,) = client.get("/review/history").json()["decisions"]
    assert client.get("/photo", params={"id": past["id"], "key": past["key"]}).is_success
    assert [path.read_bytes() for path in Path("workspace/additions/.photos").iterdir()] == [content]


def test_a_waiting_decision_gives_way_to_a_later_one(serve, paints):
    client = serve()
    assert client.post("/review/decide", json={"id": "Blue/stray.png", "label": "Green"}).is_success
    run_id = paints.model.add(labels=decisions({"Blue/stray.png": "Red"})).run_id
    assert client.get("/review").json()["n_pending"] == 0
    assert client.post("/review/publish").json().items() >= {"n_published": 0, "n_dropped": 1}.items()
    for model, label in ((zsl.load(), "Red"), (zsl.load().add(undo=run_id), "Green")):
        assert {"id": "Blue/stray.png", "label": label} in model.labels().select(["id", "label"]).to_pylist()


def test_keeping_a_label_conflicts_with_changing_it_and_the_rest_of_the_batch_is_kept(serve):
    client = serve()
    client.post("/review/decide", json={"id": "Blue/stray.png", "label": "Blue"}).raise_for_status()
    asked = [{"id": "Blue/stray.png", "was": "Blue"}, {"id": "2.png", "was": None}, {"id": "gone.png", "was": None}]
    kept = client.post(
        "/review/decide-some", json=[each | {"label": "Red", "undecided": True} for each in asked]
    ).json()
    assert [(each["label"], each["may_overrule"]) for each in kept["conflicts"]] == [("Blue", True), (None, False)]
    client.post("/review/decide", json={"id": "2.png", "label": "Teal"}).raise_for_status()
    undone = client.post("/review/take-back", json={"batch": kept["batches"][0]}).json()
    assert (undone["redo"], undone["n_overruled"]) == ([], 1)
    assert [each["label"] for each in client.get("/review/history").json()["decisions"]] == ["Teal", "Blue"]


def test_among_many_photos_the_first_question_comes_from_a_sample(serve, monkeypatch):
    may_load, load = threading.Event(), Gallery._typical_photos
    monkeypatch.setattr("zsl.answering.gallery.MANY_PHOTOS", 10)
    monkeypatch.setattr("zsl.answering.gallery.SAMPLE", 1)
    monkeypatch.setattr(Gallery, "_typical_photos", lambda self: may_load.wait(100) and load(self))
    client = serve()
    first = client.get("/review", params={"wait": False}).json()
    may_load.set()
    (question,) = first["questions"]
    whole = client.get("/review", params={"at": question["key"]}).json()
    assert (first["counts"], first["is_whole"], whole["counts"]["uncertain"]) == ({}, False, 3)
    again = whole["questions"][0]
    assert [each["class_name"] for each in again["choices"]] == [each["class_name"] for each in question["choices"]]
    assert again["id"] == question["id"] and any(each["examples"] for each in question["choices"])


def test_an_event_is_one_question_one_decision_and_one_undo(serve, paints):
    boxes = [{"category": "1", "conf": 1.0, "bbox": [0.2, 0.2, 0.5, 0.5]}]
    images = [{"file": path.name, "detections": boxes} for path in (paints.folder / "inbox").iterdir()]
    Path("boxes.json").write_text(json.dumps({"detection_categories": {"1": "animal"}, "images": images}))
    zsl.inbox(paints.folder / "inbox", boxes="boxes.json", event="folder")
    client = serve(unknown=0)
    (question,) = client.get("/review", params={"reason": "uncertain"}).json()["questions"]
    with Image.open(io.BytesIO(client.get("/photo", params={"id": question["id"]}).content)) as drawn:
        assert np.asarray(drawn)[..., 0].max() > 150  # The paint has little red, and its box much.
    decision = {"id": question["id"], "others": question["others"], "label": "Teal"}
    for route, n_waiting in (("decide", 3), ("undo", 0), ("decide", 3)):
        assert client.post(f"/review/{route}", json=decision if route == "decide" else None).is_success
        assert client.get("/review").json()["n_pending"] == n_waiting
    answers = zsl.load().classify(paints.folder / "inbox", boxes="boxes.json").to_pandas()
    assert answers.checked.all() and set(answers.class_name) == {"Teal"}
    assert client.post("/review/publish").json()["n_published"] == 3 and zsl.load()._run.record.has_boxes


def test_a_photo_whose_class_is_in_doubt_gets_its_group(serve, paints):
    sheet = pd.read_csv(paints.folder / "paints.csv").assign(family=["Warm", "Cool", "Cool", "Warm", "Warm", "Cool"])
    zsl.train(paints.folder / "photos", attributes=sheet, backbone=paints.model._run.record.settings["backbone"])
    photo, client = {"files": ("a.png", (paints.folder / "photos/Red/0.png").read_bytes())}, serve()
    published = client.post("/classify", files=photo, params={"fall_back": "family", "sure": 1, "top": 1}).json()
    assert [(row["class_name"], row["level"]) for row in published["predictions"]] == [("Warm", "family")]


def test_two_clients_leave_in_the_log_exactly_what_was_acknowledged(serve, paints):
    """Each request and its booking are one step under a lock on that photo alone, so all else overlaps."""
    shutil.copytree(paints.folder / "inbox", "inbox")
    zsl.inbox("inbox", precision="fp32")
    start = {f"{name}/{n}.png": name for name in ("Red", "Blue") for n in (1, 2)} | dict.fromkeys(["2.png", "3.png"])
    said, locks = {id: [label] for id, label in start.items()}, {id: threading.Lock() for id in start}
    statuses = Counter()

    def act(client, seed):
        chance = random.Random(seed)
        for _ in range(N_ACTIONS // 4):
            id, draw = chance.choice(list(start)), chance.random()
            if draw < 0.04:
                statuses["publish", client.post("/review/publish").status_code] += 1
                continue
            was = said[id][-1]  # The other may change it before this one gets the lock.
            with locks[id]:
                if draw < 0.7:
                    label = chance.choice(["Red", "Green", "Teal", "reject"])
                    reply = client.post("/review/decide", json={"id": id, "label": label, "was": was})
                    assert reply.status_code == (200 if said[id][-1] in (was, label) else 409), reply.text
                    said[id] += [label] * reply.is_success
                elif (reply := client.post("/review/undo", json={"id": id})).is_success:
                    assert reply.json()["label"] == said[id].pop()
                statuses[reply.url.path, reply.status_code] += 1

    for half in (0, 2):
        client = serve()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(act, [client] * 2, [half, half + 1]))
    client.post("/review/publish")
    assert {status for _, status in statuses} == {200, 409} and statuses["publish", 200] > 1
    labels = zsl.load().labels().to_pandas()
    found = dict(zip(labels.id.str.removeprefix(f"{Path('inbox').resolve()}/"), labels.label, strict=True))
    assert {id: found.get(id) for id in start} == {
        id: None if each[-1] == "reject" else each[-1] for id, each in said.items()
    }
