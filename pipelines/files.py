"""The shape of a TOML file that declares pipelines."""

import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, field_validator, model_validator

from streamkit.core.errors import ConfigError
from streamkit.core.lookup import explain
from streamkit.core.value import JsonObject

StageEntry = str | JsonObject
"""A stage's name, or a table with `use` and its options."""
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
TableType = TypeVar("TableType", bound=BaseModel)

_PARAMETER = r"\{([A-Za-z_]\w*)(?::((?:[^{}]|\{[^{}]*\})+))?\}"
_ROUTE = re.compile(rf"(GET|POST|PUT|DELETE) /([^\s{{}}?#]|{_PARAMETER})*", re.ASCII)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class EndpointTable(Table):
    route: Names
    protocol: str
    needs: Literal["generates", "embeds"] = "generates"
    stages: list[StageEntry] = []
    streamed: list[StageEntry] = []
    whole: list[StageEntry] = []
    enabled: bool = True

    @field_validator("route")
    @classmethod
    def _method_and_path(cls, routes: list[str]) -> list[str]:
        for route in routes:
            _check_route(route)
        return list(dict.fromkeys(routes))


def _check_route(route: str) -> None:
    if not _ROUTE.fullmatch(route):
        raise ValueError(f"{route!r} must be a method and a path, such as 'POST /v1/answers/{{name}}'")
    if route in ("GET /health", "GET /metrics"):
        raise ValueError(f"{route!r} is the server's own")
    try:
        re.compile("".join(f"(?P<{name}>{pattern})" for name, pattern in re.findall(_PARAMETER, route)))
    except re.error as error:
        raise ValueError(f"{route!r} has a bad parameter: {error.msg}") from None


class InsertTable(Table):
    stage: StageEntry
    before: str | None = None
    after: str | None = None
    models: Names = []
    routes: Names = []

    @model_validator(mode="after")
    def _one_anchor(self) -> Self:
        if (self.before is None) == (self.after is None):
            raise ValueError("give either `before` or `after`")
        return self


class ConfigFile(Table):
    """A file's top level. Tables are checked where they are used, so that errors can name them."""

    server: JsonObject = {}
    models: dict[str, JsonObject] = {}
    endpoints: dict[str, JsonObject] = {}
    stages: dict[str, list[StageEntry]] = {}
    insert: list[JsonObject] = []
    options: dict[str, JsonObject] = {}
    protocols: dict[str, JsonObject] = {}


def read_config(path: Path) -> ConfigFile:
    with located(str(path)):
        try:
            return read_table(ConfigFile, tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise ConfigError(error.strerror or str(error)) from None
        except UnicodeDecodeError:
            raise ConfigError("not UTF-8 text; save it as UTF-8") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ConfigError(f"not valid TOML: {error}") from None


def import_from_beside(path: Path) -> None:
    """Let a file's `module:name` mean a module next to it, unless an installed one has that name."""
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)


def read_table(kind: type[TableType], table: Any) -> TableType:
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        raise ConfigError(explain(error, kind.model_fields)[1]) from None


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where a mistake is."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{place}: {error.message}") from error.__cause__


@contextmanager
def as_config_error() -> Iterator[None]:
    """Code that a file names may raise anything."""
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"{type(error).__name__}: {error}") from error
