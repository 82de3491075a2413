import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from features import batches, extract, hardware
from features.backbones import digests, find_backbone, find_vlm
from features.errors import ZslError
from features.store import Store
from features.texts import embed_texts
from tests.features.checkpoints import SIZES, write_clip
from tests.helpers import embedding, read_store, run, write_paints, write_photo, write_tiny_vlm

TEXTS = ["A photo of a Blue Jay.", "fig", "", "much too long " * 20, "fig", "Crème brûlée"]


@pytest.fixture(scope="module")
def vlm(tmp_path_factory):
    return find_vlm(str(write_tiny_vlm(tmp_path_factory.mktemp("vlm"))))


def write_naflex(folder):
    from transformers import Siglip2Config, Siglip2ImageProcessor, Siglip2Model

    text = json.loads((write_tiny_vlm(folder) / "config.json").read_text())["text_config"]
    Siglip2Model(Siglip2Config(text_config=text, vision_config=SIZES | {"num_patches": 16})).save_pretrained(folder)
    Siglip2ImageProcessor(max_num_patches=16).save_pretrained(folder)
    return folder


def write_siglip_with_relu(folder):
    config = write_tiny_vlm(folder) / "config.json"
    config.write_text(config.read_text().replace('"hidden_size"', '"hidden_act": "relu", "hidden_size"'))
    return folder


def assert_close(ours, theirs):
    """In length too, which a cosine would miss."""
    errors = np.linalg.norm(np.stack(ours) - theirs.numpy(), axis=1) / theirs.norm(dim=1).numpy()
    assert errors.max() < 0.02


@pytest.mark.parametrize("write", [write_tiny_vlm, write_siglip_with_relu, write_naflex, write_clip])
@torch.no_grad()
def test_photos_and_texts_get_the_vectors_of_plain_transformers(write, monkeypatch):
    from transformers import AutoImageProcessor, AutoModel, CLIPTokenizer, PreTrainedTokenizerFast
    from transformers.utils import logging

    monkeypatch.setattr(hardware, "cpu_has_bf16", lambda: False)
    torch.manual_seed(0)
    folder = write(Path("model"))
    model, processor = AutoModel.from_pretrained(folder), AutoImageProcessor.from_pretrained(folder)
    chance, settings = np.random.default_rng(0), (logging.get_verbosity(), logging.is_progress_bar_enabled())
    blotches = [Image.fromarray(chance.integers(0, 256, (4, 4, 3), np.uint8)) for _ in range(3)]
    pictures = [each.resize(size) for each, size in zip(blotches, [(48, 40), (41, 90), (64, 64)], strict=True)]
    plain, mirrored = (
        model.get_image_features(**processor(each, return_tensors="pt")).pooler_output
        for each in (pictures, list(map(ImageOps.mirror, pictures)))
    )
    assert_close(embedding(find_vlm("model"), "fp32", "cpu")(pictures), plain)
    assert_close(embedding(find_vlm("model", mirrored=True), "fp32", "cpu")(pictures), (plain + mirrored) / 2)

    tokenizer = (CLIPTokenizer if write is write_clip else PreTrainedTokenizerFast).from_pretrained(folder)
    options = {"truncation": True, "return_tensors": "pt"}
    if write is write_clip:
        tokens = tokenizer(TEXTS, padding=True, max_length=77, **options)
    else:
        tokens = tokenizer([text.lower() for text in TEXTS], padding="max_length", max_length=64, **options)
        del tokens["attention_mask"]  # SigLIP's own tokenizers give none.
    expected = model.get_text_features(**tokens).pooler_output
    vectors = embed_texts(find_vlm("model"), TEXTS, "cpu")
    assert_close(vectors, expected)
    assert vectors.dtype == np.float32 and (expected[0] - expected[1]).norm() > 0.1 * expected[0].norm()
    assert (logging.get_verbosity(), logging.is_progress_bar_enabled()) == settings


