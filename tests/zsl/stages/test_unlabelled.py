"""Learning from unlabelled photos, the small model and the cascade, as users meet them."""

import json
import shutil
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import zsl
from features.backbones import find_vlm
from features.embed import LoadedModel
from features.texts import embed_texts
from tests.cameras import COLOURS, Cameras
from tests.helpers import (
    cli,
    cli_json,
    counts,
    decisions,
    standing_in_for_the_inbox,
    write_csv,
    write_paints,
    write_photo,
    write_tiny_vlm,
)
from zsl.data.photo_set import PhotoSet
from zsl.stages.export_check import check_export
from zsl.storage import onnx_script

N_CLASS = 30


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    return write_tiny_vlm(tmp_path_factory.mktemp("vlm"), dim=32)


@pytest.fixture(scope="module", autouse=True)
def no_everyday_subjects():
    """To a model with random weights, an everyday subject is as likely as any class."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("zsl.zero_shot.cues.EVERYDAY_WEIGHT", 0.1)
        patch.setattr("zsl.zero_shot.folds.N_FOLDS", 3)
        yield


@pytest.fixture(scope="module")
def shop(tmp_path_factory, vlm):
    """Names that say something of the classes, and a backbone that tells them apart better."""
    folder, chance = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    names = sorted(map("".join, chance.choice(list("abcdefghijklmnopqrstuvwxyz"), (N_CLASS, 9))))
    texts = embed_texts(find_vlm(str(vlm)), names, "cpu", "fp32")
    texts /= np.linalg.norm(texts, axis=1, keepdims=True)
    labels, spread = np.tile(np.arange(N_CLASS), 22), texts.std(0).mean()
    looks = chance.normal(size=(N_CLASS, 48))[labels] + 0.9 * chance.normal(size=(len(labels), 48))
    read = texts[labels] + 1.6 * spread * chance.normal(size=(len(labels), 32))
    photos = pd.DataFrame({"id": map(str, range(len(labels))), "label": np.array(names)[labels]})
    photos = photos.assign(embedding=list(looks), vlm_embedding=list(read))
    sheet = write_csv(folder / "names.csv", [["class"], *([name] for name in names)])
    given, pile, test = photos[: 2 * N_CLASS], photos[2 * N_CLASS : 14 * N_CLASS], photos[14 * N_CLASS :]

    def train(data=None, **options):
        return zsl.train(data, **{"attributes": sheet, "vlm": vlm, "prompt": "{}", "precision": "fp32"} | options)

    def accuracy(model, asked=test, **options):
        return np.mean(model.classify(asked, top=1, unknown=0, **options)["class_name"].to_pylist() == asked.label)

    plain = train(workspace=folder / "plain")
    taught = train(unlabelled=pile.drop(columns="label"), workspace=folder / "taught")
    return SimpleNamespace(**locals())


def probabilities(model, photos, **options):
    table = model.classify(photos, top=N_CLASS, unknown=0, **options).to_pandas()
    return table.pivot(index="id", columns="class_name", values="probability")


def test_a_pile_improves_a_sheet_and_gives_no_label(shop):
    assert shop.accuracy(shop.taught) > shop.accuracy(shop.plain) + 0.15
    assert not len(shop.taught.labels()) and not any(counts(shop.taught).values())
    figures = shop.taught.metrics
    assert 300 < (n_used := figures["unlabelled"]["n_used"]) <= 360 == figures["unlabelled"]["n_found"]
    assert any(f"used {n_used} of 360 unlabelled photos" in note for note in figures["notes"])


def test_without_labels_the_answers_are_no_surer_than_they_are_right(shop):
    sureness = probabilities(shop.taught, shop.test).max(axis=1).mean()
    assert sureness < shop.accuracy(shop.taught) + 0.02


def test_an_answer_that_the_pile_has_changed_says_so(shop):
    before, after = (
        each.classify(shop.test, top=1, unknown=0, explain=True).to_pandas() for each in (shop.plain, shop.taught)
    )
    assert after.explanation[before.class_name != after.class_name].str.contains("unlabelled photos").mean() > 0.9


def test_sql_gains_too(shop):
    shop.taught.embed(shop.test, output="out.parquet")
    query = f"""SELECT id, arg_max(class_name, bias - list_distance(embedding, prototype) ** 2)
        FROM 'out.parquet', '{shop.taught.run_dir}/prototypes.parquet' GROUP BY id"""
    assert dict(duckdb.sql(query).fetchall()) == probabilities(shop.taught, shop.test).idxmax(axis=1).to_dict()


def test_order_ids_labels_and_copies_in_the_pile_change_nothing(shop):
    again = pd.concat([shop.pile, shop.pile[:50]]).sample(frac=1, random_state=0)
    again = again.assign(id=[f"other {n}" for n in range(len(again))], label=shop.names[0])
    pd.testing.assert_frame_equal(
        *(probabilities(each, shop.test) for each in (shop.train(unlabelled=again), shop.taught))
    )


def test_classes_that_the_pile_lacks_stay_answerable(shop):
    is_present = shop.test.label.isin(present := shop.names[:8])
    model = shop.train(unlabelled=shop.pile[shop.pile.label.isin(present)])
    assert model.metrics["unlabelled"]["evenness"] == 0
    assert shop.accuracy(model, shop.test[is_present]) >= shop.accuracy(shop.plain, shop.test[is_present])
    assert shop.accuracy(model, shop.test[~is_present]) > shop.accuracy(shop.plain, shop.test[~is_present]) - 0.03


def test_strangers_and_events_are_left_out(shop):
    strangers = shop.pile[:40].assign(
        vlm_embedding=list(-shop.read[:40]), embedding=list(-shop.looks[:40]), id=range(40)
    )
    pile = pd.concat([shop.pile.assign(event=shop.pile.label), strangers.astype({"id": str}).assign(event="")])
    found = shop.train(unlabelled=pile).metrics["unlabelled"]
    assert found["n_unknown"] >= 40 and found["n_repeated"] > 100


def test_a_pile_of_strangers_changes_nothing_and_brings_no_backbone(shop):
    model = shop.train(unlabelled=shop.pile.assign(vlm_embedding=list(-np.stack(shop.pile.vlm_embedding))))
    asked = shop.test.drop(columns="embedding")
    pd.testing.assert_frame_equal(probabilities(model, asked), probabilities(shop.plain, asked))
    assert model.metrics["unlabelled"]["n_used"] == 0


def test_the_sample_of_a_large_pile_is_bounded(shop, monkeypatch):
    monkeypatch.setattr("zsl.training.unlabelled.MAX_PHOTOS", 100)
    found = shop.train(unlabelled=shop.pile).metrics["unlabelled"]
    assert 80 < found["n_used"] <= 100 and found["n_found"] == 360


@pytest.fixture(scope="module")
def labelled(shop):
    return shop.train(shop.given, unlabelled=shop.photos[: 14 * N_CLASS], workspace=shop.folder / "labelled")


def test_labelled_photos_are_no_part_of_the_pile_and_add_keeps_it(shop, labelled):
    assert labelled.metrics["unlabelled"]["n_used"] <= 360 and set(counts(labelled).values()) == {2}
    figures = labelled.metrics
    assert figures["headline"]["value"] == pytest.approx(shop.accuracy(labelled), abs=0.1)
    assert figures["small"]["accuracy"] == pytest.approx(shop.accuracy(labelled, small=True), abs=0.1)
    assert "accepted" in labelled.classify(shop.test, small=True, accept=0.8).column_names
    shutil.copytree(shop.folder / "taught", "workspace")
    added = zsl.load().add(photos=shop.given)
    assert shop.accuracy(added) == pytest.approx(shop.accuracy(labelled), abs=0.02)
    without = added.add(unlabelled="none")
    assert without.metrics["unlabelled"]["n_used"] == 0 and shop.accuracy(without) < shop.accuracy(added)


def test_a_kept_fit_keeps_what_the_pile_taught(shop, labelled):
    shutil.copytree(shop.folder / "labelled", "workspace")
    added = zsl.load().add(photos=shop.test[:1])
    assert added._run.record.fitted_by == labelled.run_id
    for options in ({}, {"small": True}):
        before, after = (probabilities(each, shop.test, **options) for each in (labelled, added))
        assert (before - after).abs().to_numpy().mean() < 1e-3


def test_the_folds_drop_a_pile_that_misleads(shop):
    """Its backbone vectors are those of other classes."""
    misleading = shop.pile.assign(embedding=list(np.roll(np.stack(shop.pile.embedding), 1, 0)))
    misleading["vlm_embedding"] = list(
        shop.texts[shop.labels[60:420]] + 0.3 * (shop.read - shop.texts[shop.labels])[60:420]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("zsl.training.teaching.UNKNOWN_RATE", -1)
        found = shop.train(shop.given, unlabelled=misleading).metrics["unlabelled"]
    assert found["n_used"] > 100 and found["trust"] <= 0.25


def test_a_refit_on_all_rows_is_the_published_model(shop, labelled):
    from zsl.training.fitting import fit_catalogue
    from zsl.training.teaching import taught_by
    from zsl.training.unlabelled import Sample

    known = labelled._loaded.labelled
    trained = fit_catalogue(known.catalogue, known.fitted, "weighted", 0, torch.device("cpu"))
    fits = taught_by(trained, Sample.kept_by(labelled._run).without(known)).fits
    assert len(fits) == 3
    for name, fit in fits.items():
        stored = labelled._run.classifier(torch.device("cpu"), name)
        for classifier in (fit.refitted(torch.arange(len(shop.given))), stored.calibrated()):
            torch.testing.assert_close(classifier.table, stored.table, atol=0.02, rtol=1e-3)


def test_the_small_model_of_a_sheet_answers_from_the_backbone_alone(shop):
    alone = shop.test.drop(columns="vlm_embedding")
    assert shop.accuracy(shop.taught, alone) == shop.accuracy(shop.taught, small=True) > shop.accuracy(shop.plain) + 0.1
    compared = shop.taught.evaluate(shop.test, small=True)
    assert compared["accuracy"] == pytest.approx(shop.accuracy(shop.taught, small=True))
    assert compared["small"]["full_accuracy"] == pytest.approx(shop.accuracy(shop.taught))
    assert "agrees with the full one on" in cli("evaluate", "--small", "--workspace", shop.folder / "taught").stdout
    strangers = alone.assign(embedding=list(np.random.default_rng(1).normal(size=(len(alone), 48))))
    assert shop.taught.classify(strangers, top=1)["class_name"].to_pylist().count("unknown") > len(alone) / 2


def test_the_small_model_is_not_measured_on_photos_that_it_was_taught_on(shop):
    """Its backbone sees only noise, which is wide enough to learn the teacher's answers by heart."""
    noisy = shop.photos[:180].assign(embedding=list(np.random.default_rng(2).normal(size=(180, 256))))
    small = shop.train(noisy[:90], unlabelled=noisy[90:]).metrics["small"]
    assert small["accuracy"] < 0.15 < small["full_accuracy"]


