"""One choice being generated: it is given logits, and answers with tokens to evaluate and events to send."""

import codecs
import re
from array import array
from collections import deque

from llguidance import LLMatcher

from streamkit.backends.llama.context import Logits
from streamkit.backends.llama.sampler import Sampler, log_probabilities
from streamkit.backends.llama.vocabulary import Vocabulary
from streamkit.backends.llama.worker import Mailbox
from streamkit.core.errors import BackendError, RequestError
from streamkit.core.events import Event, Finish, FinishReason, Logprobs, Start, Text, TokenLogprob, Usage
from streamkit.core.request import Request

UNREAD_LIMIT = 256
"""How many events may wait for a reader before its sequence is set aside."""
_PAST_A_LIMIT = re.compile("Current row has|[Tt]oo many")


class Sequence:
    def __init__(
        self,
        request: Request,
        prompt: "array[int]",
        max_tokens: int,
        vocabulary: Vocabulary,
        sampler: Sampler,
        matcher: LLMatcher | None,
        mailbox: Mailbox[Event],
    ) -> None:
        self.tokens = prompt
        """The prompt and the output so far. The choices of a request share it until they start."""
        self.started = self.has_sampled = False
        self._request, self._max_tokens, self._mailbox = request, max_tokens, mailbox
        self._vocabulary, self._sampler, self._matcher = vocabulary, sampler, matcher
        self._prompt_tokens, self._completion_tokens = len(prompt), 0
        self._cached_tokens: int | None = None
        self._forced: deque[int] = deque()
        """Tokens that the matcher has consumed and the output has yet to take."""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._ended = False

    @property
    def over(self) -> bool:
        return self._ended or self._mailbox.abandoned

    @property
    def stalled(self) -> bool:
        return len(self._mailbox) >= UNREAD_LIMIT

    def usage(self) -> Usage:
        return Usage(
            self._prompt_tokens, self._completion_tokens, self._cached_tokens or 0, shared_prompt=True
        )

    def start(self) -> None:
        self.started, self.tokens = True, self.tokens[:]
        self._mailbox.put(Start(self._request, self.usage))
        if self._max_tokens:
            self.advance(None)

    def found_in_cache(self, count: int) -> None:
        if self._cached_tokens is None:  # After being set aside, it would find its own work.
            self._cached_tokens = min(count, self._prompt_tokens)

    def advance(self, logits: Logits | None) -> None:
        """Take the token that follows the logits, then all that the grammar fixes after it."""
        self.has_sampled |= logits is not None
        try:
            if self._max_tokens == 0:
                self._finish("length")
            elif logits is not None:
                self._take(self._forced.popleft() if self._forced else self._choose(logits), logits)
            if self._matcher and not self._ended:
                self._follow_grammar(self._matcher)
        except Exception as error:  # One request's options or grammar must not stop the others.
            self._ended = True
            fault = BackendError(f"cannot choose the next token: {error}")
            self._mailbox.fail(error if isinstance(error, RequestError) else fault)

    def _choose(self, logits: Logits) -> int:
        if self._matcher is None:
            return self._sampler.sample(logits, self.tokens)
        allowed = self._matcher.compute_bitmask()
        _check(self._matcher)
        token = self._sampler.sample(logits, self.tokens, allowed)
        if token not in self._vocabulary.end_tokens:
            self._matcher.consume_token(token)
            _check(self._matcher)
        return token

    def _follow_grammar(self, matcher: LLMatcher) -> None:
        if not self._forced and (forced := matcher.compute_ff_tokens()):
            matcher.consume_tokens(forced)
            self._forced += forced
        _check(matcher)
        # A true logprob needs the logits before its token, so then each forced token gets its own step.
        while self._forced and self._request.logprobs is None and not self._ended:
            self._take(self._forced.popleft())
        if not self._ended and self._grammar_is_done():
            self._finish("stop")

    def _grammar_is_done(self) -> bool:
        return self._matcher is not None and not self._forced and self._matcher.is_stopped()

    def _take(self, token: int, logits: Logits | None = None) -> None:
        self._completion_tokens += 1
        if token in self._vocabulary.end_tokens:
            self._finish("stop")
            return
        self.tokens.append(token)
        self._sampler.count(token)
        if logits is not None and self._request.logprobs is not None:
            self._send_logprobs(log_probabilities(logits, token, self._request.logprobs))
        if text := self._decoder.decode(self._vocabulary.piece(token)):
            self._mailbox.put(Text(text))
        if self._completion_tokens == self._max_tokens:
            self._finish("stop" if self._grammar_is_done() else "length")

    def _send_logprobs(self, scored: list[tuple[int, float]]) -> None:
        taken, *likeliest = (TokenLogprob(self._vocabulary.piece(token), value) for token, value in scored)
        self._mailbox.put(Logprobs((taken.replace(alternatives=tuple(likeliest)),)))

    def _finish(self, reason: FinishReason) -> None:
        self._ended = True
        if text := self._decoder.decode(b"", final=True):
            self._mailbox.put(Text(text))
        self._mailbox.put(Finish(reason))


def _check(matcher: LLMatcher) -> None:
    if not matcher.is_error():
        return
    if _PAST_A_LIMIT.search(message := matcher.get_error()):
        raise RequestError("the constraint cannot be enforced: it allows too many ways to go on at one place")
    raise BackendError(f"the grammar failed: {message}")
