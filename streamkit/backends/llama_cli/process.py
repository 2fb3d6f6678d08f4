"""Starts a program. Everything else in this package sees it only as a `Child`."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

import anyio
from anyio.abc import Process

from streamkit.core.errors import BackendError

MAX_STDERR_BYTES = 1 << 16


class ProgramError(BackendError):
    """`exit_code` is negative for a signal, and None if the program never started or had to be stopped."""

    def __init__(self, message: str, exit_code: int | None = None, stderr: str = "") -> None:
        last_words = stderr.strip()[-500:]
        super().__init__(f"{message}: {last_words}" if last_words else message, status=502)
        self.exit_code = exit_code
        self.stderr = stderr


class Child(Protocol):
    async def read(self) -> bytes:
        """The next bytes of standard output, or none at its end."""

    async def wait(self) -> int:
        """The exit code."""

    def stderr(self) -> str:
        """What it has logged so far."""


Runner = Callable[[Sequence[str]], AbstractAsyncContextManager[Child]]
"""Runs a command. Leaving the context must end it."""


@asynccontextmanager
async def run_program(command: Sequence[str]) -> AsyncIterator[Child]:
    """No shell and no input. The log goes to a file, which unlike a pipe never fills up."""
    with tempfile.NamedTemporaryFile(prefix="streamkit-") as log:
        try:
            process = await anyio.open_process(
                command, stdin=subprocess.DEVNULL, stderr=log, start_new_session=True
            )
        except OSError as error:
            raise ProgramError(f"cannot start {Path(command[0]).name}: {error.strerror}") from error
        try:
            yield _Subprocess(process, Path(log.name))
        finally:
            _kill(process)
            with anyio.CancelScope(shield=True):
                await process.aclose()


def _kill(process: Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)  # The group, in case the program is a wrapper.


class _Subprocess:
    def __init__(self, process: Process, log: Path) -> None:
        self._process = process
        self._log = log

    async def read(self) -> bytes:
        assert self._process.stdout is not None
        return await anext(self._process.stdout, b"")

    async def wait(self) -> int:
        return await self._process.wait()

    def stderr(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - MAX_STDERR_BYTES))
            return log.read().decode(errors="replace")
