"""One fit: `add` gives what `train` would, and labels stay with their photos and their classes."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import zsl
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
    write_tiny_vlm,
)
from zsl.stages.demo import with_demo
from zsl.storage.workspace import Workspace


@pytest.fixture(autouse=True)
def few_folds(monkeypatch):
    monkeypatch.setattr("zsl.zero_shot.folds.WANTED_HELD_OUT", 1)


@pytest.fixture
def small(tmp_path):
    return Small(tmp_path)


@pytest.fixture
def paints(tmp_path, tiny_backbone):
    """A model of four paints' photos, and a function that draws another photo of one."""
    colours = write_paints(tmp_path, n_class=4, n_photo=3, n_unseen=0)
    model = zsl.train("photos", backbone=tiny_backbone)
    return model, lambda path, paint, seed: write_photo(path, colours[paint], [99, seed])


def labels(model=None):
    return {row["id"]: row["label"] for row in (model or zsl.load()).labels().to_pylist()}


def rewrite(small):
    small.write_table("table.parquet")
    write_csv(small.sheet, small.rows())


def test_a_run_whose_data_is_gone_learns_as_train_would(small):
    first = np.arange(48) % 6 < 3
    model = small.train(data=small.write_table("first.parquet", first))
    (small.folder / "first.parquet").unlink()
    expected = small.train(workspace="whole")
    for each in (model.add(photos=small.write_table("rest.parquet", ~first)), zsl.train()):
        np.testing.assert_allclose(prototypes_of(each)[1], prototypes_of(expected)[1], atol=1e-4)
        assert each.metrics["generalized"]["seen"] == pytest.approx(expected.metrics["generalized"]["seen"])
    with pytest.raises(zsl.ZslError, match="`split` needs the DATA"):
        zsl.train(split=small.split)


def test_a_few_more_labels_keep_the_fit_and_cost_little(world):
    def size():
        return sum({(each := path.stat()).st_ino: each.st_size for path in Path("workspace").rglob("*")}.values())

    trained = model = zsl.train(**world.options(data=world.write_table("most.parquet", slice(720)), encoder="eszsl"))
    sizes = []
    for row in range(720, 726):
        model = model.add(photos=world.write_table("one.parquet", [row]))
        sizes.append(size())
    assert model._run.record.fitted_by == trained.run_id and counts(model)["Class 0029"] == 1
    assert len(zsl.runs()) == 4 and zsl.runs()[0]["run_id"] == trained.run_id and sizes[-1] - sizes[-2] < 3000
    model = model.add(photos=world.write_table("rest.parquet", slice(726, None)))
    assert model._run.record.fitted_by == model.run_id


def test_a_bare_training_reads_data_again_with_the_same_settings(small):
    small.train(seed=3, data=small.write_table("table.parquet", slice(47))).add(photos=small.photos("New"))
    rewrite(small)
    model = zsl.load(run=cli_json("train", "--encoder", "kernel")["run_id"])
    assert (counts(model)["Class 0007"], counts(model)["New"]) == (6, 3)
    assert (model._run.record.settings["seed"], model._run.record.encoder) == (3, "kernel")
    for model in (zsl.load(run=cli_json("train", "--seed", 0)["run_id"]), zsl.train(encoder="weighted")):
        assert model._run.record.settings["seed"] == 0
    assert model._run.record.encoder == "weighted"


def test_an_older_model_adds_to_the_newest_training(small):
    older = small.train(data=small.write_table("part.parquet", slice(42)))
    newer = small.train()
    added = older.add(photos=small.photos("New"))
    assert added._run.record.training == newer.run_id and counts(added)["Class 0007"] == 6


def test_an_addition_that_races_with_a_training_lands_on_it(small):
    older, photos = small.train(data=small.write_table("part.parquet", slice(42))), small.photos("New")
    with ThreadPoolExecutor(1) as pool:
        added = []
        with patch("zsl.stages.train.score_run", lambda *_: added.append(pool.submit(older.add, photos=photos))):
            newer = small.train()
        assert added[0].result()._run.record.training == newer.run_id
    assert (counts(zsl.load())["Class 0007"], counts(zsl.load())["New"]) == (6, 3)


