import re
from importlib.metadata import version
from pathlib import Path

import pytest

from flows.help import COMMANDS
from tests.helpers import World, cli, cli_json, refusing_address, run, write_csv, write_paints


def imported_by(*arguments):
    done = run("zsl", *arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0, done.stderr[-500:]
    return set(re.findall(r"^import time:.*\| +(\w+)$", done.stderr, re.MULTILINE))


def test_quick_commands_import_no_torch_and_training_no_prefect(world):
    training = imported_by("train", world.table, "--attributes", world.sheet)
    assert "torch" in training and not training & {"prefect", "sympy"}  # which comes with torch's compiler
    for arguments in (["--help"], ["prototypes", "--near", "Class 0001"], ["runs"], ["check", world.table]):
        assert not imported_by(*arguments) & {"torch", "prefect"}


def test_an_extraction_that_finds_nothing_loads_no_backbone(tmp_path, tiny_backbone):
    write_paints(tmp_path)
    assert cli_json("extract", "photos", "--backbone", tiny_backbone)["extracted"] == 48
    assert "torch" not in imported_by("extract", "photos", "--vlm", "none", "--backbone", tiny_backbone)


def test_a_mistake_ends_the_process_with_its_message():
    done = run("zsl", "run", "nowhere")
    assert (done.returncode, done.stdout, done.stderr) == (1, "", cli("run", "nowhere").stderr)


def test_the_version_is_the_packages():
    assert cli("--version").stdout == f"zsl {version('zsl')}\n"


@pytest.fixture
def silent_hub(monkeypatch):
    with refusing_address() as address:
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/{filename}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "hub")
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's tries
        yield


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nowhere"], "nowhere: no such folder"),
        (["extract", "photos", "--backbone", "resnet 7"], 'Unknown backbone "resnet 7"'),
        (["extract", "photos", "--backbone", "some/model"], '"some/model" cannot be downloaded'),
        (["run", "photos", "--attributes", "other.csv"], "other.csv has no row for the photo folder"),
        (["classify", "photos"], "has no finished run"),
        (["prune", "--keep", "0"], "--keep cannot be 0"),
        (["serve", "photos", "--cron", "hourly"], "For every hour"),
    ],
)
def test_a_mistake_gives_one_message(tmp_path, arguments, message, silent_hub):
    write_paints(tmp_path)
    write_csv("other.csv", [["class", "size"], ["Hawk", 1], ["Wren", 2]])
    done = cli(*arguments, "--json")
    assert done.returncode == 1 and done.stdout == "" and "Traceback" not in done.stderr
    assert done.stderr.count("Error: ") == 1 and message in done.stderr.splitlines()[-1]


def test_names_stay_text_in_the_terminal(tmp_path):
    names = ["<script>alert(1)</script>", "=1+1", "O'Brien's \"Gull\"", "[red]x[/red] :smile: é", "\x1b[2Jwipe"]
    world = World(tmp_path, n_class=5, names=names)
    cli_json("train", world.table, "--attributes", world.sheet)
    for arguments in (["prototypes"], ["check", world.table], ["classify", world.table]):
        shown = cli(*arguments).stdout
        assert all(name.replace("\x1b", r"\x1b") in shown for name in names) and "\x1b" not in shown
    assert {row["class_name"] for row in cli_json("prototypes")["prototypes"]} == set(names)
    assert r"\xe9" in cli("prototypes", encoding="ascii").stdout
    assert Path(cli_json("report")["report"]).is_file()


def test_help_is_arranged_by_job_and_the_shell_can_complete(monkeypatch):
    listed = re.findall(r"^│ ([a-z]+) ", cli("--help").stdout, re.MULTILINE)
    assert listed[:3] == ["train", "classify", "web"] and len(listed) == len(" ".join(COMMANDS.values()).split())
    shown = cli("train", "--help").stdout
    assert shown.index("--attributes") < shown.index("--boxes") < shown.index("--encoding") and "<bool>" not in shown
    for name, value in {
        "_ZSL_COMPLETE": "complete_bash",
        "COMP_WORDS": "zsl classify --expl",
        "COMP_CWORD": "2",
    }.items():
        monkeypatch.setenv(name, value)
    assert run("zsl").stdout.split() == ["--explain"]
