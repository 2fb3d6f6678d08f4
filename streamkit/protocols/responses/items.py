"""How each kind of output item is written."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from streamkit.core.events import CallStart, Reasoning, TokenLogprob
from streamkit.core.value import JsonObject
from streamkit.protocols.blocks import Block
from streamkit.protocols.openai import write_logprob
from streamkit.protocols.responses.custom_input import InputReader, whole_input
from streamkit.protocols.responses.tools import Toolbox


class Item(ABC):
    """Its events lack only a sequence number."""

    prefix: str

    def __init__(self, block: Block, response_id: str) -> None:
        self.block = block
        self.status = "in_progress"
        self.id = f"{self.prefix}_{response_id}_{block.index}"
        self.place: JsonObject = {"item_id": self.id, "output_index": block.index}
        self.sent: list[str] = []

    @abstractmethod
    def written(self) -> JsonObject:
        """The item as far as it has been sent."""

    def open(self) -> Iterable[JsonObject]:
        yield {"type": "response.output_item.added", "output_index": self.block.index, "item": self.written()}

    @abstractmethod
    def delta(self, text: str) -> JsonObject | None: ...

    def close(self) -> Iterable[JsonObject]:
        yield from self._ending()
        self.status = "completed" if self._is_complete() else "incomplete"
        yield {"type": "response.output_item.done", "output_index": self.block.index, "item": self.written()}

    @abstractmethod
    def _ending(self) -> Iterable[JsonObject]: ...

    def _is_complete(self) -> bool:
        return not self.block.cut_off


class _PartItem(Item):
    """An item with one content part."""

    def __init__(self, block: Block, response_id: str) -> None:
        super().__init__(block, response_id)
        self.place["content_index"] = 0
        self._has_part = False

    @abstractmethod
    def _part(self) -> JsonObject: ...

    def _content(self) -> JsonObject:
        return {"id": self.id, "status": self.status, "content": [self._part()] if self._has_part else []}

    def open(self) -> Iterable[JsonObject]:
        yield from super().open()
        self._has_part = True
        yield {"type": "response.content_part.added", **self.place, "part": self._part()}

    def _ending(self) -> Iterable[JsonObject]:
        part = self._part()
        logprobs = {"logprobs": part["logprobs"]} if "logprobs" in part else {}
        yield {"type": f"response.{part['type']}.done", **self.place, "text": part["text"], **logprobs}
        yield {"type": "response.content_part.done", **self.place, "part": part}


class ReasoningItem(_PartItem):
    prefix = "rs"

    def written(self) -> JsonObject:
        return {"type": "reasoning", "summary": [], **self._content()}

    def _part(self) -> JsonObject:
        return {"type": "reasoning_text", "text": "".join(self.sent)}

    def delta(self, text: str) -> JsonObject:
        self.sent.append(text)
        return {"type": "response.reasoning_text.delta", **self.place, "delta": text}


class MessageItem(_PartItem):
    prefix = "msg"

    def __init__(self, block: Block, response_id: str, waiting: list[TokenLogprob]) -> None:
        super().__init__(block, response_id)
        self._waiting = waiting
        self._logprobs: list[JsonObject] = []

    def written(self) -> JsonObject:
        return {"type": "message", "role": "assistant", **self._content()}

    def _part(self) -> JsonObject:
        text = "".join(self.sent)
        return {"type": "output_text", "text": text, "annotations": [], "logprobs": self._logprobs[:]}

    def delta(self, text: str) -> JsonObject:
        self.sent.append(text)
        logprobs = self._take_logprobs() if self._waiting else ()
        return {"type": "response.output_text.delta", **self.place, "delta": text, "logprobs": logprobs}

    def _take_logprobs(self) -> list[JsonObject]:
        logprobs = [write_logprob(token) for token in self._waiting]
        self._waiting.clear()
        self._logprobs += logprobs
        return logprobs

    def _ending(self) -> Iterable[JsonObject]:
        if self._waiting:
            yield self.delta("")
        yield from super()._ending()


class FunctionCallItem(Item):
    prefix = "fc"
    payload = "arguments"

    def __init__(self, block: Block, response_id: str, identity: JsonObject) -> None:
        super().__init__(block, response_id)
        self._identity = identity

    def written(self) -> JsonObject:
        return {"id": self.id, **self._identity, "status": self.status, self.payload: "".join(self.sent)}

    def delta(self, text: str) -> JsonObject | None:
        self.sent.append(text)
        return {"type": "response.function_call_arguments.delta", **self.place, "delta": text}

    def _ending(self) -> Iterable[JsonObject]:
        whole = {"name": self._identity["name"], "arguments": self.block.text}
        yield {"type": "response.function_call_arguments.done", **self.place, **whole}

    def _is_complete(self) -> bool:
        return self.block.arguments() is not None


class CustomCallItem(FunctionCallItem):
    prefix = "ctc"
    payload = "input"

    def __init__(self, block: Block, response_id: str, identity: JsonObject) -> None:
        super().__init__(block, response_id, identity)
        self._reader = InputReader()

    def delta(self, text: str) -> JsonObject | None:
        return self._input_delta(text) if (text := self._reader.feed(text)) else None

    def _input_delta(self, text: str) -> JsonObject:
        self.sent.append(text)
        return {"type": "response.custom_tool_call_input.delta", **self.place, "delta": text}

    def _ending(self) -> Iterable[JsonObject]:
        text = whole_input(self.block.text, self.block.arguments())
        if text and not self.sent:
            yield self._input_delta(text)
        self.sent = [text]
        yield {"type": "response.custom_tool_call_input.done", **self.place, "input": text}


def item_for(block: Block, response_id: str, toolbox: Toolbox, logprobs: list[TokenLogprob]) -> Item:
    match block.head:
        case CallStart(id=call_id, name=name):
            identity = {**toolbox.identify(name), "call_id": call_id}
            kind = FunctionCallItem if identity["type"] == "function_call" else CustomCallItem
            return kind(block, response_id, identity)
        case Reasoning():
            return ReasoningItem(block, response_id)
    return MessageItem(block, response_id, logprobs)
