"""An upstream that only continues text: streamkit renders the prompt and parses the output."""

import asyncio
from contextlib import suppress

import msgspec

from streamkit.backends.patterns import plain_format, whole_pattern
from streamkit.backends.special_tokens import control_tokens_in, defused
from streamkit.backends.upstream.base import LISTING_SECONDS, Upstream, UpstreamSettings
from streamkit.backends.upstream.connection import Connection
from streamkit.core.backend import Profile
from streamkit.core.errors import BackendError, RequestError
from streamkit.core.request import Request
from streamkit.core.value import JsonObject
from streamkit.protocols.completions.calling import CompletionsReader, request_body

START_UP_SECONDS = 0.3
FALLBACK_LIMIT = 4096


class _Tokenized(msgspec.Struct):
    tokens: list[int]


class CompletionsUpstream(Upstream):
    path = "completions"
    reader = CompletionsReader
    _template = Profile()
    """What the chat template shows of the model's tokens."""
    _adds_bos: bool | None = None

    @property
    def profile(self) -> Profile:
        return super().profile.replace(
            takes_prompt=True,
            bos_token=self._template.bos_token,
            eos_token=self._template.eos_token,
            control_tokens=self._template.control_tokens,
            sees_images=False,
            enforces_patterns=self.engine.enforces_patterns,
            context_length=self.context_length,
        )

    async def prepare(self) -> None:
        self._template = await asyncio.to_thread(self._read_template)
        # The profile depends on the engine. An upstream that is slow or down is asked again later.
        with suppress(TimeoutError):
            async with asyncio.timeout(START_UP_SECONDS):
                await self.identify()

    async def learn(self, request: Request) -> None:
        await self.identify()
        if self._adds_bos is None and self._may_double_bos(request):
            await self._ask_about_bos()

    def body(self, request: Request) -> JsonObject:
        engine, body = self.engine, request_body(request)
        if request.messages:  # Otherwise the client wrote the whole prompt, and it goes as it is.
            prompt = defused(request, self._template)
            doubled = self._may_double_bos(request) and self._adds_bos is not False
            body["prompt"] = prompt.removeprefix(self._template.bos_token) if doubled else prompt
            body |= engine.keep_markers(request.dialect) | engine.no_bos
        pattern = whole_pattern(request) if engine.enforces_patterns else plain_format(request)
        if pattern is not None:
            body |= engine.constrain(pattern)
        body["max_tokens"] = self._limit(request)
        return engine.adapt(body, request)

    def _may_double_bos(self, request: Request) -> bool:
        bos, prompt = self._template.bos_token, request.prompt
        return bool(
            self.engine.adds_bos and bos and request.messages and prompt and prompt.text.startswith(bos)
        )

    async def _ask_about_bos(self) -> None:
        """Whether it adds one is up to the model's tokenizer. Where that cannot be asked, it is taken to."""
        # Nothing to tokenize, in llama-server's spelling and in SGLang's.
        nothing = {"model": self.model, "content": "", "add_special": True, "prompt": ""}
        try:
            async with asyncio.timeout(LISTING_SECONDS):
                reply = await self.connection.fetch("../tokenize", nothing)
            self._adds_bos = bool(msgspec.json.decode(reply, type=_Tokenized).tokens)
        except (RequestError, ValueError):
            self._adds_bos = True
        except (BackendError, TimeoutError):
            pass  # The next request asks again.

    def _read_template(self) -> Profile:
        settings = self.settings
        source, bos, eos = settings.read_template() or ("", "", "")
        bos = bos if settings.bos_token is None else settings.bos_token
        eos = eos if settings.eos_token is None else settings.eos_token
        tokens = {*control_tokens_in(source), bos, eos} - {""}
        return Profile(bos_token=bos, eos_token=eos, control_tokens=tuple(sorted(tokens)))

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
