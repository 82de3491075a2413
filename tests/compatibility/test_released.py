"""The two promises: programs written against a release keep working, and what it stored still opens."""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import pytest

import zsl
from tests.compatibility import offers

pytestmark = pytest.mark.parametrize("release", offers.RELEASES, ids=lambda path: path.name)

METHODS = ("classify", "embed", "prototypes", "evaluate", "add")
FUNCTIONS = ("check", "extract", "train", "reproduce", "prune")


def recorded(release, part):
    return json.loads((release / "interface.json").read_text())[part]


def differences(before, now, place=""):
    """Where `now` lacks or changes something of `before`. It may have more keys."""
    if isinstance(before, dict) and isinstance(now, dict):
        return [each for key in before for each in differences(before[key], now.get(key, "gone"), f"{place}/{key}")]
    if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
        return [each for pair in zip(before, now, strict=True) for each in differences(*pair, place)]
    same = now == (pytest.approx(before, rel=2e-3, abs=2e-3) if isinstance(before, float) else before)
    return [] if same else [f"{place}: {before!r} is now {now!r}"]


def lost(before, now):
    return {name: gone for name, keys in before.items() if (gone := set(keys) - set(now.get(name, ())))}


def test_stored_runs_give_the_same_answers(release, tmp_path):
    now = offers.answers(offers.unpack(release, tmp_path))
    before = json.loads((release / "answers.json").read_text())
    # Familiarity is judged anew, and --transductive has another method, as the changelog says.
    for changed in ("unknown", "transductive"):
        assert before.pop(changed)["id"] == now[changed]["id"]
    assert differences(before, now) == []


def test_the_stored_learned_head_is_used_and_scores_the_same(release, tmp_path):
    model = zsl.load(offers.unpack(release, tmp_path) / "workspace")
    head = model.run_dir / "heads/matching.safetensors"
    written, before = head.stat().st_mtime_ns, [row for row in model.metrics["few_shot"] if row["head"] == "matching"]
    assert before and differences(before, model.evaluate(head="matching", episodes=20)["few_shot"]) == []
    assert head.stat().st_mtime_ns == written


def test_the_feature_store_is_reused_and_a_new_training_keeps_the_additions(release, tmp_path):
    offers.unpack(release, tmp_path)
    options = {"backbone": "backbone", "precision": "fp32"}
    counts = zsl.extract("photos", **options)
    assert (counts["extracted"], counts["reused"]) == (0, 55)
    rows = zsl.train("photos", attributes="paints.csv", **options).prototypes().to_pylist()
    added = {row["class_name"]: (row["source"], row["n_photos"]) for row in rows if "Paint" not in row["class_name"]}
    assert added == {"Lilac": ("attributes", 0), "Black": ("photos", 2)}


def test_commands_print_and_runs_store_every_key(release, tmp_path):
    assert lost(recorded(release, "printed"), offers.printed_keys(offers.unpack(release, tmp_path))) == {}
    (model := zsl.load()).evaluate(episodes=5, transductive=True)
    gone = lost(recorded(release, "stored"), offers.stored_keys(model.run_dir))
    changelog = (Path(zsl.__file__).parents[1] / "CHANGELOG.md").read_text()
    named = set(re.findall(r"`([\w.]+)`", changelog))
    gone["run.json"] = [key for key in gone.get("run.json", ()) if not key.endswith(".safetensors")]  # checksums
    assert [key for key in gone.pop("run.json") if not named & {key, key.partition(".")[0]}] == [] and gone == {}


@pytest.mark.parametrize("part", ["commands", "deployments"])
def test_flags_and_parameters_keep_their_names_and_defaults(release, part):
    changes = differences(recorded(release, part), json.loads(json.dumps(getattr(offers, part)())))
    # Leaving the backbone out still means that one, and must be told from naming it.
    meant = ("backbone: 'facebook/dinov2-small' is now None", "unknown: None is now 0.005")
    assert [each for each in changes if not each.endswith(meant)] == []


def test_functions_keep_their_names_and_positions(release):
    before, now = recorded(release, "functions"), offers.functions()
    assert {name: now[name][: len(parameters)] for name, parameters in before.items() if name in now} == before


@pytest.mark.parametrize("command", [*FUNCTIONS, *METHODS])
def test_each_flag_is_still_a_keyword(release, command):
    function = pkgutil.resolve_name(f"zsl.Model.{command}" if command in METHODS else f"zsl.{command}")
    elsewhere = {"json", *(["workspace", "run"] if command in METHODS else ["workspace"] if command == "check" else [])}
    names = {flag.removeprefix("--").replace("-", "_").lower() for flag in recorded(release, "commands")[command]}
    keywords = dict.fromkeys(names - elsewhere)
    inspect.signature(function).bind(*[None] * (command in METHODS), **keywords)
