"""An upstream that speaks Chat Completions."""

from streamkit.backends.patterns import plain_format
from streamkit.backends.upstream.base import Upstream, UpstreamSettings
from streamkit.backends.upstream.connection import Connection
from streamkit.backends.upstream.engines import ENGINES
from streamkit.core.constraint import Json
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.calling.options import reasoning_effort
from streamkit.protocols.chat.calling import ChatReader, request_body


class ChatUpstream(Upstream):
    path = "chat/completions"
    reader = ChatReader

    async def body(self, request: Request) -> JsonObject:
        if request.thinking is not None and not self.engine.has_templates:
            request = request.replace(thinking=None, reasoning_effort=reasoning_effort(request))
        body, pattern = request_body(request), plain_format(request)
        is_standard = pattern is None or isinstance(pattern, Json)
        parsed = request.dialect.calls or request.dialect.reasoning
        if parsed or not is_standard or request.reasoning_budget is not None or "repetition_penalty" in body:
            await self.identify()
        if pattern is not None:
            body |= (ENGINES["generic"] if is_standard else self.engine).constrain(pattern)
        if parsed and self.engine.owner:
            body |= self.engine.keep_markers(request.dialect)
        if request.reasoning_budget is not None and self.engine.budget_field:
            body[self.engine.budget_field] = request.reasoning_budget
        if "max_tokens" in body:
            body[self.engine.chat_limit_field] = body.pop("max_tokens")
        return self.engine.adapt(body, request)


class ChatSettings(UpstreamSettings):
    def connect(self, connection: Connection) -> Upstream:
        return ChatUpstream(self, connection)
