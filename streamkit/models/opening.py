"""From a source, a configuration table or a backend to a model."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import anyio.to_thread
from pydantic import ValidationError

from streamkit.backends.settings import BUILT_IN_BACKENDS, BackendSettings, ModelSettings
from streamkit.core.backend import Backend, Warmable
from streamkit.core.errors import ConfigError
from streamkit.core.lookup import explain, look_up_class
from streamkit.models.model import Model
from streamkit.models.reading import UNINTELLIGIBLE, choose_dialect, read_prompter

Settings = TypeVar("Settings", bound=ModelSettings)

logger = logging.getLogger(__name__)


def read_settings(table: Mapping[str, Any]) -> BackendSettings:
    """Check a model's table against the backend that it names."""
    options = dict(table)
    name = str(options.pop("backend", "llama"))
    kind: type[BackendSettings] = look_up_class("backend", name, BUILT_IN_BACKENDS, BackendSettings)
    return _checked(kind, options)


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
        yield await anyio.to_thread.run_sync(_assemble, backend, settings)


def make_model(backend: Backend, name: str = "default", **options: Any) -> Model:
    """A model on a backend that is already open. Options are the keys that every model's table takes."""
    return _assemble(backend, _checked(ModelSettings, {"name": name, **options}))


def _checked(kind: type[Settings], options: Mapping[str, Any]) -> Settings:
    try:
        settings = kind.model_validate(options)
    except ValidationError as error:
        keys = {"backend", *kind.model_fields} - {"name", "folder"}
        raise ConfigError(explain(error, keys)[1]) from None
    choose_dialect(settings, None)  # A misspelt parser is reported before any weights are loaded.
    return settings


def _assemble(backend: Backend, settings: ModelSettings) -> Model:
    prompter = read_prompter(settings, backend.profile)
    dialect = choose_dialect(settings, prompter)
    detected = prompter is not None and settings.tool_parser == "auto" and backend.profile.takes_prompt
    if unintelligible := detected and dialect.calls is None:
        logger.warning("model %r: %s. Until then only forced calls work.", settings.name, UNINTELLIGIBLE)
    if isinstance(backend, Warmable):
        backend.warm_up(dialect)
    return Model(settings.name, backend, dialect, prompter, unintelligible)
