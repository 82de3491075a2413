import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

import zsl
from benchmarks.speed import gpu
from features import embed, hardware
from features.backbones import find_backbone
from features.batches import Decoder
from features.decode import decode
from tests.helpers import embedding, wait_for, write_photo


@pytest.fixture
def paths():
    """Eleven photos, and a whole batch and a bit of broken ones."""
    paths = [write_photo(f"{number}.png", (15 * number, 90, 200), number) for number in range(16)]
    for path in paths[3:8]:
        path.write_text("broken")
    return paths


@pytest.fixture
def embedder(tiny_backbone):
    return lambda device="cpu": embedding(find_backbone(str(tiny_backbone)), "fp32", device)


def assert_same(ours, expected, tolerance=1e-5):
    assert [each if isinstance(each, str) else None for each in ours] == [
        each if isinstance(each, str) else None for each in expected
    ]
    vectors = ([each for each in results if not isinstance(each, str)] for results in (ours, expected))
    np.testing.assert_allclose(*vectors, atol=tolerance)


def test_decoding_processes_give_the_results_of_threads_call_after_call(embedder, paths, monkeypatch):
    expected = embedder()(paths)
    monkeypatch.setattr(embed, "decoding_processes", lambda device: 2)
    fed = embedder()
    assert_same(fed(paths), expected)
    monkeypatch.setattr(Decoder, "__getitem__", None)  # The workers, already forked, keep theirs.
    assert_same(fed(paths[:2:-1]), expected[:2:-1])


def test_decoding_processes_follow_the_working_folder_and_serve_several_threads(embedder, paths, monkeypatch):
    plain = embedder()
    monkeypatch.setattr(embed, "decoding_processes", lambda device: 2)
    fed = embedder()
    fed(paths)
    for number, path in enumerate(paths):
        write_photo("other" / path, (200, 15 * number, 0), number)
    monkeypatch.chdir("other")
    with ThreadPoolExecutor() as threads:
        for ours, given in zip(threads.map(fed, [paths, paths[::-1]]), [paths, paths[::-1]], strict=True):
            assert_same(ours, plain(given))


def test_without_shared_memory_the_photos_are_still_decoded(embedder, paths, monkeypatch, caplog):
    expected = embedder()(paths)
    monkeypatch.setattr(embed, "decoding_processes", lambda device: 2)
    fed = embedder()
    fed.pool.loader.worker_init_fn = lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    assert_same(fed(paths), expected)
    assert_same(fed(paths), expected)
    assert caplog.text.count("The decoding processes failed") == 1


def test_a_decoding_process_that_is_killed_while_the_model_runs_loses_no_photo(embedder, paths, monkeypatch, caplog):
    def kill_one(*_):
        worker = fed.pool.loader._iterator._workers[0]
        os.kill(worker.pid, signal.SIGKILL)
        wait_for(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_ZOMBIE, pause=0.01)
        hook.remove()

    expected = embedder()(paths * 4)
    monkeypatch.setattr(embed, "decoding_processes", lambda device: 2)
    fed = embedder()
    hook = fed.models[0].module.register_forward_pre_hook(kill_one)
    assert_same(fed(paths * 4), expected)
    assert "The decoding processes failed" in caplog.text


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated")])
@pytest.mark.parametrize("most", [1, 0])
def test_the_batch_shrinks_until_it_fits(embedder, paths, most, error):
    def run_out(module, arguments):
        if len(arguments[0]) > most:
            raise error

    expected, cramped = embedder()(paths), embedder()
    cramped.models[0].module.register_forward_pre_hook(run_out)
    if most:
        assert_same(cramped(paths), expected)
    else:
        with pytest.raises(zsl.ZslError, match="even for one photo"):
            cramped(paths)


def test_a_dask_worker_with_a_gpu_decodes_in_several_threads(embedder, paths, monkeypatch):
    """Such a worker may not fork, and Dask limits its torch to one thread."""
    loaded, meeting, decode_batch = embedder(), threading.Barrier(2, timeout=20), Decoder.__getitem__
    loaded.device = torch.device("cuda")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr(Decoder, "__getitem__", lambda *arguments: (meeting.wait(), decode_batch(*arguments))[1])
    assert len(loaded(paths[8:])) == 8


@pytest.mark.parametrize("precision", ["fp32", "auto", "fast"])
def test_a_torch_without_the_private_operators_gives_the_same_vectors(tiny_backbone, paths, monkeypatch, precision):
    backbone = find_backbone(str(tiny_backbone), fast=precision == "fast")
    expected = embedding(backbone, "fp32", "cpu")(paths)
    monkeypatch.setattr(hardware, "cpu_has_bf16", lambda: False)
    for library in ("mkl", "mkldnn", "onednn", "quantized"):
        monkeypatch.setattr(torch.ops, library, object())
    assert_same(embedding(backbone, precision, "cpu")(paths), expected)


def test_no_tensor_is_made_on_the_default_device(embedder, paths):
    loaded = embedder()
    batch = loaded.decoder[paths[:4]]
    with torch.device("meta"):
        results = loaded._results([loaded._compute(batch)])
    assert_same([each if isinstance(each, str) else each[0] for each in results], loaded(paths[:4]))


@pytest.mark.gpu
def test_the_gpu_and_its_decoders_give_the_results_of_the_cpu(embedder, paths):
    assert_same(embedder("cuda")(paths * 20), embedder()(paths) * 20, tolerance=2e-2)


@pytest.mark.parametrize(
    ("size", "decoded"), [((800, 600), (200, 150)), ((802, 600), (401, 300)), ((801, 600), (801, 600))]
)
def test_a_jpeg_is_decoded_smaller_but_never_to_a_rounded_size(size, decoded):
    Image.new("RGB", size).save("large.jpg")
    assert decode(Path("large.jpg"), enough_side=100).size == decoded


def test_decoding_smaller_keeps_the_vector(real_backbone):
    blotches = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    Image.fromarray(blotches).resize((2800, 2100)).save("large.jpg", quality=90)
    Image.open("large.jpg").save("large.bmp")
    vectors = torch.tensor(np.stack(embedding(real_backbone, "fp32", "cpu")([Path("large.jpg"), Path("large.bmp")])))
    assert not torch.equal(*vectors) and torch.cosine_similarity(*vectors, dim=0) > 0.999


def test_the_gpu_benchmark_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "N_BLOCK", 1)
    _, *rows = gpu.table(tmp_path, "cpu", n_photo=16, n_episode=200)
    assert len(rows) == 5 and all(float(row[1].replace(",", "")) > 0 for row in rows)