def test_an_audit_proves_a_threshold_for_the_small_model_too(shop):
    views = {view: np.stack(shop.pile[view]).astype(np.float32) for view in ("embedding", "vlm_embedding")}
    with standing_in_for_the_inbox(PhotoSet.of(list(shop.pile.id), views).keyed):
        first = shop.train(unlabelled=shop.pile.drop(columns="label"))
        assert not any(first.classify(shop.test, small=True, accept=0.9)["accepted"].to_pylist())
        ids = first.review(reason="audit", top=200)["id"].to_pylist()
        second = first.add(labels=decisions(shop.pile.set_index("id").label[ids].to_dict()))
    rows = second.classify(shop.test, top=1, small=True, accept=0.9).to_pandas()
    assert rows.accepted.mean() > 0.3 and (rows.class_name == shop.test.label.to_numpy())[rows.accepted].mean() > 0.9


def test_the_cascade_gives_each_models_own_answers(shop, labelled):
    rows = labelled.classify(shop.test, cascade=True).to_pandas()
    assert rows.id.drop_duplicates().tolist() == shop.test.id.tolist() and rows.answered_by.nunique() == 2
    for name, own in rows.groupby("answered_by"):
        expected = labelled.classify(shop.test[shop.test.id.isin(own.id)], small=name == "small").to_pandas()
        pd.testing.assert_frame_equal(own.drop(columns="answered_by").reset_index(drop=True), expected, atol=1e-4)


