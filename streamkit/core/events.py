"""What flows out of a backend.

Each choice is a `Start`, any number of deltas, and one `Finish`. One `Usage` follows the last
choice. A failure is an exception, never an event. Stages pass on events that they do not know, so
a subclass of `Event` can travel between stages of your own.
"""

from collections.abc import Callable, Iterable
from typing import Literal

from streamkit.core.request import Request
from streamkit.core.value import Value

FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]
NATURAL_ENDS = ("stop", "tool_calls")
"""The reasons for which the model itself ends a choice."""
CUT_SHORT = ("length", "content_filter")


class Event(Value, frozen=True, kw_only=True):
    choice: int = 0


class Usage(Event, frozen=True):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    """How many of the prompt's tokens were not evaluated again."""
    reasoning_tokens: int = 0
    shared_prompt: bool = False
    """Whether the children of a fan-out pay for their prompt once, rather than each."""

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @staticmethod
    def of_group(children: Iterable["Usage"]) -> "Usage":
        """What the choices of one request spent together."""
        usages = list(children)
        charged = [usage for usage in usages if not usage.shared_prompt]
        if shared := [usage for usage in usages if usage.shared_prompt]:
            charged.append(min(shared, key=lambda usage: usage.cached_tokens))
        return Usage(
            prompt_tokens=sum(usage.prompt_tokens for usage in charged),
            completion_tokens=sum(usage.completion_tokens for usage in usages),
            cached_tokens=sum(usage.cached_tokens for usage in charged),
            reasoning_tokens=sum(usage.reasoning_tokens for usage in usages),
        )

    @staticmethod
    def so_far(starts: Iterable["Start"]) -> "Usage":
        """What these choices have spent, for a stage that ends their stream early."""
        spent = [start.spent() for start in starts]
        return spent[0] if len(spent) == 1 else Usage.of_group(spent)

    @staticmethod
    def total(usages: Iterable["Usage"]) -> "Usage":
        """What requests with different prompts spent together."""
        return Usage.of_group(usage.replace(shared_prompt=False) for usage in usages)


class Start(Event, frozen=True):
    """The backend has admitted the work."""

    request: Request
    spent: Callable[[], Usage] = Usage
    """This choice's usage so far, for when the stream is cut before its `Usage` arrives."""


class Text(Event, frozen=True):
    text: str


class Reasoning(Event, frozen=True):
    text: str


class CallStart(Event, frozen=True):
    index: int
    """Counts the calls of one choice from 0."""
    id: str
    name: str


class CallArguments(Event, frozen=True):
    index: int
    text: str
    """The next piece of the arguments' JSON."""


class CallEnd(Event, frozen=True):
    """The call is complete. One that was cut off gets no end."""

    index: int


DELTAS = frozenset({Text, Reasoning, CallArguments})
CALL_EVENTS = (CallStart, CallArguments, CallEnd)


class TokenLogprob(Value, frozen=True):
    token: bytes
    logprob: float
    alternatives: tuple["TokenLogprob", ...] = ()


class Logprobs(Event, frozen=True):
    tokens: tuple[TokenLogprob, ...]


class Finish(Event, frozen=True):
    reason: FinishReason = "stop"
    stop: str | None = None
    """The stop string that ended the choice."""
