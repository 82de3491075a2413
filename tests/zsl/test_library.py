"""The Python interface: its keywords, its messages, and data in memory."""

import inspect
import re
import runpy
import subprocess
import sys
from dataclasses import MISSING, fields

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import zsl
from docs import build_reference
from tests.helpers import ROOT, prototypes_of, write_paints
from zsl import options
from zsl.options.using import FindOptions, ReviewOptions
from zsl.papers.options import ReproduceOptions

DECLARED = {
    zsl.check: options.CatalogueOptions,
    zsl.extract: options.ExtractOptions,
    zsl.train: options.TrainOptions,
    zsl.prune: options.PruneOptions,
    zsl.reproduce: ReproduceOptions,
    zsl.Model.classify: options.ClassifyOptions,
    zsl.Model.embed: options.EmbedOptions,
    zsl.Model.prototypes: options.SearchOptions,
    zsl.Model.evaluate: options.EvaluateOptions,
    zsl.Model.review: ReviewOptions,
    zsl.Model.find: FindOptions,
    zsl.compare: options.ScoringOptions,
    zsl.Model.add: options.AddOptions,
}


@pytest.mark.parametrize("function", DECLARED, ids=lambda function: function.__name__)
def test_each_option_is_a_keyword_with_its_default(function):
    defaults = {name: each.default for name, each in inspect.signature(function).parameters.items()}
    for each in fields(DECLARED[function]):
        own = (inspect.Parameter.empty, None) if each.default is MISSING else [each.default]
        # `train` must tell an option that is left out, which may be the published run's.
        assert defaults[each.name] in own or (function is zsl.train and defaults[each.name] is None)


def test_every_argument_is_typed_and_documented_and_the_reference_is_current():
    for name, value in build_reference.public_objects():
        parameters = build_reference.parameters_of(value)
        assert [each.name for each in parameters] == list(build_reference.documented(value)[1]), name
        assert all(each.annotation is not each.empty and each.kind is not each.VAR_KEYWORD for each in parameters)
    assert build_reference.PAGE.read_text() == build_reference.page(), "run `make reference`"


def test_the_examples_run():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/python.md").read_text(), re.DOTALL):
        exec(code, names)
    assert names["classifier"].score(names["features"], names["labels"]) > 0.8
    names = runpy.run_path(str(ROOT / "examples/own_network.py"))
    assert names["before"] < 0.4 and names["after"] > 0.9


