"""The thread that a model runs on, and the boundary between it and the event loop."""

import asyncio
import logging
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager, suppress
from typing import Any, Generic, Protocol, TypeVar

from streamkit.core.errors import BackendError, StreamkitError

Item = TypeVar("Item")
Job = TypeVar("Job", contravariant=True)
_IDLE_SECONDS = 0.25
_logger = logging.getLogger("streamkit.llama")


class Engine(Protocol[Job]):
    @property
    def running(self) -> Sized:
        """The jobs that take part in steps now."""

    def add(self, job: Job) -> None: ...

    def admit(self) -> None:
        """Drop the jobs that are over and begin those that there is room for."""

    def step(self) -> bool:
        """Run the model once. False if there was nothing to do."""


class Mailbox(Generic[Item]):
    """Carries one job's results from the model's thread to the task that asked for them."""

    def __init__(self, announce: Callable[["Mailbox[Item]"], None], wake: Callable[[], None]) -> None:
        self.abandoned = False
        self.loop = asyncio.get_running_loop()
        self.filled = asyncio.Event()
        self._announce, self._wake = announce, wake
        self._items: deque[Item] = deque()
        self._error: StreamkitError | None = None

    def __len__(self) -> int:
        return len(self._items)

    def put(self, item: Item) -> None:
        self._items.append(item)
        self._announce(self)

    def fail(self, error: StreamkitError) -> None:
        self._error = error
        self._announce(self)

    async def take(self) -> list[Item]:
        """Everything that is waiting, once there is something."""
        while not self._items:
            if self._error:
                raise self._error
            await self.filled.wait()
            self.filled.clear()
        items = [self._items.popleft() for _ in range(len(self._items))]
        self._wake()  # The engine may have been waiting for this reader.
        return items


class Worker(Generic[Job]):
    def __init__(self, engine: Engine[Job]) -> None:
        self.failure: str | None = None
        self._engine = engine
        self._arrivals: deque[Job] = deque()
        self._open: set[Mailbox[Any]] = set()
        self._filled: set[Mailbox[Any]] = set()
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run, name="streamkit-worker", daemon=True)
        self._thread.start()

    @property
    def running(self) -> int:
        return 0 if self.failure else len(self._engine.running)

    @contextmanager
    def mailbox(self) -> Iterator[Mailbox[Any]]:
        """Leaving the block abandons the job, which the engine drops before its next step."""
        mailbox: Mailbox[Any] = Mailbox(self._filled.add, self._woken.set)
        self._open.add(mailbox)
        try:
            if self.failure:  # Checked after joining, so that a failure cannot slip between the two.
                raise BackendError(self.failure, status=503)
            yield mailbox
        finally:
            mailbox.abandoned = True
            self._open.discard(mailbox)
            self._woken.set()

    def submit(self, job: Job) -> None:
        self._arrivals.append(job)
        self._woken.set()

    def close(self) -> None:
        """Returns once the thread has left llama.cpp."""
        self.failure = self.failure or "the model was closed"
        self._woken.set()
        self._thread.join()

    def _run(self) -> None:
        # OpenMP keeps helpers for a thread until it ends. Once it has more helpers than cores they stop
        # spinning, which slows every model in the process. So each busy spell gets a thread of its own.
        while not self.failure:
            self._woken.wait()
            spell = threading.Thread(target=self._work_until_idle, name="streamkit-engine")
            spell.start()
            spell.join()
        for mailbox in self._open.copy():
            mailbox.fail(BackendError(self.failure, status=503))
        self._notify()

    def _work_until_idle(self) -> None:
        try:
            while not self.failure and self._woken.wait(_IDLE_SECONDS):
                self._woken.clear()
                while self._step():
                    pass
        except BaseException as error:  # A panic in llguidance is not an Exception.
            _logger.exception("the engine failed")
            self.failure = f"the engine failed: {error}"

    def _step(self) -> bool:
        while self._arrivals:
            self._engine.add(self._arrivals.popleft())
        self._engine.admit()
        self._notify()  # Before the step, which may be long.
        return not self.failure and self._engine.step()

    def _notify(self) -> None:
        """Wake the event loop once, however many jobs have news."""
        events = defaultdict(list)
        while self._filled:
            mailbox = self._filled.pop()
            events[mailbox.loop].append(mailbox.filled)
        for loop, filled in events.items():
            with suppress(RuntimeError):  # That loop has closed.
                loop.call_soon_threadsafe(_set_all, filled)


def _set_all(events: list[asyncio.Event]) -> None:
    for event in events:
        event.set()
