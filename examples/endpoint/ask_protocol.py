"""A wire format of your own: a question in, an answer out."""

from streamkit import Request
from streamkit.protocols.base import Body, Decoded, WireProtocol, read_body


class Question(Body):
    question: str


class Ask(WireProtocol):
    def decode(self, incoming):
        return Decoded(Request.user(read_body(Question, incoming.body).question, max_tokens=40))

    def whole(self, result):
        return {"answer": result.text, "complete": result.choices[0].finish_reason == "stop"}
