"""Each family gives the vector of its own library, or is refused."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import zsl
from features.backbones import find_backbone
from features.photos import digest
from tests.features.checkpoints import SIZES, write_clip
from tests.helpers import embedding, read_store, write_paints, write_tiny_backbone, write_tiny_vlm

PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))
SMALL = SIZES | {"image_size": 32, "patch_size": 8}
FOLDER = Path("model")


def embed(folder=FOLDER):
    return embedding(find_backbone(str(folder)), "fp32", "cpu")([PICTURE])[0]


def saved(name, arguments=SMALL, dtype=torch.float32, **options):
    """A model of the class `name`, and its pixels of the picture."""
    import transformers

    kind = getattr(transformers, name)
    model = kind(kind.config_class(**arguments)).to(dtype).eval().requires_grad_(False)
    model.save_pretrained(FOLDER, **options)
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    processor.save_pretrained(FOLDER)
    return model.float(), processor(PICTURE, return_tensors="pt")["pixel_values"]


def input_of_classifier(model, pixels):
    inputs = []
    model.classifier.register_forward_pre_hook(lambda _, arguments: inputs.append(arguments[0]))
    model(pixels)
    return inputs[0]


def class_token_of_all_patches(model, pixels):
    model.config.mask_ratio = 0.0
    return model.vit(pixels).last_hidden_state[:, 0]


CVT = {"embed_dim": [8, 8, 8], "num_heads": [1, 1, 1], "depth": [1, 2, 3]}
DECODER = {f"decoder_{name}": size for name, size in SIZES.items()}
MAKERS = {
    "IJepaForImageClassification": (SMALL, input_of_classifier),
    "Data2VecVisionForImageClassification": (SMALL, input_of_classifier),
    "ViTMAEForPreTraining": (SMALL | DECODER, class_token_of_all_patches),
    "CvtForImageClassification": (CVT, lambda model, pixels: model.cvt(pixels).cls_token_value[:, 0]),
    "CLIPVisionModelWithProjection": (SMALL, lambda model, pixels: model(pixels).image_embeds),
    "CLIPVisionModel": (SMALL, lambda model, pixels: model(pixels).pooler_output),
    "SwinForImageClassification": (
        {"image_size": 32, "embed_dim": 6, "depths": [1], "num_heads": [1]},
        input_of_classifier,
    ),
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_transformers_model_is_pooled_as_its_makers_do(name):
    arguments, vector_of = MAKERS[name]
    expected = vector_of(*saved(name, arguments))[0]
    np.testing.assert_allclose(embed(), expected, atol=1e-4 * expected.abs().max())


@pytest.mark.parametrize("write", [write_clip, write_tiny_vlm])
@torch.no_grad()
def test_a_model_with_two_towers_gives_the_vector_in_their_shared_space(write):
    """transformers saves CLIP's preprocessing in processor_config.json alone."""
    from transformers import AutoImageProcessor, AutoModel

    pixels = AutoImageProcessor.from_pretrained(write(FOLDER))(PICTURE, return_tensors="pt")
    expected = AutoModel.from_pretrained(FOLDER).get_image_features(**pixels).pooler_output[0]
    np.testing.assert_allclose(embed(), expected, atol=2e-3)


@pytest.mark.parametrize(
    "options", [{"dtype": torch.float16}, {"dtype": torch.bfloat16}, {"max_shard_size": "10KB"}], ids=str
)
def test_half_precision_and_sharded_checkpoints(options):
    model, pixels = saved("ResNetModel", {"hidden_sizes": [32], "depths": [1], "embedding_size": 32}, **options)
    np.testing.assert_allclose(embed(), model(pixels).pooler_output.flatten(), atol=1e-4)


def test_our_dinov2_reads_shards_and_a_processors_settings(tiny_backbone):
    weights = load_file(write_tiny_backbone(FOLDER) / "model.safetensors")
    places = {name: f"part-{number % 2}.safetensors" for number, name in enumerate(weights)}
    for file in set(places.values()):
        save_file({name: weights[name] for name in weights if places[name] == file}, FOLDER / file)
    (FOLDER / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    steps = json.loads((FOLDER / "preprocessor_config.json").read_text())
    (FOLDER / "processor_config.json").write_text(json.dumps({"image_processor": steps}))
    for name in ("model.safetensors", "preprocessor_config.json"):
        (FOLDER / name).unlink()
    np.testing.assert_allclose(embed(), embed(tiny_backbone), atol=1e-5)
    (FOLDER / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": "pytorch_model.bin"}}))
    with pytest.raises(zsl.ZslError, match="does not name safetensors"):
        embed()


@torch.no_grad()
def test_timms_swin_with_the_names_of_its_published_checkpoints():
    import timm

    arguments = {"img_size": 32, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 4}
    model = timm.create_model("swin_tiny_patch4_window7_224", **arguments).eval()
    model.pretrained_cfg["input_size"] = (3, 32, 32)
    timm.models._hub.save_for_hf(model, FOLDER, model_args=arguments, safe_serialization=True)
    older = {
        name.replace("layers.1.downsample", "layers.0.downsample").replace("head.fc.", "head."): tensor
        for name, tensor in model.state_dict().items()
    }
    save_file(older | {"layers.0.blocks.0.attn.relative_position_index": torch.zeros(1)}, FOLDER / "model.safetensors")
    pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(PICTURE)[None]
    np.testing.assert_allclose(embed(), model.forward_head(model.forward_features(pixels), True)[0], atol=1e-4)


def test_a_checkpoint_that_lacks_weights_is_refused_rather_than_filled_at_random():
    saved("ViTModel")
    weights = load_file(FOLDER / "model.safetensors")
    save_file({name: each.clone() for name, each in weights.items() if ".1." not in name}, FOLDER / "model.safetensors")
    with pytest.raises(zsl.ZslError, match="It lacks"):
        embed()


def test_a_model_that_does_not_encode_photos_is_refused():
    saved("VideoMAEModel")
    with pytest.raises(zsl.ZslError, match="cannot be loaded as an image model"):
        embed()


def test_a_released_run_keeps_its_pooling_and_a_new_one_gets_a_store_of_its_own(tmp_path, monkeypatch):
    write_paints(tmp_path)
    model, pixels = saved("IJepaModel")
    files = (FOLDER / name for name in ("config.json", "preprocessor_config.json", "model.safetensors"))
    released_key = hashlib.sha256(" ".join(["1", *map(digest, files)]).encode()).hexdigest()[:16]
    options = {"backbone": FOLDER, "attributes": "paints.csv", "precision": "fp32"}
    released = find_backbone(str(FOLDER), plain_pooling=True)
    assert released.key == released_key
    np.testing.assert_allclose(embedding(released, "fp32", "cpu")([PICTURE])[0], model(pixels)[0][0, 0], atol=1e-5)
    with monkeypatch.context() as patch:
        patch.setattr("zsl.embedding.extraction.find_backbone", lambda *_, **__: released)
        run_id = zsl.train("photos", **options).run_id
    (store,) = Path("workspace/features").iterdir()
    before, run = read_store(store)["Paint 0/0.png"], zsl.load(run=run_id)
    answers = [run.classify(each, precision="fp32")["probability"] for each in ("photos/Paint 0/0.png", before[None])]
    np.testing.assert_allclose(*answers, atol=1e-3)
    result = zsl.extract("photos", backbone=FOLDER, precision="fp32")
    assert result["extracted"] == 48 and not np.allclose(
        read_store(result["store"])["Paint 0/0.png"], before, atol=0.01
    )
