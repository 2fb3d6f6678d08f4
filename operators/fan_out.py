"""Answers a request for `n` choices with `n` concurrent requests for one."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing

from pydantic import PositiveInt

from streamkit.core.errors import RequestError
from streamkit.core.events import CallStart, Event, Start, Usage
from streamkit.core.merge import Child, merge
from streamkit.core.operator import Operator, configurable
from streamkit.core.request import MAX_CHOICES, Request, new_id

# Odd, so that the seeds of one group are distinct, and large, so that nearby requests share none.
_SEED_STEP = 2654435761


@configurable
async def fan_out(
    requests: AsyncIterator[Request],
    inner: Operator[Request, Event],
    concurrency: PositiveInt = 32,
    watch: Callable[[Sequence[Child]], object] | None = None,
) -> AsyncIterator[Event]:
    """Run `inner` once for each choice, and merge the results.

    `watch` receives the children before any is sent; their state is kept up to date.
    """
    async for request in requests:
        if not 1 <= request.n <= MAX_CHOICES:
            raise RequestError(f"n must be between 1 and {MAX_CHOICES}", param="n")
        if request.n == 1 and watch is None:
            async with inner.stream(request) as events:
                async for event in events:
                    yield event
                    del event  # While it is still in the CPU's caches.
            continue
        children = [Child(_clone(request, index)) for index in range(request.n)]
        if watch is not None:
            watch(children)
        group = _Group(request, children)
        async with aclosing(merge(inner, children, concurrency)) as merged:
            async for index, event in merged:
                for output in group.feed(index, event):
                    yield output
        yield Usage.of_group(group.usages)


def _clone(request: Request, index: int) -> Request:
    sampling = request.sampling
    if index and sampling.seed is not None:
        sampling = sampling.replace(seed=(sampling.seed + index * _SEED_STEP) % 2**31)
    return request.replace(n=1, id=f"{request.id}-{index}", group=request.id, sampling=sampling)


class _Group:
    """Makes the children's streams look like one backend's."""

    def __init__(self, request: Request, children: Sequence[Child]) -> None:
        self.usages: list[Usage] = []
        self._request = request
        self._children = children
        self._opened = False
        self._call_ids: set[str] = set()

    def feed(self, index: int, event: Event) -> list[Event]:
        output: list[Event] = [] if self._opened else self._open(event)
        if isinstance(event, CallStart):
            if event.id in self._call_ids:
                event = event.replace(id=new_id("call_"))
            self._call_ids.add(event.id)
        if isinstance(event, Usage):
            self.usages.append(event)
        elif not isinstance(event, Start):
            output.append(event.replace(choice=index) if index else event)
        return output

    def _open(self, first: Event) -> list[Event]:
        """Clients need the choices to appear in order, so all open when the first is admitted."""
        self._opened = True
        request = parent = self._request
        if isinstance(first, Start):  # The inner stages may have prepared it further.
            request = first.request.replace(
                n=parent.n, id=parent.id, group=parent.group, sampling=parent.sampling
            )
        return [Start(request, _spent_by(child), choice=index) for index, child in enumerate(self._children)]


def _spent_by(child: Child) -> Callable[[], Usage]:
    return lambda: child.spent()  # Looked up late: the child may not have been admitted yet.
