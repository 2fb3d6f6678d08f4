"""Saves what a backend sends."""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import Literal

import anyio

from streamkit.core.backend import Backend
from streamkit.core.errors import ConfigError
from streamkit.core.events import Event, Start, Usage
from streamkit.core.request import Request
from streamkit.recording.file import Ending, Failure, Recording

logger = logging.getLogger("streamkit.recording")


def record(backend: Backend, folder: str | Path) -> Backend:
    """The same backend, except that each stream is saved in `folder` when it ends.

    The files hold prompts, and output from before any redaction.
    """
    folder = Path(folder)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot record in {folder}: {error.strerror}") from None

    def delegate(name: str) -> property:
        return property(lambda _: getattr(backend, name))

    # Real attributes rather than `__getattr__`, which checks such as `isinstance(_, Embedder)` do not call.
    members = {name: delegate(name) for name in dir(backend) if not name.startswith("_")}
    generate = staticmethod(lambda request: _recorded(backend, request, folder))
    recorder: Backend = type(f"Recorded{type(backend).__name__}", (), {**members, "generate": generate})()
    return recorder


async def _recorded(backend: Backend, request: Request, folder: Path) -> AsyncGenerator[Event, None]:
    loop = asyncio.get_running_loop()
    began, stamp = loop.time(), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    seen: list[tuple[float, Event]] = []
    outcome: Literal["finished", "closed", "failed"] = "closed"
    failure = None
    try:
        async with aclosing(backend.generate(request)) as events:
            async for event in events:
                seen.append((loop.time() - began, event))
                yield event
        outcome = "finished"
    except Exception as error:
        outcome, failure = "failed", Failure.of(error)
        raise
    finally:
        spent = next((event.spent() for _, event in seen if isinstance(event, Start)), Usage())
        ending = Ending(at=round(loop.time() - began, 6), outcome=outcome, spent=spent, failure=failure)
        name = f"{stamp}-{re.sub(r'[^A-Za-z0-9-]', '_', request.id[:64])}-{secrets.token_hex(2)}.jsonl"
        # Handed over before any await, so that no cancellation loses it. Waiting bounds the backlog.
        saving = loop.run_in_executor(None, _save, Recording(request, tuple(seen), ending), folder / name)
        with anyio.CancelScope(shield=True):
            await asyncio.shield(saving)


def _save(recording: Recording, path: Path) -> None:
    unfinished = path.with_suffix(".part")
    try:
        recording.save(unfinished)
        unfinished.replace(path)
    except (OSError, ValueError, TypeError, RecursionError) as error:  # The answer matters more.
        logger.error("cannot save %s: %s", path, error)
