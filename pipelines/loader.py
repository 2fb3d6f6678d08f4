"""Reads the prebuilt endpoints, and lays a user's file over them."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from streamkit.core.errors import ConfigError
from streamkit.core.lookup import unknown
from streamkit.core.operator import Operator
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.models.model import Model
from streamkit.pipelines.endpoint import Endpoint
from streamkit.pipelines.files import (
    ConfigFile,
    EndpointTable,
    InsertTable,
    as_config_error,
    import_from_beside,
    located,
    read_config,
    read_table,
)
from streamkit.pipelines.flow import check_flow
from streamkit.pipelines.options import check_names, checked, first_annotation, parameters_of
from streamkit.pipelines.resolver import Resolver
from streamkit.protocols.base import WireProtocol
from streamkit.protocols.lookup import protocol_class


def prebuilt(model: Model, endpoint: str = "chat", config: str | Path | None = None) -> Operator[Any, Any]:
    """The stages that an endpoint runs for this model, without its encoding."""
    endpoints = load_endpoints(config)
    if endpoint not in endpoints:
        raise ConfigError(unknown("endpoint", endpoint, endpoints))
    return endpoints[endpoint].wire(model).stages


def load_endpoints(config: str | Path | None = None) -> Mapping[str, Endpoint]:
    """The prebuilt endpoints by name, as changed by a TOML file. Every mistake is a `ConfigError`."""
    if config is None:
        return _unchanged()
    own = read_config(Path(config))
    import_from_beside(Path(config))
    with located(str(config)):
        return _load(own)


@functools.cache
def _unchanged() -> Mapping[str, Endpoint]:
    return _load(ConfigFile())


def _load(own: ConfigFile) -> dict[str, Endpoint]:
    files = [read_config(path) for path in sorted(Path(__file__).parent.glob("*.toml"))] + [own]
    lists = {name: stages for file in files for name, stages in file.stages.items()}
    inserts = []
    for number, insert in enumerate(own.insert, 1):
        with located(f"insert {number}"):
            inserts.append(read_table(InsertTable, insert))
    tables = _endpoint_tables(files)
    endpoints, used_lists = {}, {name for file in files[:-1] for name in file.stages}
    for name, table in tables.items():
        covering = [insert for insert in inserts if _covers(insert, table.route)]
        resolver = Resolver(lists, used_lists, own.options, covering)
        with located(f"endpoint {name!r}"):
            endpoints[name] = _endpoint(name, table, resolver, own.protocols.get(table.protocol, {}))
    _check_all_is_used(own, inserts, list(endpoints.values()))
    with located("no endpoint uses a list in [stages]"):
        _check_known("stage list", own.stages, used_lists)
    _check_known("protocol", own.protocols, {table.protocol for table in tables.values()})
    return endpoints


def _endpoint_tables(files: Sequence[ConfigFile]) -> dict[str, EndpointTable]:
    """A later table changes the keys of one with its name, and takes its routes from any other."""
    tables: dict[str, EndpointTable] = {}
    for file in files:
        for name, keys in file.endpoints.items():
            with located(f"endpoint {name!r}"):
                table = read_table(EndpointTable, {**dict(tables.pop(name, ())), **keys})
            for other, earlier in tables.items():
                routes = [route for route in earlier.route if route not in table.route]
                tables[other] = earlier.model_copy(update={"route": routes})
            tables[name] = table
    return {name: table for name, table in tables.items() if table.enabled and table.route}


def _endpoint(name: str, table: EndpointTable, resolver: Resolver, protocol_options: JsonObject) -> Endpoint:
    protocol = _protocol(table.protocol, protocol_options)
    stages, streamed, whole = map(resolver.resolve, (table.stages, table.streamed, table.whole))
    if stages and not (streamed or whole):
        raise ConfigError("it needs a `streamed` or a `whole` list of stages, to write its reply")
    for model in {None, *(model for insert in resolver.inserts for model in insert.models)}:
        result = check_flow(stages, Request if table.needs == "generates" else Any, model)
        check_flow(streamed, result, model, bytes if streamed else Any)
        check_flow(whole, result, model)
        if whole and whole[-1].name == "encode_whole":  # What that takes is up to the protocol.
            with located("before 'encode_whole'"):
                check_flow(whole[:-1], result, model, first_annotation(protocol.whole))
    endpoint = Endpoint(name, tuple(table.route), protocol, table.needs, stages, streamed, whole)
    for stage in endpoint.every_stage():
        stage.try_out(protocol)
    return endpoint


def _protocol(name: str, options: JsonObject) -> WireProtocol:
    kind = protocol_class(name)
    with located(f"protocol {name!r}"), as_config_error():
        parameters = parameters_of(kind)
        check_names(options, parameters)
        return kind(**{key: checked(value, parameters[key]) for key, value in options.items()})


def _covers(insert: InsertTable, routes: Iterable[str]) -> bool:
    return not insert.routes or any(path in insert.routes for path in _paths(routes))


def _paths(routes: Iterable[str]) -> list[str]:
    return [route.split(maxsplit=1)[1] for route in routes]


def _check_all_is_used(
    own: ConfigFile, inserts: Sequence[InsertTable], endpoints: Sequence[Endpoint]
) -> None:
    """A redactor that a typo leaves out must not go unnoticed."""
    with located("options"):
        _check_known("stage", own.options, _stage_names(endpoints))
    for number, insert in enumerate(inserts, 1):
        covered = [endpoint for endpoint in endpoints if _covers(insert, endpoint.routes)]
        with located(f"insert {number}"):
            _check_known("route", insert.routes, {path for each in endpoints for path in _paths(each.routes)})
            _check_known("stage", [insert.before or insert.after or ""], _stage_names(covered))


def _stage_names(endpoints: Iterable[Endpoint]) -> set[str]:
    return {stage.name for endpoint in endpoints for stage in endpoint.every_stage()}


def _check_known(kind: str, names: Iterable[str], known: set[str]) -> None:
    for name in names:
        if name not in known:
            raise ConfigError(unknown(kind, name, known))
