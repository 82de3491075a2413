"""timm's models, without their classifier."""

import timm
from safetensors.torch import load_file

from features.backbones import Backbone, Network
from features.backbones.files import WEIGHTS


def load(backbone: Backbone) -> Network:
    module = timm.create_model(f"local-dir:{backbone.folder}", pretrained=False)
    module.load_state_dict(load_file(backbone.folder / WEIGHTS))
    module.reset_classifier(0)
    return Network(timm.data.create_transform(**timm.data.resolve_model_data_config(module)), module)
