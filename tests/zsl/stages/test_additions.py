"""The record of additions: each way in which they were lost, and decisions."""

import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import zsl
from tests.compatibility import offers
from tests.helpers import (
    Small,
    cli,
    cli_json,
    counts,
    decisions,
    prototypes_of,
    write_csv,
    write_paints,
    write_photo,
    write_tiny_backbone,
    write_tiny_vlm,
)
from zsl.heads import head_named
from zsl.options import TrainOptions
from zsl.stages.train import fit_run
from zsl.storage.workspace import Workspace
from zsl.training.publishing import finish
from zsl.training.scoring import score_run


@pytest.fixture(autouse=True)
def few_folds(monkeypatch):
    monkeypatch.setattr("zsl.zero_shot.folds.WANTED_HELD_OUT", 1)


@pytest.fixture
def small(tmp_path):
    return Small(tmp_path)


def test_additions_are_listed_taken_back_and_restored(small):
    small.train().add(photos=small.photos("One"))
    cli_json("add", "--attributes", write_csv("two.csv", [small.rows()[0], ["Two", *range(6)]]))
    first, second = cli_json("additions")["additions"]
    assert [(each["classes"], each["n_photos"], each["n_rows"]) for each in (first, second)] == [
        (["One"], 3, 0),
        (["Two"], 0, 1),
    ]
    assert cli_json("add", "--undo", first["id"])["added"] == ["Two"]
    assert [each["state"] for each in zsl.additions()] == ["undone", "published"] and "two.csv" in cli(
        "additions"
    ).stdout
    model = small.train()
    assert "One" not in counts(model)
    for options, message in (({"undo": first["id"]}, "taken back already"), ({"undo": "../x"}, "has no addition")):
        with pytest.raises(zsl.ZslError, match=message):
            model.add(**options)
    assert counts(model.add(restore=first["id"]))["One"] == 3


def test_they_outlive_a_training_on_part_of_the_data_and_the_pruning_of_their_runs(small):
    small.train().add(photos=small.photos("Class 0007")).add(photos=small.photos("New"))
    part = small.train(data=small.write_table("part.parquet", small.labels < 3), attributes=None)
    assert counts(part)["New"] == 3
    zsl.prune(keep=1)
    assert {"New": 3, "Class 0007": 9}.items() <= counts(small.train()).items()


def test_they_outlive_the_promotion_of_a_run_that_was_held_back(small):
    model = small.train()
    with Workspace().draft() as draft:
        fit_run(draft, TrainOptions(**small.options(encoder="eszsl")), -1)
        score_run(draft, "cpu")
        assert finish(draft).record.held_back
    model.add(photos=small.photos("New"))
    for _ in range(2):
        assert counts(zsl.promote(draft.id))["New"] == counts(zsl.load())["New"] == 3
    assert counts(small.train())["New"] == 3


def test_promoting_the_run_before_an_addition_still_takes_it_back(small, caplog):
    model = small.train()
    added = model.add(photos=small.photos("New"))
    assert zsl.promote(model.run_id).run_id == model.run_id and f"--restore {added.run_id}" in caplog.text
    assert zsl.additions()[0]["state"] == "undone"
    assert zsl.promote(added.run_id).run_id == added.run_id and "New" in counts(small.train())


def test_photos_that_are_alike_are_not_taken_for_one(small):
    model = small.train(data=small.write_table("table.parquet", features=small.features + 1000))
    for _ in range(2):
        model = model.add(photos=small.photos("Class 0000", offset=1000))
    assert counts(model)["Class 0000"] == 12
    assert counts(small.train())["Class 0000"] == 12


