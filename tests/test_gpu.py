"""Every command on a simulated GPU. tests/zsl/papers has `reproduce`."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient

import zsl
from features.backbones import find_vlm
from features.hardware import choose_device
from features.texts import embed_texts
from flows.command import app
from flows.web.app import make_app
from flows.web.jobs import BACKGROUND
from flows.web.options import WebOptions
from tests.helpers import Small, cli_json, wait_for, write_csv, write_paints, write_photo, write_tiny_vlm
from tests.simulated_gpu import DeviceFault, simulated_gpu
from zsl.answering.photo_index import PhotoIndex
from zsl.encoders import Examples, Trial, encoder_named
from zsl.few_shot import head_training
from zsl.registry import ENCODERS, HEADS

FAULTS = {
    "two devices meet in add": lambda ours: ours + torch.ones(2),
    "two devices meet in cat": lambda ours: torch.cat([ours.T.exp()[0], torch.ones(2)]),
    "two devices meet in linear": lambda ours: torch.nn.Linear(2, 2).cuda()(ours.cpu()),
    "two devices meet in __getitem__": lambda ours: torch.ones(2)[ours.long()],
    "reaches NumPy": lambda ours: (2 * ours).numpy(),
    "on the GPU reaches NumPy": lambda ours: np.ones(2)[ours.argmax(1)],
    "generator of another device": lambda ours: torch.rand(2, generator=torch.Generator(), device=ours.device),
    "sums in no set order": lambda ours: ours.index_add(0, ours[0].long(), ours),
    "TF32": lambda ours: torch.conv1d(ours, ours[None]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_simulation_catches(fault):
    with pytest.raises(DeviceFault, match=fault), simulated_gpu():
        FAULTS[fault](torch.ones(2, 2, device="cuda"))


def test_the_simulation_allows_what_a_gpu_does_and_hears_of_faults_in_other_threads():
    with pytest.raises(AssertionError, match="NumPy"), simulated_gpu(), ThreadPoolExecutor() as threads:
        ours = (plain := torch.ones(2, 2)).to("cuda")
        assert ours.is_cuda and plain.is_cpu and ours.new_zeros(1).device.type == "cuda"
        assert (ours[torch.tensor([1])] * torch.tensor(2)).cpu().numpy().tolist() == [[2, 2]]
        threads.submit(lambda: ours.numpy())


@pytest.fixture(scope="module", autouse=True)
def few_steps():
    """The simulation makes each small operation dear, and a second step or fold shows nothing new."""
    with (
        patch("zsl.zero_shot.evidence_weights.STEPS", 2),
        patch("zsl.zero_shot.familiarity.STEPS", 2),
        patch("zsl.encoders.AttributeEncoder.max_folds", 2),
        patch.object(head_training, "SCHEDULE", replace(head_training.SCHEDULE, steps=1, check_every=1)),
    ):
        yield


@pytest.fixture(scope="module")
def paints(tmp_path_factory, tiny_backbone):
    """With a workspace that was trained on the GPU."""
    folder = tmp_path_factory.mktemp("paints")
    colours = write_paints(folder, n_class=7, n_photo=5, n_unseen=1)
    names = ["Ash", "Bay", "Clay", "Dusk", "Ecru", "Fern", "Gold"]
    for old, name in zip(list(colours)[:-1], names, strict=False):
        (folder / "photos" / old).rename(folder / "photos" / name)
    rows = [
        [name, *colour, "pale" if sum(colour) > 400 else "dark"]
        for name, colour in zip(names, colours.values(), strict=True)
    ]
    write_csv(folder / "paints.csv", [["class", "red", "green", "blue", "shade"], *rows])
    for number in range(6):
        write_photo(folder / f"inbox/{number}.png", (40 * number, 99, 9), number)
    models = {"backbone": tiny_backbone, "vlm": write_tiny_vlm(folder / "vlm")}
    with simulated_gpu():
        zsl.train(
            folder / "photos", attributes=folder / "paints.csv", split=names[:2], workspace=folder / "ws", **models
        )
        zsl.inbox(folder / "inbox", workspace=folder / "ws")
    return folder


LINES = """
    check {0}/photos --attributes {0}/paints.csv
    extract {0}/photos --backbone {1} --quality best --precision fp16
    classify {0}/inbox --explain --confidence 0.8
    classify {0}/inbox --transductive --among unseen
    classify {0}/inbox --by shade --head matching
    classify {0}/inbox --fall-back shade --event folder
    embed {0}/inbox --output photos.parquet
    classify photos.parquet
    embed {0}/paints.csv --output classes.parquet
    evaluate --episodes 5 --way 2 --shot 1 --query 1 --noise 0.2 --transductive
    evaluate new
    review
    find pale
    find --like new/Ash/0.png
    find --class Bay
    prototypes --near Bay
    report
    export --output shipped
    add --photos new
    compare {2} {2} new
    additions
    rename Bay Brown
    labels
    inbox --event folder
    runs
    promote {2}
    prune --keep 1
    train --attributes {0}/paints.csv --vlm {0}/vlm --workspace unphotographed
