"""The steps of `zsl run --preview`. tests/flows runs it whole."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import zsl
from flows.options import TrainFlowOptions
from tests.helpers import read_store, write_paints, write_tiny_vlm
from zsl.data.source import Source
from zsl.embedding.extraction import preview_ids
from zsl.stages.extract import extract, is_trained
from zsl.stages.train import train
from zsl.storage.workspace import Workspace


def test_the_sample_is_spread_over_each_class_and_its_test_photos():
    labels = {f"{name}{number:02}": name for name, count in {"a": 30, "b": 2}.items() for number in range(count)}
    source = Source(Path(), boxes=dict.fromkeys(labels), labels=labels, test_ids=frozenset(list(labels)[:20]))
    expected = {*(f"a{number:02}" for number in (0, 4, 8, 12, 16, 20, 22, 24, 26, 28)), "b00", "b01"}
    assert preview_ids(source, TrainFlowOptions(data="", preview=True)) == expected
    assert preview_ids(source, TrainFlowOptions(data="")) is None


def test_a_preview_keeps_the_stored_vectors_and_leaves_the_data_untrained(tmp_path, tiny_backbone):
    write_paints(tmp_path, n_class=4, n_photo=8, n_unseen=0)
    Path("photos/Paint 0/0.png").write_text("broken")
    whole = zsl.extract("photos", backbone=tiny_backbone)
    options = TrainFlowOptions(data="photos", backbone=tiny_backbone, vlm=write_tiny_vlm("vlm"), preview=True)
    early = extract(options)
    assert (early["extracted"], early["is_whole"], len(read_store(early["store"]))) == (19, False, 31)
    assert sorted(Counter(id.split("/")[0] for id in read_store(early["vlm_store"])).values()) == [4, 5, 5, 5]

    assert "preview" in train(options).record.warnings[0]
    assert zsl.load().prototypes()["n_photos"].to_pylist() == [4, 5, 5, 5]
    assert not is_trained(Workspace(), options, whole["fingerprint"])
    assert extract(replace(options, preview=False))["extracted"] == 12 and extract(options)["is_whole"]
