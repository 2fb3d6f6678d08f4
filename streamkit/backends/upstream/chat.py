"""An upstream that speaks Chat Completions."""

from streamkit.backends.upstream.base import Upstream, UpstreamSettings
from streamkit.backends.upstream.connection import Connection
from streamkit.backends.upstream.engines import ENGINES
from streamkit.core.constraint import Json
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.calling.errors import cannot_carry
from streamkit.protocols.calling.options import demanded_pattern
from streamkit.protocols.chat.calling import ChatReader, request_body


class ChatUpstream(Upstream):
    path = "chat/completions"
    reader = ChatReader

    async def body(self, request: Request) -> JsonObject:
        body, pattern = request_body(request), demanded_pattern(request)
        is_standard = pattern is None or isinstance(pattern, Json)
        parsed = request.dialect.calls or request.dialect.reasoning
        if parsed or not is_standard or request.reasoning_budget is not None or "repetition_penalty" in body:
            await self.identify()
        if pattern is not None:
            body |= (ENGINES["generic"] if is_standard else self.engine).constrain(pattern)
        if parsed and self.engine.owner:
            body |= self.engine.keep_markers(request.dialect)
        if request.reasoning_budget is not None:
            if self.engine.budget_field is None:
                raise cannot_carry("reasoning_budget", "its upstream is not known to take one; see `engine`")
            body[self.engine.budget_field] = request.reasoning_budget
        if "max_tokens" in body:
            body[self.engine.chat_limit_field] = body.pop("max_tokens")
        return self.engine.rename(body)


class ChatSettings(UpstreamSettings):
    def connect(self, connection: Connection) -> Upstream:
        return ChatUpstream(self, connection)
