"""The seam between the server, which knows no wire format, and each format."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from streamkit.core.backend import Profile
from streamkit.core.errors import RequestError, StreamkitError
from streamkit.core.events import Event
from streamkit.core.lookup import explain, unknown
from streamkit.core.request import Request
from streamkit.core.value import JsonObject, Value
from streamkit.protocols.framing import Frame, sse_frame

BodyType = TypeVar("BodyType", bound=BaseModel)
Item = TypeVar("Item")
Items = Annotated[list[Item], Field(fail_fast=True)]
"""A list in a body. pydantic would otherwise describe every wrong item, and there may be millions."""


class ModelCard(Value, frozen=True):
    """A served model, as listings describe it."""

    name: str
    created: int
    profile: Profile
    calls_tools: bool = False
    reasons: bool = False


class Incoming(Value, frozen=True):
    """An HTTP request, as far as a protocol cares."""

    body: JsonObject
    headers: Mapping[str, str] = {}
    path_parameters: Mapping[str, str] = {}
    models: tuple[ModelCard, ...] = ()


class Decoded(Value, frozen=True):
    """Work for the endpoint's pipeline."""

    request: Any
    """A `Request`, or another `Value` with the fields `model`, `id` and `caller`."""
    streamed: bool = False


class Reply(Value, frozen=True):
    """An answer that needs no pipeline, such as a listing."""

    body: Any


class Encoder(Protocol):
    def feed(self, event: Event, /) -> Iterable[Frame]: ...

    def flush(self) -> Iterable[Frame]:
        """The frames that end a successful stream."""


class WireProtocol(ABC):
    """One API. Errors and keep-alives are OpenAI's unless a subclass says otherwise."""

    stream_type = "text/event-stream"

    @abstractmethod
    def decode(self, incoming: Incoming) -> Decoded | Reply: ...

    def encoder(self, request: Request) -> Encoder:
        """For the `encode` stage: the machine that writes one streamed reply."""
        raise NotImplementedError(f"{type(self).__name__} does not stream")

    def whole(self, result: Any) -> Any:
        """For the `encode_whole` stage: the body of a reply that is not streamed."""
        return result

    def error(self, error: StreamkitError) -> JsonObject:
        return error_body(error)

    def stream_error(self, request: Any, error: StreamkitError) -> bytes:
        """What ends a stream that fails after its headers have left."""
        return sse_frame(Frame(self.error(error)))

    def keep_alive(self, request: Any) -> bytes:
        return b": keep-alive\n\n"


class Body(BaseModel):
    """Base of request bodies: a null is an absent field, 5.0 is an integer, and unknown fields are kept."""

    # Deferring keeps the routes that nobody calls out of start-up time.
    model_config = ConfigDict(extra="allow", strict=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, data: Any) -> Any:
        if not isinstance(data, dict) or {type(None), float}.isdisjoint(map(type, data.values())):
            return data
        return {
            key: int(value) if type(value) is float and abs(value) < 2**64 and value.is_integer() else value
            for key, value in data.items()
            if value is not None
        }


def read_body(kind: type[BodyType], body: JsonObject, at: str = "") -> BodyType:
    """`at` is the path of a part that is read on its own, such as `input.3`."""
    try:
        return kind.model_validate(body)
    except ValidationError as error:
        param, message = explain(error)
        if at:
            param, message = f"{at}.{param}", f"{at}.{message}"
        raise RequestError(message, param=param or None) from None


def unknown_model(name: str, served: Iterable[str]) -> RequestError:
    return RequestError(
        unknown("model", name[:200], served), status=404, code="model_not_found", param="model"
    )


def error_body(error: StreamkitError) -> JsonObject:
    """An error in OpenAI's shape."""
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return {"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}}
