"""Checks TOML options against the parameters of the function that takes them."""

import inspect
import types
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from streamkit.core.errors import ConfigError
from streamkit.core.lookup import explain, look_up, unknown
from streamkit.pipelines.files import as_config_error

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = signature_of(function).parameters
    return {name: parameter for name, parameter in parameters.items() if parameter.kind not in _VARIADIC}


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function, eval_str=True)
    except Exception:  # An annotation may name something that is imported only for type checkers.
        with as_config_error():
            return inspect.signature(function)


def first_annotation(function: Callable[..., Any]) -> Any:
    first = next(iter(signature_of(function).parameters.values()), None)
    return Any if first is None or first.annotation is first.empty else first.annotation


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or the type alone."""
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def check_names(
    options: Collection[str], parameters: Mapping[str, inspect.Parameter], provided: Collection[str] = ()
) -> None:
    for name in options:
        if name not in parameters:
            raise ConfigError(unknown("option", name, parameters.keys() - set(provided)))
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in options and name not in provided:
            raise ConfigError(f"the option {name!r} is missing")


def checked(value: Any, parameter: inspect.Parameter) -> Any:
    """The value as the parameter's type. Where that is code, `module:name` is imported."""
    annotation = parameter.annotation
    if annotation is parameter.empty or isinstance(annotation, str):
        return value
    config = ConfigDict(arbitrary_types_allowed=True)
    # In a tuple, because pydantic takes no configuration for a bare model class.
    adapter: TypeAdapter[Any] = TypeAdapter(tuple[annotation], config=config)  # type: ignore[valid-type]
    try:
        return adapter.validate_python([_imported(value, annotation)])[0]
    except ValidationError as error:
        raise ConfigError(parameter.name + explain(error)[1].removeprefix("0")) from None


def _imported(value: Any, annotation: Any) -> Any:
    kinds = alternatives(annotation)
    if isinstance(value, list):
        items = [arguments[0] for kind in kinds if (arguments := typing.get_args(kind))]
        return [_imported(item, items[0]) for item in value] if items else value
    takes_code = any((typing.get_origin(kind) or kind) in (Callable, type) for kind in kinds)
    if isinstance(value, str) and takes_code and str not in kinds:
        if ":" not in value:
            raise ConfigError(f"{value!r} must name code, as in 'my_module:my_function'")
        return look_up("object", value, {})
    return value
