import gc
import math
import os
import tempfile
from contextlib import ExitStack
from functools import cache, partial
from unittest.mock import patch

import pytest
from hypothesis import settings

import zsl
from tests import cameras, helpers

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

for name in [name for name in os.environ if name.startswith(("ZSL_", "PREFECT_"))]:
    del os.environ[name]
_prefect_home = tempfile.TemporaryDirectory(prefix="zsl-tests-")  # for the tests that import Prefect
os.environ |= {"PREFECT_HOME": _prefect_home.name, "DO_NOT_TRACK": "1", "ZSL_CACHE": f"{_prefect_home.name}/cache"}
# The tests' tensors are small, and threads that wait for each other on a busy machine make them crawl.
os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(100_000)  # as in the commands


def pytest_addoption(parser):
    parser.addoption("--simulated-gpu", action="store_true", help="make a simulated CUDA GPU the best device")


@pytest.fixture(scope="session", autouse=True)
def best_device(request):
    with ExitStack() as stack:
        if request.config.option.simulated_gpu:
            from tests.simulated_gpu import simulated_gpu

            stack.enter_context(simulated_gpu())
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """For `--dist loadgroup`: one process takes a whole file, or all the tests that share the Prefect server."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("served" if "served" in item.fixturenames else item.path.stem))
    items.sort(key=lambda item: "served" not in item.fixturenames)  # The longest group starts first.


@cache
def wanted_held_out():
    from zsl.zero_shot import folds

    return folds.WANTED_HELD_OUT


def pytest_runtest_setup(item):
    from zsl.report.page import report_run
    from zsl.stages import train
    from zsl.training import relearning, scoring
    from zsl.zero_shot import folds

    # Drawing the report is half of a small training, so only subprocesses and tests marked `report` do it.
    # Here, because a fixture of one test would not reach the models that tests share.
    is_drawn = item.get_closest_marker("report") or item.path.parent.name == "compatibility"
    relearning.report_run = train.report_run = report_run if is_drawn else lambda run: None
    # Nor do the others need a thousand episodes from each training.
    scoring.EvaluateOptions = partial(zsl.options.EvaluateOptions, **{} if is_drawn else {"episodes": 50})
    # A small catalogue is dealt into as many as 20 folds, which most tests can do without. A shared model must be
    # the same whichever test comes first.
    is_folded = item.path.parent.name not in ("stages", "web") or {"model", "blurred"} & set(item.fixturenames)
    folds.WANTED_HELD_OUT = min(wanted_held_out(), math.inf if is_folded else 10)
    if item.get_closest_marker("gpu") and not item.config.option.simulated_gpu:
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session", autouse=True)
def auto_means_no_vlm():
    """The default model is 1.5 GB. The tests of `auto` put a model in its place."""
    with patch("zsl.embedding.vlm.AUTO_VLM", None):
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Relative paths, the default workspace among them, land in the test's own folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def short_training(monkeypatch):
    monkeypatch.setattr("zsl.encoders.linear.MAX_EPOCHS", 4)
    monkeypatch.setattr("zsl.encoders.linear.DIM", 64)
    monkeypatch.setattr("zsl.encoders.relation.STEPS", 150)
    monkeypatch.setattr("zsl.encoders.relation.HIDDEN", 100)


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    return helpers.write_tiny_backbone(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def real_backbone():
    return _from_the_hub("facebook/dinov2-small")


@pytest.fixture(scope="session")
def sentence_model():
    return _from_the_hub(zsl.options.TEXT_BACKBONE)


def _from_the_hub(name):
    from features.backbones import find_backbone
    from features.errors import TransientError

    try:
        return find_backbone(name)
    except TransientError:
        pytest.skip(f"needs {name}, and the hub does not answer")


@pytest.fixture(scope="session")
def cub():
    if not helpers.CUB.exists():
        pytest.skip("needs CUB in ../shared/data/cub")
    return helpers.CUB


@pytest.fixture
def world(tmp_path):
    return helpers.World(tmp_path)


@pytest.fixture(scope="session")
def shared_world(tmp_path_factory):
    return helpers.World(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="session")
def model(shared_world):
    """Trained with a split. Tests that make runs train their own."""
    return zsl.train(**shared_world.options(), split=shared_world.split)


@pytest.fixture(scope="session")
def blurred(tmp_path_factory):
    """A world whose classes overlap, so that there is room to improve, and a model of it."""
    world = helpers.World(tmp_path_factory.mktemp("blurred"), n_class=40, n_unseen=10, blur=2.5, quirk=0.6)
    return world, zsl.train(**world.options(split=world.split))


@pytest.fixture(scope="module")
def boxed_home(tmp_path_factory, tiny_backbone):
    """A folder with labelled frames, their boxes, and a workspace that was trained on them."""
    frames = cameras.labelled((folder := tmp_path_factory.mktemp("survey")) / "photos")
    zsl.train(frames.folder, boxes=frames.boxes(), backbone=tiny_backbone, workspace=folder / "workspace")
    return folder


@pytest.fixture(scope="module")
def unerring(tmp_path_factory, tiny_backbone):
    """A workspace whose model cannot err on made-up surveys."""
    from tests import made_up_surveys  # It imports torch, which must wait until the threads are set.

    with made_up_surveys.unerring_backbone():
        yield made_up_surveys.train(tmp_path_factory.mktemp("unerring"), tiny_backbone)
