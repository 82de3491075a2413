"""Each reproduction from files to rows, on tiny data sets in the published layouts."""

import json
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from features.errors import ZslError
from tests.simulated_gpu import simulated_gpu
from zsl.papers import arsc, arsc_files, fewrel, mini_imagenet, omniglot, trials
from zsl.papers.options import ReproduceOptions
from zsl.papers.reproduce import reproduce
from zsl.papers.trials import Shape
from zsl.papers.words import Vocabulary

FILLERS = [f"filler{n}" for n in range(20)]


@pytest.fixture(autouse=True)
def few_checks(monkeypatch):
    monkeypatch.setattr(trials, "VALIDATION_EPISODES", 10)


def rows_of(dataset, data, device="cpu", episodes=20, **options):
    return reproduce(ReproduceOptions(dataset=dataset, data=data, device=device, episodes=episodes, **options))[
        "few_shot"
    ]


def write_glove(path, words, width=16):
    generator = np.random.default_rng(0)
    path.write_text("".join(f"{word} {' '.join(map(str, generator.normal(size=width)))}\n" for word in words))
    return path


def write_images(folder, seed, n_image):
    folder.mkdir(parents=True)
    generator = np.random.default_rng(seed)
    pattern = generator.integers(200, size=(4, 4, 3))
    for number in range(n_image):
        pixels = (pattern + generator.integers(20, size=pattern.shape)).astype(np.uint8)
        Image.fromarray(pixels).resize((40, 30)).save(folder / f"{number}.png")


@pytest.fixture
def drawings(tmp_path):
    folder = tmp_path / "download/omniglot"
    (folder / omniglot.SPLITS).mkdir(parents=True)
    for seed, name in enumerate(("train", "val", "test")):
        for character in range(5):
            write_images(folder / f"images/{name}/character{character}", 10 * seed + character, 10)
        lines = [f"{name}/character{n}/rot{angle:03}\n" for n in range(5) for angle in (0, 90, 180, 270)]
        (folder / omniglot.SPLITS / f"{name}.txt").write_text("".join(lines))
    return folder


@pytest.fixture
def relations(tmp_path):
    """The word after the head entity names the relation. Elsewhere, other relations' words mislead."""
    chance, cues = random.Random(0), [f"cue{n}" for n in range(40)]

    def sentence(cue):
        before, between, after = (chance.choices(cues, k=chance.randint(4, 5)) for _ in range(3))
        tokens = [*before, chance.choice(FILLERS), cue.upper(), *between, chance.choice(FILLERS), *after]
        return {
            "tokens": tokens,
            "h": ["h", "Q1", [[len(before)]]],
            "t": ["t", "Q2", [[len(before) + len(between) + 2]]],
        }

    for name, own in (("train_wiki_subset", cues[:34]), ("val_wiki", cues[34:])):
        (tmp_path / f"{name}.json").write_text(json.dumps({cue: [sentence(cue) for _ in range(15)] for cue in own}))
    return write_glove(tmp_path / "glove.txt", cues + FILLERS)


@pytest.fixture
def reviews(tmp_path, monkeypatch):
    monkeypatch.setattr(arsc, "LENGTH", 8)
    monkeypatch.setattr(arsc, "N_SLICE", 4)
    monkeypatch.setattr(arsc, "N_DRAWN", 2)
    monkeypatch.setattr(arsc, "VALIDATION_EPISODES", 2)
    chance = random.Random(0)

    def write(name, n_positive, n_negative):
        lines = []
        for word, label in [("bad", -1)] * n_negative + [("good", 1)] * n_positive:
            words = [word, *chance.choices(FILLERS, k=chance.randint(5, 7))]
            lines.append(f"{' '.join(chance.sample(words, len(words)))}\t{label}\n")
        (tmp_path / name).write_text("".join(lines))

    for threshold in arsc_files.THRESHOLDS:
        write(f"baby.{threshold}.train", 60, 30)
        write(f"toys.{threshold}.dev", 20, 10)
        write(f"dvd.{threshold}.train", 5, 5)
        write(f"dvd.{threshold}.test", 30, 10)
    (tmp_path / arsc_files.KINDS).write_text("baby\ndvd\ntoys\n")
    (tmp_path / arsc_files.TARGETS).write_text("dvd\n")
    return write_glove(tmp_path / "glove.txt", ["good", "bad", *FILLERS])