def test_a_class_is_renamed_and_merged_though_data_keeps_its_names(small):
    small.train().add(photos=small.photos("Class 0000", "New"))
    cli_json("rename", "class_0000", "Zero")
    model = zsl.load().rename("New", "Class 0001").rename("Class 0002", "class 0003")
    for each in (model, zsl.train()):
        assert len(counts(each)) == 7 and {"Zero": 9, "Class 0001": 9, "Class 0003": 12}.items() <= counts(each).items()
    sheet = pd.read_parquet(model.run_dir / "attributes.parquet").set_index("class_name")
    assert np.array_equal(sheet.loc[["Zero", "Class 0003"]], small.attributes[[0, 3]])
    with pytest.raises(zsl.ZslError, match='"Class 0000" is the earlier name of "Zero"'):
        model.add(photos=small.photos("Class 0000"))
    with pytest.raises(zsl.ZslError, match=r'No class is named "Zeor". Did you mean "Zero"'):
        model.rename("Zeor", "Nought")


def test_data_may_follow_a_swap_that_was_made_by_renaming(small):
    model = small.train().add(photos=small.photos("Class 0000"))
    expected = labels(model.rename("Class 0000", "X").rename("Class 0001", "Class 0000").rename("X", "Class 0001"))
    small.names[:2] = small.names[1::-1]
    rewrite(small)
    assert labels(zsl.train()) == labels(zsl.train()) == expected and expected["added:Class 0000-0"] == "Class 0001"


@pytest.mark.parametrize("names", [["A", "B"], ["Class 0001", "Class 0000"], list("ABCDEFGH")], ids=str)
def test_labels_follow_the_photos_of_a_class_to_its_new_name(small, names):
    before = small.train().add(photos=small.photos("Class 0000"), labels=decisions({small.ids[0]: "Class 0001"}))
    small.names[: len(names)] = names
    rewrite(small)
    found = labels(small.train())
    assert (found["added:Class 0000-0"], found[small.ids[0]], len(set(found.values()))) == (*names[:2], 8)
    assert labels(zsl.promote(before.run_id)) == labels(before)


def test_labels_stay_with_their_name_when_two_rows_are_swapped(small):
    small.write_table("table.parquet", small.labels > 1)
    small.train().add(photos=small.photos("Class 0000"))
    small.attributes[:2] = small.attributes[1::-1]
    write_csv(small.sheet, small.rows())
    assert [counts(small.train())[name] for name in small.names[:2]] == [3, 0]


def test_a_new_name_that_no_photo_vouches_for_is_not_guessed(small, caplog):
    small.write_table("table.parquet", small.labels > 0)
    small.train().add(photos=small.photos("Class 0000"))
    small.names[0] = "Nought"
    write_csv(small.sheet, small.rows())
    assert counts(model := small.train())["Nought"] == 0 and "zsl rename 'Class 0000' Nought" in caplog.text
    assert counts(model.rename("Class 0000", "Nought")) == dict.fromkeys(small.names, 6) | {"Nought": 3}


def test_other_classes_take_a_workspace_over_only_while_it_has_no_labels(small, tmp_path):
    other = Small(tmp_path / "other", names=list("ABCDEFGH"), blur=2)
    first = other.train()
    published = small.train().add(photos=small.photos("New"))
    with pytest.raises(zsl.ZslError, match=r"holds labels for other classes .* `workspace` of its own"):
        other.train()
    with pytest.raises(zsl.ZslError, match="is of other classes than the published run"):
        first.add(photos=other.photos("A"))
    assert zsl.load().run_id == published.run_id
    assert "New" not in counts(zsl.promote(first.run_id)) and counts(small.train())["New"] == 3


def test_the_demo_keeps_away_from_a_real_model(small):
    with patch("zsl.stages.demo.PHOTOS_PER_CLASS", 0):
        assert with_demo({})["workspace"] == str(Workspace().path)
        small.train()
        assert with_demo({})["workspace"] == str(Workspace().demo / "workspace")


def test_a_lapsed_decision_is_reviewed_and_made_again(small, caplog):
    small.train().add(labels=decisions({small.ids[0]: "Class 0001"}))
    small.labels[0] = 2
    model = small.train(data=small.write_table("table.parquet"))
    assert labels()[small.ids[0]] == "Class 0002" and "lapse" in caplog.text
    assert small.ids[0] in model.review()["id"].to_pylist()
    assert labels(model.add(labels=decisions({small.ids[0]: "Class 0001"})))[small.ids[0]] == "Class 0001"


