"""The server as a process: listen, load, serve, drain."""

import asyncio
import gc
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from aiohttp import web

from streamkit.backends.settings import BackendSettings
from streamkit.core.errors import ConfigError
from streamkit.models.model import Model
from streamkit.models.opening import open_model
from streamkit.pipelines import Endpoint
from streamkit.pipelines.files import located
from streamkit.server.access import Access
from streamkit.server.app import MONITOR, check_model_names, create_app
from streamkit.server.memory import manage_memory
from streamkit.server.monitoring import http_log, log
from streamkit.server.settings import ServerSettings

_BACKLOG = 4096
_SWITCH_SECONDS = 0.00025


async def serve(
    models: Sequence[BackendSettings],
    endpoints: Mapping[str, Endpoint],
    settings: ServerSettings,
    adapt: Callable[[Model], Model] = lambda model: model,
) -> None:
    """Serve until a signal comes. What can be refused is refused before any model loads."""
    names = [model.name for model in models]
    check_model_names(endpoints, names)
    Access(settings)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.port))
        opened = []
        async with _running(_loading_app(names), listener, settings):
            for model in models:
                with located(f"model {model.name!r}"):
                    opened.append(adapt(await stack.enter_async_context(open_model(model))))
            app = create_app(opened, endpoints, settings)
        gc.freeze()  # Full collections would otherwise walk every module, and stall all streams.
        # While a thread works on a large request, the loop waits this long for the GIL at each event.
        sys.setswitchinterval(_SWITCH_SECONDS)
        stack.callback(asyncio.create_task(manage_memory(lambda: not app[MONITOR].in_progress)).cancel)
        async with _running(app, listener, settings) as runner:
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            stopping = _stop_on_signals(runner, settings.drain_timeout)
            log.info("serving %s on http://%s:%d", ", ".join(names), host, listener.getsockname()[1])
            listener.close()  # The site has its own copy, which it closes as the drain begins.
            await stopping.wait()
            log.info("finishing the requests in progress; a second signal stops at once")
            for site in runner.sites:
                await site.stop()
            while app[MONITOR].uploading:  # noqa: ASYNC110 (aiohttp reads no more once it shuts down)
                await asyncio.sleep(0.01)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except TypeError:  # What the socket module makes of a name that it cannot encode.
        raise ConfigError(f"cannot listen on {host!r}: it is not a host name") from None
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ConfigError(f"cannot listen on {host}:{port}: {cause}") from None


def _loading_app(names: Sequence[str]) -> web.Application:
    async def loading(_: web.Request) -> web.Response:
        states = {name: {"state": "loading"} for name in names}
        body = {"status": "loading", "models": states, "error": {"message": "the models are still loading"}}
        return web.json_response(body, status=503, headers={"Retry-After": "2", "Connection": "close"})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", loading)
    return app


@asynccontextmanager
async def _running(
    app: web.Application, listener: socket.socket, settings: ServerSettings
) -> AsyncIterator[web.AppRunner]:
    runner = web.AppRunner(
        app,
        logger=http_log,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=settings.drain_timeout,
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener.dup(), backlog=_BACKLOG).start()
        yield runner
    finally:
        await runner.cleanup()


def _stop_on_signals(runner: web.AppRunner, drain_timeout: float) -> asyncio.Event:
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()

    def hang_up() -> None:
        for connection in runner.server.connections if runner.server else ():
            if connection.transport is not None:
                connection.transport.abort()  # This cancels its handler too.

    def on_signal() -> None:
        loop.call_later(0 if stopping.is_set() else drain_timeout, hang_up)
        stopping.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):
            loop.add_signal_handler(number, on_signal)
    return stopping
