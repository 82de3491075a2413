"""torchvision's models, from a folder with their weights as safetensors, without their classifier."""

from torch import nn
from torchvision import models

from features.backbones import Backbone, Network

# The constructor arguments that torchvision sets itself when it loads these models' weights.
PRETRAINED_ARGUMENTS = {
    "googlenet": {"transform_input": True, "aux_logits": False, "init_weights": False},
    "inception_v3": {"transform_input": True, "init_weights": False},
}


def load(backbone: Backbone) -> Network:
    architecture = backbone.settings()["torchvision"]
    module = models.get_model(architecture, **PRETRAINED_ARGUMENTS.get(architecture, {}))
    module.load_state_dict(backbone.weights())
    classifier = [name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)][-1]
    module.set_submodule(classifier, nn.Identity())
    return Network(models.get_model_weights(architecture)["IMAGENET1K_V1"].transforms(), module)
