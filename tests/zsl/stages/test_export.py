"""Exports, opened with zsl on "another machine" and with ONNX Runtime."""

import itertools
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import zsl
from features.backbones import find_backbone, find_vlm
from features.backbones.portable import PortableModel
from tests.features.checkpoints import SIZES, write_clip
from tests.helpers import (
    ROOT,
    Small,
    cli,
    cli_json,
    counts,
    embedding,
    killed_at,
    write_csv,
    write_paints,
    write_photo,
    write_tiny_backbone,
    write_tiny_vlm,
)
from zsl.storage import onnx_graph

NO_JUDGE = SimpleNamespace(of_batch=lambda views, allowed: None)
WITHOUT_ZSL = "import sys, runpy; sys.modules |= dict.fromkeys(['torch', 'zsl', 'features', 'onnx']); del sys.argv[0]"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A workspace whose published run has both models, mirror images and an added class."""
    folder = tmp_path_factory.mktemp("paints")
    write_paints(folder, n_class=6, n_photo=4, n_unseen=1)
    models = {"backbone": write_tiny_backbone(folder / "dino"), "vlm": write_tiny_vlm(folder / "vlm")}
    options = {"attributes": folder / "paints.csv", "workspace": folder / "workspace", "precision": "fp32"}
    model = zsl.train(folder / "photos", **models, **options, quality="best")
    model.add(photos=write_photo(folder / "Rosé, 50% off/0.png", [200, 90, 120], 0).parent, precision="fp32")
    return folder


@pytest.fixture
def queries():
    """Of several shapes; one lies on its side, and one is half transparent."""
    chance, folder = np.random.default_rng(0), Path("queries")
    folder.mkdir()
    turned = Image.Exif()
    turned[0x0112] = 6
    for number, shape in enumerate([(40, 48, 3), (75, 41, 3), (50, 67, 3), (33, 33, 4), (20, 90, 3)]):
        pixels = chance.normal(chance.uniform(50, 200, shape[2]), 30, shape).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png", **({"exif": turned} if number == 2 else {}))
    return folder


def probabilities(model, queries):
    rows = model.classify(queries, top=99, unknown=0, precision="fp32").to_pylist()
    return {(row["id"], row["class_name"]): row["probability"] for row in rows}


def assert_onnx_agrees(model, queries):
    """On a batch, though the graph was traced on two photos. Logarithms, since most probabilities are tiny."""
    script = runpy.run_path(model.export("onnx", format="onnx") / "classify.py")
    classifier, paths = script["Classifier"](), sorted(queries.iterdir())
    found = classifier.probabilities([script["read"](path) for path in paths])
    expected = probabilities(model, queries)
    assert len(expected) == found.size
    ordered = np.array([[expected[path.name, name] for name in classifier.classes] for path in paths])
    np.testing.assert_allclose(np.log(found + 1e-20), np.log(ordered + 1e-20), atol=0.02)
    familiarity = model.classify(queries, top=1, precision="fp32")["familiarity"].to_numpy()
    found = classifier.judge([script["read"](path) for path in paths])[1]
    np.testing.assert_allclose(np.log(found + 1e-20), np.log(familiarity + 1e-20), rtol=0.02, atol=0.02)


def test_an_export_works_after_a_move_without_workspace_photos_or_model_folders(home, queries):
    model = zsl.load(home / "workspace")
    expected = probabilities(model, queries)
    assert cli_json("export", "--output", "shipped", "--workspace", home / "workspace")["run_id"] == model.run_id
    Path("shipped").rename("there")
    away = home.rename(home.with_name("away"))
    try:
        shipped = zsl.load("there")
        assert probabilities(shipped, queries) == pytest.approx(expected) and shipped.metrics["zero_shot"]
        shipped.add(attributes=write_csv("new.csv", [["class", "red", "green", "blue"], ["Slate", 90, 90, 110]]))
        Path("there").rename("further")
        assert ("0.png", "Slate") in probabilities(zsl.load("further"), queries)
    finally:
        away.rename(home)
    assert "which no export wrote" in cli("export", "--output", "further", "--workspace", home / "workspace").stderr


def test_a_run_on_ready_made_features_is_exported_without_a_backbone_that_does_not_fit(world, tiny_backbone, caplog):
    model = zsl.train(**world.options(backbone=tiny_backbone, encoder="eszsl"))
    assert zsl.load(model.export("shipped")).classify(world.table) == model.classify(world.table)
    assert "has no backbone" in caplog.text and not Path("shipped/models").exists()
    with pytest.raises(zsl.ZslError, match="gives 32 numbers"):
        model.export("shipped", format="onnx")
    assert zsl.load("shipped").run_id == model.run_id


def test_an_export_replaces_an_export_and_nothing_else(home, monkeypatch):
    monkeypatch.setattr("zsl.stages.export.write_graph", lambda path, *_: path.touch())
    model = zsl.load(home / "workspace")
    Path("shipped/.git/refs").mkdir(parents=True)
    model.export("shipped")
    model.export("shipped", format="onnx")
    expected = {".git", "classes.txt", "classify.py", "export.json", "model.onnx", "preprocessing.json"}
    assert {path.name for path in Path("shipped").iterdir()} == expected and Path("shipped/.git/refs").exists()
    for taken in (home / "photos", home / "paints.csv", home / "workspace", home, model.run_dir / "inside"):
        with pytest.raises(zsl.ZslError, match="`output`"):
            model.export(taken)


@pytest.mark.parametrize("hidden", [[], [".git"]], ids=["swapped", "moved in"])
def test_a_killed_export_leaves_the_earlier_or_the_new_one_whole(home, queries, hidden):
    earlier, new = (zsl.load(home / "workspace", run=each["run_id"]) for each in zsl.runs(home / "workspace"))
    expected, found = {each.run_id: probabilities(each, queries) for each in (earlier, new)}, set()
    for step in itertools.count(1, 3):
        folder = earlier.export("out")
        for name in hidden:
            (folder / name).mkdir(exist_ok=True)
        was_killed = killed_at(step, lambda: new.export("out"))
        found.add((model := zsl.load("out")).run_id)
        assert probabilities(model, queries) == expected[model.run_id]
        if not was_killed:
            break
    assert found == set(expected) and step > 4


def test_an_export_learns_as_its_workspace_does(home, queries):
    shutil.copytree(home / "workspace", "workspace")
    exported = zsl.load(zsl.load().export("out"))
    photos = write_photo("Paint 5/0.png", (9, 9, 9), 0).parent
    ours, theirs = (each.add(photos=photos, precision="fp32") for each in (exported, zsl.load()))
    assert counts(ours) == counts(theirs) and ours._run.record.fitted_by == ours.run_id
    assert probabilities(ours, queries) == pytest.approx(probabilities(theirs, queries), abs=1e-4)


def test_the_script_names_zsls_classes_without_zsl(home, queries):
    model = zsl.load(home / "workspace")
    assert_onnx_agrees(model, queries)
    expected = model.classify(queries, top=1, precision="fp32").to_pylist()
    assert bytes(ROOT) not in Path("onnx/model.onnx").read_bytes()
    (queries / "broken.jpg").write_text("no photo")
    program = f"{WITHOUT_ZSL}; runpy.run_path(sys.argv[0], run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", program, "onnx/classify.py", queries], capture_output=True, text=True)
    rows = [line.split("\t")[:2] for line in done.stdout.splitlines()]
    assert rows == [[f"queries/{row['id']}", row["class_name"]] for row in expected]
    assert done.returncode == 1 and "Skipped queries/broken.jpg" in done.stderr
    settings = json.loads(Path("onnx/preprocessing.json").read_bytes())
    assert settings["accept"] is None and settings["thresholds"]["0.95"] == model.acceptance(0.95)["threshold"]
    threshold = np.mean([row["probability"] for row in expected])
    Path("onnx/preprocessing.json").write_text(json.dumps(settings | {"accept": 0.9, "thresholds": {"0.9": threshold}}))
    done = subprocess.run([sys.executable, "-c", program, "onnx/classify.py", queries], capture_output=True, text=True)
    assert [line.endswith("\taccepted") for line in done.stdout.splitlines()] == [
        row["probability"] >= threshold and not row["nearest_class"] for row in expected
    ]


def test_onnx_of_a_run_without_photos(home, queries):
    assert_onnx_agrees(zsl.train(attributes=home / "paints.csv", vlm=home / "vlm"), queries)


def test_onnx_of_a_run_without_names(home, queries):
    shutil.copytree(home / "workspace/features", "workspace/features")
    options = {"attributes": home / "paints.csv", "backbone": home / "dino", "quality": "best", "precision": "fp32"}
    assert_onnx_agrees(zsl.train(home / "photos", encoder="kernel", **options), queries)


def test_onnx_of_each_encoder(short_training):
    """In one graph, as each export takes seconds. Without a sheet, a withheld class is no answer."""
    import onnxruntime

    world, cpu = Small("world"), torch.device("cpu")
    runs = [world.train(encoder=each)._run for each in ("eszsl", "linear", "relation")]
    runs.append(zsl.train(world.table, split=world.unseen)._run)
    classifiers = [run.classifier(cpu) for run in runs]
    wholes = [onnx_graph.WholeModel({"embedding": torch.nn.Identity()}, each, NO_JUDGE) for each in classifiers]

    class All(torch.nn.Module):
        def forward(self, features):
            return [whole(features)[0] for whole in wholes]

    features = torch.tensor(world.features[:5])
    onnx_graph.write_module(Path("all.onnx"), All(), {"features": features[:2].clone()}, list("abcd"))
    found = onnxruntime.InferenceSession("all.onnx").run(None, {"features": features.numpy()})
    assert [each.shape[1] for each in found] == [8, 8, 8, 6]
    for ours, classifier in zip(found, classifiers, strict=True):
        expected = classifier.scores(classifier.embed({"embedding": features})).softmax(1)
        np.testing.assert_allclose(ours, expected[:, classifier.known], atol=1e-3)


def write_resnet(folder):
    import transformers

    transformers.ResNetModel(transformers.ResNetConfig(hidden_sizes=[8], depths=[1])).save_pretrained(folder)
    transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.875).save_pretrained(folder)


def write_vit(folder, **steps):
    import transformers

    transformers.ViTModel(transformers.ViTConfig(**SIZES, image_size=32)).save_pretrained(folder)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}, **steps).save_pretrained(folder)


def write_timm(folder):
    import timm

    model = timm.create_model("test_resnet")
    timm.models._hub.save_for_hf(model, folder, safe_serialization=True)


def write_torchvision(folder):
    from safetensors.torch import save_model
    from torchvision.models import get_model

    folder.mkdir()
    save_model(get_model("shufflenet_v2_x0_5"), folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"torchvision": "shufflenet_v2_x0_5"}))


@pytest.mark.parametrize("write", [write_clip, write_resnet, write_vit, write_timm, write_torchvision])
def test_other_families_frame_a_photo_as_their_libraries_do(write, queries):
    write(Path("model"))
    backbone, picture = (find_vlm if write is write_clip else find_backbone)("model"), Image.open(queries / "1.png")
    portable, (expected,) = PortableModel(backbone), embedding(backbone, "fp32", "cpu")([picture])
    (ours,) = portable(portable.framing(picture).permute(1, 2, 0)[None])
    assert (ours - torch.tensor(expected)).norm() < 0.02 * ours.norm()


def test_preprocessing_that_cannot_be_described_is_refused():
    write_vit("model", rescale_factor=1 / 100)
    with pytest.raises(zsl.ZslError, match="does more to a photo"):
        PortableModel(find_backbone("model"))


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize(
    "name", ["project/.git/HEAD", "project/.env", "runs/.notes", "__pycache__/mine.txt", ".my.lock"]
)
def test_an_export_deletes_no_hidden_file_of_the_user(home, name, is_first):
    model, own = zsl.load(home / "workspace"), Path("out", name)
    if not is_first:
        model.export("out")
    own.parent.mkdir(parents=True, exist_ok=True)
    own.write_text("mine")
    assert zsl.load(model.export("out")).run_id == model.run_id and own.read_text() == "mine"
