""" "None of these", and answers that are coarser than a class."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import zsl
from tests.helpers import World, cli, decisions, write_paints, write_photo
from zsl.zero_shot.cues import Anchors, Texts
from zsl.zero_shot.familiarity import ByPhotos
from zsl.zero_shot.quantiles import SHARES, Quantiles
from zsl.zero_shot.review import lookalikes


def is_unknown(model, features, **options):
    return model.classify(features, top=1, **options).to_pandas().nearest_class.notna().to_numpy()


def noise(n_row, dim=24):
    return np.random.default_rng(1).normal(size=(n_row, dim)).astype(np.float32)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("wide"), n_class=120, n_unseen=60, n_photo=10)
    return world, zsl.train(**world.options(split=world.split))


@pytest.mark.parametrize("among", ["seen", "unseen"])
def test_the_rate_is_kept_and_outsiders_are_refused_by_default(wide, among):
    world, model = wide
    known = world.draw((world.attributes[:60] if among == "unseen" else world.attributes[60:]).repeat(20, axis=0))
    assert is_unknown(model, known, among=among).mean() < 0.02
    assert 0.04 < is_unknown(model, known, among=among, unknown=0.1).mean() < 0.2
    assert is_unknown(model, noise(200), among=among).mean() > 0.95
    assert not is_unknown(model, noise(200), among=among, unknown=0).any()


def test_attributes_tell_an_unseen_class_from_one_that_the_sheet_lacks(wide):
    world, model = wide
    found = model.classify(world.draw(world.attributes[:60].repeat(10, axis=0)), among=world.names[:10], top=1)
    assert roc_auc_score(np.arange(600) < 100, found["familiarity"]) > 0.75


@pytest.mark.parametrize("seed", [95, 157])
def test_near_copies_leave_the_cues_weights_finite(seed):
    """Their cosines hardly vary, so a line search may try a weight whose exponential overflows."""
    draws = torch.rand(24, 8, 3, generator=torch.Generator().manual_seed(seed)) ** 4
    cues = 1 - draws * torch.tensor([0.2, 2, 2])
    cues[:, 0, 0] = 1 - draws[:, 0, 0] * 0.03
    by_photos, allowed = ByPhotos.fit(cues, 2, 19), torch.ones(8, dtype=torch.bool)
    assert by_photos(cues.unbind(-1), allowed).median() > 0.2
    assert by_photos((cues - 1).unbind(-1), allowed).max() < 0.005


def test_an_unknown_photo_has_one_row_with_its_nearest_class(model):
    (row,), (plain, *_) = (model.classify(noise(1), unknown=rate).to_pylist() for rate in (0.005, 0))
    assert list(plain) == ["id", "rank", "class_name", "probability", "familiarity", "nearest_class"]
    assert plain["nearest_class"] is None and row["familiarity"] < 0.005
    assert row == plain | {"class_name": "unknown", "nearest_class": plain["class_name"]}


def test_embedded_photos_keep_their_familiarity(model, shared_world):
    features = np.concatenate([shared_world.features[:5], noise(5)])
    direct, embedded = (model.classify(each, top=1).to_pandas() for each in (features, model.embed(features)))
    pd.testing.assert_frame_equal(direct, embedded, atol=1e-5)
    assert direct.nearest_class.notna().tolist() == [False] * 5 + [True] * 5


def test_figures_score_the_nearest_class_and_state_the_share_refused(model, shared_world):
    asked = pd.DataFrame(
        {"label": shared_world.names[6], "embedding": [*shared_world.draw(shared_world.attributes[[6] * 6]), *noise(2)]}
    )
    nearest = model.classify(asked, top=1, unknown=0)["class_name"].to_numpy()
    figures = model.evaluate(asked)
    assert figures["refused"]["all"] == 0.25 and figures["accuracy"] == np.mean(nearest == shared_world.names[6])
    tested = pd.read_parquet(model.run_dir / "predictions.parquet").id
    refused = is_unknown(model, shared_world.table)[np.isin(shared_world.ids, tested)]
    assert model.metrics["refused"]["all"] == pytest.approx(refused.mean())


def test_a_kept_fit_follows_added_and_rejected_photos(tmp_path, monkeypatch):
    monkeypatch.setattr("zsl.training.measuring.MAX_CLASS_CHANGE", 1)
    world = World(tmp_path, n_class=12, n_unseen=0, n_photo=40)
    strange = 20 * noise(1) + 0.1 * noise(4)
    first = zsl.train(world.table, encoder="eszsl")
    taught = first.add(photos=pd.DataFrame({"id": ["a", "b", "c"], "label": "New", "embedding": list(strange[:3])}))
    assert taught._run.record.fitted_by == first.run_id
    assert is_unknown(first, strange[3:]).all() and not is_unknown(taught, strange[3:]).any()
    assert is_unknown(taught.add(labels=decisions({f"added:{id}": "reject" for id in "abc"})), strange[3:]).all()


def test_the_inbox_answers_unknown_and_the_review_asks_about_it_first(tmp_path, tiny_backbone):
    paints = write_paints(tmp_path, n_class=4, n_photo=8, n_unseen=0)
    model = zsl.train("photos", backbone=tiny_backbone)
    write_photo("inbox/known.png", paints["Paint 1"], 99)
    for name, colour in {"a": 0, "b": 255, "c": 0, "d": 255, "e": 0}.items():
        write_photo(f"inbox/{name}.png", [colour, 0, colour], ord(name))
    zsl.inbox("inbox")
    answers = pd.read_parquet("workspace/predictions").query("rank == 1").set_index("id").class_name
    assert answers.pop("known.png") == "Paint 1" and set(answers) == {"unknown"}
    rows = model.review().to_pandas()[:5]
    assert set(rows.reason) == {"unknown"} and rows.suggested.isna().all()
    assert [set(rows.id[:3]), set(rows.id[3:])] == [{"a.png", "c.png", "e.png"}, {"b.png", "d.png"}]
    assert zsl.inbox(unknown=0)["classified"] == 6 and "unknown" not in set(
        pd.read_parquet("workspace/predictions").class_name
    )


def test_the_estimator_gives_the_familiarity_of_classify(world):
    estimator = zsl.ZeroShotClassifier(world.sheet).fit(world.features[150:], np.array(world.names)[world.labels[150:]])
    asked, model = (
        np.concatenate([world.features[:9], noise(3)]),
        zsl.train(**world.options(data=world.write_table("seen.parquet", slice(150, None)))),
    )
    np.testing.assert_allclose(estimator.familiarity(asked), model.classify(asked, top=1)["familiarity"], atol=1e-4)


def test_the_cues_are_their_naive_versions():
    torch.manual_seed(0)
    kept, asked, labels = torch.randn(9, 5), torch.randn(4, 5), torch.tensor([3, 0, 3, -1, 0, 3, 5, 0, 3])
    groups, own = torch.arange(9) % 3, torch.tensor([0, 1, 2, 7])
    (found,) = Anchors.of({"view": kept}, labels, groups).nearest({"view": asked}, own)
    cosine = torch.nn.CosineSimilarity(0)
    naive = [
        [max([-np.inf, *(cosine(x, each) for each in kept[(labels == k) & (groups != group)])]) for k in (0, 3, 5)]
        for x, group in zip(asked, own, strict=True)
    ]
    torch.testing.assert_close(found, torch.tensor(naive), atol=1e-3, rtol=0)
    unit = torch.nn.functional.normalize
    texts, views = Texts(unit(torch.randn(3, 5)), unit(torch.randn(6, 5))), {"vlm_embedding": asked}
    centre = unit(texts.names.mean(0), dim=0)
    naive = [
        [cosine(x, name + centre / 2) - max(cosine(x, each) for each in texts.everyday) / 2 for name in texts.names]
        for x in asked
    ]
    torch.testing.assert_close(texts.leads(views, texts.cosines(views)), torch.tensor(naive))


@given(st.lists(st.floats(-5, 5, width=32), min_size=2, max_size=60))
def test_a_share_rises_with_the_score_and_never_understates_the_count(scores):
    scores = torch.tensor(scores, dtype=torch.float64)
    quantiles = Quantiles.of(scores, len(scores), 0.1)
    shares = quantiles(torch.linspace(-50, 50, 500, dtype=torch.float64))
    assert (shares.diff() >= 0).all() and shares.min() >= 0 and shares.max() == pytest.approx(1)
    assert (quantiles(scores.quantile(torch.tensor(SHARES))) >= torch.tensor(SHARES) - 1e-9).all()


def test_lookalikes_come_together_and_the_largest_group_first():
    kinds = torch.tensor([0, 1, 2, 1, 1, 0])
    order, groups = lookalikes([torch.eye(8)[kinds] + 0.01 * torch.rand(6, 8)])
    assert kinds[order].tolist() == [1, 1, 1, 0, 0, 2] and groups.tolist() == [1, 1, 1, 2, 2, 3]


@pytest.fixture(scope="module")
def aisles(tmp_path_factory):
    """Lookalikes share an aisle. One class has none, and the makers say nothing."""
    world = World(tmp_path_factory.mktemp("aisles"), n_class=20, n_unseen=0, n_photo=12)
    world.attributes = world.attributes[:4].repeat(5, axis=0) + world.chance.normal(0, 6, (20, 6))
    world.features = world.draw(world.attributes[world.labels])
    sheet = pd.DataFrame(world.attributes, world.names, world.columns)
    sheet = sheet.assign(Aisle=np.repeat(["Dairy", "Fruit & Veg", "Tins", "Toys"], 5), maker=list("ABCDE") * 4)
    sheet.loc["Class 0001", "Aisle"], sheet.loc["Class 0019", "Aisle"] = "dairy ", None
    model = zsl.train(world.write_table("aisles.parquet"), attributes=sheet, workspace=world.workspace)
    aisle = sheet.Aisle.replace("dairy ", "Dairy").fillna("Class 0019")
    asked = world.draw(world.attributes.repeat(3, axis=0))
    classes = model.classify(asked, top=20, unknown=0).to_pandas()
    return model, asked, classes, classes.groupby(["id", classes.class_name.map(aisle)]).probability.sum(), aisle


def test_by_sums_the_probabilities_over_a_column(aisles):
    model, asked, _, sums, _ = aisles
    found = model.classify(asked, by="aisle", top=99, unknown=0).to_pandas()
    assert found.set_index(["id", "class_name"]).probability.to_dict() == pytest.approx(sums.to_dict(), abs=1e-5)
    assert (found.groupby("id").probability.diff().dropna() <= 0).all()


@pytest.mark.parametrize("sure", [0.5, 0.8])
def test_fall_back_names_the_class_where_it_is_sure_and_its_group_otherwise(aisles, sure):
    model, asked, classes, sums, aisle = aisles
    found = model.classify(asked, fall_back="AISLE", sure=sure, unknown=0).to_pandas().query("rank == 1")
    assert set(found.level) == {"class", "Aisle"}
    for row, best in zip(found.itertuples(), classes.query("rank == 1").itertuples(), strict=True):
        name = best.class_name if best.probability >= sure else aisle[best.class_name]
        assert (row.class_name, row.level) == (name, "class" if name == best.class_name else "Aisle")
        assert row.probability == pytest.approx(
            best.probability if name == best.class_name else sums[row.id, name], abs=1e-5
        )


def test_an_added_row_has_its_group_too(aisles):
    model, asked, *_ = aisles
    grown = zsl.load(model.export("copy")).add(
        attributes=pd.DataFrame({"Aisle": ["Pet Food"], "trait a": [5]}, ["Kibble"])
    )
    assert "Pet Food" in grown.classify(asked[:1], by="Aisle", top=99, unknown=0)["class_name"].to_pylist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "aisel"}, 'no column "aisel" of categories. Did you mean "Aisle"'),
        ({"fall_back": "trait a"}, "A column of numbers needs"),
        ({"by": "Aisle", "confidence": 0.9}, "Leave one of them out"),
    ],
)
def test_a_level_that_cannot_be_had_is_named(aisles, options, message):
    with pytest.raises(zsl.ZslError, match=message):
        aisles[0].classify(aisles[1], **options)


def test_the_report_has_the_levels_and_no_zero_shot_headline_without_unseen_classes(aisles):
    page = aisles[0].report().read_text()
    levels = page.partition('id="levels"')[2].partition("</table>")[0]
    assert "Aisle" in levels and "maker" not in levels
    assert "Zero-shot, among" not in page and "Accuracy on new photos" in page and "Answered &#34;unknown" in page
    assert (
        "Zero-shot, among" not in cli("evaluate", "--episodes", 2, "--workspace", aisles[0].run_dir.parents[1]).stdout
    )


def test_a_class_with_two_photos_gets_no_verdict(world):
    rows = (np.arange(750) % 25 < 2) | (world.labels > 0)
    page = Path(zsl.train(world.write_table("two.parquet", rows)).report()).read_text()
    row = page.partition("<tr><td>Class 0000</td>")[2].partition("</tr>")[0]
    assert "too few photos" in row and "%" not in row


def test_one_photo_of_a_new_class_lets_no_outsider_in():
    centres = noise(11, 64)
    features = centres.repeat(12, axis=0) + 0.5 * np.random.default_rng(2).normal(size=(132, 64))
    table = pd.DataFrame({"label": np.arange(132) // 12, "embedding": list(features)})
    model = zsl.train(table[:120]).add(photos=table[120:121])
    assert is_unknown(model, noise(300, 64)[11:]).mean() > 0.95 and not is_unknown(model, features[121:]).any()