@pytest.mark.parametrize("dropped", [[], ["was", "key", "run_id"]], ids=["as written", "without keys"])
def test_an_old_review_undoes_no_newer_correction(small, dropped):
    model, (first, second, third) = small.train(), small.ids[:3]
    model.review(output="review.csv")
    table = pd.read_csv("review.csv").drop(columns=dropped).set_index("id", drop=False).reset_index(drop=True)
    table.loc[table.id == first, "label"] = "Class 0001"
    model.add(labels=table).add(labels=decisions({first: "Class 0002", second: "Class 0003"}))
    with pytest.raises(zsl.ZslError, match="has all of this already"):
        model.add(labels=table)
    table.loc[table.id == third, "label"] = "Class 0004"
    assert [labels(model.add(labels=table))[first], labels()[second], labels()[third]] == small.names[2:5]


def test_a_folder_that_is_added_again_undoes_no_correction(small):
    model = small.train().add(photos=(photos := small.photos("Class 0000")))
    with pytest.raises(zsl.ZslError, match="has all of this already"):
        model.add(labels=decisions({"added:Class 0000-0": "Class 0001"})).add(photos=photos)


def test_a_review_does_not_label_the_photo_that_took_a_name(paints):
    model, draw = paints
    draw("inbox/a.png", "Paint 0", 0)
    zsl.inbox("inbox")
    table = model.review(reason="uncertain").to_pandas().assign(label="Paint 0")
    draw("inbox/a.png", "Paint 1", 1)
    zsl.inbox()
    with pytest.raises(zsl.ZslError, match=r'row 2: .* "a.png": it has been replaced'):
        model.add(labels=table)


def test_two_added_photos_of_one_name_have_two_ids(paints):
    model, draw = paints
    for seed in range(2):
        model = model.add(photos=draw("Paint 0/new.png", "Paint 0", seed))
    first, second = list(labels())[-2:]
    assert [labels(model.add(labels=decisions({second: "Paint 1"})))[first], labels()[second]] == ["Paint 0", "Paint 1"]


def test_rejecting_a_copy_leaves_the_label_with_the_other(paints):
    shutil.copy("photos/Paint 0/0.png", "photos/Paint 0/0 copy.png")
    (row,) = (model := zsl.train()).review(reason="duplicate").to_pylist()
    found = labels(model.add(labels=decisions({row["id"]: row["suggested"]})))
    assert "Paint 0/0 copy.png" not in found and found["Paint 0/0.png"] == "Paint 0"


@pytest.mark.parametrize("ending", [".csv", ".parquet"])
def test_the_labels_are_written_as_data_that_gives_the_same_model(paints, tiny_backbone, ending):
    model, draw = paints
    model = model.add(photos=draw("elsewhere/=New/0.png", "Paint 0", 0), labels=decisions({"Paint 1/0.png": "reject"}))
    shutil.rmtree("elsewhere")
    draw("unrelated.png", "Paint 0", 1)
    assert "Wrote 12 labels" in cli("labels", "--output", f"labels{ending}").stdout
    again = zsl.train(f"labels{ending}", backbone=tiny_backbone, workspace="other")
    assert counts(again) == counts(model) and counts(again)["=New"] == 1 and not again._run.record.warnings
    np.testing.assert_allclose(prototypes_of(again)[1], prototypes_of(model)[1], atol=2e-2)


def test_a_photo_is_extracted_once_whatever_leads_to_it(paints, tiny_backbone):
    model, draw = paints
    model.classify(draw("asked/Paint 0/0.png", "Paint 0", 0))
    shutil.copytree("photos", "copy")
    with patch("features.embed.load_models", None):
        assert zsl.extract("copy", backbone=tiny_backbone)["extracted"] == zsl.inbox("asked")["extracted"] == 0
        assert zsl.load().classify("copy", top=1) == zsl.load().classify("photos", top=1)
        assert counts(model.add(photos="asked"))["Paint 0"] == 4


def test_a_lost_state_of_the_log_is_made_again_from_the_runs(small):
    model = small.train().add(photos=small.photos("One")).add(photos=small.photos("Two"))
    model.add(undo=model.run_id)
    next(Path("workspace/additions").glob("*/standing.json")).unlink()
    assert [each["state"] for each in zsl.additions()] == ["published", "undone"] and "One" in counts(small.train())


