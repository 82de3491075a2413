import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from safetensors.torch import save_model

from features.backbones import find_backbone
from features.backbones.layers import choose_arithmetic, tuned
from features.errors import ZslError
from tests.helpers import embedding, run, write_photo, write_tiny_backbone


def cosines(ours, theirs):
    return torch.cosine_similarity(torch.as_tensor(np.stack(ours)), torch.as_tensor(np.stack(theirs)).float())


@pytest.fixture
def photo():
    return write_photo("photo.png", (40, 120, 200), 0)


def embed(folder, photo, precision="fp32", device="cpu"):
    return embedding(find_backbone(str(folder)), precision, device)([photo])[0]


def test_our_dinov2_computes_what_transformers_does(real_backbone):
    from transformers import AutoModel

    pixels = torch.randint(256, (2, 3, 224, 224), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    module = real_backbone.load().module
    with torch.no_grad():
        expected = AutoModel.from_pretrained(real_backbone.folder)((pixels / 255 - mean) / std).pooler_output
        torch.testing.assert_close(module(pixels), expected, atol=2e-4, rtol=0)
        tuned(module, torch.device("cpu"), choose_arithmetic("fp32", torch.device("cpu")))
        torch.testing.assert_close(module(pixels), expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize("crop", [28, [28, 42], {"height": 28, "width": 42}, {"height": 42, "width": 14}, None])
@torch.no_grad()
def test_dinov2_crops_as_its_settings_say(crop):
    from transformers import AutoImageProcessor, AutoModel

    file = write_tiny_backbone("model") / "preprocessor_config.json"
    settings = json.loads(file.read_text()) | {"size": {"shortest_edge": 44 if crop else 224}, "crop_size": crop}
    file.write_text(json.dumps({name: value for name, value in settings.items() if value}))
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (3, 6, 3), np.uint8)).resize((88, 44))
    inputs = AutoImageProcessor.from_pretrained("model")(picture, return_tensors="pt")
    expected = AutoModel.from_pretrained("model")(**inputs).pooler_output[0]
    np.testing.assert_allclose(embed("model", picture), expected, atol=0.005)
    as_recorded_before = replace(found := find_backbone("model"), oblong=False)
    assert len(set(as_recorded_before.load().prepare(picture).shape[1:])) == 1
    assert (as_recorded_before.store_key == found.store_key) == (len(set(inputs["pixel_values"].shape[2:])) == 1)


def test_vectors_match_the_reference_table(real_backbone, cub):
    rows = pq.read_table(cub / "dinov2-small.parquet").take(list(range(0, 11788, 500))).to_pydict()
    vectors = embedding(real_backbone, "auto", "auto")([cub / "CUB_200_2011/images" / id for id in rows["id"]])
    assert cosines(vectors, np.array(rows["embedding"], np.float32)).min() > 0.999


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "fp32", "fp16"])
def test_the_gpu_gives_the_vectors_of_the_cpu(real_backbone, photo, precision):
    assert (
        cosines([embed(real_backbone.folder, photo, precision, "cuda")], [embed(real_backbone.folder, photo)]) > 0.999
    )


def test_a_transformers_classifier_gives_its_class_token_not_a_random_pooler(photo):
    from transformers import AutoImageProcessor, ViTConfig, ViTForImageClassification, ViTImageProcessor

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    model = ViTForImageClassification(ViTConfig(image_size=32, **sizes)).eval()
    model.save_pretrained("vit")
    ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("vit")
    processor = AutoImageProcessor.from_pretrained("vit")
    expected = model.vit(**processor(Image.open(photo), return_tensors="pt")).last_hidden_state[0, 0]
    np.testing.assert_allclose(embed("vit", photo), expected.detach(), atol=1e-5)


def test_a_timm_model_gives_its_pooled_features(photo):
    import timm

    model = timm.create_model("resnet10t").eval()
    timm.models._hub.save_for_hf(model, "timm", safe_serialization=True)
    pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(Image.open(photo))
    expected = model.forward_head(model.forward_features(pixels[None]), pre_logits=True)[0]
    np.testing.assert_allclose(embed("timm", photo), expected.detach(), atol=1e-4)


def test_googlenet_gives_the_input_of_its_classifier(photo):
    from torchvision import models

    model = models.googlenet(transform_input=True, aux_logits=False, init_weights=False).eval()
    Path("net").mkdir()
    Path("net/config.json").write_text(json.dumps({"torchvision": "googlenet"}))
    save_model(model, "net/model.safetensors")
    inputs = []
    model.fc.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0][0].detach()))
    model(models.GoogLeNet_Weights.IMAGENET1K_V1.transforms()(Image.open(photo))[None])
    np.testing.assert_allclose(embed("net", photo), inputs[0], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "message"),
    [("dino", 'Unknown backbone "dino"'), ("/no/such/folder", "Unknown backbone"), ("googlenet", "Convert it once")],
)
def test_a_name_that_cannot_be_used_says_what_to_do(name, message):
    with pytest.raises(ZslError, match=message):
        find_backbone(name)


def test_pickled_weights_are_not_opened(tiny_backbone):
    Path("old").mkdir()
    for name in ("config.json", "preprocessor_config.json"):
        Path("old", name).write_bytes((tiny_backbone / name).read_bytes())
    Path("old/pytorch_model.bin").touch()
    with pytest.raises(ZslError, match=r"has no model\.safetensors"):
        find_backbone("old")


def test_a_model_that_cannot_be_downloaded_gives_one_message(photo):
    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Refusing) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": "cache"}
        refused = run("zsl", "extract", ".", "--backbone", "some/model", env=env)
        offline = run("zsl", "extract", ".", env=env | {"HF_HUB_OFFLINE": "1"})
        hub.shutdown()
    for done, remedy in ((refused, "Check the name"), (offline, "Check the connection")):
        assert done.returncode == 1
        assert "cannot be downloaded" in done.stderr and remedy in done.stderr and "Traceback" not in done.stderr
