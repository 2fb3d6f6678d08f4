"""An upstream that only continues text: streamkit renders the prompt and parses the output."""

import asyncio
from contextlib import suppress

from streamkit.backends.special_tokens import configured_bos
from streamkit.backends.upstream.base import Upstream, UpstreamSettings
from streamkit.backends.upstream.connection import Connection
from streamkit.core.backend import Profile
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.calling.options import demanded_pattern
from streamkit.protocols.completions.calling import CompletionsReader, request_body

START_UP_SECONDS = 0.3
FALLBACK_LIMIT = 4096


class CompletionsUpstream(Upstream):
    path = "completions"
    reader = CompletionsReader
    _bos = ""

    @property
    def profile(self) -> Profile:
        return super().profile.replace(
            takes_prompt=True,
            sees_images=False,
            enforces_patterns=self.engine.enforces_patterns,
            context_length=self.context_length,
        )

    async def prepare(self) -> None:
        self._bos = await asyncio.to_thread(configured_bos, self.settings)
        # The profile depends on the engine. An upstream that is slow or down is asked again later.
        with suppress(TimeoutError):
            async with asyncio.timeout(START_UP_SECONDS):
                await self.identify()

    async def body(self, request: Request) -> JsonObject:
        await self.identify()
        engine, body = self.engine, request_body(request)
        if request.messages:
            body |= engine.keep_markers(request.dialect) | engine.no_bos
            if isinstance(body["prompt"], str):
                body["prompt"] = body["prompt"].removeprefix(self._bos if engine.adds_bos else "")
        if (pattern := demanded_pattern(request)) is not None:
            body |= engine.constrain(pattern)
        body["max_tokens"] = self._limit(request)
        return engine.rename(body)

    def _limit(self, request: Request) -> int | None:
        limit, context = request.max_tokens, self.context_length
        if limit and context and limit >= context:
            limit = None
        if limit or not self.engine.needs_limit or "max_tokens" in self.settings.extra_body:
            return limit
        if context is None or request.prompt is None:
            return FALLBACK_LIMIT
        # No token is shorter than a byte, so the first figure always fits.
        most = len(request.prompt.token_ids or request.prompt.text.encode(errors="replace")) + 8
        return max(context - most, min(context // 8, FALLBACK_LIMIT))


class CompletionsSettings(UpstreamSettings):
    def connect(self, connection: Connection) -> Upstream:
        return CompletionsUpstream(self, connection)