def test_the_options_need_no_torch():
    code = "import sys, zsl.papers.options; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_omniglot_gives_the_papers_table_and_resumes(drawings, monkeypatch):
    recipe_for = omniglot.recipe_for
    monkeypatch.setattr(omniglot, "recipe_for", lambda *given: replace(recipe_for(*given), shape=Shape(5, 1, 2)))
    rows = rows_of("omniglot", drawings.parent, train_episodes=3)
    assert [(row["n_way"], row["n_shot"], row["paper"]) for row in rows] == [
        (5, 1, 0.988),
        (5, 5, 0.997),
        (20, 1, 0.96),
        (20, 5, 0.989),
    ]
    assert all(row["accuracy"] > 0.8 and row["train_episodes"] == 3 for row in rows)
    # The same CPU time shows that nothing was trained again. Another seed gets its own checkpoint.
    assert rows_of("omniglot", drawings, train_episodes=3) == rows
    assert rows_of("omniglot", drawings, train_episodes=3, seed=1)[0]["checkpoint"] != rows[0]["checkpoint"]


def test_each_rotation_is_a_class(drawings):
    part = omniglot.read_part(drawings, "val")
    assert part.inputs.shape == (200, 1, 28, 28) and part.labels.bincount().tolist() == [10] * 20
    assert torch.equal(part.inputs[part.labels == 1], part.inputs[part.labels == 0].mT.flip(2))


def test_omniglots_faults_are_named(drawings):
    with pytest.raises(ZslError, match=r"train\.txt: 60-way episodes need 60 classes .* there are 20"):
        rows_of("omniglot", drawings)
    (drawings / "images/val/character1/3.png").write_text("no picture")
    with pytest.raises(ZslError, match=r"3\.png cannot be read"):
        rows_of("omniglot", drawings)
    for line, message in [("a/b", "line 2: write a class"), ("a/b/rot090", "line 2: there is no folder")]:
        (drawings / omniglot.SPLITS / "train.txt").write_text(f"\n{line}")
        with pytest.raises(ZslError, match=message):
            rows_of("omniglot", drawings)


@pytest.mark.parametrize("dataset", ["omniglot", "fewrel", "arsc", "mini-imagenet"])
def test_a_wrong_folder_is_named(dataset, tmp_path):
    for data, message in [(None, "does not download"), (tmp_path, "lacks"), (tmp_path / "none", "is not a folder")]:
        with pytest.raises(ZslError, match=f"{message}.*Give `data`"):
            rows_of(dataset, data)


def test_a_folder_of_colour_photos(tmp_path, monkeypatch):
    monkeypatch.setattr(mini_imagenet, "SIDE", 24)
    for seed, name in enumerate(name for name in ("train", "val", "test") for _ in range(5)):
        write_images(tmp_path / name / f"class{seed}", seed, 20)
    rows = rows_of("mini-imagenet", tmp_path, head=["matching", "relation"], train_episodes=30)
    assert [(row["head"], row["n_shot"]) for row in rows] == [(h, k) for h in ("matching", "relation") for k in (1, 5)]
    assert rows[1]["accuracy"] > 0.9 and rows[3]["accuracy"] > 0.5