def test_a_run_stays_while_a_program_holds_it(small):
    held = small.train().add(photos=small.photos("New"))
    for name in small.names[:4]:
        zsl.load().add(photos=small.photos(name))
    assert len(held.classify(small.table, top=1)) == 48 and len(zsl.runs()) == 5
    del held
    zsl.load().add(photos=small.photos("Newer"))
    assert len(zsl.runs()) == 4


def test_an_old_table_of_labels_undoes_no_correction(small):
    old = (model := small.train()).labels().to_pandas()
    model.add(labels=decisions({small.ids[0]: "Class 0001", small.ids[1]: "reject"})).add(labels=old)
    assert labels()[small.ids[0]] == "Class 0001" and small.ids[1] not in labels()


def test_a_model_whose_run_was_pruned_still_adds(small):
    pruned = small.train().add(photos=small.photos("New"))
    zsl.train()
    zsl.prune(keep=1)
    assert counts(pruned.add(photos=small.photos("Newer"))).keys() >= {"New", "Newer"}


def test_a_bare_training_does_not_switch_names_off(small, monkeypatch):
    monkeypatch.setattr("zsl.embedding.vlm.AUTO_VLM", "never/loaded")
    small.train()
    zsl.train()
    assert Workspace().vlm_choice() == "auto"


def test_a_review_is_read_in_the_names_of_its_time(small):
    (first, second), model = small.names[:2], small.train()
    old = model.review().to_pandas()
    model = model.rename(first, "X").rename(second, first).rename("X", second)
    fresh = model.review().to_pandas().query("id == @small.ids[0]").assign(label=first)
    assert labels(model.add(labels=fresh))[small.ids[0]] == first
    expected = labels()
    assert labels(model.add(labels=old)) == expected
    with pytest.raises(zsl.ZslError, match="is the name of one class, and was that of"):
        model.add(labels=old.assign(label=first))


def test_a_name_that_was_given_up_may_go_to_a_new_class(small):
    small.train().add(photos=small.photos("Class 0000")).rename("Class 0000", "Zero")
    small.names[0] = "Zero"
    small.write_table("table.parquet")
    write_csv(small.sheet, [*small.rows(), ["Class 0000", *small.attributes.mean(0)]])
    for _ in range(2):
        assert {"Zero": 9, "Class 0000": 0}.items() <= counts(zsl.train()).items()


def test_a_swap_that_is_not_certain_is_warned_of(small, caplog):
    small.train().add(photos=small.photos("Class 0000"))
    small.names[:2], small.labels[0] = small.names[1::-1], 2
    rewrite(small)
    assert labels(zsl.train())["added:Class 0000-0"] == "Class 0000"
    assert 'Most photos of "Class 0000" lie under "Class 0001" now' in caplog.text


def test_a_merge_keeps_the_row_that_was_added_for_the_class_that_stays(small):
    rows = write_csv("more.csv", [["class", *small.columns], ["Y", *[1] * 6], ["X", *[99] * 6]])
    model = small.train().add(attributes=rows).rename("X", "Y").rename("Class 0000", "Y")
    assert list(pd.read_parquet(model.run_dir / "attributes.parquet").iloc[-1]) == ["Y", *[1] * 6]


def test_a_correction_holds_when_its_photo_joins_data_under_its_first_label(paints):
    model, draw = paints
    photo = draw("Paint 1/new.png", "Paint 2", 0).resolve()
    model.add(photos=photo).add(labels=decisions({str(photo): "Paint 2"}))
    shutil.copy(photo, "photos/Paint 1")
    assert labels(zsl.train())["Paint 1/new.png"] == "Paint 2"


def test_other_photos_are_refused_before_they_are_extracted(small, tiny_backbone):
    small.train().add(photos=small.photos("New"))
    write_paints(".", n_class=4, n_photo=3, n_unseen=0)
    with pytest.raises(zsl.ZslError, match="holds labels for other classes"):
        zsl.train("photos", backbone=tiny_backbone)
    assert not Workspace().features.exists()


def test_a_file_that_changes_while_it_is_read_leaves_no_vector_for_its_first_content(paints):
    model, draw = paints
    shutil.copy(draw("first.png", "Paint 0", 0), "camera.png")
    with patch("zsl.embedding.embedder.stored_vectors", lambda *_: draw("camera.png", "Paint 1", 1) and {}):
        assert model.classify("camera.png")["class_name"][0].as_py() == "Paint 1"
    assert model.classify("first.png")["class_name"][0].as_py() == "Paint 0"


