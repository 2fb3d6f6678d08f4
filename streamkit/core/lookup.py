"""Turns the names in configuration into objects, and its mistakes into messages."""

import difflib
import pkgutil
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from typing import Any

from pydantic import ValidationError

from streamkit.core.errors import ConfigError


def look_up(kind: str, name: str, built_in: Mapping[str, str]) -> Any:
    """Import a built-in name, a `module:name`, or an entry point of the group `streamkit.<kind>s`."""
    target = name if ":" in name else built_in.get(name)
    if target is None:
        plugins = {plugin.name: plugin.value for plugin in entry_points(group=f"streamkit.{kind}s")}
        if name not in plugins:
            raise ConfigError(unknown(kind, name, [*built_in, *plugins]))
        target = plugins[name]
    try:
        return pkgutil.resolve_name(target)
    except Exception as error:  # Importing a user's module runs it.
        raise ConfigError(f"cannot load the {kind} {name!r}: {type(error).__name__}: {error}") from error


def look_up_class(kind: str, name: str, built_in: Mapping[str, str], base: type) -> Any:
    found = look_up(kind, name, built_in)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ConfigError(f"the {kind} {name!r} is not a subclass of {base.__name__}")
    return found


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is unknown, with the likeliest fix."""
    names = sorted(known)
    if close := difflib.get_close_matches(name, names, n=1):
        return f"unknown {kind} {name!r}; did you mean {close[0]!r}?"
    return f"unknown {kind} {name!r}" + (f"; choose from {', '.join(names)}" if names else "")


def explain(error: ValidationError, known_keys: Iterable[str] = ()) -> tuple[str, str]:
    """The path of the most telling fault, and a sentence about it."""
    # A misspelt key also causes a missing one; within a union, the branch that got furthest was meant.
    fault = max(error.errors(), key=lambda fault: (fault["type"] == "extra_forbidden", len(fault["loc"])))
    keys = [str(key) for key in fault["loc"] if "[" not in str(key) and key not in ("str", "int", "bool")]
    if fault["type"] == "extra_forbidden":
        message = unknown("option", keys.pop(), known_keys)
    else:
        message = fault["msg"].removeprefix("Value error, ")
    path = ".".join(keys)
    return path, f"{path}: {message}" if path else message
