"""`streamkit serve`."""

import dataclasses
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from streamkit.cli.options import ConfigOption, ThreadsOption, configured_models, named_models, run_loop
from streamkit.core.errors import ConfigError
from streamkit.models.model import Model
from streamkit.pipelines import load_endpoints
from streamkit.pipelines.files import located, read_config, read_table


def serve(
    models: Annotated[
        list[str] | None,
        typer.Argument(help="GGUF files, hub repos (owner/name[:quant]) or safetensors folders."),
    ] = None,
    config: ConfigOption = None,
    host: Annotated[str | None, typer.Option(help="Where to listen.  [default: 127.0.0.1]")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="0 takes a free one.  [default: 8000]")
    ] = None,
    threads: ThreadsOption = None,
    allow_keyless: Annotated[
        bool, typer.Option("--allow-keyless", help="Serve the network with no key.")
    ] = False,
    record: Annotated[Path | None, typer.Option(help="Save each backend stream in this folder.")] = None,
) -> None:
    """Serve models over HTTP."""
    from streamkit.server import ServerSettings, lifecycle  # Other commands need not load aiohttp.

    chosen = configured_models(config, threads) | named_models(models or [], threads)
    if not chosen:
        raise ConfigError(
            "nothing to serve: name a model, or give --config a file with a [models.NAME] table"
        )
    endpoints = load_endpoints(config)
    table = read_config(config).server if config else {}
    flags = {"host": host, "port": port, "allow_keyless": allow_keyless or None}
    with located(f"{config}: server" if config else "server"):
        settings = read_table(ServerSettings, table | {k: v for k, v in flags.items() if v is not None})

    def recorded(model: Model) -> Model:
        if record is None:
            return model
        from streamkit import recording

        return dataclasses.replace(model, backend=recording.record(model.backend, record))

    _allow_many_sockets()
    run_loop(lifecycle.serve(list(chosen.values()), endpoints, settings, recorded))


def _allow_many_sockets() -> None:
    """The usual soft limit of 1,024 files would allow only 500 relayed streams."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
