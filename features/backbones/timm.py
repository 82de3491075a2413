"""timm's models, without their classifier."""

import timm

from features.backbones import Backbone, Network


def load(backbone: Backbone) -> Network:
    # timm's own loading renames the weights of older checkpoints. Handed the tensors, it opens no file itself.
    given = {"source": "", "state_dict": backbone.weights()}
    module = timm.create_model(f"local-dir:{backbone.folder}", pretrained=True, pretrained_cfg_overlay=given)
    module.reset_classifier(0)
    return Network(timm.data.create_transform(**timm.data.resolve_model_data_config(module)), module)
