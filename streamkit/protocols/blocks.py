"""For protocols whose reply is a row of blocks, each opened, filled and closed before the next."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from streamkit.core.answer import Answer
from streamkit.core.errors import RequestError
from streamkit.core.events import (
    CUT_SHORT,
    CallArguments,
    CallEnd,
    CallStart,
    Event,
    Finish,
    Logprobs,
    Reasoning,
    Start,
    Text,
    TokenLogprob,
    Usage,
)
from streamkit.core.request import Call
from streamkit.core.value import JsonObject
from streamkit.protocols.framing import Frame


@dataclass(slots=True)
class Block:
    """A run of text or reasoning, or one call and its arguments."""

    index: int
    head: Text | Reasoning | CallStart
    pieces: list[str] = field(default_factory=list)
    ended: bool = False
    cut_off: bool = False
    """Whether a limit or a filter ended it."""

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def arguments(self) -> JsonObject | None:
        """None if the call was cut off, or is not a JSON object."""
        try:
            return msgspec.json.decode(self.text, type=JsonObject)
        except (ValueError, RecursionError):
            return None

    def as_object(self) -> JsonObject:
        """For protocols whose arguments must be an object. Broken ones are neither repaired nor lost."""
        arguments = self.arguments()
        return {"INVALID_JSON": self.text} if arguments is None else arguments


class BlockEncoder(ABC):
    """Encodes one choice. Whatever arrives while a call is unfinished waits until that has ended."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.finish = Finish()
        self.usage = Usage()
        self.logprobs: list[TokenLogprob] = []
        """Those that have not been taken yet."""
        self._calls: dict[int, Block] = {}
        self._open: Block | None = None
        self._opened = 0

    def start(self, event: Start) -> Iterable[Frame]:
        return ()

    def open(self, block: Block) -> Iterable[Frame]:
        return ()

    @abstractmethod
    def delta(self, block: Block, text: str) -> Iterable[Frame]: ...

    @abstractmethod
    def close(self, block: Block) -> Iterable[Frame]: ...

    @abstractmethod
    def flush(self) -> Iterable[Frame]: ...

    @abstractmethod
    def body(self) -> JsonObject:
        """The whole reply, once every event has been fed."""

    def whole(self, answer: Answer) -> JsonObject:
        for event in _events_of(answer):
            deque(self.feed(event), maxlen=0)
        return self.body()

    def feed(self, event: Event) -> Iterable[Frame]:
        if type(event) is Text or type(event) is Reasoning:
            if not event.text:
                return ()
            block = self.blocks[-1] if self.blocks else None
            if block is None or type(block.head) is not type(event):
                block = self._add(event)
        elif type(event) is CallArguments:
            block = self._calls[event.index]
        else:
            return self._note(event)
        block.pieces.append(event.text)
        return self.delta(block, event.text) if block is self._open else self._advance()

    def _note(self, event: Event) -> Iterable[Frame]:
        match event:
            case Start() if event.choice:
                raise RequestError("this protocol has room for only one choice", param="n")
            case Start():
                return self.start(event)
            case CallStart(index):
                self._calls[index] = self._add(event)
            case CallEnd(index):
                self._calls[index].ended = True
            case Finish():
                self.finish = event
                for block in self.blocks:
                    block.ended = True
                    block.cut_off = block is self.blocks[-1] and event.reason in CUT_SHORT
            case Logprobs(tokens):
                self.logprobs += tokens
            case Usage():
                self.usage = event
        return self._advance()

    def _add(self, head: Text | Reasoning | CallStart) -> Block:
        if self.blocks and type(self.blocks[-1].head) is not CallStart:
            self.blocks[-1].ended = True
        self.blocks.append(Block(len(self.blocks), head))
        return self.blocks[-1]

    def _advance(self) -> Iterator[Frame]:
        while self._open is None or self._open.ended:
            if (block := self._open) is not None:
                if type(block.head) is CallStart and not (block.text or block.cut_off):
                    block.pieces.append("{}")
                    yield from self.delta(block, "{}")
                yield from self.close(block)
                self._open = None
            if self._opened == len(self.blocks):
                return
            block = self._open = self.blocks[self._opened]
            self._opened += 1
            yield from self.open(block)
            if text := block.text:
                yield from self.delta(block, text)


def _events_of(answer: Answer) -> Iterator[Event]:
    yield from (Start(answer.request, choice=index) for index in range(len(answer.choices)))
    choice = answer.choices[0]
    yield Logprobs(choice.logprobs)
    for index, part in enumerate(choice.parts):
        if isinstance(part, Call):
            yield from (CallStart(index, part.id, part.name), CallArguments(index, part.arguments))
        else:
            yield part
    yield from (Finish(choice.finish_reason, choice.stop), answer.usage)
