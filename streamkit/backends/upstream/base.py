"""What the three HTTP backends share: their settings, the engine behind them, and embeddings."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, ClassVar, Literal
from urllib.parse import urlsplit

import anyio.to_thread
import msgspec
from pydantic import Field, PositiveFloat, field_validator

from streamkit.backends.settings import BackendSettings
from streamkit.backends.upstream.connection import Connection, Payload, as_payload
from streamkit.backends.upstream.engines import ENGINES, Engine, EngineName
from streamkit.backends.upstream.vectors import read_vectors
from streamkit.backends.zero_limit import with_zero_limit
from streamkit.core.backend import Backend, Profile
from streamkit.core.embeddings import Vectors
from streamkit.core.errors import BackendError, ConfigError, RequestError
from streamkit.core.events import Event
from streamkit.core.request import Request
from streamkit.core.sizes import is_small
from streamkit.core.value import JsonObject
from streamkit.protocols.calling.reader import ReplyReader

LISTING_SECONDS = 2


class UpstreamSettings(BackendSettings):
    url: str
    """The API's root, such as `http://127.0.0.1:9000/v1`."""
    upstream_model: str | None = None
    api_key_env: str | None = Field(default=None, pattern=r"^\w+$")
    """The environment variable that holds the key."""
    engine: EngineName | Literal["auto"] = "auto"
    connect_timeout: PositiveFloat = Field(default=10, allow_inf_nan=False)
    idle_timeout: PositiveFloat = 600
    """How many seconds the upstream may stay silent, queueing and reading the prompt included."""
    extra_body: JsonObject = Field(default_factory=dict)
    """Fields for every generation that does not set them itself."""
    generates: bool = True
    embeds: bool = True

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must look like http://HOST:PORT/v1")
        parts.hostname.encode("idna")  # Or every request would fail on it.
        if parts.username is not None:
            raise ValueError("must hold no credentials; name a variable in api_key_env")
        return url

    @abstractmethod
    def connect(self, connection: Connection) -> "Upstream": ...

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Backend]:
        async with Connection.open(
            self.url, self._key(), self.connect_timeout, self.idle_timeout
        ) as connection:
            upstream = self.connect(connection)
            await upstream.prepare()
            yield upstream

    def _key(self) -> str | None:
        if self.api_key_env is None:
            return None
        key = os.environ.get(self.api_key_env, "").strip()
        if not key or not key.isprintable():
            fault = "holds control characters" if key else "is not set"
            # Someone may have written the key itself there, and keys are not in capitals.
            name = self.api_key_env if self.api_key_env.isupper() else "that it names"
            raise ConfigError(f"api_key_env: the environment variable {name} {fault}")
        return key


class _Listed(msgspec.Struct):
    id: Any = None
    owned_by: Any = None
    max_model_len: int | None = None
    context_window: int | None = None


class _Listing(msgspec.Struct):
    data: list[_Listed]


class Upstream(ABC):
    path: ClassVar[str]
    reader: ClassVar[type[ReplyReader]]
    least_tokens: ClassVar[int] = 1
    """The lowest limit that the protocol admits."""

    def __init__(self, settings: UpstreamSettings, connection: Connection) -> None:
        self.settings = settings
        self.model = settings.upstream_model or settings.name
        self.connection = connection
        self.engine: Engine = ENGINES["generic"]
        self.context_length: int | None = None
        if settings.engine != "auto":
            self.engine = ENGINES[settings.engine]
        elif urlsplit(settings.url).hostname == "api.openai.com":
            self.engine = ENGINES["openai"]
        self._unidentified = settings.engine == "auto" or self.engine.needs_limit
        self._identifying = asyncio.Lock()
        self._writing = anyio.CapacityLimiter(1)  # More threads would only take the GIL from the event loop.

    @property
    def profile(self) -> Profile:
        return Profile(sees_images=True, generates=self.settings.generates, embeds=self.settings.embeds)

    @abstractmethod
    def body(self, request: Request) -> JsonObject:
        """It may run on a thread."""

    async def learn(self, request: Request) -> None:  # noqa: B027
        """Ask the upstream whatever `body` has to know for this request."""

    async def prepare(self) -> None:  # noqa: B027
        """Runs once, when the backend opens."""

    def generate(self, request: Request) -> AsyncGenerator[Event, None]:
        return with_zero_limit(self._generate, request, self.least_tokens)

    def _generate(self, request: Request) -> AsyncGenerator[Event, None]:
        return self.connection.stream(self.path, self._payload, self.reader(request))

    async def _payload(self, request: Request) -> Payload:
        await self.learn(request)
        if request.group is None and is_small(request):
            return self._write(request)
        return await anyio.to_thread.run_sync(self._write, request, limiter=self._writing)

    def _write(self, request: Request) -> Payload:
        body = self.body(request)
        defaults = {key: value for key, value in self.settings.extra_body.items() if body.get(key) is None}
        return as_payload({**body, **defaults, "model": self.model})

    async def embed(self, texts: Sequence[str], *, truncate: bool = False) -> Vectors:
        body = {"model": self.model, "input": list(texts), "encoding_format": "base64"}
        if truncate:
            await self.identify()
            body |= self.engine.truncation
        return await asyncio.to_thread(read_vectors, await self.connection.fetch("embeddings", body))

    async def identify(self) -> None:
        """Learn the engine from its list of models. An upstream that has no such list stays generic."""
        if not self._unidentified:
            return
        # The time limit covers the wait for the lock, so that a dead upstream costs each request once.
        with suppress(TimeoutError, BackendError):
            async with asyncio.timeout(LISTING_SECONDS), self._identifying:
                if self._unidentified:
                    await self._read_listing()

    async def _read_listing(self) -> None:
        try:
            listed = msgspec.json.decode(await self.connection.fetch("models"), type=_Listing).data
        except (RequestError, ValueError):
            self._unidentified = False
            return
        if not listed:
            return  # A cluster lists no models until its first worker has joined.
        self._unidentified = False
        ours = next((entry for entry in listed if entry.id == self.model), listed[0])
        self.context_length = ours.max_model_len or ours.context_window
        if self.settings.engine == "auto":
            by_owner = {engine.owner: engine for engine in ENGINES.values() if engine.owner}
            self.engine = by_owner.get(str(ours.owned_by), self.engine)
