"""Routes, access, limits and metrics around the pipelines. Nothing here knows a protocol's fields."""

from streamkit.server.app import create_app
from streamkit.server.settings import ServerSettings

__all__ = ["ServerSettings", "create_app"]
