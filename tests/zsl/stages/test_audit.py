"""The audit, and what the review and the inbox do with `--accept` and with people's labels."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.stats import binomtest

import zsl
from tests.helpers import World, cli, decisions, standing_in_for_the_inbox, write_paints, write_photo
from zsl.data.photo_set import EVENT, PhotoSet


class Survey:
    """A model of three photos of each class, and an inbox whose stored vectors are drawn here."""

    def __init__(self):
        self.world = world = World(".", n_class=6, n_photo=3, dim=64, blur=5)
        labels = np.arange(900) % 6
        self.features, ids = world.draw(world.attributes[labels]), list(map(str, range(900)))
        self.truth = dict(zip(ids, np.array(world.names)[labels].tolist(), strict=True))
        self.photos = PhotoSet.of(ids, {"embedding": self.features}).keyed()
        self.first = zsl.train(world.table)

    def answer(self, rows, **changes):
        return zsl.load().add(labels=decisions({id: self.truth[id] for id in rows["id"].to_pylist()} | changes))

    def is_right(self, model, **options):
        rows = model.classify(self.features, top=1, unknown=0, **options).to_pandas().set_index("id")
        return rows.assign(is_right=rows.class_name == list(self.truth.values()))


@pytest.fixture
def survey():
    survey = Survey()
    with standing_in_for_the_inbox(lambda: survey.photos):
        yield survey


def test_an_audit_measures_the_run_that_drew_it_and_the_one_that_learns_from_it(survey):
    rows = survey.first.review(reason="audit")
    assert set(rows["reason"].to_pylist()) == {"audit"} and len(set(rows["id"].to_pylist())) == 100
    assert survey.first.review(reason="audit") == rows and rows["id"].to_pylist() != sorted(rows["id"].to_pylist())
    second, before = survey.answer(rows), survey.is_right(survey.first).is_right
    n_right, earlier = int(before[rows["id"].to_pylist()].sum()), second.metrics["earlier_audit"]
    assert earlier["value"] == n_right / 100 and earlier["run_id"] == survey.first.run_id
    assert earlier["interval"] == pytest.approx(list(binomtest(n_right, 100).proportion_ci()))
    assert [run["headline"] for run in zsl.runs()] == [earlier, headline := second.metrics["headline"]]
    after = survey.is_right(second).is_right
    is_asked = after.index.isin(rows["id"].to_pylist())
    assert headline["source"] == "audit" and headline["interval"][0] < after[~is_asked].mean() < headline["interval"][1]
    assert headline["value"] < after[is_asked].mean() - 0.05  # which the photos that it has learnt from would give
    assert sum(second.prototypes()["n_photos"].to_pylist()) == 118


def test_skipped_photos_widen_the_interval_and_stray_answers_do_not_end_the_sample(survey):
    rows = survey.first.review(reason="audit")
    ids = rows["id"].to_pylist()
    second = survey.answer(rows.take([*range(20), *range(21, 40), 90]))
    n_right, earlier = (
        int(survey.is_right(survey.first).is_right[ids[:20] + ids[21:40]].sum()),
        second.metrics["earlier_audit"],
    )
    low, high = binomtest(n_right, 40).proportion_ci().low, binomtest(n_right + 1, 40).proportion_ci().high
    assert earlier["n_photos"] == 39 and earlier["interval"] == pytest.approx([low, high])
    assert second.review(reason="audit")["id"].to_pylist() == ids[40:90] + ids[91:]


def test_chosen_labels_prove_nothing_and_an_audit_does(survey):
    easy = survey.is_right(survey.first).query("is_right")[:250]  # as if confirmed in the grid
    second = zsl.load().add(labels=decisions(easy.class_name.to_dict()))
    assert second.acceptance(0.9)["threshold"] is None and "no fair sample" in " ".join(second.metrics["notes"])
    rows = second.review(reason="audit", accept=0.98, top=50)
    open_ones = survey.is_right(second).drop(easy.index)
    assert min(rows["probability"].to_pylist()) > open_ones.probability.quantile(0.1)
    third = survey.answer(rows := second.review(reason="audit", accept=0.9))
    assert third.acceptance(0.9)["source"] == "audit" and third.metrics["accept"] == third.acceptance(0.9)
    new = survey.is_right(third, accept=0.9).drop([*easy.index, *rows["id"].to_pylist()])
    assert new.accepted.mean() > 0.3 and new.is_right[new.accepted].mean() > 0.9
    review = third.review(accept=0.9).to_pandas()
    assert review.accepted.is_monotonic_increasing and set(review.id[review.accepted]) == set(new.index[new.accepted])


def test_an_event_is_drawn_once(survey):
    survey.photos = survey.photos.knowing({EVENT: [str(row % 60) for row in range(900)]})
    assert sorted(map(int, survey.first.review(reason="audit")["event"].to_pylist())) == list(range(60))


def test_a_damaged_audit_stops_no_training(survey, caplog):
    rows = survey.first.review(reason="audit", top=10)
    (file,) = Path("workspace/audits").iterdir()
    assert json.loads(file.read_bytes())["format_version"] == 1
    file.write_text('{"format_version": 1, "members": 3}')
    assert survey.answer(rows).metrics["audit"] is None and f"{file.name} is damaged" in caplog.text


def test_a_wrong_answer_returns_to_the_review_until_it_is_confirmed(survey):
    sure = survey.is_right(survey.first).query("is_right").sort_values("probability").index[-60:]
    wrong = next(name for name in survey.world.names if name != survey.truth[sure[-1]])
    second = zsl.load().add(labels=decisions({id: survey.truth[id] for id in sure} | {sure[-1]: wrong}))
    (row,) = [row for row in second.review()[:5].to_pylist() if row["id"] == f"added:{sure[-1]}"]
    assert (row["reason"], row["label"], row["suggested"]) == ("label", wrong, survey.truth[sure[-1]])
    table = second.review().to_pandas().query("key == @row['key']")
    assert row["key"] not in second.add(labels=table).review()["key"].to_pylist()
    with pytest.raises(zsl.ZslError, match="has all of this already"):
        zsl.load().add(labels=table)


def test_after_add_the_inbox_has_the_new_answers_and_marks_the_labels(tiny_backbone):
    paints = write_paints(".", n_class=4, n_unseen=0)
    for number in range(4):
        write_photo(f"inbox/{number}.png", paints["Paint 0"], 50 + number)
    model = zsl.train("photos", backbone=tiny_backbone)
    with pytest.raises(zsl.ZslError, match="An audit draws from the inbox"):
        model.review(reason="audit")
    assert "4 still need a person" in cli("inbox", "inbox", "--top", 2, "--accept", 0.95).stdout

    def predictions():
        return pq.read_table("workspace/predictions/inbox.parquet").to_pandas().sort_values(["id", "rank"])

    added = model.add(labels=decisions({"0.png": "Paint 3", "1.png": "reject"}))
    rows = predictions()
    assert set(rows.run_id) == {added.run_id} and list(rows.id) == [f"{number}.png" for number in (0, 1, 2, 2, 3, 3)]
    assert list(rows.class_name[:2]) == ["Paint 3", "rejected"]
    assert list(rows.checked) == list(rows.accepted) == [True] * 2 + [False] * 4
    assert zsl.inbox(top=2, accept=0.95)["classified"] == 0 and predictions().equals(rows)
    added.add(undo=added.run_id)
    assert not predictions().checked.any() and len(predictions()) == 8
