"""Test operators and pipelines on synthetic streams, with no model and no network."""

from streamkit.testing.backend import ScriptedBackend, scripted_model
from streamkit.testing.contract import ContractError, check_contract
from streamkit.testing.scripts import recorded, synthetic
from streamkit.testing.server import serving

__all__ = [
    "ContractError",
    "ScriptedBackend",
    "check_contract",
    "recorded",
    "scripted_model",
    "serving",
    "synthetic",
]
