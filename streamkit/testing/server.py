"""The real server, inside a test's own event loop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from streamkit.models.model import Model


@asynccontextmanager
async def serving(*models: Model, config: str | Path | None = None, **settings: Any) -> AsyncIterator[str]:
    """Serve on a free loopback port, and yield a URL such as `http://127.0.0.1:40123`.

    `config` is a TOML file whose pipelines and `[server]` table apply; its models are not opened.
    `settings` are further keys of that table. Use async clients: a blocking one would stall the loop.
    """
    from aiohttp.test_utils import TestServer

    from streamkit.pipelines import load_endpoints
    from streamkit.pipelines.files import read_config, read_table
    from streamkit.server.app import create_app
    from streamkit.server.settings import ServerSettings

    table = {} if config is None else read_config(Path(config)).server
    app = create_app(models, load_endpoints(config), read_table(ServerSettings, {**table, **settings}))
    # It cancels a handler whose client has left, as `streamkit serve` does.
    server = TestServer(app)
    await server.start_server(access_log=None, shutdown_timeout=0.1)
    try:
        yield f"http://{server.host}:{server.port}"
    finally:
        await server.close()
