"""Units of measure, as far as a column may mix them."""

from functools import lru_cache

SIZES = (
    {"μm": 1e-6, "mm": 1e-3, "cm": 0.01, "dm": 0.1, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "yd": 0.9144},
    {"μg": 1e-6, "mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": 28.349523125, "lb": 453.59237},
    {"ml": 1e-3, "cl": 0.01, "dl": 0.1, "l": 1},
    {"ms": 1e-3, "s": 1, "min": 60, "h": 3600, "day": 86400, "week": 604800, "month": 2629800, "year": 31557600},
    {"m/s": 1, "km/h": 1 / 3.6, "mph": 0.44704},
    {"mm2": 1e-6, "cm2": 1e-4, "m2": 1, "ha": 1e4, "km2": 1e6},
    {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    {"w": 1, "kw": 1e3},
)
LONE = {"%", "‰", "$", "€", "£", "¥", "°", "°c", "°f", "v", "mah", "kcal", "kj", "cc", "hp", "rpm", "px", "db", "nm"}
SPELLINGS = {
    '"': "in", "''": "in", "inch": "in", "inche": "in", "'": "ft", "foot": "ft", "feet": "ft", "yard": "yd",
    "um": "μm", "meter": "m", "gram": "g", "gr": "g", "kilo": "kg", "tonne": "t", "ounce": "oz", "pound": "lb",
    "liter": "l", "sec": "s", "second": "s", "minute": "min", "hr": "h", "hour": "h", "wk": "week", "mo": "month",
    "yr": "year", "kph": "km/h", "percent": "%", "usd": "$", "eur": "€", "gbp": "£", "degree": "°", "watt": "w",
}  # fmt: skip
PREFIXES = {"micro": "μ", "milli": "m", "centi": "c", "deci": "d", "kilo": "k"}
SPELLINGS |= {
    long + word: short + SPELLINGS[word] for long, short in PREFIXES.items() for word in ("meter", "gram", "liter")
}
KNOWN = LONE.union(*SIZES)


@lru_cache(maxsize=1024)
def unit_key(typed: str) -> str:
    """One spelling for "Inches", "in." and the inch sign, and for "leg" and "legs"."""
    word = typed.lower().replace(" ", "").replace("µ", "μ").replace("²", "2").rstrip(".")
    word = word if word in KNOWN or len(word) < 3 else word.removesuffix("s")
    word = word.replace("metre", "meter").replace("litre", "liter")
    return SPELLINGS.get(word, word)


def factor(unit: str, wanted: str) -> float | None:
    """What turns a number in `unit` into one in `wanted`, if they measure the same thing."""
    if unit == wanted:
        return 1
    ratios = (sizes[unit] / sizes[wanted] for sizes in SIZES if unit in sizes and wanted in sizes)
    return next((float(f"{ratio:.14g}") for ratio in ratios), None)  # so that a foot is exactly 12 inches
