"""Puts endpoints, health and metrics into an aiohttp application."""

import time
from collections.abc import Collection, Iterable, Mapping

import prometheus_client
from aiohttp import web

from streamkit.core.backend import Monitored
from streamkit.core.errors import ConfigError, RequestError
from streamkit.core.lookup import unknown
from streamkit.models.model import Model
from streamkit.pipelines import Endpoint, load_endpoints
from streamkit.protocols.base import ModelCard, error_body
from streamkit.server.access import Access
from streamkit.server.body import discard_unread
from streamkit.server.monitoring import Monitor
from streamkit.server.route import Route, Site
from streamkit.server.settings import ServerSettings

MONITOR = web.AppKey("monitor", Monitor)


def create_app(
    models: Iterable[Model],
    endpoints: Mapping[str, Endpoint] | None = None,
    settings: ServerSettings | None = None,
) -> web.Application:
    """An application to run, or to mount with `add_subapp`.

    Run it with `handler_cancellation=True`, so that work stops as soon as its client leaves.
    """
    served, settings = list(models), settings or ServerSettings()
    endpoints = load_endpoints() if endpoints is None else endpoints
    check_model_names(endpoints, [model.name for model in served])
    site = Site(settings, Access(settings), Monitor(served), tuple(map(_card, served)))

    async def health(_: web.Request) -> web.Response:
        states = {model.name: _state(model) for model in served}
        failed = any(state["state"] == "failed" for state in states.values())
        body = {"status": "failed" if failed else "ok", "models": states}
        return web.json_response(body, status=503 if failed else 200)

    async def metrics(http: web.Request) -> web.Response:
        try:
            site.access.caller(http)
        except RequestError as error:
            return web.json_response(error_body(error), status=error.status)
        content_type = {"Content-Type": prometheus_client.CONTENT_TYPE_LATEST}
        return web.Response(
            body=prometheus_client.generate_latest(site.monitor.registry), headers=content_type
        )

    async def anything_else(http: web.Request) -> web.Response:
        cors = site.access.cors_headers(http)
        if http.method == "OPTIONS":
            return web.Response(status=204 if cors else 403, headers=cors)
        routes = [route for endpoint in endpoints.values() for route in endpoint.routes]
        error = RequestError(unknown("route", f"{http.method} {http.path[:200]}", routes), status=404)
        return web.json_response(error_body(error), status=error.status, headers=cors)

    app = web.Application(middlewares=[discard_unread])
    app[MONITOR] = site.monitor
    for endpoint in endpoints.values():
        handler = Route(endpoint, served, site).handle
        for method, path in (route.split(maxsplit=1) for route in endpoint.routes):
            app.add_routes([web.route(method, path, handler)])
    app.add_routes([web.get("/health", health), web.get("/metrics", metrics)])
    app.router.add_route("*", "/{path:.*}", anything_else)
    return app


def check_model_names(endpoints: Mapping[str, Endpoint], served: Collection[str]) -> None:
    for endpoint in endpoints.values():
        for stage in endpoint.every_stage():
            for name in (*stage.only_for, *stage.model_options.values()):
                if name not in served:
                    raise ConfigError(f"stage {stage.name!r}: {unknown('model', name, served)}")


def _card(model: Model) -> ModelCard:
    profile = model.backend.profile
    calls_tools = profile.generates and (model.dialect.calls is not None or not profile.takes_prompt)
    return ModelCard(model.name, int(time.time()), profile, calls_tools, model.dialect.reasoning is not None)


def _state(model: Model) -> dict[str, str]:
    failure = model.backend.failure if isinstance(model.backend, Monitored) else None
    return {"state": "failed", "error": failure} if failure else {"state": "ready"}
