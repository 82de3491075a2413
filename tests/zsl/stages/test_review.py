import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import zsl
from features.backbones import find_vlm
from features.texts import embed_texts
from tests.helpers import World, cli, cli_json, embedding, write_features, write_paints, write_photo, write_tiny_vlm


def test_swapped_labels_come_first_and_a_copy_is_named(tmp_path):
    world = World(tmp_path, n_class=12, n_photo=20, dim=64, blur=0.5, quirk=1, names=["=cmd"])
    labels, swapped = world.labels.copy(), [3, 70, 150, 222]
    labels[swapped] = (labels[swapped] + 5) % 12
    world.features[41] = world.features[40]
    zsl.train(write_features("swapped.parquet", world.ids, np.array(world.names)[labels], world.features))
    result = cli_json("review", "--output", "rows.csv")
    assert result["counts"] == {"unknown": 0, "label": 4, "uncertain": 0, "duplicate": 1} and result["rows"] == 240
    rows = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    assert {(row["id"].lstrip("'"), row["suggested"].lstrip("'")) for row in rows[:4]} == {
        (world.ids[row], world.names[world.labels[row]]) for row in swapped
    }
    assert {rows[4]["id"], rows[4]["duplicate_of"]} == set(world.ids[40:42]) and rows[4]["suggested"] == "reject"
    assert "Near-duplicates: 1" in cli("review").stdout
    assert zsl.load().review(reason="duplicate").num_rows == 1 and zsl.load().review(top=7).num_rows == 7


def test_test_photos_are_found_but_never_reviewed(model, shared_world):
    name = shared_world.unseen[0]
    found = model.find(class_=name.lower(), top=1000).to_pandas()
    tested = set(found.id[found.origin == "test"])
    assert len(found) == len(shared_world.ids) and tested == set(found.id) - set(model.review()["id"].to_pylist())
    assert set(shared_world.ids[:25]) <= tested and found.score.is_monotonic_decreasing
    answers = (
        model.classify(shared_world.table, top=30, unknown=0).to_pandas().query("class_name == @name").set_index("id")
    )
    assert np.allclose(found.score, answers.probability[found.id], atol=1e-3)


@pytest.fixture(scope="module")
def paints(tmp_path_factory, tiny_backbone):
    folder = tmp_path_factory.mktemp("paints")
    colours = write_paints(folder, n_class=5, n_photo=4, n_unseen=1)
    for number in range(6):
        write_photo(folder / "inbox" / f"{number}.png", colours[f"Paint {4 if number < 3 else 0}"], 100 + number)
    options = {"backbone": tiny_backbone, "vlm": write_tiny_vlm(folder / "vlm"), "workspace": folder / "workspace"}
    model = zsl.train(folder / "photos", attributes=folder / "paints.csv", precision="fp32", **options)
    zsl.inbox(folder / "inbox", workspace=folder / "workspace", precision="fp32")
    return folder, model


def test_inbox_photos_get_the_answer_of_classify_as_their_suggestion(paints):
    folder, model = paints
    rows = model.review(reason="uncertain").sort_by("id")
    answers = model.classify(folder / "inbox", top=1, precision="fp32")
    assert rows["id"] == answers["id"] and rows["suggested"] == answers["class_name"] and rows["label"].null_count == 6


def test_a_text_ranks_by_the_cosine_in_the_vision_language_model(paints):
    folder, _ = paints
    found = cli_json("find", "a red one", "--top", 100, "--workspace", folder / "workspace")["photos"]
    vlm = find_vlm(str(folder / "vlm"))
    photos = np.stack(embedding(vlm, "fp32", "cpu")([Path(each["file"]) for each in found]))
    text = embed_texts(vlm, ["a red one"], "cpu", "fp32")[0]
    cosines, scores = photos @ text / np.linalg.norm(photos, axis=1) / np.linalg.norm(text), [e["score"] for e in found]
    assert len(found) == 22 and np.allclose(scores, cosines, atol=1e-3) and scores == sorted(scores, reverse=True)


def test_a_photo_finds_its_likes_by_id_and_as_a_file(paints):
    folder, model = paints
    by_id = model.find(like="0.png", top=3)["id"].to_pylist()
    by_file = model.find(like=shutil.copy(folder / "inbox/0.png", "mine.png"), top=3, precision="fp32")
    assert by_id == by_file["id"].to_pylist() and by_id[0] == "0.png" and set(by_id) == {"0.png", "1.png", "2.png"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give one thing to find photos by"),
        (["bird", "--class", "Class 0001"], "Give one thing to find photos by"),
        (["bird"], "has no vision-language model"),
        (["--class", "Clas 0001"], 'Did you mean "Class 0001"?'),
        (["--like", "gone.jpg"], "gone.jpg is neither a file nor the id of a stored photo"),
    ],
)
def test_a_search_that_cannot_be_made_says_why(model, shared_world, arguments, message):
    done = cli("find", *arguments, "--workspace", shared_world.workspace, "--run", model.run_id)
    assert done.returncode == 1 and message in done.stderr


def test_a_run_without_photos_reviews_its_inbox(paints):
    folder, _ = paints
    model = zsl.train(attributes=folder / "paints.csv", vlm=folder / "vlm")
    with pytest.raises(zsl.ZslError, match="no photos to review"):
        model.review()
    zsl.inbox(folder / "inbox")
    assert model.review()["reason"].to_pylist() == ["uncertain"] * 6 and len(model.find("red")) == 6
    assert len(model.add(photos=folder / "photos").review(reason="label")) >= 12