def test_an_added_row_takes_the_unit_of_the_sheet_or_stops_the_training(small):
    def sheet(unit, scale, extra=()):
        rows = [[name, f"{a * scale:.4f} {unit}", b] for name, a, b, *_ in [*small.rows()[1:], *extra]]
        return write_csv(small.sheet, [["class", "length", "cover"], *rows])

    small.train(attributes=sheet("mm", 1)).add(attributes=write_csv("new.csv", [["class", "length"], ["New", "50 mm"]]))
    table = pd.read_parquet(small.train(attributes=sheet("cm", 0.1)).run_dir / "attributes.parquet")
    assert table.set_index("class_name")["length"]["New"] == 5
    with pytest.raises(zsl.ZslError, match='"New" has "length" in mm, and the sheet now has it in no unit'):
        small.train(attributes=sheet("", 1))
    assert "New" in counts(small.train(attributes=sheet("", 1, [["New", 50, 1]])))


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-300] + bytes(300))])
def test_a_lost_entry_stops_the_training_until_it_is_given_up(small, harm):
    id = small.train().add(photos=small.photos("New")).run_id
    harm(next(Path("workspace/additions").glob("*/*.safetensors")))
    with pytest.raises(zsl.ZslError, match=f"zsl add --undo {id}"):
        small.train()
    zsl.load().add(undo=id)
    assert "New" not in counts(small.train())


