"""An upstream that speaks Responses."""

from streamkit.backends.patterns import plain_format
from streamkit.backends.upstream.base import Upstream, UpstreamSettings
from streamkit.backends.upstream.connection import Connection
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.responses.calling import ResponsesReader, request_body


class ResponsesUpstream(Upstream):
    path = "responses"
    reader = ResponsesReader
    least_tokens = 16

    def body(self, request: Request) -> JsonObject:
        return request_body(request, plain_format(request))


class ResponsesSettings(UpstreamSettings):
    def connect(self, connection: Connection) -> Upstream:
        return ResponsesUpstream(self, connection)
