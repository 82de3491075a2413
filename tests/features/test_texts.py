"""The text tower's short cuts, and the cache of its vectors."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

import zsl
from features import hardware, progress, texts
from features.backbones import find_vlm
from features.backbones.blocks import Block
from features.texts import embed_texts
from tests.helpers import write_tiny_vlm
from zsl.storage import text_vectors
from zsl.storage.text_vectors import remembered_vectors

TEXTS = ["a photo of a blue jay.", "fig", "much too long " * 20]


@pytest.fixture
def deep():
    """Of four blocks. As in the real model, a few tokens are far longer than the rest."""
    folder = write_tiny_vlm("model", dim=64)
    weights, config = load_file(folder / "model.safetensors"), json.loads((folder / "config.json").read_text())
    for name in [name for name in weights if name.startswith("text_model.encoder")]:
        weights |= {name.replace(".0.", f".{block}."): weights[name] / 3 for block in range(4)}
    weights["text_model.embeddings.position_embedding.weight"][:8] *= 5000
    config["text_config"]["num_hidden_layers"] = 4
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return find_vlm("model")


def test_the_short_cuts_spare_the_long_tokens_and_keep_the_vectors(deep, monkeypatch):
    exact, n_updated, update = embed_texts(deep, TEXTS, "cpu", "fp32"), [], Block.update
    monkeypatch.setattr(Block, "update", lambda *given: n_updated.append(given[1][..., 0].numel()) or update(*given))
    quick = embed_texts(deep, TEXTS, "cpu")
    assert n_updated == [3 * 64, 3 * 56, 3 * 56, 3]
    assert np.linalg.norm(quick - exact) < 0.1 * np.linalg.norm(exact - exact.mean(0))


def test_a_texts_vector_depends_neither_on_its_batch_nor_on_the_threads(deep, monkeypatch):
    together = embed_texts(deep, TEXTS, "cpu")
    monkeypatch.setattr(texts, "TEXTS_PER_BATCH", 1)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        np.testing.assert_allclose(embed_texts(deep, TEXTS, "cpu"), together, atol=0.02)
    finally:
        torch.set_num_threads(threads)


def test_a_run_reads_its_texts_in_its_own_precision_and_each_text_once_per_user(monkeypatch):
    monkeypatch.setenv("ZSL_CACHE", "cache")
    monkeypatch.setattr(hardware, "cpu_has_bf16", lambda: True)
    vlm, read = find_vlm(str(write_tiny_vlm("model"))), []
    monkeypatch.setattr(texts, "embed_texts", lambda *given: read.extend(given[1]) or embed_texts(*given))
    Path("names.txt").write_text("fig\npear\nplum\n")
    Path("more.txt").write_text("lime\nkiwi\n")

    rounded = zsl.train(attributes="names.txt", vlm="model", workspace="first")
    exact = zsl.train(attributes="names.txt", vlm="model", workspace="second", precision="fp32")
    assert read.count("fig") == 2 and rounded.prototypes()["prototype"] != exact.prototypes()["prototype"]
    catalogue = exact.add(attributes="more.txt")._run.catalogue()
    with torch.no_grad():
        expected = vlm.load_text()(texts._tokenizer(vlm)(catalogue.names))
    np.testing.assert_allclose(catalogue.text_vectors()[:, 1], torch.nn.functional.normalize(expected), atol=1e-5)

    read.clear()
    again = zsl.train(attributes="names.txt", vlm="model", workspace="third", precision="fp32")
    assert not read and again.prototypes()["prototype"] == exact.prototypes()["prototype"]


def lengths(given):
    if "stop" in given:
        raise KeyboardInterrupt
    return np.array([[len(text), 1] for text in given], np.float32)


def test_an_interrupted_reading_keeps_its_work_and_shows_how_far_it_got(monkeypatch, capsys):
    monkeypatch.setattr(text_vectors, "TEXTS_PER_FILE", 2)
    monkeypatch.setattr(progress, "_timing", lambda: {"mininterval": 0})
    with pytest.raises(KeyboardInterrupt):
        remembered_vectors(Path(), "key", ["stop", "bb", "a"], lengths)
    assert "2/3" in capsys.readouterr().err
    assert remembered_vectors(Path(), "key", ["bb", "a", "bb"], None)[:, 0].tolist() == [2, 1, 2]


def test_a_cache_that_is_damaged_or_cannot_be_written_only_costs_time():
    remembered_vectors(Path(), "key", ["a"], lengths)
    (file,) = Path().glob("key.*")
    file.write_bytes(file.read_bytes()[:-3])
    for folder in (Path(), file / "no folder"):
        assert remembered_vectors(folder, "key", ["a", "bb"], lengths)[:, 0].tolist() == [1, 2]