def test_an_addition_that_was_cut_off_is_not_recorded_and_can_be_made_again(small):
    model, photos = small.train(), small.photos("New")
    with patch("zsl.storage.run.Run.seal", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        model.add(photos=photos)
    assert [each["state"] for each in zsl.additions()] == []
    assert counts(model.add(photos=photos))["New"] == 3
    assert [each["state"] for each in zsl.additions()] == ["published"]


def test_a_released_workspace_keeps_its_additions_in_the_record(tmp_path):
    offers.unpack(offers.RELEASES[0], tmp_path)
    _, lilac, both, _ = (run["run_id"] for run in zsl.runs())
    assert [(each["id"], each["classes"]) for each in zsl.additions()] == [(both, ["Lilac", "Black"])]
    assert zsl.promote(lilac).run_id == lilac
    zsl.prune(keep=1)
    assert {"Lilac", "Black"} & counts(zsl.load().add(photos="later")).keys() == {"Lilac"}
    shutil.rmtree("Black")
    zsl.load().add(restore=both)
    assert counts(zsl.train("photos", attributes="paints.csv", backbone=write_tiny_backbone("other")))["Black"] == 2


@pytest.mark.parametrize("data", ["photos", None])
def test_decisions_reach_every_table_of_a_run_with_a_vision_language_model(tmp_path, tiny_backbone, data):
    paints = write_paints(tmp_path, n_class=4, n_photo=3, n_unseen=0)
    options = {"attributes": "paints.csv", "backbone": tiny_backbone, "vlm": write_tiny_vlm("vlm"), "encoder": "eszsl"}
    zsl.train(data, **options)
    write_photo("inbox/a.png", paints["Paint 3"], 9)
    zsl.inbox("inbox")
    table = decisions({"a.png": "Paint 3"} | ({"Paint 0/0.png": "Paint 1"} if data else {}))
    for model in (zsl.load().add(labels=table), zsl.train(data, **options)):
        tables = [pd.read_parquet(file)["n_photos"].tolist() for file in model.run_dir.glob("prototypes*")]
        assert tables == ([[2, 4, 3, 4]] * 2 if data else [[0, 0, 0, 1]])


def test_a_workspace_in_the_photo_folder_is_no_class(tmp_path, tiny_backbone):
    write_paints(tmp_path, n_class=3, n_photo=2, n_unseen=0)
    options = {"data": "photos", "workspace": "photos/workspace", "backbone": tiny_backbone}
    zsl.train(**options).add(photos=write_photo("Black/0.png", (0, 0, 0), 0))
    assert list(counts(zsl.train(**options))) == ["Black", "Paint 0", "Paint 1", "Paint 2"]


def test_decisions_count_at_once_as_if_trained_on_and_can_be_undone_after_a_training(small):
    model, (moved, rejected, right) = small.train(), small.ids[:3]
    table = decisions({moved: "class_0001", rejected: "Reject", right: "Class 0000", small.ids[3]: None})
    decided = model.add(labels=table)
    expected = counts(model) | {"Class 0000": 4, "Class 0001": 7}
    assert counts(decided) == expected
    with pytest.raises(zsl.ZslError, match="has all of this already"):
        decided.add(labels=table)

    assert {moved, rejected, right}.intersection(decided.review()["id"].to_pylist()) == {moved}  # which looks wrong
    retrained = small.train()
    small.labels[0] = 1
    mended = small.train(data=small.write_table("mended.parquet", np.arange(48) != 1), workspace="other")
    for each in (decided, retrained):
        np.testing.assert_allclose(prototypes_of(each)[1], prototypes_of(mended)[1], atol=1e-4)
    assert counts(retrained.add(undo=decided.run_id)) == counts(model) == counts(small.train())


def test_a_learned_head_knows_a_class_by_the_photos_that_were_moved_there(small, monkeypatch):
    monkeypatch.setattr(
        "zsl.answering.learned_heads.train_head", lambda name, *_: head_named(name, small.features.shape[1])
    )
    model = small.train(data=small.write_table("table.parquet", slice(42)))
    model = model.add(labels=decisions(dict.fromkeys(small.ids[:6], "Class 0007")))
    answers = model.classify(small.table, head="matching", top=9)["class_name"].to_pylist()
    assert set(answers) == set(small.names[1:])


def test_decisions_on_added_photos_and_into_added_classes(small):
    model = small.train().add(photos=small.photos("New"))
    model = model.add(labels=decisions({"added:New-0": "reject", "added:New-1": "Class 0001", small.ids[0]: "New"}))
    for found in (counts(model), counts(small.train())):
        assert (found["New"], found["Class 0000"], found["Class 0001"]) == (2, 5, 7)
    found = counts(zsl.load().add(labels=decisions({"added:New-0": "New", small.ids[0]: "Class 0000"})))
    assert (found["New"], found["Class 0000"]) == (2, 6)


def test_a_decision_lapses_when_its_id_goes_to_another_photo(small, caplog):
    small.train().add(labels=decisions({small.ids[0]: "reject"}))
    small.features[0] += 1
    assert counts(small.train(data=small.write_table("table.parquet")))["Class 0000"] == 6 and "lapse" in caplog.text


def test_the_inbox_gives_photos_though_its_names_are_used_again(tmp_path, tiny_backbone):
    paints = write_paints(tmp_path, n_class=5, n_photo=3, n_unseen=1)
    options = {"data": "photos", "attributes": "paints.csv", "encoder": "eszsl"}
    zsl.train(**options, backbone=tiny_backbone)
    for turn in range(2):
        for name in ("=a", "b"):
            write_photo(f"inbox/{name}.png", paints["Paint 4"], [turn, len(name)])
        zsl.inbox("inbox")
        cli_json("review", "--output", "review.csv", "--reason", "uncertain")
        table = pd.read_csv("review.csv").sort_values("id").assign(label=["Paint 4", "reject"])
        assert counts(zsl.load().add(labels=table))["Paint 4"] == turn + 1
        assert "uncertain" not in zsl.load().review()["reason"].to_pylist()
    zsl.load().add(labels=decisions({"Paint 0/0.png": "reject"}))
    shutil.rmtree("inbox")
    Path("photos/Paint 0").rename("photos/Zero")
    Path("paints.csv").write_text(Path("paints.csv").read_text().replace("Paint 0", "Zero"))
    shutil.copy(next(Path("workspace/additions/.photos").iterdir()), write_photo("photos/Paint 4/x.png", (0, 0, 0), 0))
    found = counts(zsl.train(**options, backbone=write_tiny_backbone("other", seed=1)))
    assert (found["Paint 4"], found["Zero"]) == (2, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\nnone.jpg,reject", 'row 2: run .* knows no photo "none.jpg"'),
        ("Review\n\nLabel;ID\nClas 0009;{id}", 'row 4: no class is named "Clas 0009". Did you mean'),
        ("id,label\n{id},reject\n{id},Class 0009", 'row 3: .* and "reject" in .* row 2. Keep one'),
        ("id,label\n,reject", "row 2: .* has no id"),
        ("id,label\n{id},", "holds no decision"),
        ("id,suggested\n{id},reject", 'has no columns "id" and "label"'),
    ],
)
def test_a_faulty_table_decides_nothing(model, text, message):
    Path("labels.csv").write_text(text.format(id=model.review()["id"][0]))
    with pytest.raises(zsl.ZslError, match=message):
        model.add(labels="labels.csv")
    assert zsl.additions(model.run_dir.parents[1]) == []
