"""`streamkit parse`: a model's raw text, split into reasoning, content and calls."""

import codecs
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from streamkit.cli.terminal import standard_input
from streamkit.core.errors import ConfigError, RequestError
from streamkit.core.events import Event
from streamkit.core.request import Tool
from streamkit.dialects.parser import Parser, choice_of


def parse(
    tool_parser: Annotated[str, typer.Option(help="The dialect of calls, such as hermes.")] = "none",
    reasoning_parser: Annotated[str, typer.Option(help="That of reasoning, such as think.")] = "none",
    tools: Annotated[
        Path | None, typer.Option(help="A JSON list of OpenAI tools, whose schemas give values their types.")
    ] = None,
    events: Annotated[bool, typer.Option("--events", help="Print each event as its text arrives.")] = False,
) -> None:
    """Split a model's raw text into reasoning, content and calls.

    It reads standard input, and prints JSON.
    """
    if tool_parser == reasoning_parser == "none":
        raise ConfigError(
            "give --tool-parser or --reasoning-parser; `streamkit inspect MODEL` finds a model's"
        )
    parsed = _parsed(Parser(tool_parser, reasoning_parser, tools=_read_tools(tools) if tools else ()))
    if events:
        for event in parsed:
            fields = msgspec.structs.asdict(event)
            del fields["choice"]
            _print({"event": type(event).__name__, **fields})
    else:
        choice = choice_of(list(parsed))
        calls = msgspec.to_builtins(choice.calls)
        _print({"reasoning": choice.reasoning, "content": choice.text, "tool_calls": calls})


def _parsed(parser: Parser) -> Iterator[Event]:
    chunks = iter(lambda: os.read(standard_input().fileno(), 65536), b"")
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")(), translate=True)
    try:
        for chunk in chunks:
            yield from parser.feed(decoder.decode(chunk))
        yield from parser.feed(decoder.decode(b"", final=True))
    except UnicodeDecodeError:
        raise RequestError("standard input is not UTF-8") from None
    yield from parser.flush()


def _read_tools(file: Path) -> list[Tool]:
    try:
        entries = msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=list[dict[str, Any]])
        return msgspec.convert([entry.get("function", entry) for entry in entries], list[Tool])
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        raise ConfigError(f"{file} is not a JSON list of tools in UTF-8: {error}") from None


def _print(value: Any) -> None:
    print(json.dumps(value), flush=True)
