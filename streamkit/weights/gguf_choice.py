"""Picks one model from the GGUF files of a repository, by their conventional names."""

import re
from collections.abc import Iterable

PREFERRED = ("Q4_K_M", "Q8_0")
PART = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)")
COMPANION = re.compile(r"mmproj|(^|/|\.)imatrix[^/]*$", re.IGNORECASE)


def gguf_models(names: Iterable[str]) -> list[str]:
    """One name for each model: later parts, vision projectors and calibration data are left out."""
    files = (name for name in names if name.lower().endswith(".gguf") and not COMPANION.search(name))
    return sorted({parts_of(name)[0] for name in files})


def choose_gguf(names: Iterable[str], quant: str | None) -> str | None:
    """`quant` is a type such as Q4_K_M, or a file's name."""
    models = gguf_models(names)
    for wanted in [quant] if quant else PREFERRED:
        # Q4_K is not Q4_K_M, and F16 is not BF16.
        whole_word = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9_])", re.IGNORECASE)
        if matches := [name for name in models if whole_word.search(name)]:
            return min(matches, key=len)
    return models[0] if len(models) == 1 and not quant else None


def parts_of(name: str) -> list[str]:
    split = PART.search(name)
    if split is None:
        return [name]
    count = split[1]
    return [PART.sub(f"-{part:05}-of-{count}", name) for part in range(1, max(int(count), 1) + 1)]
