"""A whole answer, which is always the fold of a stream."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from streamkit.core.errors import unfinished
from streamkit.core.events import (
    CallArguments,
    CallStart,
    Event,
    Finish,
    FinishReason,
    Logprobs,
    Reasoning,
    Start,
    Text,
    TokenLogprob,
    Usage,
)
from streamkit.core.request import Call, Request
from streamkit.core.value import Value


class Choice(Value, frozen=True):
    parts: tuple[Reasoning | Text | Call, ...]
    """In the order written, with neighbours of one kind joined."""
    finish_reason: FinishReason
    stop: str | None = None
    logprobs: tuple[TokenLogprob, ...] = ()

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def reasoning(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Reasoning))

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(part for part in self.parts if isinstance(part, Call))


class Answer(Value, frozen=True):
    request: Request
    choices: tuple[Choice, ...]
    usage: Usage

    @property
    def text(self) -> str:
        """The first choice's text."""
        return self.choices[0].text

    @staticmethod
    def of(events: Iterable[Event]) -> "Answer":
        builder = AnswerBuilder()
        for event in events:
            builder.add(event)
        return builder.build()


@dataclass
class _Draft:
    runs: list[tuple[Reasoning | Text | CallStart, list[str]]] = field(default_factory=list)
    arguments: dict[int, list[str]] = field(default_factory=dict)
    logprobs: list[TokenLogprob] = field(default_factory=list)
    finish: Finish | None = None


class AnswerBuilder:
    """Folds events, one at a time."""

    def __init__(self) -> None:
        self._request: Request | None = None
        self._drafts: dict[int, _Draft] = {}
        self._usage = Usage()

    def add(self, event: Event) -> None:
        if isinstance(event, Usage):
            self._usage = event
            return
        draft = self._drafts.get(event.choice) or self._drafts.setdefault(event.choice, _Draft())
        match event:
            case Text(text) | Reasoning(text) if text:
                if not draft.runs or type(draft.runs[-1][0]) is not type(event):
                    draft.runs.append((event, []))
                draft.runs[-1][1].append(text)
            case CallArguments(index, text):
                draft.arguments[index].append(text)
            case CallStart(index):
                draft.runs.append((event, draft.arguments.setdefault(index, [])))
            case Logprobs(tokens):
                draft.logprobs += tokens
            case Start(request):
                self._request = self._request or request
            case Finish():
                draft.finish = event

    def build(self) -> Answer:
        """The answer, or an error if any choice is unfinished."""
        choices = tuple(self._choice(index) for index in sorted(self._drafts) or [0])
        return Answer(self._request or Request(), choices, self._usage)

    def _choice(self, index: int) -> Choice:
        draft = self._drafts.get(index)
        if draft is None or draft.finish is None:
            raise unfinished(index)
        parts = tuple(
            Call(first.id, first.name, "".join(pieces))
            if isinstance(first, CallStart)
            else type(first)("".join(pieces))
            for first, pieces in draft.runs
        )
        return Choice(parts, draft.finish.reason, draft.finish.stop, tuple(draft.logprobs))
