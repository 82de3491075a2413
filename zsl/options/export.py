"""The options of `export`."""

from dataclasses import dataclass

from zsl.options import Options, option

ZSL, ONNX = "zsl", "onnx"


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Options):
    format: str = option(ZSL, "zsl is for `zsl.load` on any machine, and onnx for programs without torch.", [ZSL, ONNX])
