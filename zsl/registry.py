"""The encoders and heads by name. They are imported on use, so that listing them needs no torch."""

ENCODERS = {
    "kernel": "zsl.encoders.kernel:KernelEncoder",
    "eszsl": "zsl.encoders.eszsl:EszslEncoder",
    "linear": "zsl.encoders.linear:LinearEncoder",
}

HEADS = {
    "prototype": "zsl.heads.prototype:PrototypeHead",
    "prototype+attributes": "zsl.heads.prototype_attributes:PrototypeAttributesHead",
}
