"""The rules of CONTRIBUTING.md#layout."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from tests.helpers import ROOT

# Imports point down this list and never up.
LAYERS = [
    ["flows"],
    ["zsl", "zsl.api", "zsl.model", "zsl.estimator"],
    *([f"zsl.{name}"] for name in ("stages", "training", "answering", "labelling", "embedding")),
    *([f"zsl.{name}"] for name in ("report", "papers", "storage", "data", "zero_shot", "few_shot")),
    ["zsl.encoders"],
    ["zsl.heads"],
    [f"zsl.{name}" for name in ("prototypes", "distances", "episodes", "sampling", "options", "registry", "names")]
    + ["zsl.search_words"],
    ["features"],
]
MATHEMATICS = ("zsl.zero_shot", "zsl.few_shot", "zsl.encoders", "zsl.heads")
FILE_ACCESS = {"pathlib", "os", "io", "shutil", "json", "safetensors", "pyarrow", "h5py", "features.files"}

FILES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
    for package in ("flows", "zsl", "features")
    for file in (ROOT / package).rglob("*.py")
}


def imports_of(module):
    """Those inside functions too."""
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {name if (name := f"{node.module}.{alias.name}") in FILES else node.module for alias in node.names}
    return found


IMPORTS = {module: imports_of(module) for module in FILES}


def depth(module):
    part = ".".join(module.split(".")[: 2 if module.startswith("zsl") else 1])
    return next(number for number, layer in enumerate(LAYERS) if part in layer)


def test_imports_point_down():
    pairs = [(module, other) for module, imports in IMPORTS.items() for other in imports & FILES.keys()]
    assert len(pairs) > 100 and [pair for pair in pairs if depth(pair[0]) > depth(pair[1])] == []


def test_there_is_no_import_cycle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) > len(FILES)


def test_only_flows_need_prefect():
    users = {
        module for module, imports in IMPORTS.items() for other in imports if re.match("prefect|pydantic|typer", other)
    }
    assert {module.split(".")[0] for module in users} == {"flows"}


@pytest.mark.parametrize("package", MATHEMATICS)
def test_the_mathematics_touches_no_file(package):
    imports = {other for module in FILES if module.startswith(package) for other in IMPORTS[module]}
    assert "torch" in imports and not FILE_ACCESS & {*imports, *(other.split(".")[0] for other in imports)}


def test_only_storage_names_a_runs_files():
    naming = {
        module
        for module, file in FILES.items()
        if re.search(r"""["/](run\.json|metrics\.json|(examples|added|withheld)\.safetensors)["']""", file.read_text())
    }
    assert {module.rpartition(".")[0] for module in naming} == {"zsl.storage", "zsl.storage.migrate"}


def test_few_files_lie_directly_in_the_package():
    assert len([path for path in (ROOT / "zsl").iterdir() if path.is_file()]) <= 12