def test_fewrel_learns_which_word_to_read(relations, tmp_path, monkeypatch):
    monkeypatch.setattr(fewrel, "LENGTH", 19)
    monkeypatch.setattr(fewrel, "QUICK", replace(fewrel.QUICK, learning_rate=0.02))
    options = {"glove": relations, "head": "prototype"}
    untrained, noisy = rows_of("fewrel", tmp_path, noise=[0.0, 0.5], train_episodes=1, **options)
    (trained,) = rows_of("fewrel", tmp_path, noise=0.0, train_episodes=60, **options)
    assert noisy["accuracy"] < untrained["accuracy"] < 0.75 and trained["accuracy"] > 0.85
    assert (noisy["noise"], noisy["paper"], trained["paper"]) == (0.5, 0.7291, 0.8905)


def test_fewrel_validates_on_held_out_training_relations(relations, tmp_path):
    training, validation, test = fewrel.read_parts(tmp_path, fewrel.in_numbers(Vocabulary()))
    cues = [
        set(part.inputs.gather(1, part.inputs[:, :1] + 5).flatten().tolist()) for part in (training, validation, test)
    ]
    assert [len(each) for each in cues] == [27, 7, 6] and len(set.union(*cues)) == 40


@pytest.mark.parametrize(
    ("content", "message"),
    [("[1", "does not map"), ("{}", "has no sentences"), ('{"P1": [{"tokens": []}]}', "relation P1, sentence 1")],
)
def test_fewrels_faults_are_named(content, message, relations, tmp_path):
    (tmp_path / "val_wiki.json").write_text(content)
    with pytest.raises(ZslError, match=f"val_wiki.json.*{message}"):
        rows_of("fewrel", tmp_path)


def test_induction_learns_sentiment_and_reads_it_from_the_examples(reviews, tmp_path):
    (row,) = rows_of("arsc", tmp_path, glove=reviews, train_episodes=100)
    assert row["always_positive"] == 0.75 and row["paper"] == 0.8563 and len(row["tasks"]) == 3
    assert row["accuracy"] > 0.95 and row["balanced_accuracy"] > 0.95
    examples = tmp_path / "dvd.t2.train"
    examples.write_text(examples.read_text().replace("\t-1", "\t+").replace("\t1", "\t-1").replace("\t+", "\t1"))
    task = rows_of("arsc", tmp_path, glove=reviews, train_episodes=100)[0]["tasks"]["dvd.t2"]
    assert task["accuracy"] < 0.05 and task["with_drawn_examples"] > 0.95


def test_told_the_positive_class_induction_needs_no_examples(reviews, tmp_path):
    (tmp_path / "dvd.t2.train").write_text("bad filler1\t1\nbad filler1\t-1\n" * 5)
    (row,) = rows_of("arsc", tmp_path, glove=reviews, train_episodes=100, fixed_class_order=True)
    assert row["tasks"]["dvd.t2"]["balanced_accuracy"] > 0.9
    with pytest.raises(ZslError, match="is for arsc"):
        rows_of("fewrel", tmp_path, fixed_class_order=True)


def test_a_sentence_encoder_stands_in_for_the_lstm_and_embeds_each_text_once(
    reviews, sentence_model, tmp_path, monkeypatch
):
    options = {"sentence_model": sentence_model.name, "train_episodes": 30}
    plain, learned = rows = rows_of("arsc", tmp_path, **options)
    assert [(row["head"], row["train_episodes"]) for row in rows] == [("prototype", 0), ("induction", 30)]
    assert plain["balanced_accuracy"] > 0.9 and learned["balanced_accuracy"] > 0.9
    monkeypatch.setattr("zsl.papers.pretrained.load_models", None)
    assert rows_of("arsc", tmp_path, **options) == rows