def test_mistakes_get_a_message(shop):
    for work, message in [
        (lambda: shop.train(unlabelled="nowhere"), "nowhere does not exist"),
        (lambda: shop.train(unlabelled=shop.pile.drop(columns="vlm_embedding")), "no column vlm_embedding"),
        (lambda: shop.plain.classify(shop.test, small=True), "has no small model"),
        (lambda: shop.taught.classify(shop.test, cascade=True, confidence=0.9), "does not go with `confidence`"),
        (lambda: shop.taught.classify(shop.test, cascade=True, accept=0.9), "does not go with `accept`"),
        (lambda: shop.taught.classify(shop.test, cascade=True, small=True), "does not go with `small`"),
        (lambda: shop.taught.classify(shop.test.drop(columns="vlm_embedding"), cascade=True), "needs photos"),
    ]:
        with pytest.raises(zsl.ZslError, match=message):
            work()


@pytest.fixture
def extracted(monkeypatch):
    """How many photos each model has been run on."""
    found, forward = Counter(), LoadedModel.__call__

    def counting(self, pixels):
        found[self.backbone.role.option] += len(pixels)
        return forward(self, pixels)

    monkeypatch.setattr(LoadedModel, "__call__", counting)
    return found


@pytest.fixture
def paints(tiny_backbone, vlm, monkeypatch):
    """A model of a sheet, and 60 photos in the folder inbox."""
    monkeypatch.setattr("zsl.training.teaching.UNKNOWN_RATE", -1)
    monkeypatch.setattr("zsl.zero_shot.pile.NEAR", 0)  # A paint's photos differ by noise alone.
    write_paints(Path(), n_class=4, n_photo=15, n_unseen=0)
    Path("photos").rename("inbox")
    return zsl.train(attributes="paints.csv", backbone=tiny_backbone, vlm=vlm, precision="fp32")


