"""The views, encoders, terms and heads by name. They are imported on use, so that listing them needs no torch."""

from collections.abc import Collection, Mapping
from typing import TypeVar

Each = TypeVar("Each")

# A photo's views, named as a feature table's columns: its vectors of the backbone, of the vision-language model, and
# of a middle block of that model. Of a box, those are its crop's, and the others its whole frame's.
BACKBONE, VLM, MIDDLE = "embedding", "vlm_embedding", "middle_embedding"
FRAME_OF = {view: f"frame_{view}" for view in (BACKBONE, VLM, MIDDLE)}
CROP_OF = {frame: view for view, frame in FRAME_OF.items()}
FRAME, FRAME_VLM, FRAME_MIDDLE = CROP_OF
VIEWS = (*FRAME_OF, *CROP_OF)
# A run's fits: of all its views, of the backbone's alone, and of whole frames in place of their boxes.
WHOLE, WITHOUT_VLM, UNBOXED = "", "without_vlm.", "without_boxes."
SMALL = "small."  # The backbone's view alone again, but taught by the whole fit on unlabelled photos.


def outputs_among(views: Mapping[str, Each]) -> dict[str, Each]:
    """The models' own outputs, by which photos are alike or familiar. The middle view needs folds to weigh it."""
    return {view: each for view, each in views.items() if view not in (MIDDLE, FRAME_MIDDLE)}


def views_of_fit(fit: str, views: Collection[str]) -> dict[str, str]:
    """What a fit calls each of the `views` that it is made of, and that view."""
    if fit == UNBOXED:
        return {CROP_OF[view]: view for view in views if view in CROP_OF}
    return {view: view for view in views if fit == WHOLE or view == BACKBONE}


TERMS = {  # below zsl.zero_shot.terms
    "prompted name": "texts:PromptedName",
    "name": "texts:Name",
    "prose": "texts:Prose",
    "attribute phrases": "texts:Phrases",
    "crowding": "texts:Crowding",
    "attributes to backbone": "regressions:AttributesToBackbone",
    "attributes to vlm": "regressions:AttributesToVlm",
    "texts to backbone": "regressions:TextsToBackbone",
    "everything to vlm": "regressions:EverythingToVlm",
    "offset": "photos:Offset",
    "photos in backbone": "photos:PhotosInBackbone",
    "photos in vlm": "photos:PhotosInVlm",
    "direction in backbone": "directions:DirectionInBackbone",
    "direction in vlm": "directions:DirectionInVlm",
    "direction in middle block": "directions:DirectionInMiddle",
    "lookalikes in backbone": "directions:LookalikesInBackbone",
    "lookalikes in vlm": "directions:LookalikesInVlm",
    "lookalikes in middle block": "directions:LookalikesInMiddle",
    "names in frame": "frames:NamesInFrame",
    "frame offset": "frames:FrameOffset",
    "photos in frame backbone": "frames:PhotosInFrame",
    "photos in frame vlm": "frames:PhotosInFrameVlm",
}

ENCODERS = {
    "weighted": "zsl.encoders.weighted:WeightedEncoder",
    "kernel": "zsl.encoders.kernel:KernelEncoder",
    "eszsl": "zsl.encoders.eszsl:EszslEncoder",
    "linear": "zsl.encoders.linear:LinearEncoder",
    "relation": "zsl.encoders.relation:RelationEncoder",
}

FAST = "fast"  # the precision whose vectors are not the exact ones
PLAIN, WITH_ATTRIBUTES = "prototype", "prototype+attributes"
HEADS = {
    PLAIN: "zsl.heads.prototype:PrototypeHead",
    WITH_ATTRIBUTES: "zsl.heads.prototype_attributes:PrototypeAttributesHead",
    "matching": "zsl.heads.matching:MatchingHead",
    "matching-fce": "zsl.heads.matching:FullContextHead",
    "relation": "zsl.heads.relation:RelationHead",
    "hatt": "zsl.heads.hatt:HattHead",
    "hatt-instance": "zsl.heads.hatt:instance_attention_only",
    "hatt-feature": "zsl.heads.hatt:feature_attention_only",
    "induction": "zsl.heads.induction:InductionHead",
}
