"""The token source."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import TypeVar

from streamkit.backends.llama_cli.command import write_arguments
from streamkit.backends.llama_cli.log import failure, read_footer, refusal
from streamkit.backends.llama_cli.output import OutputReader, Tails
from streamkit.backends.llama_cli.process import Child, ProgramError, Runner
from streamkit.backends.special_tokens import defused
from streamkit.backends.zero_limit import with_zero_limit
from streamkit.core.backend import Profile
from streamkit.core.errors import OverloadedError, RequestError
from streamkit.core.events import Event, Finish, Start, Text, Usage
from streamkit.core.request import Request
from streamkit.core.value import Value
from streamkit.protocols.calling.errors import cannot_carry

T = TypeVar("T")


class Program(Value, frozen=True, kw_only=True):
    command: Sequence[str]
    """The arguments that are the same for every run."""
    runner: Runner
    chats: bool
    added_bos: str
    """The token with which it starts every prompt, if any."""
    idle_timeout: float


class LlamaCli:
    failure = None

    def __init__(self, profile: Profile, program: Program, parallel: int, queue_length: int) -> None:
        self.profile = profile
        self.waiting = self.running = 0
        self._program = program
        self._name = Path(program.command[0]).name
        self._control_tokens = Tails(profile.control_tokens)
        self._turns = asyncio.Semaphore(parallel)
        self._queue_length = queue_length

    def generate(self, request: Request) -> AsyncGenerator[Event, None]:
        return with_zero_limit(self._generate, request)

    async def _generate(self, request: Request) -> AsyncGenerator[Event, None]:
        if request.logprobs is not None:
            raise cannot_carry("logprobs", f"{self._name} does not print them")
        if request.prompt is None or request.prompt.token_ids:
            raise cannot_carry("prompt", f"{self._name} takes only text, not token ids")
        if not request.prompt.text:
            raise RequestError("the prompt is empty", param="prompt")
        program = self._program
        prompt = defused(request, self.profile).removeprefix(program.added_bos)
        with tempfile.TemporaryDirectory(prefix="streamkit-") as folder:
            arguments = write_arguments(request, prompt, Path(folder), chats=program.chats)
            async with (
                self._turn(),
                program.runner([*program.command, *arguments]) as child,
                aclosing(self._read(request, child)) as events,
            ):
                async for event in events:
                    yield event

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        if self._turns.locked() and self.waiting >= self._queue_length:
            raise OverloadedError("too many requests are waiting for this model", retry_after=1)
        self.waiting += 1
        try:
            await self._turns.acquire()
        finally:
            self.waiting -= 1
        self.running += 1
        try:
            yield
        finally:
            self.running -= 1
            self._turns.release()

    async def _read(self, request: Request, child: Child) -> AsyncGenerator[Event, None]:
        output, pieces = OutputReader(self._control_tokens, chats=self._program.chats), 0
        start = Start(request, lambda: Usage(completion_tokens=pieces))
        while data := await self._in_time(child.read(), child):
            if text := output.feed(data):
                pieces += 1
                if pieces == 1:
                    if error := refusal(child.stderr()):
                        raise error
                    yield start
                yield Text(text)
        log = self._log_of_success(await self._in_time(child.wait(), child), child.stderr(), output)
        timings, usage = read_footer(log) or (None, None)
        text = output.flush(at_limit=usage is not None and usage.completion_tokens == request.max_tokens)
        if not pieces:
            yield start
        if text:
            pieces += 1
            yield Text(text)
        if timings:
            yield timings
        yield Finish("stop" if output.stopped else "length")
        yield usage or start.spent()

    def _log_of_success(self, exit_code: int, log: str, output: OutputReader) -> str:
        if error := refusal(log + (output.failure or "")):
            raise error
        if exit_code:
            raise ProgramError(f"{self._name} exited with code {exit_code}", exit_code, log)
        if reason := output.failure or failure(log):
            raise ProgramError(f"{self._name} failed ({reason})", exit_code, log)
        return log

    async def _in_time(self, step: Awaitable[T], child: Child) -> T:
        try:
            async with asyncio.timeout(self._program.idle_timeout):
                return await step
        except TimeoutError:
            message = f"{self._name} printed nothing for {self._program.idle_timeout:g} s"
            raise ProgramError(message, None, child.stderr()) from None
