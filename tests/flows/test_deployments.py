"""Against a real server and worker. The tests share them, and each starts from a trained workspace."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
from markdown_it import MarkdownIt

import zsl
from flows.cluster import device_of_worker
from tests.helpers import cli, cli_json, read_store, wait_for, write_csv, write_paints, write_photo, zsl_json
from tests.served import HOSTILE


def published(home):
    return pq.read_table(home / "workspace/prototypes.parquet").to_pydict()


def scan(served):
    id = served.start("zsl-extract/scheduled")
    assert served.finish(id)["type"] == "COMPLETED"
    return served.logs(id)


def test_the_deployment_publishes_a_table_and_artifacts(served, home):
    table = published(home)
    assert table["seen"] == [True] * 8 + [False] * 2
    assert "Harmonic mean" in [row["figure"] for row in json.loads(served.artifact("zsl-metrics"))]
    assert table["run_id"][0] in served.artifact("zsl-outputs")
    shown = MarkdownIt().parse(served.artifact("zsl-skipped-photos"))
    assert [token.type for token in shown if HOSTILE in token.content] == ["code_block"]


def test_a_misspelt_or_mistyped_parameter_is_refused(served):
    before = served.ask("flow_runs/count")
    for parameter in ("atributes=x", "encoder=best"):
        done = served.prefect("deployment", "run", "zsl-train/default", "-p", parameter)
        assert done.returncode and parameter.split("=")[0] in done.stdout
    assert served.ask("flow_runs/count") == before


def test_bad_data_fails_the_run_with_the_commands_message(served, home):
    sheet = home / "typo.csv"
    sheet.write_text((home / "paints.csv").read_text().replace("Paint 1", "Piant 1"))
    message = cli("train", home / "photos", "--attributes", sheet).stderr.strip().removeprefix("Error: ")
    id = served.start("zsl-train/default", attributes=str(sheet))
    state = served.finish(id)
    assert state["type"] == "FAILED" and "Piant 1" in message and message in state["message"]
    logs = served.logs(id)
    assert message in logs and "Traceback" not in logs


def test_the_evaluation_deployment_scores_the_published_run(served, home):
    assert served.finish(served.start("zsl-evaluate/default", way=[3], shot=[2]))["type"] == "COMPLETED"
    assert (3, 2) in [(row["n_way"], row["n_shot"]) for row in zsl.load(home / "workspace").metrics["few_shot"]]


def test_the_inbox_deployment_classifies_with_the_published_run(served, home):
    """`python -m tests.inbox_faults` has the schedule, kills and new runs."""
    write_photo(home / "inbox/today/new.png", [90, 90, 90], 0)
    assert served.finish(served.start("zsl-classify/scheduled"))["type"] == "COMPLETED"
    rows = pq.read_table(home / "workspace/predictions").to_pydict()
    assert rows["id"] == ["today/new.png"] * 3 and set(rows["run_id"]) == {published(home)["run_id"][0]}


def test_new_photos_trigger_training_and_a_worse_model_is_held_back(served, home):
    quiet = scan(served)
    assert "0 photos extracted, 160 reused" in quiet and "asked for training" not in quiet

    colour = list(map(int, (home / "paints.csv").read_text().splitlines()[2].split(",")[1:]))
    shutil.copyfile(write_photo(home / "new.png", colour, 0), home / "photos/Paint 1/new.png")
    assert "1 photos extracted, 160 reused" in scan(served)
    wait_for(lambda: published(home)["n_photos"][1] == 21 and not served.unfinished(), seconds=200)
    settings = json.loads((zsl.load(home / "workspace").run_dir / "run.json").read_text())["settings"]
    assert (settings["missing"], settings["column"]) == (["-999", "n.k."], ["red=number"])

    good, n_runs = published(home), len(zsl.runs(home / "workspace"))
    header, *rows = (line.split(",") for line in (home / "paints.csv").read_text().splitlines())
    write_csv(home / "paints.csv", [header, *([row[0], *rows[i - 3][1:]] for i, row in enumerate(rows))])
    scan(served)
    wait_for(lambda: len(zsl.runs(home / "workspace")) > n_runs and not served.unfinished(), seconds=200, pause=1)
    worse = zsl.runs(home / "workspace")[-1]
    assert "fell" in worse["held_back"] and published(home) == good and "HELD BACK" in served.artifact("zsl-outputs")
    cli_json("promote", worse["run_id"], "--workspace", home / "workspace")
    assert published(home)["run_id"][0] == worse["run_id"]


def test_a_preview_is_published_first_and_its_vectors_are_kept(served, home, tmp_path):
    write_paints(tmp_path, n_class=5, n_photo=12, n_unseen=0)
    id = served.start("zsl-train/default", data=f"{tmp_path}/photos", workspace=f"{tmp_path}/early", preview=True)
    assert served.finish(id)["type"] == "COMPLETED"
    runs = [zsl.load("early", run=run["run_id"]) for run in zsl.runs("early")]
    assert [set(run.prototypes()["n_photos"].to_pylist()) for run in runs] == [{5}, {12}]
    assert zsl.load("early").run_id == runs[1].run_id
    logs = served.logs(id)
    assert "35 photos extracted, 25 reused" in logs and f"Published the preview {runs[0].run_id}" in logs


def test_two_dask_workers_give_the_vectors_of_one_process(served, home, tiny_backbone):
    options = ["--backbone", tiny_backbone, "--vlm", "none", "--precision", "fp32"]
    shared = zsl_json("run", home / "photos", *options, "--workers", 2, env=served.environment)
    alone = read_store(zsl.extract(home / "photos", backbone=tiny_backbone, precision="fp32", workspace="one")["store"])
    together = read_store(shared["store"])
    assert together.keys() == alone.keys()
    wait_for(lambda: served.ask("task_runs/count", task_runs={"name": {"like_": "shard"}}))  # They are recorded late.
    np.testing.assert_allclose([together[id] for id in alone], list(alone.values()), atol=1e-5)


def test_each_dask_worker_takes_a_gpu_of_its_own():
    assert [device_of_worker("auto", name, 2) for name in (0, 1, "host-2")] == ["cuda:0", "cuda:1", "cuda:0"]
    assert device_of_worker("cpu", 1, 2) == "cpu" and device_of_worker("auto", 1, 0) == "auto"


def test_an_inbox_that_has_grown_triggers_one_training(served, home):
    def scan_inbox():
        id = served.start("zsl-classify/scheduled")
        assert served.finish(id)["type"] == "COMPLETED"
        return served.logs(id)

    for number, colour in enumerate(np.random.default_rng(0).integers(30, 226, (50, 3))):
        write_photo(home / f"inbox/more/{number}.png", colour, number)
    n_runs = len(zsl.runs(home / "workspace"))
    assert "asked for training" in scan_inbox()
    wait_for(lambda: len(zsl.runs(home / "workspace")) > n_runs and not served.unfinished(), seconds=200, pause=1)
    newest = zsl.load(home / "workspace", run=zsl.runs(home / "workspace")[-1]["run_id"])
    assert newest.metrics["unlabelled"]["n_found"] >= 50 and "asked for training" not in scan_inbox()
    shutil.rmtree(home / "inbox/more")