def test_a_sentence_encoder_is_told_the_entities(relations, tmp_path, monkeypatch):
    sentence = fewrel.Sentence(["the", "blue", "nile", "crosses", "sudan"], range(4, 5), range(1, 3))
    assert sentence.as_text() == "sudan and blue nile: the blue nile crosses sudan"

    def by_cue(texts, options):
        entities_and_words = (text.split(": ") for text in texts)
        cues = [words.split(f"{entities.split()[0]} cue")[1].split()[0] for entities, words in entities_and_words]
        return torch.eye(40)[list(map(int, cues))]

    monkeypatch.setattr(fewrel, "sentence_vectors", by_cue)
    rows = rows_of("fewrel", tmp_path, sentence_model="any", noise=0.0, train_episodes=1)
    assert [(row["head"], row["accuracy"]) for row in rows] == [("prototype", 1), ("hatt", 1)]


@pytest.mark.parametrize(
    ("dataset", "files", "options"),
    [
        ("omniglot", "drawings", {"head": "matching"}),
        ("fewrel", "relations", {"head": "hatt", "noise": 0.3}),
        ("arsc", "reviews", {"head": "induction"}),
    ],
)
def test_on_a_simulated_gpu(dataset, files, options, request, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "VALIDATION_EPISODES", 1)
    monkeypatch.setattr(fewrel, "LENGTH", 19)
    monkeypatch.setattr(omniglot, "SHAPES", omniglot.SHAPES[:1])
    monkeypatch.setattr(omniglot, "Shape", lambda *_: trials.Shape(3, 1, 1))
    made = request.getfixturevalue(files)
    options = options | ({} if dataset == "omniglot" else {"glove": made})
    with simulated_gpu() as gpu:
        for n_episode in (1, 2):  # The second resumes.
            assert rows_of(
                dataset, made if dataset == "omniglot" else tmp_path, "cuda", 2, train_episodes=n_episode, **options
            )
    assert gpu.most_rows


def test_a_misplaced_sentence_model_is_refused(reviews, tiny_backbone, tmp_path):
    for dataset, options, message in [
        ("omniglot", {}, "is for fewrel and arsc"),
        ("arsc", {"glove": reviews}, "takes no `glove`"),
        ("arsc", {}, "reads no texts"),
    ]:
        with pytest.raises(ZslError, match=message):
            rows_of(dataset, tmp_path, sentence_model=tiny_backbone, **options)


def test_no_test_review_is_trained_on(reviews, tmp_path):
    before = arsc.read_tasks(tmp_path)
    (tmp_path / "baby.t4.dev").write_text((tmp_path / "dvd.t2.test").read_text())
    assert arsc.read_tasks(tmp_path) == before
    assert [[len(task) for task in tasks] for tasks in before[:2]] == [[90] * 3, [30] * 3]


@pytest.mark.parametrize(("in_fixed_order", "first_classes"), [(False, {0, 1}), (True, {0})])
def test_an_arsc_episode_keeps_to_its_task_and_its_proportions(in_fixed_order, first_classes, reviews, tmp_path):
    part = arsc.Reviews.of(arsc.read_tasks(tmp_path)[0], arsc.in_numbers(Vocabulary()), torch.device("cpu"))
    episodes = [replace(part, in_fixed_order=in_fixed_order).episode(1, 999, seed) for seed in range(10)]
    assert {int(each.classes[0, 0]) for each in episodes} == first_classes
    for each in episodes:
        assert sorted(torch.cat([each.support, each.queries], 1)[0].tolist()) == list(range(90, 180))
        assert torch.equal(part.labels[each.support], each.classes[:, each.support_labels])
        assert torch.equal(part.labels[each.queries], each.classes[:, each.query_labels])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("baby.t2.train", "fine\t1\nno label\n", "baby.t2.train, line 2"),
        ("dvd.t4.train", "fine\t1\n", "dvd.t4.train must hold five"),
        ("dvd.t5.test", "", "dvd.t5.test is missing or empty"),
        (arsc_files.KINDS, "baby\n", "needs a kind of product each"),
    ],
)
def test_arscs_faults_are_named(name, content, message, reviews, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(ZslError, match=message):
        rows_of("arsc", tmp_path)
