"""Recordings of backend streams, and what replaying one shows."""

from streamkit.recording.file import Recording
from streamkit.recording.recorder import record

__all__ = ["Recording", "record"]
