"""Each command once with its real folds, episodes and report, which most other tests shrink."""

from pathlib import Path

import pytest
from typer.main import get_command

from flows.command import app
from tests.helpers import cli_json, write_paints, write_photo

# Their own tests start them as processes, which nothing shrinks. tests/test_guides.py runs `web`.
ELSEWHERE = {"run", "demo", "serve", "web", "reproduce"}


@pytest.mark.report
def test_every_command_works_with_its_defaults(tiny_backbone):
    paints, results = write_paints(".", n_class=6, n_unseen=1), {}
    write_photo("new/0.png", paints["Paint 0"], 50)
    write_photo("more/Black/0.png", (0, 0, 0), 51)

    def run(command, *arguments):
        results[command] = cli_json(command, *arguments)
        return results[command]

    run("check", "photos", "--attributes", "paints.csv")
    assert run("extract", "photos", "--backbone", tiny_backbone)["extracted"] == 30
    first = run("train", "photos", "--attributes", "paints.csv", "--backbone", tiny_backbone)["run_id"]
    assert {row["episodes"] for row in run("evaluate")["few_shot"]} == {1000}
    assert run("classify", "new/0.png")["predictions"][0]["class_name"] == "Paint 0"
    assert run("inbox", "new")["classified"] == 1
    second = run("add", "--photos", "more")["run_id"]
    run("compare", first, second)
    run("rename", "Black", "Soot")
    assert "Soot" in {row["label"] for row in run("labels")["labels"]}
    assert len(run("additions")["additions"]) == 2 and len(run("runs")["runs"]) == 3
    for line in ("review", "report", "prototypes", "find --like new/0.png", "embed new --output new.parquet"):
        run(*line.split())
    run("export", "--output", "shipped")
    assert Path("new.parquet").exists() and Path("shipped/runs").is_dir()
    run("promote", second)
    run("prune")
    assert set(results) | ELSEWHERE == set(get_command(app).commands)
