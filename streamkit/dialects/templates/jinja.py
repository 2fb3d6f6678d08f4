"""Runs chat templates in a sandbox, with the helpers that transformers gives them."""

import functools
import json
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node, Scope
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

from streamkit.core.errors import ConfigError, RequestError
from streamkit.core.value import JsonObject


class TemplateRefusal(RequestError):
    """The template called `raise_exception`."""


class TemplateFailure(RequestError):
    """The template broke on what it was given."""


class ChatTemplate:
    def __init__(self, source: str, bos_token: str = "", eos_token: str = "") -> None:
        self.source = source
        self.bos_token = bos_token
        self.eos_token = eos_token
        self._compiled = _compile(source)

    def render(self, variables: JsonObject) -> str:
        """The template may change the lists and mappings that it is given."""
        try:
            return self._compiled.render(
                {"bos_token": self.bos_token, "eos_token": self.eos_token} | variables
            )
        except TemplateRefusal:
            raise
        except Exception as error:  # A template is a program, and can fail in any way.
            message = f"the chat template cannot render this request: {error}"
            raise TemplateFailure(message, param="messages") from error


class _Generation(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing here."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> Node:
        line = next(parser.stream).lineno
        return Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateRefusal(f"the chat template refuses this request: {message}", param="messages")


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes HTML and sorts keys, which no model was trained on."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


# Not the immutable sandbox: some templates keep a list of their own and append to it.
_ENVIRONMENT = SandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, optimized=False, extensions=[_Generation, "jinja2.ext.loopcontrols"]
)
_ENVIRONMENT.filters["tojson"] = _to_json
_ENVIRONMENT.globals["raise_exception"] = _raise_exception
_ENVIRONMENT.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)


@functools.lru_cache(maxsize=64)
def _compile(source: str) -> jinja2.Template:
    try:
        return _ENVIRONMENT.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        raise ConfigError(
            f"the chat template is not valid Jinja: line {error.lineno}: {error.message}"
        ) from None
