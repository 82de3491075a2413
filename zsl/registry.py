"""The views, encoders, terms and heads by name. They are imported on use, so that listing them needs no torch."""

# A photo's views: its vectors of the backbone and of the vision-language model, named as a feature table's columns.
BACKBONE, VLM = VIEWS = ("embedding", "vlm_embedding")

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
