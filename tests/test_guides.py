"""Every block of the four guides, on made-up photos under the guides' file names, with tiny models."""

import csv
import os
import re
import shlex
import subprocess
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest
from fastapi.testclient import TestClient

from tests.cameras import COLOURS, Cameras
from tests.helpers import BIN, ROOT, cli, write_csv, write_photo, write_tiny_vlm

PRODUCTS = {
    "Tomato": (220, 30, 30),
    "Lime": (30, 200, 40),
    "Plum": (90, 30, 200),
    "Lemon": (230, 220, 40),
    "Garlic": (235, 235, 235),
}


@pytest.fixture(autouse=True)
def tiny_defaults(tiny_backbone, tmp_path_factory, monkeypatch):
    monkeypatch.setattr("zsl.embedding.vlm.AUTO_VLM", str(write_tiny_vlm(tmp_path_factory.mktemp("vlm"))))
    for module in ("zsl.embedding.extraction", "zsl.stages.train"):
        monkeypatch.setattr(f"{module}.PHOTO_BACKBONE", str(tiny_backbone))


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def follow(guide, on_the_page=None, after_command=lambda line: None):
    """Run a guide's blocks in their order. Returns what they printed, the rows of its SQL and its Python's names.

    on_the_page: what the reader does while `zsl web` runs, given a client of that server.
    """
    done, text = SimpleNamespace(printed="", rows=None, names={}), (ROOT / f"docs/guides/{guide}.md").read_text()
    for block in re.finditer(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        language, code = block.groups()
        if language == "sh":
            for line in code.splitlines():
                result = run_line(line, on_the_page)
                assert result.returncode == 0, f"{line}\n{result.stderr}"
                done.printed += result.stdout + result.stderr
                after_command(line)
        elif language == "csv":  # The reader saves it under the name that was mentioned last.
            Path(re.findall(r"`(\S+\.csv)`", text[: block.start()])[-1]).write_text(code)
        elif language == "sql":
            done.rows = duckdb.sql(code).fetchall()
        elif language == "python":
            exec(code, done.names)
        else:
            assert language == "text"
    return done


def run_line(line, on_the_page):
    """`zsl` runs in this process, so that torch is loaded once."""
    program, *arguments = shlex.split(line, comments=True)
    if program != "zsl":
        environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.run([program, *arguments], env=environment, capture_output=True, text=True)

    def visit(server, sockets):
        with TestClient(server.config.app, base_url="http://127.0.0.1") as client:
            on_the_page(client)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uvicorn.Server.run", visit)
        return cli(*arguments, *["--port", 0] * (arguments[0] == "web"))


def label_and_publish(client, labels):
    """labels: pairs of id and class. The review's own order would miss classes, as the tiny models know no names."""
    assert client.get("/review").raise_for_status().json()["questions"]
    for id, label in labels:
        client.post("/review/decide", json={"id": id, "label": label}).raise_for_status()
    client.post("/review/publish").raise_for_status()


def lay_out_shop(n_each):
    """Returns the class of each photo in new/, by its name."""
    write_csv("products.csv", [["product", "red", "green", "blue"], *([name, *c] for name, c in PRODUCTS.items())])
    write_photo("photo.jpg", PRODUCTS["Lime"], 0)
    truth = {f"IMG_{number}.png": name for number, name in enumerate([*PRODUCTS] * n_each, 1)}
    for seed, (file, name) in enumerate(truth.items(), 1):
        write_photo(Path("new", file), PRODUCTS[name], seed)
    return truth


def test_start_from_a_checklist():
    truth = lay_out_shop(n_each=2)
    for seed, name in enumerate([*PRODUCTS] * 2, 1000):
        write_photo(f"labelled/{name}/{seed}.png", PRODUCTS[name], seed)
    identified = []

    def identify(client):
        reply = client.post("/classify", files={"files": ("photo.jpg", Path("photo.jpg").read_bytes())})
        identified.append(reply.json()["predictions"][0]["class_name"])

    done = follow("checklist", identify)
    assert sorted(Path(row["id"]).name for row in read_rows("answers.csv")) == sorted(truth)
    assert "Accuracy on new photos" in done.printed and identified == ["Lime"]


def test_label_a_pile_and_ship_its_model():
    truth = lay_out_shop(n_each=30)

    def fill_in_the_audit(line):
        if line.startswith("zsl review"):
            rows = [row | {"label": truth[Path(row["file"]).name]} for row in read_rows("audit.csv")]
            write_csv("audit.csv", [rows[0].keys(), *(row.values() for row in rows)])

    done = follow("pile", lambda client: label_and_publish(client, [*truth.items()][:15]), fill_in_the_audit)
    answers = {row["id"]: row for row in read_rows("answers.csv")}
    accepted = {id: row["class_name"] for id, row in answers.items() if row["accepted"].lower() == "true"}
    assert len(accepted) > len(truth) / 2 and accepted.items() <= truth.items()
    assert "need no person" in done.printed

    done = follow("shipping")
    assert re.search(r"photo\.jpg\tLime\t", done.printed)
    by_sql = {id: (name, is_accepted) for id, name, _, is_accepted in done.rows}
    assert by_sql == {id: (row["class_name"], id in accepted) for id, row in answers.items()}
    by_export = {row["id"]: row["class_name"] for row in done.names["answers"].to_pylist()}
    assert by_export == {id: row["class_name"] for id, row in answers.items()}


def test_run_a_survey():
    latin = ["Vulpes vulpes", "Garrulus glandarius", "Rana temporaria", "Larus canus"]
    write_csv("species.csv", [["species", "scientific name"], *zip(COLOURS, latin, strict=True)])
    cameras, truth = Cameras("cards"), {}
    for site in ("north", "south"):
        for event, name in enumerate([*COLOURS, None]):
            for frame in range(2):
                id, time = f"{site}/IMG_{event}{frame}.jpg", datetime(2031, 4, 2 + event) + timedelta(seconds=frame)
                cameras.frame(id, *filter(None, [name]), time=time)
                truth[id] = name
    cameras.boxes().rename("boxes.json")

    follow("survey", lambda client: label_and_publish(client, [each for each in truth.items() if each[1]]))
    seen = [row for row in read_rows("sightings.csv") if row["class_name"] != "empty"]
    assert sorted(row["class_name"] for row in seen) == sorted([*COLOURS] * 2)
    assert {row["checked"].lower() for row in seen} == {"true"}
    assert len(list(Path("by-species/Fox").rglob("*.jpg"))) == 4
    observed = {(row["scientificName"], row["classificationMethod"]) for row in read_rows("package/observations.csv")}
    assert observed >= {(name, "human") for name in latin}
