"""The parts of a reply that OpenAI's protocols have in common. Unknown keys are skipped."""

from typing import Any

import msgspec

from streamkit.core.errors import BackendError
from streamkit.core.events import Finish, FinishReason, TokenLogprob, Usage
from streamkit.protocols.calling.errors import upstream_error
from streamkit.protocols.openai import LEAST_LOGPROB

_FINISH_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(["stop", "eos", "eos_token", "end_turn", "stop_sequence"], "stop"),
    **dict.fromkeys(["length", "max_tokens", "model_length", "repetition"], "length"),
    **dict.fromkeys(["tool_calls", "tool_use", "function_call"], "tool_calls"),
    **dict.fromkeys(["content_filter", "refusal", "safety"], "content_filter"),
}


class Part(msgspec.Struct, gc=False):
    """Decoded JSON holds no cycles, so the collector need not track it."""


class Logprob(Part):
    token: str = ""
    logprob: float | None = None
    bytes: list[int] | None = None
    top_logprobs: list["Logprob"] | None = None

    def neutral(self, alternatives: int) -> TokenLogprob:
        return TokenLogprob(
            bytes(self.bytes) if self.bytes else self.token.encode(),
            LEAST_LOGPROB if self.logprob is None else self.logprob,
            tuple(other.neutral(0) for other in (self.top_logprobs or [])[:alternatives]),
        )


class ChoiceLogprobs(Part):
    """Either a list of records, or the parallel arrays of Completions."""

    content: list[Logprob] | None = None
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[dict[str, float] | None] | None = None

    def neutral(self, alternatives: int) -> list[TokenLogprob]:
        records = self.content or [
            Logprob(token, logprob)
            for token, logprob in zip(self.tokens or [], self.token_logprobs or [], strict=True)
        ]
        for record, others in zip(records, self.top_logprobs or [], strict=False):
            ranked = sorted((others or {}).items(), key=lambda other: -other[1])
            record.top_logprobs = [Logprob(*other) for other in ranked]
        return [record.neutral(alternatives) for record in records]


class Details(Part):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class Counts(Part):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None

    def neutral(self) -> Usage | None:
        """None for the zeros that some upstreams send before they have counted."""
        if not self.prompt_tokens and not self.completion_tokens:
            return None
        return Usage(
            self.prompt_tokens or 0,
            self.completion_tokens or 0,
            (self.prompt_tokens_details or Details()).cached_tokens or 0,
            (self.completion_tokens_details or Details()).reasoning_tokens or 0,
        )


class Choice(Part):
    finish_reason: str | None = None
    logprobs: ChoiceLogprobs | None = None
    stop_reason: Any = None
    """vLLM's name for the stop string, or the id of the stop token."""
    matched_stop: Any = None
    """SGLang's."""
    error: Any = None

    def finish(self) -> Finish:
        if self.error:
            raise upstream_error(self.error)
        reason = _FINISH_REASONS.get(str(self.finish_reason).lower())
        if reason is None:
            raise BackendError(f"the upstream stopped generating: {self.finish_reason}", status=502)
        stop = self.stop_reason or self.matched_stop
        return Finish(reason, stop if isinstance(stop, str) else None)


class Chunk(Part):
    usage: Counts | None = None
    error: Any = None
    message: Any = None
    detail: Any = None
    """The last three appear only in errors."""
