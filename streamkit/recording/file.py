"""One backend stream as JSON Lines: a header with the request, the events, and how it ended."""

import json
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from streamkit.core import events as kinds
from streamkit.core.errors import BackendError, ConfigError, RequestError, StreamkitError
from streamkit.core.events import Event, Start, Usage
from streamkit.core.request import Origin, Request
from streamkit.core.value import JsonObject, Value

FORMAT, VERSION = "streamkit-recording", 1

_EVENTS: dict[str, type[Event]] = {
    "start": kinds.Start,
    "text": kinds.Text,
    "reasoning": kinds.Reasoning,
    "call_start": kinds.CallStart,
    "call_arguments": kinds.CallArguments,
    "call_end": kinds.CallEnd,
    "logprobs": kinds.Logprobs,
    "finish": kinds.Finish,
    "usage": kinds.Usage,
}
_NAMES = {kind: name for name, kind in _EVENTS.items()}


class Failure(Value, frozen=True):
    message: str
    status: int = 500
    code: str | None = None
    refusal: bool = False

    @staticmethod
    def of(error: Exception) -> "Failure":
        if isinstance(error, StreamkitError):
            return Failure(error.message, error.status, error.code, isinstance(error, RequestError))
        return Failure(type(error).__name__)  # Its message was not written to be shown, and may hold a key.

    def error(self) -> StreamkitError:
        return (RequestError if self.refusal else BackendError)(
            self.message, status=self.status, code=self.code
        )


class Ending(Value, frozen=True, kw_only=True):
    at: float
    outcome: Literal["finished", "closed", "failed"]
    """`closed`: its reader left early, as on a stop string or a disconnect."""
    spent: Usage = Usage()
    failure: Failure | None = None


@dataclass(frozen=True)
class Recording:
    """Iterating over it plays the events without delay, and raises the error that ended them, if any."""

    request: Request
    """As the backend got it: with its prompt, dialect and constraint."""
    events: tuple[tuple[float, Event], ...]
    """Each with its time, in seconds since the backend was asked."""
    ending: Ending

    async def __aiter__(self) -> AsyncIterator[Event]:
        for _, event in self.events:
            yield event
        if self.ending.failure is not None:
            raise self.ending.failure.error()

    def save(self, path: Path) -> None:
        """Write a file that only its owner can read, without the caller's name or unknown fields."""
        write_privately(path, (json.dumps(line, ensure_ascii=False) + "\n" for line in self._lines()))

    def _lines(self) -> Iterator[JsonObject]:
        request = self.request.replace(caller=None, origin=Origin(self.request.origin.protocol))
        yield {"format": FORMAT, "version": VERSION, "request": msgspec.to_builtins(request, enc_hook=repr)}
        for at, event in self.events:
            if name := _NAMES.get(type(event)):
                fields = {} if isinstance(event, Start) else msgspec.to_builtins(event)
                fields.pop("choice", None)
                yield {"at": round(at, 6), "type": name, **fields}
        yield {"type": "end", **msgspec.to_builtins(self.ending)}

    @staticmethod
    def load(path: str | Path) -> "Recording":
        number = 0
        try:
            with Path(path).open(encoding="utf-8-sig") as file:
                lines = [(number, line) for number, line in enumerate(file, 1) if line.strip()]
            request = _read_header(lines[0][1] if lines else "")
            number, last = lines[-1]
            ending = _read_ending(last)
            start, events = Start(request, ending.spent.replace), []
            for number, line in lines[1:-1]:  # noqa: B007 (the number is for the message below)
                events.append(_read_event(json.loads(line), start))
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ConfigError(f"{path}: not a streamkit recording, or not saved as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path}{f', line {number}' if number else ''}: {error}") from None
        return Recording(request, tuple(events), ending)


def write_privately(path: Path, pieces: Iterable[str]) -> None:
    def private(name: str, flags: int) -> int:
        return os.open(name, flags, 0o600)

    # A lone surrogate becomes its JSON escape.
    with open(path, "w", encoding="utf-8", errors="backslashreplace", opener=private) as file:
        file.writelines(pieces)


def _object_in(line: str) -> JsonObject:
    try:
        found = json.loads(line)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def _read_header(line: str) -> Request:
    header = _object_in(line)
    if header.get("format") != FORMAT:
        raise ValueError("not a streamkit recording")
    if header.get("version") != VERSION:
        raise ValueError(
            f"its format has version {header.get('version')!r}, but this streamkit reads {VERSION}"
        )
    return msgspec.convert(header.get("request"), Request, str_keys=True)


def _read_ending(line: str) -> Ending:
    if (fields := _object_in(line)).get("type") != "end":
        raise ValueError("the recording is cut short: its last line is not an `end`")
    return msgspec.convert(fields, Ending)


class _Stamp(Value, frozen=True):
    at: float
    type: str


def _read_event(fields: Any, start: Start) -> tuple[float, Event]:
    stamp = msgspec.convert(fields, _Stamp)
    if stamp.type not in _EVENTS:
        raise ValueError(f"unknown event type {stamp.type!r}")
    return stamp.at, start if stamp.type == "start" else msgspec.convert(fields, _EVENTS[stamp.type])