def test_importing_changes_no_global_setting():
    code = """
import logging, warnings, torch, sklearn.base, scipy.optimize, h5py, pyarrow.compute
from PIL import Image
Image.init()
def settings():
    loggers = [logging.root, logging.getLogger("zsl")]
    return (
        Image.MAX_IMAGE_PIXELS, sorted(Image.OPEN), [each for each in warnings.filters if "PIL" in str(each)],
        torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_rng_state().tolist(),
        [(each.level, each.handlers[:], each.propagate) for each in loggers],
    )
before = settings()
from zsl import *
import zsl.stages.train, zsl.stages.classify, features.embed
assert settings() == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_errors_name_keywords_and_commands_name_flags():
    error = zsl.ZslError("a--b.csv: use `--among all`, `--keep-runs 3`, `--attributes SHEET` or `--top`.")
    assert str(error) == 'a--b.csv: use among="all", keep_runs=3, attributes=SHEET or `top`.'
    assert error.with_flags() == "a--b.csv: use --among all, --keep-runs 3, --attributes SHEET or --top."


@pytest.mark.parametrize("form", ["arrow", "pandas", "pandas with the names as its index"])
def test_tables_in_memory_train_the_model_that_files_do(model, shared_world, form):
    data, sheet = pq.read_table(shared_world.table), pd.read_csv(shared_world.sheet)
    if form != "arrow":
        data = data.to_pandas().sample(frac=1, random_state=0)
    sheet = sheet.set_index("class") if "index" in form else data.from_pandas(sheet) if form == "arrow" else sheet
    again = zsl.train(data, attributes=sheet, split=shared_world.unseen)
    np.testing.assert_array_equal(prototypes_of(again)[1], prototypes_of(model)[1])
    assert again.embed(sheet) == again.embed(shared_world.sheet)


def test_tables_in_memory_can_be_added(world):
    model = zsl.train(**world.options())
    rows = pd.DataFrame({"class": ["New", "Newer"], "trait a": [5, "?"], "trait b": [1.5, 2.5]})
    photos = pd.DataFrame({"label": ["New"] * 2, "embedding": list(world.draw([[5] * 6] * 2))})
    table = model.add(attributes=rows, photos=photos).prototypes().to_pydict()
    assert (table["class_name"][30:], table["n_photos"][30:]) == (["New", "Newer"], [2, 0])


def test_features_in_memory_are_classified_as_their_file_is(model, shared_world):
    expected, features = model.classify(shared_world.write_table("ask.parquet", slice(12))), shared_world.features[:12]
    table = pq.read_table(shared_world.folder / "ask.parquet")
    assert model.classify(table) == model.classify(table.to_pandas()) == expected
    for given in (features, torch.tensor(features, requires_grad=True), features.tolist(), list(features)):
        answers = model.classify(given)
        assert answers["class_name"] == expected["class_name"] and answers["id"][-1].as_py() == "11"
    assert len(model.classify(features[0])) == 3


@pytest.fixture(scope="module")
def painted(tmp_path_factory, tiny_backbone):
    folder = tmp_path_factory.mktemp("painted")
    write_paints(folder)
    return zsl.train(folder / "photos", workspace=folder, backbone=tiny_backbone), folder / "photos/Paint 3/0.png"


def test_pixels_in_memory_are_embedded_as_their_file_is(painted):
    model, file = painted
    expected, pixels = model.embed(file)["embedding"][0].as_py(), np.array(Image.open(file))
    tensor = torch.tensor(pixels).permute(2, 0, 1)
    forms = [Image.open(file), Image.open(file).convert("RGBA"), pixels, pixels / 255, tensor, tensor / 255]
    forms += [pixels.astype(int), tensor.float(), tensor[None], [pixels, Image.open(file), file]]
    for given in forms:
        for vector in model.embed(given)["embedding"].to_pylist():
            np.testing.assert_allclose(vector, expected, atol=2e-2)
    grey = Image.open(file).convert("L")
    assert model.embed(np.array(grey)) == model.embed(grey) != model.embed(pixels)


def test_a_model_loads_its_weights_and_backbone_once(painted, monkeypatch):
    model, file = painted
    first = model.classify(file, unknown=0.2)
    for name in (
        "zsl.storage.tensors.load_file",
        "zsl.embedding.embedder.find_backbone",
        "features.embed.load_models",
    ):
        monkeypatch.setattr(name, None)
    assert model.classify(file, unknown=0.2) == first


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (5, "cannot be of type int. Give a path, a PIL image"),
        (None, "cannot be of type NoneType"),
        (b"\xff\xd8", "cannot be of type bytes"),
        ({"a": 1}, "cannot be of type dict"),
        ([object()], "cannot be of type object"),
        ([], "There is no input"),
        (np.zeros((0, 32)), r"cannot have the shape \(0, 32\)"),
        (np.zeros((2, 5)), "gives 5 numbers per photo"),
        (np.full((2, 32), np.nan), "row 0: the features hold a NaN"),
        (np.zeros((9, 9, 9)), r"pixels of the shape \(9, 9, 9\)"),
        (torch.randn(3, 9, 9), "not normalised"),
        (Image.new("RGB", (500, 1)), "Picture 0 cannot be read"),
    ],
)
def test_what_cannot_be_classified_says_what_can(painted, given, message):
    with pytest.raises(zsl.ZslError, match=message):
        painted[0].classify(given)


def test_what_cannot_be_trained_on_says_what_can(world):
    for keyword in ("data", "attributes", "split"):
        with pytest.raises(zsl.ZslError, match=f"`{keyword}` cannot be of type int. Give a path"):
            zsl.train(**world.options(**{keyword: 5}))
    with pytest.raises(zsl.ZslError, match=r'no class is named "Class 001"\. Did you mean'):
        zsl.train(**world.options(split=["Class 001"]))
