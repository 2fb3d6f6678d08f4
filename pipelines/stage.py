"""A stage as TOML names it: found and checked at load, then built once for each model."""

import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from streamkit import operators
from streamkit.core.errors import ConfigError
from streamkit.core.lookup import look_up, unknown
from streamkit.core.operator import Operator, Pipeline, configurable
from streamkit.models.model import Model
from streamkit.pipelines.files import as_config_error, located
from streamkit.pipelines.options import first_annotation, parameters_of, signature_of
from streamkit.protocols.base import WireProtocol

_BUILT_IN = {name: f"streamkit.operators:{name}" for name in operators.__all__}


@dataclass(frozen=True)
class StageKind:
    """What a name stands for."""

    make: Callable[..., Any]
    parameters: Mapping[str, inspect.Parameter]
    takes: Any
    gives: Any

    @staticmethod
    def named(name: str) -> "StageKind":
        found = look_up("stage", name, _BUILT_IN)
        if isinstance(found, Operator):
            takes, gives = (
                _stream_types(found.stages[0].function)[0],
                _stream_types(found.stages[-1].function)[1],
            )
            return StageKind(lambda: found, {}, takes, gives)
        if not callable(found):
            raise ConfigError(f"{name!r} is neither an operator nor a function that returns one")
        generator = found if inspect.isasyncgenfunction(found) else getattr(found, "generator", None)
        if generator is None:
            return StageKind(
                found, parameters_of(found), *operator_types(signature_of(found).return_annotation)
            )
        options = dict(list(parameters_of(generator).items())[1:])
        return StageKind(configurable(generator), options, *_stream_types(generator))


def operator_types(annotation: Any) -> tuple[Any, Any]:
    """The input and output that an `Operator[...]` annotation states."""
    takes, gives = typing.get_args(annotation) if typing.get_origin(annotation) is Operator else (Any, Any)
    return takes, gives


def _stream_types(function: Callable[..., Any]) -> tuple[Any, Any]:
    takes, gives = first_annotation(function), signature_of(function).return_annotation
    return (*typing.get_args(takes), Any)[0], (*typing.get_args(gives), Any)[0]


@dataclass(frozen=True)
class Context:
    """What the loader fills in."""

    model: Model
    protocol: WireProtocol
    served: Mapping[str, Model]

    def model_named(self, name: str) -> Model:
        if name not in self.served:
            raise ConfigError(unknown("model", name, self.served))
        return self.served[name]


@dataclass(frozen=True)
class Branch:
    """Stages that another stage wraps."""

    parameter: str
    stages: tuple["Stage", ...]
    in_list: bool
    takes: Any
    gives: Any


@dataclass(frozen=True)
class Stage:
    name: str
    kind: StageKind
    options: Mapping[str, Any] = field(default_factory=dict)
    model_options: Mapping[str, str] = field(default_factory=dict)
    """Options that name a served model."""
    branches: tuple[Branch, ...] = ()
    only_for: tuple[str, ...] = ()
    """The models whose pipelines hold this stage; empty for all."""

    def applies_to(self, model: str | None) -> bool:
        return not self.only_for or model in self.only_for

    def build(self, context: Context) -> Operator[Any, Any]:
        provided = {"model": context.model, "protocol": context.protocol}
        arguments: dict[str, Any] = {
            name: provided[name] for name in provided if name in self.kind.parameters
        }
        with located(f"stage {self.name!r}"):
            arguments |= self.options
            arguments |= {option: context.model_named(name) for option, name in self.model_options.items()}
            for branch in self.branches:
                built = build_stages(branch.stages, context)
                earlier = arguments.get(branch.parameter, [])
                arguments[branch.parameter] = [*earlier, built] if branch.in_list else built
            return self._make(arguments)

    def try_out(self, protocol: WireProtocol) -> None:
        """Build it now if it needs no model, so that an option that it refuses need not wait for one."""
        if not (self.model_options or "model" in self.kind.parameters):
            empty = Pipeline[Any, Any]()
            inner = {each.parameter: [empty] if each.in_list else empty for each in self.branches}
            provided = {"protocol": protocol} if "protocol" in self.kind.parameters else {}
            with located(f"stage {self.name!r}"):
                self._make({**provided, **self.options, **inner})

    def _make(self, arguments: Mapping[str, Any]) -> Operator[Any, Any]:
        with as_config_error():
            made = self.kind.make(**arguments)
        if not isinstance(made, Operator):
            raise ConfigError(f"it returned {type(made).__name__}, not an operator")
        return made


def build_stages(stages: Iterable[Stage], context: Context) -> Operator[Any, Any]:
    return Pipeline(*(stage.build(context) for stage in stages if stage.applies_to(context.model.name)))
