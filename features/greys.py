"""Grey pictures of more than 8 bits, which Pillow would clip at 255 rather than scale."""

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, SAMPLEFORMAT

# A picture whose brightest pixel is below white by more than this factor would look black.
MAX_DIMNESS = 16
FLOAT_OVERSHOOT = 1.25  # Filters leave floats a little past white.
UNSIGNED, WHITE_IS_ZERO = (1,), 0


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def to_8_bits(image: Image.Image) -> Image.Image:
    tags, values = getattr(image, "tag_v2", {}), np.asarray(image)
    bits, is_unsigned = tags.get(BITSPERSAMPLE, (None,))[0], tags.get(SAMPLEFORMAT, UNSIGNED) == UNSIGNED
    if bits == 32 and is_unsigned:
        values = values.view(np.uint32)  # Pillow holds them as signed.
    finite = values[np.isfinite(values)] if image.mode == "F" else values
    low, peak = float(finite.min(initial=0)), float(finite.max(initial=0))
    if image.mode == "F":
        white = _white(peak / FLOAT_OVERSHOOT, [1, 255, 4095, 65535])
    elif bits == 12:
        white = 4095
    elif bits == 16 and not is_unsigned:
        white = _white(peak, [255, 4095, 32767])
    else:
        white = _white(peak, [255, 4095, 65535, float(np.iinfo(values.dtype).max)])
    # Measurements, such as a scan's, go well below zero. A viewer stretches them to fit.
    black, white = (low, peak) if -low > white / MAX_DIMNESS else (0, white)
    levels = np.nan_to_num((values.astype(np.float32) - black) / (white - black)).clip(0, 1)
    if tags.get(PHOTOMETRIC_INTERPRETATION) == WHITE_IS_ZERO:
        levels = 1 - levels
    if "transparency" in image.info:
        levels[values == image.info["transparency"]] = 1
    return Image.fromarray((levels * 255).round().astype(np.uint8))


def _white(peak: float, usual: list[float]) -> float:
    """Files seldom say their range, and often hold 8 or 12 bits in a wider type. It is the widest that is in use."""
    white = max((each for each in usual if peak * MAX_DIMNESS > each + 1), default=usual[0])
    return peak if peak > MAX_DIMNESS * white or peak > white >= 65535 else white
