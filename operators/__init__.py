"""The stages that streamkit ships, one file each. Every name here can also be used in TOML."""

from streamkit.operators.generate import generate

__all__ = [
    "generate",
]