def test_a_column_of_other_origins_is_no_split(tiny_backbone):
    for part, numbers in {"train": [0, 1], "test": [2]}.items():
        rows = [
            [write_photo(f"tables/{grey}-{number}.png", [grey] * 3, number).name, f"Grey {grey}", "France"]
            for grey in (50, 150, 250)
            for number in numbers
        ]
        write_csv(f"tables/{part}.csv", [["file", "label", "origin"], *rows])
    assert set(counts(zsl.train("tables", backbone=tiny_backbone)).values()) == {2}


def test_the_labels_are_data_beside_the_unchanged_sheet_after_renames_and_additions(paints, tiny_backbone):
    options = {"attributes": "paints.csv", "backbone": tiny_backbone, "encoder": "eszsl"}
    model = zsl.train("photos", **options).rename("Paint 0", "Zero").add(photos=paints[1]("New/0.png", "Paint 1", 0))
    model.labels(output="labels.csv")
    again = zsl.train("labels.csv", **options)
    assert counts(again) == counts(model) and {"Zero": 3, "New": 1}.items() <= counts(again).items()
    sheets = [pd.read_parquet(each.run_dir / "attributes.parquet") for each in (model, again)]
    pd.testing.assert_frame_equal(*sheets)


def test_names_can_be_turned_off_where_all_labels_came_from_the_inbox(tmp_path, tiny_backbone):
    write_paints(tmp_path, n_class=4, n_photo=3, n_unseen=0)
    Path("paints.csv").write_text(Path("paints.csv").read_text().replace("Paint ", "Paint of shade "))
    zsl.train(attributes="paints.csv", backbone=tiny_backbone, vlm=write_tiny_vlm("vlm"), encoder="eszsl")
    with pytest.raises(zsl.ZslError, match="Without photos, classes are known through"):
        zsl.train(vlm="none")
    zsl.inbox("photos")
    ids = zsl.load().review(unknown=0)["id"].to_pylist()
    expected = counts(zsl.load().add(labels=decisions({id: f"Paint of shade {id[6]}" for id in ids})))
    for model in (zsl.train(vlm="none"), zsl.train()):
        assert counts(model) == expected and list(model._run.record.widths) == ["embedding"]
    assert zsl.inbox()["n_photos"] == 12 and model.classify("photos/Paint 2/0.png")["class_name"][0].as_py()[-1] == "2"


def test_a_correction_outlives_a_training_on_other_data_and_one_after_a_roll_back(small):
    first, id = small.train(), small.ids[0]
    small.labels[0] = 2
    moved = small.train(data=small.write_table("table.parquet"))
    zsl.promote(first.run_id).add(labels=decisions({id: "Class 0001"}))
    assert labels(zsl.promote(moved.run_id))[id] == labels(small.train())[id] == "Class 0001"
    small.labels[0] = 1
    assert (
        labels(small.train(data=small.write_table("mended.parquet")))[id] == labels(small.train())[id] == "Class 0001"
    )


def test_rejecting_the_inboxs_copy_of_a_test_photo_leaves_it_a_test_photo(paints, tiny_backbone):
    model = zsl.train("photos", split=["Paint 0"], backbone=tiny_backbone)
    shutil.copytree("photos/Paint 0", "inbox")
    zsl.inbox("inbox")
    assert model.add(labels=decisions({"0.png": "reject"})).labels() == model.labels()


def test_a_photo_that_has_left_data_can_be_given_its_label_again_from_the_inbox(paints):
    paints[0].add(labels=decisions({"Paint 0/0.png": "Paint 1"}))
    Path("inbox").mkdir()
    Path("photos/Paint 0/0.png").rename("inbox/0.png")
    model = zsl.train()
    zsl.inbox("inbox")
    assert counts(model.add(labels=decisions({"0.png": "Paint 1"})))["Paint 1"] == counts(model)["Paint 1"] + 1


def test_an_addition_is_not_restored_under_a_name_that_was_taken_back(small):
    renamed = small.train().rename("Class 0000", "Zero")
    added = renamed.add(photos=small.photos("Zero"))
    with pytest.raises(zsl.ZslError, match=f"--restore {renamed.run_id}"):
        added.add(undo=added.run_id).add(undo=renamed.run_id).add(restore=added.run_id)
