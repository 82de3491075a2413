import os
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import zsl
from tests.helpers import cli, write_csv, write_photo
from zsl.storage.outputs import output_path
from zsl.storage.tables import write_table


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("method", ["classify", "embed"])
@pytest.mark.parametrize(
    ("given", "output"),
    [
        ("t.parquet", "t.parquet"),
        ("t.parquet", "parts/../t.parquet"),
        ("link.parquet", "t.parquet"),
        ("t.parquet", "twin.parquet"),
        ("parts", "parts/0.parquet"),
        ("parts", "parts/new.parquet"),
        ("t.parquet", "{world}/table.parquet"),
        ("t.parquet", "{world}/workspace/prototypes.parquet"),
        ("t.parquet", "{run}/predictions.parquet"),
        ("t.parquet", "{world}/workspace/predictions/mine.parquet"),
        ("t.parquet", "other/prototypes.parquet"),
    ],
)
def test_no_output_takes_the_place_of_an_input_or_a_workspaces_file(model, shared_world, method, given, output):
    Path("parts").mkdir()
    for copy in ("t.parquet", "parts/0.parquet"):
        shutil.copy(shared_world.table, copy)
    Path("link.parquet").symlink_to("t.parquet")
    os.link("t.parquet", "twin.parquet")
    shutil.copytree(shared_world.workspace, "other")
    before = contents(".", shared_world.folder)
    with pytest.raises(zsl.ZslError, match="Give `output` a"):
        getattr(model, method)(given, output=output.format(world=shared_world.folder, run=model.run_dir))
    assert contents(".", shared_world.folder) == before


def test_answers_may_lie_beside_photos_and_in_the_workspace_but_not_replace_labels(model, shared_world):
    write_photo("photos/a.png", (0, 0, 0), 0)
    write_csv("photos/answers.csv", [["id", "rank", "class_name", "probability"], ["a.png", 1, "Black", 1]])
    write_csv("photos/labels.csv", [["file_name", "label"], ["a.png", "Black"]])
    for output in (Path("photos/answers.csv"), shared_world.workspace / "answers.csv"):
        assert output_path(output, ".csv", inputs=["photos"]) == output
    for output in ("photos/labels.csv", "photos/metadata.csv"):
        with pytest.raises(zsl.ZslError, match="the input photos"):
            output_path(output, ".csv", inputs=["photos"])


@pytest.mark.parametrize(
    "line",
    [
        "runs --workspace {url}",
        "train {table} --workspace {url}",
        "train {url}",
        "train {table} --attributes {url}",
        "train {table} --attributes {sheet} --split {url}",
        "classify {url} --workspace {workspace}",
        "classify {table} --output {url}.csv --workspace {workspace}",
        "add --photos {url} --workspace {workspace}",
    ],
)
def test_a_url_is_refused_and_makes_no_folder(model, shared_world, line):
    done = cli(*line.format(url="s3://bucket/x", **vars(shared_world)).split())
    assert done.returncode == 1 and "s3://bucket/x" in done.stderr and "is a URL" in done.stderr
    assert not any(Path().iterdir())


def test_a_title_that_looks_like_a_formula_stays_text():
    write_table(Path("table.csv"), pa.table({"=1+2": ["=3"]}))
    assert Path("table.csv").read_text().split() == ["'=1+2", "'=3"]