"""


def test_every_command(paints, tiny_backbone):
    shutil.copytree(paints / "ws", "workspace")
    write_photo("new/Ash/0.png", (9, 9, 9), 0)
    lines = [line.split() for line in LINES.format(paints, tiny_backbone, zsl.load().run_id).strip().splitlines()]
    with simulated_gpu() as gpu:
        for line in lines:
            cli_json(*line)
    # The first three run these same stages as Prefect's tasks.
    others = {"run", "demo", "serve", "web", "reproduce"}
    commands = {each.name or each.callback.__name__ for each in app.registered_commands}
    assert gpu.most_rows and commands == others | {line[0] for line in lines}


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_the_page(paints, kind):
    """Its threads use MPS under one lock."""
    shutil.copytree(paints / "ws", "workspace")
    photo = {"files": write_photo("photo.png", (9, 9, 9), 0).read_bytes()}
    with simulated_gpu(kind) as gpu, TestClient(make_app(WebOptions()), "http://127.0.0.1") as client:
        assert client.post("/classify", files=photo).json()["predictions"]
        for route in ("/review", "/review/grid", "/classes", "/class?name=Clay", "/photos?text=pale"):
            assert client.get(route).is_success, route
        # Work that outlived this device would meet the next test's.
        wait_for(lambda: all(thread.name != BACKGROUND for thread in threading.enumerate()), pause=0.02)
    assert gpu.most_rows


@pytest.mark.parametrize("name", [*ENCODERS, None])
def test_each_encoder_gives_the_points_of_the_cpu(name, monkeypatch, short_training):
    def points(device):
        seen = Examples(*(torch.as_tensor(each, device=device) for each in (world.features, world.labels, attributes)))
        encoder = kind.fit(seen, kind.choose([Trial(seen, seen)], 0), 0)
        return torch.cat([encoder.embed(seen.features), encoder.predict(seen.attributes)[0]]).cpu()

    monkeypatch.setattr("zsl.encoders.relation.STEPS", 3)
    world, kind = Small("world"), encoder_named(name)
    attributes = world.attributes.astype(np.float32)
    with simulated_gpu():
        found = points(choose_device("cuda"))
    torch.testing.assert_close(found, points("cpu"), equal_nan=True)


@pytest.mark.parametrize("name", HEADS)
def test_each_head_learns(name):
    with simulated_gpu():
        labels = torch.arange(24, device=choose_device("cuda")) % 6
        head = head_training.train_head(name, torch.randn(24, 8, device="cuda"), labels, 0, noise=0.1)
        assert all(each.is_cuda for each in head.parameters())


def test_the_search_index_hands_the_gpu_a_batch_at_a_time(model, monkeypatch):
    monkeypatch.setattr("zsl.data.vectors.NUMBERS_PER_CHUNK", 1000)
    monkeypatch.setattr("zsl.zero_shot.classifier.SCORES_PER_BATCH", 1000)
    with simulated_gpu() as gpu:
        index = PhotoIndex(zsl.load(model.run_dir.parents[1])._loaded, gpu.device)
        gpu.most_rows = 0
        assert all(each.is_cpu for each in (index.points, index.embeddings, *index.leaders, *index.views.values()))
    assert 0 < gpu.most_rows < len(index.known) / 2


def test_texts_are_read_in_fp32_if_that_is_asked_for():
    vlm = find_vlm(str(write_tiny_vlm(Path("vlm"))))
    expected = embed_texts(vlm, ["fig"], "cpu", "fp32")
    with simulated_gpu():
        exact, rounded = (embed_texts(vlm, ["fig"], "cuda", each) for each in ("fp32", "auto"))
    assert abs(exact - expected).max() < 1e-4 < abs(rounded - expected).max()
