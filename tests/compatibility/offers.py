"""What a release offers, and what it answers. `record` asks a release, and the tests ask today's code."""

import hashlib
import inspect
import io
import json
import os
import pkgutil
import shutil
import tarfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
import typer
import yaml

import zsl
from zsl.storage.bundles import read_bundle, write_bundle

RELEASES = [Path(__file__).with_name(commit) for commit in ("09840fa", "bf850cf", "6ad0894")]
PLACEHOLDER = "/recorded"  # the folder in which the workspaces are written, as their files name it

# In an order in which each can run, in an unpacked folder.
COMMAND_LINES = [
    "check photos --attributes paints.csv --split unseen.txt",
    "extract photos --backbone backbone --precision fp32",
    "evaluate --episodes 5 --transductive",
    "classify later --explain --unknown 0.2",
    "classify later --output answers.csv",
    "embed later --output embeddings.parquet",
    "prototypes --near Lilac",
    "prototypes --search red",
    "report",
    "runs",
    "add --photos later",
    "train photos --attributes paints.csv --split unseen.txt --backbone backbone --precision fp32",
    "promote {run}",
    "prune --keep 1",
]


def store_suffix(root):
    return hashlib.sha256(bytes(root)).hexdigest()[:8]


def unpack(release, folder):
    """The recorded workspace with its photos, as if it had been written in `folder`."""
    with tarfile.open(release / "workspace.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            content, path = archive.extractfile(member).read(), folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                content.replace(PLACEHOLDER.encode(), bytes(folder)) if path.suffix == ".json" else content
            )
    for path in [*folder.glob("*/runs/*/photos.parquet"), *folder.glob("*/predictions/.survey")]:
        _move_table(path, folder)
    for path in folder.glob("*/additions/**/*.safetensors"):
        about, arrays = read_bundle(path, 2)
        if about["format_version"] == 2:
            write_bundle(path, 2, json.loads(json.dumps(about).replace(PLACEHOLDER, str(folder))), arrays)
    for store in list(folder.glob("*/features/[!.]*")):
        root = Path(json.loads((store / "manifest.json").read_text())["root"])
        moved = shutil.move(store, store.with_name(store.name[:-8] + store_suffix(root)))
        if (inbox := store.parents[1] / "inbox.json").exists():
            inbox.write_text(inbox.read_text().replace(store.name, moved.name))
    return folder


def _move_table(path, folder):
    table, before = pq.read_table(path), hashlib.sha256(path.read_bytes()).hexdigest()
    files = pc.replace_substring(table["file"], PLACEHOLDER, str(folder))
    pq.write_table(table.set_column(table.column_names.index("file"), "file", files), path)
    if (record := path.with_name("run.json")).exists():
        record.write_text(record.read_text().replace(before, hashlib.sha256(path.read_bytes()).hexdigest()))


def answers(folder):
    """What the stored runs say, without changing them."""
    with chdir(folder):
        found = {"published": zsl.load("workspace").run_id}
        for workspace in filter(os.path.exists, ("workspace", "others", "used", "exported")):
            for listed in zsl.runs(workspace):
                found[listed["run_id"]] = listed | _answers_of(zsl.load(workspace, run=listed["run_id"]))
        if Path("used").exists():
            found["additions"] = {each["id"]: each["state"] for each in zsl.additions("used")}
            found["unphotographed"] = _answers_of(zsl.load("unphotographed"))
        model = zsl.load("workspace")
        for name, options in {
            "among unseen": {"among": "unseen"},
            "plain head": {"head": "prototype"},
            "learned head": {"head": "matching"},
            "transductive": {"transductive": True},
        }.items():
            found[name] = model.classify("table.parquet", top=1, unknown=0, precision="fp32", **options).to_pydict()
        unknown = model.classify("table.parquet", top=1, unknown=0.2)
        found["unknown"] = unknown.select(["id", "class_name", "familiarity"]).to_pydict()
        found["embedded"] = model.embed("paints.csv").to_pydict()
        found["attributes"] = pq.read_table(model.run_dir / "attributes.parquet").to_pydict()
    return json.loads(json.dumps(found).replace(str(folder), PLACEHOLDER))


def _answers_of(model):
    return {
        "metrics": {key: value for key, value in model.metrics.items() if key != "notes"},
        "prototypes": model.prototypes().drop_columns("prototype").to_pydict(),
        "classified": model.classify("later", top=2, precision="fp32", unknown=0).to_pydict(),
    }


def paths_of_keys(value, path=""):
    """Every key of a JSON value, such as "few_shot.accuracy"."""
    if isinstance(value, list):
        return {key for each in value for key in paths_of_keys(each, path)}
    if not isinstance(value, dict):
        return set()
    return {each for key in value for each in {path + key, *paths_of_keys(value[key], f"{path}{key}.")}}


def _application():
    import flows.cli  # noqa: F401
    from flows.command import app

    return typer.main.get_command(app)


def printed_keys(folder):
    """The keys that each command prints with --json."""
    keys = {}
    with chdir(folder):
        run = zsl.load().run_id
        for line in COMMAND_LINES:
            with redirect_stdout(io.StringIO()) as printed:
                _application().main([*line.format(run=run).split(), "--json"], standalone_mode=False)
            keys[line] = sorted(paths_of_keys(json.loads(printed.getvalue())))
    return keys


def stored_keys(run_dir):
    """The keys and columns of a run's files that other programs read."""
    keys = {file.name: sorted(paths_of_keys(json.loads(file.read_text()))) for file in run_dir.glob("*.json")}
    keys["run.json"] = [key for key in keys["run.json"] if not key.startswith("additions.description.")]
    schemas = {file.name: pq.read_schema(file) for file in run_dir.glob("*.parquet")}
    return keys | {name: [f"{each.name}: {each.type}" for each in schema] for name, schema in schemas.items()}


def commands():
    """Each command's flags and arguments, with their defaults."""
    return {
        name: {each.opts[0]: None if each.required else each.default for each in command.params}
        for name, command in _application().commands.items()
    }


def deployments():
    project = yaml.safe_load((Path(zsl.__file__).parents[1] / "prefect.yaml").read_text())
    found = {}
    for deployment in project["deployments"]:
        flow = pkgutil.resolve_name(deployment["entrypoint"])
        defaults = {name: each.default for name, each in inspect.signature(flow.fn).parameters.items()}
        found[f"{flow.name}/{deployment['name']}"] = {"entrypoint": deployment["entrypoint"], "parameters": defaults}
    return found


def functions():
    """The public names, each with the parameters that it takes by position."""
    import zsl.distances

    public = {f"zsl.{name}": getattr(zsl, name) for name in zsl.__all__}
    public |= {f"zsl.distances.{name}": getattr(zsl.distances, name) for name in zsl.distances.__all__}
    public |= {f"zsl.Model.{name}": each for name, each in vars(zsl.Model).items() if not name.startswith("_")}
    return {
        name: [each.name for each in inspect.signature(value).parameters.values() if each.kind < each.VAR_POSITIONAL]
        if inspect.isfunction(value)
        else []
        for name, value in public.items()
    }
