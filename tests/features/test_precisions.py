import hashlib
from functools import partial
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.nn.functional import gelu as gelu_of

import zsl
from features import hardware
from features.backbones import blocks, find_backbone, find_vlm, layers
from features.backbones.layers import Dense, MklDense, PackedDense, choose_arithmetic, works
from features.embed import PhotoModels
from features.photos import digest
from features.threads import in_threads
from tests.helpers import embedding, read_store, write_paints, write_photo, write_tiny_backbone, write_tiny_vlm

with patch.object(layers, "cpu_has_amx", lambda: False):
    INT8 = choose_arithmetic("fast", torch.device("cpu"), may_use_int8=True).form


@pytest.fixture
def paths():
    return [write_photo(f"{number}.png", (60 * number, 90, 200), number) for number in range(4)]


@pytest.mark.skipif(not INT8, reason="this CPU lacks the instructions")
def test_fast_vectors_never_meet_exact_ones(tmp_path):
    write_paints(tmp_path)
    options = {"backbone": write_tiny_backbone("model", crop=56), "attributes": "paints.csv"}
    exact, fast = (zsl.train("photos", precision=each, **options) for each in ("fp32", "fast"))
    one, other = map(read_store, Path("workspace/features").glob("[!.]*"))
    assert one.keys() == other.keys() and not any(np.allclose(one[id], other[id], atol=1e-5) for id in one)
    assert fast.embed("photos") == fast.embed("photos", precision="fast")
    for work in (
        lambda **given: exact.classify("photos", **given),
        lambda **given: zsl.promote(exact.run_id).add(photos="photos", **given),
    ):
        with pytest.raises(zsl.ZslError, match="trained on exact features"):
            work(precision="fast")


@pytest.mark.parametrize("gelu", [False, True])
@pytest.mark.parametrize(
    ("convert", "tolerance"),
    [
        (partial(PackedDense, dtype=torch.float32), 1e-5),
        (MklDense, 1e-5),
        (partial(PackedDense, dtype=torch.bfloat16), 0.01),
        (INT8, 0.03),
    ],
    ids=["fp32", "mkl", "bf16", "int8"],
)
@torch.inference_mode()
def test_each_form_of_a_layer_computes_its_formula_for_tokens_of_any_size(convert, tolerance, gelu):
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX512" if tolerance == 0.01 else "AVX"):
        pytest.skip("this CPU lacks the instructions")
    draw = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    weight, bias, residual = draw(48, 64), draw(48), draw(4, 5, 48)
    inputs = draw(4, 5, 64) * torch.tensor([0, 0.01, 1, 1, 1000])[:, None]
    inputs[0, 2], weight[0] = 1, 1  # the largest sum, which must not overflow
    layer, expected = convert(Dense(weight, bias, gelu).requires_grad_(False)), inputs @ weight.T + bias
    ours, expected = (layer(inputs), gelu_of(expected)) if gelu else (layer(inputs, residual), expected + residual)
    assert works(convert) and ((ours - expected).norm(dim=-1) < tolerance * expected.norm(dim=-1)).all()


@pytest.mark.skipif(not works(MklDense), reason="this PyTorch lacks MKL")
@torch.inference_mode()
def test_weights_packed_for_one_batch_serve_any_other_in_any_number_of_threads():
    draw = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    dense = Dense(draw(600, 400), draw(600)).requires_grad_(False)
    layer, batches = MklDense(dense), [draw(*shape, 400) for shape in ((3, 50), (4, 50), (4, 50), (4, 7), (2, 100))]
    for found in (list(in_threads(layer, batches, 2)), map(layer, batches)):
        for ours, batch in zip(found, batches, strict=True):
            torch.testing.assert_close(ours, dense(batch), atol=1e-3, rtol=0)
    assert layer.packings


@pytest.mark.skipif(not INT8, reason="this CPU lacks the instructions")
@torch.inference_mode()
def test_in_int8_the_zeros_beside_a_huge_value_stay_zero():
    inputs, weight = torch.zeros(1, 256), torch.ones(4, 256)
    inputs[0, 0], inputs[0, 1], weight[:, 0] = 100, -0.17, 0
    assert INT8(Dense(weight, torch.zeros(4)).requires_grad_(False))(inputs).abs().max() < 0.4


@pytest.mark.parametrize("precision", ["bf16", "fast"])
def test_both_models_keep_close_to_their_vectors_in_fewer_bits(tiny_backbone, paths, precision):
    folder, is_fast = str(write_tiny_vlm("vlm")), precision == "fast"
    backbone, vlm = find_backbone(str(tiny_backbone), fast=is_fast), find_vlm(folder, fast=is_fast)
    ours, exact = (PhotoModels(backbone, each, "cpu", vlm)(paths) for each in (precision, "fp32"))
    for pair in zip(chain(*ours), chain(*exact), strict=True):
        assert torch.cosine_similarity(*map(torch.tensor, pair), dim=0) > (0.99 if is_fast else 0.999)
    assert not (is_fast and INT8 and np.array_equal(ours[0][1], exact[0][1]))
    assert (vlm.key != find_vlm(folder).key) == is_fast


def test_with_amx_attention_is_in_bf16_and_fast_is_the_default(tiny_backbone, paths, monkeypatch):
    def vectors(precision):
        embed = embedding(find_backbone(str(tiny_backbone), fast=precision == "fast"), precision, "cpu")
        return torch.tensor(np.array(embed(paths)))

    def with_amx(answer):
        for module in (blocks, layers):
            monkeypatch.setattr(module, "cpu_has_amx", lambda: answer)

    monkeypatch.setattr(hardware, "cpu_has_bf16", lambda: True)
    with_amx(False)
    without = vectors("auto")
    with_amx(True)
    assert torch.equal(default := vectors("auto"), vectors("fast")) and not torch.equal(default, without)
    assert (torch.cosine_similarity(default, vectors("fp32")) > 0.999).all()


def test_a_released_fast_run_keeps_its_vectors(paths):
    folder = write_tiny_backbone("model", crop=224)
    files = (folder / name for name in ("config.json", "preprocessor_config.json", "model.safetensors"))
    key = hashlib.sha256(" ".join(["1", *map(digest, files), "fast"]).encode()).hexdigest()[:16]
    released, new = (find_backbone("model", fast=True, shrunk=each) for each in (True, False))
    assert released.key == key != new.key
    ours = embedding(released, "fast", "cpu")(paths)
    # The release showed the model 182 pixels of 185, in floating point.
    steps = write_tiny_backbone("smaller", crop=182) / "preprocessor_config.json"
    steps.write_text(steps.read_text().replace("186", "185"))
    np.testing.assert_allclose(ours, embedding(find_backbone("smaller"), "auto", "cpu")(paths), atol=1e-5)


def test_fast_is_refused_for_a_backbone_that_has_no_such_form(tmp_path):
    (write_tiny_backbone("model") / "config.json").write_text('{"torchvision": "resnet18"}')
    with pytest.raises(zsl.ZslError, match="is for DINOv2"):
        zsl.extract(tmp_path, backbone="model", precision="fast")