@torch.no_grad()
def test_the_middle_view_is_a_weighted_mean_patch_and_takes_no_pass_of_its_own(vlm):
    from transformers import AutoImageProcessor, AutoModel

    picture = Image.open(write_photo("a.png", (200, 30, 90), 0))
    pixels = AutoImageProcessor.from_pretrained(vlm.folder)([picture], return_tensors="pt")
    plain = AutoModel.from_pretrained(vlm.folder).vision_model(**pixels, output_hidden_states=True)
    tokens = plain.hidden_states[round(2 / 3 * (len(plain.hidden_states) - 1))][0].numpy()
    side = round(len(tokens) ** 0.5)
    window = np.hanning(2 * side + 1)[1::2]
    normed = (tokens - tokens.mean(1, keepdims=True)) / tokens.std(1, keepdims=True)
    middle = np.average(normed, axis=0, weights=np.outer(window, window).ravel())
    both = embedding(vlm, "fp32", "cpu", replace(vlm, middle=True))
    np.testing.assert_allclose(both([picture])[0], np.r_[plain.pooler_output[0], middle], atol=0.01)
    np.testing.assert_allclose(embedding(replace(vlm, middle=True), "fp32", "cpu")([picture])[0], middle, atol=0.01)
    assert len(both.models) == 1 and not find_vlm(str(write_siglip_with_relu(Path("relu")))).has_middle


def test_the_first_siglip_reads_no_punctuation():
    settings = write_tiny_vlm("model") / "tokenizer_config.json"
    settings.write_text(settings.read_text().replace("PreTrainedTokenizerFast", "SiglipTokenizer"))
    one, same, other = embed_texts(find_vlm("model"), ["A  jay's egg. ", "a jays egg", "a jay"], "cpu")
    assert np.allclose(one, same, atol=1e-5) and not np.allclose(one, other, atol=1e-2)


@pytest.mark.parametrize("settings", [{"tokenizer_class": "SiglipTokenizer"}, None])
@torch.no_grad()
def test_the_first_siglip_needs_only_its_sentencepiece_model(settings):
    from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

    folder = write_tiny_vlm("model")
    for path in folder.glob("tokenizer*"):
        path.unlink()
    if settings:
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    with (folder / "spiece.model").open("wb") as file:
        ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
        SentencePieceTrainer.train(
            sentence_iterator=iter(["a jays egg", "a fig"]), model_writer=file, model_type="char", minloglevel=2, **ids
        )
    pieces, vlm = SentencePieceProcessor(str(folder / "spiece.model")).encode("a jays egg"), find_vlm("model")
    expected = vlm.load_text()(torch.tensor([pieces + [1] * (64 - len(pieces))]))
    np.testing.assert_allclose(embed_texts(vlm, ["A  jay's egg. "], "cpu"), expected, atol=0.05)


def test_a_text_is_computed_once_by_a_tower_that_is_loaded_once(monkeypatch):
    from features.backbones.siglip import TextTower

    vlm, seen, forward = find_vlm(str(write_tiny_vlm("model"))), [], TextTower.forward
    monkeypatch.setattr(TextTower, "forward", lambda tower, ids: seen.append((tower, len(ids))) or forward(tower, ids))
    assert embed_texts(vlm, ["a", "b"] * 50, "cpu").shape == (100, 16)
    assert embed_texts(vlm, [], "cpu").shape == (0, 16)
    assert seen[0][1] == 2 and seen[0][0] is seen[1][0]


@pytest.mark.parametrize("lost", ["text_model", "vision_model"])
def test_each_tower_works_without_the_other_and_a_lost_one_is_named(lost):
    from safetensors.numpy import load_file, save_file

    path = write_tiny_vlm("model") / "model.safetensors"
    save_file({name: value for name, value in load_file(path).items() if not name.startswith(lost)}, path)
    uses = {
        "text_model": lambda: embed_texts(find_vlm("model"), ["fig"], "cpu"),
        "vision_model": lambda: embedding(find_vlm("model"), "fp32", "cpu")([Image.new("RGB", (9, 9))]),
    }
    with pytest.raises(ZslError, match=f"lacks '{lost}.*`vlm`"):
        uses.pop(lost)()
    assert uses.popitem()[1]()[0].shape == (16,)


