"""From a source or a configuration table to an open model."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from streamkit.backends.settings import BUILT_IN_BACKENDS, BackendSettings
from streamkit.core.errors import ConfigError
from streamkit.core.lookup import explain, look_up
from streamkit.models.model import Model


def read_settings(table: Mapping[str, Any]) -> BackendSettings:
    """Check a model's table against the backend that it names."""
    options = dict(table)
    kind: type[BackendSettings] = look_up("backend", str(options.pop("backend", "llama")), BUILT_IN_BACKENDS)
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        keys = {"backend", *kind.model_fields} - {"name", "folder"}
        raise ConfigError(explain(error, keys)[1]) from None


@asynccontextmanager
async def open_model(
    source: str | Path | BackendSettings | None = None, **options: Any
) -> AsyncIterator[Model]:
    """Open a GGUF file, a hub repo or a safetensors folder. Options are the keys of a model's table."""
    if isinstance(source, BackendSettings):
        settings = source
    elif source is None:
        settings = read_settings({"name": options.get("upstream_model", "default"), **options})
    else:
        settings = read_settings({"name": str(source), "source": str(source), **options})
    async with settings.open() as backend:
        yield Model(settings.name, backend)
