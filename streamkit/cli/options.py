"""What commands share: choosing models from arguments or a file, and running the event loop."""

import asyncio
import signal
import sys
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from streamkit.backends.settings import BackendSettings
from streamkit.core.errors import ConfigError
from streamkit.core.lookup import unknown
from streamkit.core.value import JsonObject
from streamkit.models.opening import read_settings
from streamkit.pipelines.files import import_from_beside, located, read_config

T = TypeVar("T")
ConfigOption = Annotated[
    Path | None, typer.Option(help="A TOML file of models, pipelines and server settings.")
]
ThreadsOption = Annotated[int | None, typer.Option(min=1, help="CPU threads for each local model.")]


def configured_models(config: Path | None, threads: int | None = None) -> dict[str, BackendSettings]:
    if config is None:
        return {}
    import_from_beside(config)
    models = {}
    for name, table in read_config(config).models.items():
        with located(f"{config}: model {name!r}"):
            _check_naming(name, table)
            models[name] = _settings({**table, "name": name, "folder": config.parent}, threads)
    return models


def _check_naming(name: str, table: JsonObject) -> None:
    if "name" in table or "folder" in table:
        raise ConfigError("its name is the table's, and its folder is the file's: neither is a key")
    if table and all(isinstance(value, dict) for value in table.values()):
        raise ConfigError(f'a name with a dot needs quotes, as in [models."{name}.{next(iter(table))}"]')


def named_models(sources: Sequence[str], threads: int | None = None) -> dict[str, BackendSettings]:
    return {source: _settings({"name": source, "source": source}, threads) for source in sources}


def one_model(name: str, config: Path | None, threads: int | None = None) -> BackendSettings:
    """A model of the file if there is one, or else the one that `name` is the source of."""
    models = configured_models(config, threads) if config else named_models([name], threads)
    if name not in models:
        raise ConfigError(f"{config}: {unknown('model', name, models)}")
    return models[name]


def _settings(table: JsonObject, threads: int | None) -> BackendSettings:
    settings = read_settings(table)
    has_threads = threads is not None and "threads" in type(settings).model_fields
    return read_settings({**table, "threads": threads}) if has_threads else settings


def run_loop(main: Coroutine[Any, Any, T]) -> T:
    # A download in a thread cannot be cancelled, and the cache is written atomically: just stop.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


@contextmanager
def cancelled_by_ctrl_c() -> Iterator[None]:
    """For work that has something to clean up, such as a child process and the file with its prompt."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    before = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(task.cancel))
    try:
        yield
    except asyncio.CancelledError:
        raise typer.Exit(128 + signal.SIGINT) from None
    finally:
        signal.signal(signal.SIGINT, before)