def test_finding_needs_no_torch_and_siglip_no_transformers(vlm):
    program = (
        f"import sys, features.backbones as b; vlm = b.find_vlm('{vlm.folder}'); print('torch' in sys.modules);"
        "import features.texts as t; t.embed_texts(vlm, ['a'], 'cpu'); vlm.load(); print('transformers' in sys.modules)"
    )
    assert run("python", "-c", program).stdout.split() == ["False", "False"]


def test_another_kind_of_model_is_refused_by_its_option(tiny_backbone):
    for name in (str(tiny_backbone), "resnet50", "/no/such/folder", "."):
        with pytest.raises(ZslError) as refusal:
            find_vlm(name)
        assert "--vlm" in refusal.value.with_flags()


def test_a_model_in_both_roles_has_two_stores(vlm):
    assert find_backbone(vlm.name).key != vlm.key


def test_a_folders_weights_are_hashed_again_only_once_they_change(monkeypatch, tmp_path):
    plain, hashed, digest = find_vlm(str(write_tiny_vlm("model"))).key, Counter(), digests.digest
    monkeypatch.setenv("ZSL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(digests, "MIN_BYTES_REMEMBERED", 10_000)
    monkeypatch.setattr(digests, "digest", lambda path: hashed.update([path.name]) or digest(path))
    assert [find_vlm("model").key for _ in range(2)] == [plain, plain] and hashed["model.safetensors"] == 1
    assert find_vlm(str(write_tiny_vlm("model", seed=1))).key != plain


@pytest.fixture
def decoded(monkeypatch):
    counts, decode = Counter(), batches.decode
    monkeypatch.setattr(batches, "decode", lambda photo, side: counts.update([str(photo)]) or decode(photo, side))
    return counts


def test_one_decoding_gives_the_backbones_vector_and_then_the_other(vlm, tiny_backbone, decoded):
    backbone, path = find_backbone(str(tiny_backbone)), write_photo("photo.png", (10, 200, 90), 0)
    Path("broken.png").touch()
    inputs = [path, Path("broken.png"), Image.open(path)]
    from_file, reason, from_memory = embedding(backbone, "fp32", "cpu", vlm)(inputs)
    assert list(decoded.values()) == [1, 1, 1] and "not a picture" in reason
    apart = np.concatenate([embedding(model, "fp32", "cpu")([path])[0] for model in (backbone, vlm)])
    np.testing.assert_allclose([from_file, from_memory], [apart, apart], atol=1e-5)


class Pair:
    def __init__(self, folder, models):
        self.photos = folder.parent / "photos"
        self.stores = [Store(folder, self.photos, model) for model in models]

    def update(self, *which, **options):
        stores = [self.stores[number] for number in which or (0, 1)]
        stores[0].folder.mkdir(parents=True, exist_ok=True)
        done = extract.update(stores, "fp32", "cpu", **options)
        self.fingerprint = done.fingerprint
        return done.extracted, done.reused, len(done.skipped)

    def vectors(self):
        return [read_store(store.folder) for store in self.stores]


@pytest.fixture
def pair(tmp_path, tiny_backbone, vlm):
    write_paints(tmp_path, n_class=4, n_photo=3, n_unseen=0)
    return Pair(tmp_path / "features", [find_backbone(str(tiny_backbone)), vlm])


def test_each_store_gets_what_it_lacks_from_one_decoding(pair, decoded, tmp_path):
    (pair.photos / "Paint 0/broken.jpg").write_text("no")
    assert pair.update(0) == (12, 0, 1)
    (pair.photos / "Paint 1").rename("away")
    write_photo(pair.photos / "Paint 0/second.png", (1, 2, 3), 0)
    assert pair.update(1) == (10, 0, 1)
    Path("away").rename(pair.photos / "Paint 1")
    write_photo(pair.photos / "Paint 0/neither.png", (200, 2, 3), 0)
    decoded.clear()
    steps = []
    assert pair.update(progress=lambda *step: steps.append(step)) == (5, 9, 1)
    assert list(decoded.values()) == [1] * 5 and steps == [(1, 5), (2, 5), (5, 5)]

    apart = Pair(tmp_path / "apart", [store.backbone for store in pair.stores])
    assert apart.update(1) == apart.update(0) == (14, 0, 1) and apart.fingerprint == pair.fingerprint
    for ours, expected in zip(pair.vectors(), apart.vectors(), strict=True):
        assert ours.keys() == expected.keys()
        np.testing.assert_allclose([ours[id] for id in expected], list(expected.values()), atol=1e-4)


def test_any_changes_one_after_the_other_leave_what_a_fresh_extraction_gives(pair, monkeypatch, tmp_path):
    """With shards so small that most stay as they are, some are merged, and some lose a row."""
    monkeypatch.setattr(extract, "PHOTOS_PER_JOB", 3)
    monkeypatch.setattr("features.store.FULL_SHARD", 6)
    monkeypatch.setattr("features.store.MAX_SMALL_SHARDS", 2)
    monkeypatch.setattr("features.listing.PHOTOS_PER_PAGE", 5)
    changes = [
        lambda photo, step: write_photo(pair.photos / f"{step}.png", (step, 9, 9), step),
        lambda photo, step: write_photo(photo, (9, step, 9), step),
        lambda photo, step: photo.rename(photo.with_stem(f"moved {step}")),
        lambda photo, step: photo.write_text("broken"),
        lambda photo, step: shutil.copy(photo, pair.photos / f"copy {step}.png"),
        lambda photo, step: photo.unlink(),
        lambda photo, step: min(pair.stores[step % 2].folder.glob("*.h5")).write_bytes(b"cut short"),
    ]
    pair.update()
    for step, change in enumerate(changes * 2):
        change(sorted(pair.photos.rglob("*.png"))[step * 5 % 11], step)
        fresh = Pair(tmp_path / f"fresh {step}", [store.backbone for store in pair.stores])
        assert pair.update()[2] == fresh.update()[2] and pair.fingerprint == fresh.fingerprint
        for ours, expected in zip(pair.vectors(), fresh.vectors(), strict=True):
            assert ours.keys() == expected.keys()
            np.testing.assert_allclose([ours[id] for id in expected], list(expected.values()), atol=1e-4)


def test_a_scan_that_finds_nothing_opens_no_shard_but_notices_a_lost_store(pair, monkeypatch):
    pair.update()
    with monkeypatch.context() as patch:
        patch.setattr(Store, "columns", None)
        assert pair.update() == (0, 12, 0)
    shutil.rmtree(pair.stores[1].folder)
    assert pair.update() == (12, 0, 0)


def test_a_photo_that_only_one_model_got_is_in_neither_store(pair, monkeypatch):
    def failing(path, key=extract.vector_key):
        if path.match("Paint 2/1.png"):
            raise OSError(5, "Input/output error")
        return key(path)

    pair.update(0)
    with monkeypatch.context() as patch:
        patch.setattr(extract, "vector_key", failing)
        assert pair.update() == (11, 0, 1)
    first, second = pair.vectors()
    assert first.keys() == second.keys() and len(first) == 11
    assert pair.update() == (1, 11, 0)


def test_a_photo_that_arrives_during_the_survey_waits_for_both_stores(pair, monkeypatch):
    def then_one_more(store, list_photos=extract.photos_of):
        yield from list_photos(store)
        write_photo(pair.photos / "Paint 0/late.png", (1, 2, 3), 0)

    monkeypatch.setattr(extract, "photos_of", then_one_more)
    assert pair.update() == (12, 0, 0) and list(map(len, pair.vectors())) == [12, 12]


def test_jobs_for_both_stores_run_on_dask(pair):
    distributed = pytest.importorskip("distributed")
    with distributed.Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None) as client:
        assert pair.update(run_jobs=lambda jobs: client.gather(client.map(extract.run_job, list(jobs)))) == (12, 0, 0)
    assert list(map(len, pair.vectors())) == [12, 12]
