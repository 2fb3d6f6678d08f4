"""Test operators and pipelines on synthetic streams, with no model and no network."""

from streamkit.testing.backend import ScriptedBackend, scripted_model
from streamkit.testing.scripts import synthetic

__all__ = ["ScriptedBackend", "scripted_model", "synthetic"]
