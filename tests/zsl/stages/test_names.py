"""Names and prose as evidence, through a tiny vision-language model with random weights."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import duckdb
import numpy as np
import pandas as pd
import pytest
import torch

import zsl
from features.backbones import find_vlm
from features.embed import load_models
from features.errors import TransientError
from features.texts import embed_texts
from tests.compatibility import offers
from tests.helpers import World, decide_at_the_desk, prototypes_of, write_csv, write_paints, write_photo, write_tiny_vlm
from zsl.data.class_texts import ClassText, phrase, spoken
from zsl.data.sheets.attributes import Attribute
from zsl.options import HardwareOptions, TrainOptions
from zsl.registry import MIDDLE
from zsl.stages.add import publish_waiting
from zsl.stages.train import fit_run
from zsl.storage.run import Run
from zsl.storage.workspace import Workspace

SQL = """
    SELECT arg_max(class_name, bias - list_distance(embedding, prototype) ** 2)
    FROM 'out.parquet', '{}' GROUP BY id ORDER BY id
"""
PROMPT = "{}"  # To a model with random weights, two wordings of a name are unrelated.


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    return write_tiny_vlm(tmp_path_factory.mktemp("vlm"), dim=32)


class Named(World):
    """The attributes say something of a class's backbone vectors, and its name something of the model's."""

    def __init__(self, folder, vlm):
        letters = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (32, 9))
        super().__init__(
            folder, n_class=32, n_unseen=8, n_photo=15, names=sorted(map("".join, letters)), blur=3, quirk=2
        )
        self.vlm = vlm
        texts = embed_texts(find_vlm(str(vlm)), self.names, "cpu", "fp32")
        self.texts = texts / np.linalg.norm(texts, axis=1, keepdims=True)
        spread = self.texts.std(0).mean()
        centres = self.texts + 0.7 * spread * self.chance.normal(size=self.texts.shape)
        seen_by_vlm = centres[self.labels] + 1.5 * spread * self.chance.normal(size=(len(self.labels), 32))
        self.frame = pd.DataFrame({"id": self.ids, "label": np.array(self.names)[self.labels]})
        self.frame = self.frame.assign(embedding=list(self.features), vlm_embedding=list(seen_by_vlm))

    def train(self, **changes):
        return zsl.train(
            **{"data": self.frame, "attributes": self.sheet, "split": self.split, "vlm": self.vlm, "prompt": PROMPT}
            | {"precision": "fp32"}
            | changes
        )

    def accuracy(self, model, rows=slice(None), frame=None, **options):
        asked = (self.frame if frame is None else frame)[rows]
        return np.mean(model.classify(asked, top=1, **options)["class_name"].to_pylist() == asked.label.to_numpy())


@pytest.fixture(scope="module")
def named(tmp_path_factory, vlm):
    return Named(tmp_path_factory.mktemp("named"), vlm)


@pytest.fixture(scope="module")
def fused(named):
    return named.train(workspace=named.workspace)


@pytest.fixture(scope="module")
def plain(named):
    return named.train(workspace=named.folder / "plain", vlm="none")


def test_both_beat_either_and_each_part_is_reported_on_the_same_photos(named, fused, plain):
    evidence = fused.metrics["evidence"]
    assert evidence["both"]["zero_shot"] == fused.metrics["zero_shot"]["accuracy"]
    assert evidence["sheet"] == plain.metrics["evidence"]["sheet"] and plain.metrics["evidence"]["names"] is None
    unseen = named.labels < 8
    by_cosine = (np.stack(named.frame.vlm_embedding[unseen]) @ named.texts[:8].T).argmax(1) == named.labels[unseen]
    assert evidence["names"]["zero_shot"] == pytest.approx(by_cosine.mean())
    for figure in ("zero_shot", "harmonic"):
        assert evidence["both"][figure] > max(evidence["names"][figure], evidence["sheet"][figure])


def test_the_table_is_the_weighted_sum_of_the_evidence(named, fused):
    classifier = Run(fused.run_dir).classifier(torch.device("cpu")).calibrated(inverse_temperature=1, seen_penalty=0)
    evidence, share = classifier.evidence, classifier.photo_share
    views = {name: torch.tensor(np.stack(named.frame[name])).float()[::40] for name in ("embedding", "vlm_embedding")}
    terms = [
        *evidence.described_scores(classifier.descriptions),
        *evidence.photo_scores(classifier.means, classifier.n_photos),
    ]
    embeddings, weights = evidence.embed(views), evidence.weights
    summed = sum(term.scores(embeddings) * ((1 - share) * weights[0, n] + share * weights[1, n]) for n, term in terms)
    assert len(terms) == 16
    scores = classifier.scores(classifier.embed(views))
    torch.testing.assert_close(scores.log_softmax(-1), summed.log_softmax(-1), atol=0.01, rtol=0.005)
    cosines = torch.nn.functional.normalize(views["vlm_embedding"]) @ torch.tensor(named.texts).T
    by_names = classifier.by_names_alone().scores(embeddings)
    torch.testing.assert_close(by_names.log_softmax(-1), (100 * cosines).log_softmax(-1), atol=0.01, rtol=0.005)


def test_nothing_is_learnt_from_withheld_photos(named, fused):
    tested = named.frame.id.isin(pd.read_parquet(fused.run_dir / "predictions.parquet").id)
    spoilt = named.frame.copy()
    for column in ("embedding", "vlm_embedding"):
        spoilt[column] = [
            each[::-1] if is_tested else each for each, is_tested in zip(spoilt[column], tested, strict=True)
        ]
    np.testing.assert_array_equal(prototypes_of(named.train(data=spoilt))[1], prototypes_of(fused)[1])


def test_sql_gives_the_answers_with_and_without_the_column(named, fused, plain):
    bare = named.frame.drop(columns="vlm_embedding")
    assert fused.classify(bare) == plain.classify(bare) != fused.classify(named.frame)
    assert fused.classify(named.features)["class_name"] == plain.classify(bare)["class_name"]
    for frame, table in ((named.frame, "prototypes.parquet"), (bare, "prototypes-without-vlm.parquet")):
        fused.embed(frame, output="out.parquet")
        by_sql = [name for (name,) in duckdb.sql(SQL.format(fused.run_dir / table)).fetchall()]
        assert by_sql == fused.classify(frame, top=1)["class_name"].to_pylist()


def test_evidence_that_says_nothing_costs_little(named, fused, plain):
    header, *rows = named.rows()
    shuffled = write_csv("shuffled.csv", [header, *([row[0], *rows[n - 5][1:]] for n, row in enumerate(rows))])
    evidence = named.train(attributes=shuffled).metrics["evidence"]
    assert evidence["both"]["zero_shot"] > evidence["names"]["zero_shot"] - 0.05 > evidence["sheet"]["zero_shot"]
    coded = write_csv("coded.csv", [[*header, "code"], *([*row, rows[n - 5][0]] for n, row in enumerate(rows))])
    evidence = named.train(attributes=coded, column={"code": "name"}).metrics["evidence"]
    assert evidence["both"]["zero_shot"] > evidence["sheet"]["zero_shot"] - 0.05 > evidence["names"]["zero_shot"]


def test_prose_speaks_where_names_do_not(named):
    rows = [
        ["class", "notes", "code"],
        *([name, name, f"X{n}"] for n, name in enumerate(named.names)),
    ]
    model = named.train(attributes=write_csv("prose.csv", rows), column={"notes": "text", "code": "name"})
    evidence = model.metrics["evidence"]
    assert evidence["sheet"] is None and evidence["both"]["zero_shot"] > evidence["names"]["zero_shot"] + 0.3


def test_without_a_sheet_names_are_evidence_and_a_new_class_may_be_a_name(named):
    model = named.train(data=named.frame[named.labels >= 8], attributes=None, split=None)
    assert model.metrics["estimated"] and model.metrics["evidence"]["names"]["zero_shot"] > 0.4
    Path("names.txt").write_text("\n".join(named.names[:8]))
    added = model.add(attributes="names.txt")
    before = named.accuracy(added, named.labels < 8, among="unseen")
    assert before > 0.5 and len(added.prototypes(unseen=True)) == 8
    np.testing.assert_allclose(
        added.embed("names.txt")["embedding"].to_pylist(), prototypes_of(added)[1][:8, :-1], atol=1e-4
    )
    again = named.train(data=named.frame[named.labels >= 8], attributes=None, split=None)
    assert named.accuracy(again, named.labels < 8, among="unseen") == pytest.approx(before, abs=0.05)


@pytest.mark.parametrize("columns", [[], ["vlm_embedding"]])
def test_added_photos_help_with_or_without_the_column(named, fused, columns):
    shutil.copytree(named.workspace, "workspace")
    first, asked = np.arange(480) % 15 < 5, (named.labels < 8) & (np.arange(480) % 15 >= 5)
    added = zsl.load().add(photos=named.frame[first & (named.labels < 8)].drop(columns=columns))

    def truths_probability(model):
        answers = model.classify(named.frame[asked], top=32, unknown=0).to_pandas().merge(named.frame, on="id")
        return answers.probability[answers.class_name == answers.label].mean()

    assert named.accuracy(added, asked) >= named.accuracy(fused, asked)
    assert truths_probability(added) > truths_probability(fused) + 0.02


@pytest.mark.parametrize("sizes", [[3, 3], [1, 1, 1, 1], [2, 2, 2], [6, 1, 1, 6, 6]], ids=str)
def test_with_few_seen_classes_it_stays_near_the_names(named, fused, sizes):
    rows = np.concatenate([15 * (8 + label) + np.arange(size) for label, size in enumerate(sizes)])
    model = named.train(data=named.frame.iloc[rows], split=None)
    answers = model.classify(named.frame[named.labels < 8], among="unseen", top=99).to_pandas()
    best = answers[answers.class_name.isin(named.unseen)].groupby("id").class_name.first()
    by_names = fused.metrics["evidence"]["names"]["zero_shot"]
    assert np.mean([id.startswith(name) for id, name in best.items()]) > by_names - 0.15


@pytest.mark.report
def test_a_sheet_alone_gives_a_model_that_photos_improve(named):
    model, place = zsl.train(attributes=named.sheet, vlm=named.vlm, prompt=PROMPT), np.arange(480) % 15
    assert model.metrics["zero_shot"]["accuracy"] is None and "accuracy is unmeasured" in model.metrics["notes"][0]
    assert "Its accuracy is unmeasured" in model.report().read_text()
    accuracies = [named.accuracy(model, place >= 5, named.frame.drop(columns="embedding"))]
    for rows in (place == 0, (place > 0) & (place < 5)):
        model = model.add(photos=named.frame[rows])
        accuracies.append(named.accuracy(model, place >= 5))
    assert 0.2 < accuracies[0] < accuracies[1] < accuracies[2]
    assert named.accuracy(zsl.train(attributes=named.sheet, prompt=PROMPT), place >= 5) == accuracies[2]
    model.embed(named.frame, output="out.parquet")
    by_sql = [name for (name,) in duckdb.sql(SQL.format(model.run_dir / "prototypes.parquet")).fetchall()]
    assert by_sql == model.classify(named.frame, top=1, explain=True, unknown=0)["class_name"].to_pylist()
    assert named.accuracy(model, place >= 5, named.frame.drop(columns="vlm_embedding")) > 0.2


def test_photos_get_a_store_for_each_model_and_the_workspace_keeps_its_choice(tmp_path, tiny_backbone, vlm):
    paints = write_paints(tmp_path)
    options = {"data": "photos", "backbone": tiny_backbone}
    assert zsl.extract(**options)["vlm_store"] is None
    counts = zsl.extract(**options, vlm=vlm)
    assert counts["extracted"] == 48 and counts["store"] != counts["vlm_store"] and zsl.extract(**options)["vlm_store"]
    model = zsl.train(**options, attributes="paints.csv", prompt="{name}, a {colour}")
    assert json.loads((model.run_dir / "run.json").read_text())["settings"]["vlm"] == str(vlm)
    assert model.classify(write_photo("ask.png", paints["Paint 3"], 0))["class_name"][0].as_py() == "Paint 3"
    write_photo("Black/0.png", (0, 0, 0), 0)
    model.add(photos="Black")
    for choice in ("none", None, vlm):
        model = zsl.train(**options, attributes="paints.csv", vlm=choice)
        assert (model.metrics["evidence"]["both"] is None) == (choice != vlm)
        assert model.classify(write_photo("ask.png", (0, 0, 0), 1))["class_name"][0].as_py() == "Black"


def test_features_without_the_middle_view_are_answered_and_learnt_from(tmp_path, tiny_backbone, vlm):
    write_paints(tmp_path)
    model = zsl.train("photos", attributes="paints.csv", vlm=vlm, backbone=tiny_backbone)
    whole = pd.read_parquet(model.run_dir / "photos.parquet")
    outputs = whole.drop(columns="middle_embedding")
    matrix = np.hstack([np.stack(outputs.embedding), np.stack(outputs.vlm_embedding)])
    of_photos = model.classify("photos", top=1).to_pandas().set_index("id").loc[whole.id]
    np.testing.assert_allclose(model.classify(whole, top=1)["probability"], of_photos.probability, atol=1e-4)
    for lacking in (outputs, matrix):
        assert model.classify(lacking, top=1)["class_name"].to_pylist() == list(of_photos.class_name)
    assert len(model.classify([outputs, write_photo("ask.png", (0, 0, 0), 0)], top=1)) == len(whole) + 1
    more = outputs[:3].assign(id=list("abc"), label="Other", embedding=list(-np.stack(outputs.embedding[:3])))
    model = model.add(photos=more)
    assert "middle_embedding" in Run(model.run_dir).record.widths
    assert set(model.classify(more, top=1, unknown=0)["class_name"].to_pylist()) == {"Other"}


def test_a_model_without_photos_takes_photos(tmp_path, tiny_backbone, vlm):
    write_paints(tmp_path)
    model = zsl.train(attributes="paints.csv", vlm=vlm, backbone=tiny_backbone)
    assert len(model.classify("photos", top=1)) == 48
    with patch("features.embed.load_models", wraps=load_models) as loaded:
        answers = (added := model.add(photos="photos")).classify("photos", top=1).to_pylist()
    assert [call.args[0].name for call in loaded.mock_calls] == [str(tiny_backbone)]
    # The first `classify` has stored the middle view, so no second model is loaded for it.
    assert loaded.call_args.args[3:] == () and MIDDLE in added._run.record.models
    assert np.mean([row["id"].startswith(row["class_name"]) for row in answers]) > 0.3


def test_names_are_never_switched_off_without_a_word(named, monkeypatch):
    monkeypatch.setattr("zsl.embedding.vlm.AUTO_VLM", str(named.vlm))

    def why_not(**changes):
        metrics = named.train(**{"vlm": None, "encoder": "eszsl"} | changes).metrics
        return None if metrics["evidence"]["both"] else next(each for each in metrics["notes"] if "Names" in each)

    assert why_not(backbone="facebook/dinov2-small") is None and "no column vlm_embedding" in why_not(data=named.table)
    named.train(vlm="none", encoder="eszsl")
    assert "last --vlm was none" in why_not()
    offers.unpack(offers.RELEASES[0], Path("released").resolve())
    for path in Path("released/workspace/runs").iterdir():
        shutil.rmtree(path)
    assert "last --vlm was none" in why_not(workspace="released/workspace")

    def unreachable(*_):
        raise TransientError("The hub does not answer.")

    monkeypatch.setattr("zsl.embedding.vlm.find_vlm", unreachable)
    with pytest.raises(TransientError, match=r'does not answer. To do without .* vlm="none"'):
        named.train(vlm="auto")


def test_cubs_published_splits_keep_their_protocol(named, monkeypatch):
    monkeypatch.setattr("zsl.embedding.vlm.AUTO_VLM", "auto")
    from zsl.data.readers import open_source
    from zsl.embedding.vlm import chosen_vlm

    named.frame.to_parquet("both.parquet")
    choices = [
        TrainOptions(data="", split=split, vlm=vlm)
        for split, vlm in (("Proposed", "auto"), ("proposed", "a/b"), ("x", None))
    ]
    assert [chosen_vlm(open_source("both.parquet"), each)[0] for each in choices] == [None, "a/b", "auto"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prompt": "a photo"}, "where the name goes"),
        ({"data": None, "attributes": None}, "There is nothing to train on"),
        ({"data": None}, "withholds photos, and there are none"),
        ({"data": None, "split": None, "vlm": "none"}, "through a vision-language model alone"),
    ],
)
def test_a_mistake_is_named(named, changes, message):
    with pytest.raises(zsl.ZslError, match=message):
        named.train(**changes)


def test_a_column_of_another_model_is_refused(named):
    with pytest.raises(zsl.ZslError, match=r"has 24 numbers per photo, and .* gives 32"):
        named.train(data=named.frame.assign(vlm_embedding=named.frame.embedding))
    with pytest.raises(zsl.ZslError, match="has no column vlm_embedding"):
        named.train(data=named.table)


def test_names_and_attributes_are_said_in_words():
    names = ["004.Groove_billed_Ani", "n02085620-Chihuahua", "BlueJay", "7-Up", "iPhone", "007", "07 Pink-Lady"]
    assert list(map(spoken, names)) == [
        "Groove billed Ani",
        "Chihuahua",
        "Blue Jay",
        "7 Up",
        "iPhone",
        "007",
        "Pink Lady",
    ]
    assert ClassText(r"a\1 {}").texts("{name} or {}, {size}")[0] == r"a\1 {} or a\1 {}, {size}"
    assert phrase(Attribute("has_wing_color::blue", "number")) == phrase(Attribute("wing color", "category", "blue"))


@pytest.mark.parametrize("shots", [[1], [2, 5]], ids=str)
def test_a_sheet_and_then_photos_give_the_model_of_train(named, shots):
    place, options = np.arange(480) % 15, {"attributes": named.sheet, "vlm": named.vlm, "prompt": PROMPT}
    model = zsl.train(**options, encoder="eszsl")
    for k in shots:
        model = model.add(photos=named.frame[place < k])
    trained = zsl.train(named.frame[place < k], **options, encoder="eszsl", workspace="trained")
    np.testing.assert_allclose(prototypes_of(model)[1], prototypes_of(trained)[1], atol=1e-3)
    assert model.metrics["zero_shot"]["interval"] and "unknown" not in " ".join(model.metrics["notes"])
    asked = named.frame[place >= k]
    assert len(asked) <= len(model.classify(asked, confidence=0.9)) < 16 * len(asked)
    assert 0 < model.classify(asked, unknown=0.2, top=1)["class_name"].to_pylist().count("unknown") < 0.4 * len(asked)


@pytest.mark.parametrize("columns", [[], ["embedding"]], ids=["both views", "one view"])
def test_each_first_photo_is_taken(named, columns):
    model = zsl.train(attributes=named.sheet, vlm=named.vlm, prompt=PROMPT, encoder="eszsl")
    before = named.accuracy(model)
    for number, row in enumerate([0, 1, 15, 30], start=1):
        model = model.add(photos=named.frame.iloc[[row]].drop(columns=columns))
        assert sum(model.prototypes()["n_photos"].to_pylist()) == number and named.accuracy(model) > before - 0.03


def test_an_unattended_training_that_lost_the_names_is_held_back(named):
    data = named.folder / "both.parquet"
    named.frame[1:].to_parquet(data)
    zsl.train(data, attributes=named.sheet, vlm=named.vlm, prompt=PROMPT, encoder="eszsl")
    named.frame.drop(columns="vlm_embedding").to_parquet(data)
    with Workspace().draft() as draft:
        fit_run(draft, TrainOptions(data=data, attributes=named.sheet, encoder="eszsl"), 0.05)
        assert "validation accuracy" in draft.record.held_back


def test_the_real_siglip_2_knows_colours_by_name(monkeypatch, tiny_backbone):
    monkeypatch.setattr("zsl.embedding.vlm.AUTO_VLM", zsl.options.AUTO_VLM)
    colours = {"red square": (220, 20, 20), "green square": (20, 170, 40), "blue square": (20, 40, 220)}
    Path("names.txt").write_text("\n".join(colours))
    try:
        model = zsl.train(attributes="names.txt", backbone=tiny_backbone)
    except TransientError:
        pytest.skip("needs SigLIP 2, and the hub does not answer")
    photos = [write_photo(f"{number}.png", colour, 0) for number, colour in enumerate(colours.values())]
    assert model.classify(photos, top=1)["class_name"].to_pylist() == list(colours)
    assert model._run.record.widths == {"vlm_embedding": 768}


def test_a_decision_on_an_added_photo_is_published_where_there_is_no_data(named):
    zsl.train(attributes=named.sheet, vlm=named.vlm, prompt=PROMPT).add(photos=named.frame[:3])
    decide_at_the_desk(f"added:{named.ids[0]}", named.names[1])
    publish_waiting(Workspace(), HardwareOptions())
    assert zsl.load().labels()["label"].to_pylist() == [named.names[1], *[named.names[0]] * 2]