def test_the_inbox_is_the_default_pile_and_is_extracted_once(paints, extracted):
    paints.classify("inbox", precision="fp32")
    assert "run `zsl train`" in cli("inbox", "inbox", "--precision", "fp32").stdout
    model = zsl.train()
    assert model.metrics["unlabelled"]["n_used"] == 60 and not zsl.inbox(precision="fp32")["worth_training"]
    model = model.add(labels=decisions({"Paint 0/0.png": "Paint 0", "Paint 1/0.png": "reject"}), precision="fp32")
    assert model.metrics["unlabelled"]["n_used"] == 58 and len(model.labels()) == 1
    model.classify("inbox", precision="fp32")
    assert extracted == {"`--backbone`": 60, "`--vlm`": 60}
    for number in range(30):
        assert number != 29 or not zsl.inbox(precision="fp32")["worth_training"]
        write_photo(Path(f"inbox/{number}.png"), [99, 99, 99], 1000 + number)
    assert zsl.inbox(precision="fp32")["worth_training"]
    assert zsl.train(unlabelled="none").metrics["unlabelled"]["n_used"] == 0 and not zsl.inbox()["worth_training"]


def test_the_cascade_runs_the_second_model_only_for_the_rest(paints, extracted, monkeypatch):
    model = zsl.train(unlabelled="inbox")
    monkeypatch.setattr("zsl.zero_shot.cascade.Cascade.keeps", lambda _, scores, __: torch.arange(len(scores)) % 3 > 0)
    files = [write_photo(Path(f"new/{number}.png"), [40 * number, 99, 99], number) for number in range(6)]
    for asked in ("new", list(map(Image.open, files))):
        extracted.clear()
        rows = model.classify(asked, cascade=True, top=1, precision="fp32")
        assert rows["answered_by"].to_pylist() == ["full", "small", "small"] * 2
        assert extracted == {"`--backbone`": 6, "`--vlm`": 2}


def test_a_surveys_boxes_are_a_pile(paints, tiny_backbone, vlm):
    survey = Cameras("survey")
    for number in range(30):
        for frame in range(2):
            survey.frame(f"{number}/{frame}.jpg", list(COLOURS)[number % 4])
    options = {"backbone": tiny_backbone, "vlm": vlm, "prompt": "{}", "precision": "fp32", "workspace": "cameras"}
    zsl.train(attributes=write_csv("animals.csv", [["class"], *([name] for name in COLOURS)]), **options)
    zsl.inbox("survey", boxes=(boxes := survey.boxes()), event="folder", workspace="cameras", precision="fp32")
    first = zsl.train(workspace="cameras")
    labelled = first.add(labels=decisions({f"{number}/0.jpg": list(COLOURS)[number % 4] for number in range(8)}))
    assert 30 <= first.metrics["unlabelled"]["n_used"] < 60 and labelled.metrics["unlabelled"]["n_used"] >= 20
    for options in ({"boxes": boxes}, {"boxes": boxes, "small": True}, {}):
        assert len(labelled.classify("survey", top=1, precision="fp32", **options)) == 60


def test_small_exports(paints):
    model = zsl.train(unlabelled="inbox")
    expected = model.classify("inbox", small=True, top=1, unknown=0, precision="fp32").to_pylist()
    cli_json("export", "--format", "onnx", "--small", "--output", "onnx")
    check, exported = json.loads(Path("onnx/check.json").read_text()), onnx_script.Classifier(Path("onnx"))
    assert check["n_photos"] == 60 and 0 < check["probability_moved"] < 0.02 and list(exported.inputs) == ["pixels"]
    import onnx

    large = [each for each in onnx.load("onnx/model.onnx").graph.initializer if np.prod(each.dims) >= 4096]
    assert large and {each.data_type for each in large} == {onnx.TensorProto.INT8}
    model.export("copy", small=True)
    assert len(list(Path("copy/models").iterdir())) == 1
    assert zsl.load("copy").classify("inbox", top=1, unknown=0, precision="fp32").to_pylist() == [
        row | {name: pytest.approx(row[name], abs=1e-3) for name in ("probability", "familiarity")} for row in expected
    ]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(zsl.ZslError, match=r"agrees with run .* on only"):
        patch.setattr(onnx_script.Classifier, "probabilities", lambda self, pictures: np.full((1, 4), 1.0))
        check_export(Path("onnx"), model._loaded.small)
