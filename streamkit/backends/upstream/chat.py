"""An upstream that speaks Chat Completions."""

from streamkit.backends.patterns import plain_format
from streamkit.backends.upstream.base import Upstream, UpstreamSettings
from streamkit.backends.upstream.connection import Connection
from streamkit.backends.upstream.engines import ENGINES
from streamkit.core.constraint import Json, OutputFormat
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.calling.options import reasoning_effort
from streamkit.protocols.chat.calling import ChatReader, request_body


class ChatUpstream(Upstream):
    path = "chat/completions"
    reader = ChatReader

    async def learn(self, request: Request) -> None:
        own_options = request.reasoning_budget, request.sampling.repetition_penalty
        if _is_parsed(request) or own_options != (None, None) or not _is_standard(plain_format(request)):
            await self.identify()

    def body(self, request: Request) -> JsonObject:
        if request.thinking is not None and not self.engine.has_templates:
            request = request.replace(thinking=None, reasoning_effort=reasoning_effort(request))
        body, pattern = request_body(request), plain_format(request)
        if pattern is not None:
            body |= (ENGINES["generic"] if _is_standard(pattern) else self.engine).constrain(pattern)
        if _is_parsed(request) and self.engine.owner:
            body |= self.engine.keep_markers(request.dialect)
        if request.reasoning_budget is not None and self.engine.budget_field:
            body[self.engine.budget_field] = request.reasoning_budget
        if "max_tokens" in body:
            body[self.engine.chat_limit_field] = body.pop("max_tokens")
        return self.engine.adapt(body, request)


def _is_parsed(request: Request) -> bool:
    return bool(request.dialect.calls or request.dialect.reasoning)


def _is_standard(pattern: OutputFormat | None) -> bool:
    return pattern is None or isinstance(pattern, Json)


class ChatSettings(UpstreamSettings):
    def connect(self, connection: Connection) -> Upstream:
        return ChatUpstream(self, connection)
