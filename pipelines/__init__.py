"""The prebuilt endpoints, one TOML file each, and the loader that turns such files into operators."""

from streamkit.pipelines.endpoint import Endpoint
from streamkit.pipelines.loader import load_endpoints, prebuilt

__all__ = ["Endpoint", "load_endpoints", "prebuilt"]
