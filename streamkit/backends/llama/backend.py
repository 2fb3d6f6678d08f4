"""The event loop's side of a local model: it prepares work, hands it over, and reads the results."""

import asyncio
import functools
from array import array
from collections import Counter, deque
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from streamkit.backends.llama.batcher import Inputs
from streamkit.backends.llama.grammar import Grammars
from streamkit.backends.llama.sampler import Sampler
from streamkit.backends.llama.sequence import Sequence
from streamkit.backends.llama.vocabulary import Vocabulary
from streamkit.backends.llama.worker import Mailbox, Worker
from streamkit.core.backend import Profile
from streamkit.core.dialect import Dialect
from streamkit.core.embeddings import TextTooLongError, Vectors
from streamkit.core.errors import BackendError, ContextLengthError, OverloadedError, RequestError
from streamkit.core.events import Event, Finish, Logprobs, Start, Text
from streamkit.core.request import Prompt, Request, Sampling

Result = TypeVar("Result")
_INLINE_CHARACTERS = 1000
"""Less text than this is tokenized faster than a thread can be woken."""
_SAMPLE_CHARACTERS = 2**20
"""If this much of a prompt is already too long, its length is estimated, so that the refusal is quick."""
_RETRY_SECONDS = 2


class LlamaBackend:
    def __init__(
        self,
        profile: Profile,
        vocabulary: Vocabulary,
        worker: Worker[Any],
        default_sampling: Sampling,
        parallel: int,
        queue_length: int,
    ) -> None:
        assert profile.context_length
        self.profile, self._context_length = profile, profile.context_length
        self._vocabulary, self._worker, self._default_sampling = vocabulary, worker, default_sampling
        self._parallel, self._queue_length = parallel, queue_length
        self._requests: Counter[object] = Counter()
        """For each request that is running or queued, how many of its choices are."""
        # The choices of a request have one prompt: the first tokenizes it, and the rest find it done.
        self._encode_prompt = functools.lru_cache(4)(vocabulary.encode_prompt)
        self._tokenizing = ThreadPoolExecutor(1, "streamkit-tokenize")
        self._compiling = ThreadPoolExecutor(2, "streamkit-compile")
        self._grammars = Grammars(vocabulary.pointer, sorted(vocabulary.end_tokens))

    def warm_up(self, dialect: Dialect) -> None:
        if self.profile.generates:
            self._compiling.submit(self._grammars.prepare, dialect).result()  # So that `close` waits for it.

    def close(self) -> None:
        """Returns once no thread is using the model."""
        self._worker.close()
        self._tokenizing.shutdown()
        self._compiling.shutdown()

    @property
    def failure(self) -> str | None:
        return self._worker.failure

    @property
    def waiting(self) -> int:
        return max(0, self._requests.total() - self.running)

    @property
    def running(self) -> int:
        return self._worker.running

    async def generate(self, request: Request) -> AsyncGenerator[Event, None]:
        if not self.profile.generates:
            raise RequestError("this model makes embeddings, not text", param="model")
        with self._place_in_queue(request.group or request.id) as mailbox:
            sequence = await self._prepare(request, mailbox)
            self._worker.submit(sequence)
            while True:
                for event in _joined(await mailbox.take()):
                    yield event
                    if isinstance(event, Finish):
                        yield sequence.usage()
                        return

    async def embed(self, texts: Iterable[str], *, truncate: bool = False) -> Vectors:
        if not self.profile.embeds:
            raise RequestError("this model makes text, not embeddings", param="model")
        texts = list(texts)
        with self._place_in_queue(object()) as mailbox:
            inputs = await self._off_loop(
                sum(map(len, texts)),
                lambda: [self._encode_input(*each, truncate) for each in enumerate(texts)],
            )
            if inputs:
                self._worker.submit(Inputs(deque(inputs), mailbox))
            rows: list[bytes] = []
            while len(rows) < len(inputs):
                rows += await mailbox.take()
        return Vectors(tuple(rows), sum(map(len, inputs)))

    async def tokenize(self, prompt: Prompt) -> list[int]:
        return (await self._tokenize(prompt)).tolist()

    async def detokenize(self, token_ids: list[int]) -> str:
        def decode() -> str:
            self._vocabulary.check(token_ids, "tokens")
            return b"".join(map(self._vocabulary.piece, token_ids)).decode(errors="replace")

        return await self._off_loop(len(token_ids), decode)

    @contextmanager
    def _place_in_queue(self, request: object) -> Iterator[Mailbox[Any]]:
        if request not in self._requests and len(self._requests) >= self._parallel + self._queue_length:
            message = f"the model is busy and its queue of {self._queue_length} is full; try again shortly"
            raise OverloadedError(message, code="overloaded", retry_after=_RETRY_SECONDS)
        self._requests[request] += 1
        try:
            with self._worker.mailbox() as mailbox:
                yield mailbox
        finally:
            self._requests[request] -= 1
            if not self._requests[request]:
                del self._requests[request]

    async def _prepare(self, request: Request, mailbox: Mailbox[Event]) -> Sequence:
        self._vocabulary.check(list(request.sampling.logit_bias or ()), "logit_bias")
        prompt = await self._fitting(request.prompt or Prompt())
        room = self._context_length - len(prompt)
        max_tokens = room if request.max_tokens is None else max(0, min(request.max_tokens, room))
        matcher = None
        if request.constraint:
            compiled = self._compiling.submit(self._grammars.matcher, request.constraint)
            matcher = await asyncio.wrap_future(compiled)
        sampler = Sampler(request.sampling, self._default_sampling, self._vocabulary.suppressed)
        return Sequence(request, prompt, max_tokens, self._vocabulary, sampler, matcher, mailbox)

    async def _fitting(self, prompt: Prompt) -> "array[int]":
        limit = self._context_length - 1
        if len(prompt.text) > _SAMPLE_CHARACTERS:
            sample = await self._tokenize(Prompt(prompt.text[:_SAMPLE_CHARACTERS]))
            if len(sample) > limit:
                raise ContextLengthError(len(sample) * len(prompt.text) // _SAMPLE_CHARACTERS, limit)
        tokens = await self._tokenize(prompt)
        if not tokens:
            raise RequestError("the prompt is empty", param="prompt")
        if len(tokens) > limit:
            raise ContextLengthError(len(tokens), limit)
        return tokens

    async def _tokenize(self, prompt: Prompt) -> "array[int]":
        size = len(prompt.text) + len(prompt.token_ids)
        return await self._off_loop(size, lambda: self._encode_prompt(prompt))

    def _encode_input(self, index: int, text: str, truncate: bool) -> "array[int]":
        tokens = self._vocabulary.encode(text, framed=True)
        if not tokens:
            raise RequestError("an input has no tokens", param="input")
        if (excess := len(tokens) - self._context_length) > 0:
            if not truncate:
                raise TextTooLongError(index, len(tokens), self._context_length)
            # A closing SEP or EOS stays: the model was trained with it, and may pool on it.
            end = len(tokens) - (self._vocabulary.text(tokens[-1]) in self._vocabulary.markers)
            del tokens[end - excess : end]
        return tokens

    async def _off_loop(self, size: int, work: Callable[[], Result]) -> Result:
        if self.failure:
            raise BackendError(self.failure, status=503)
        if size < _INLINE_CHARACTERS:
            return work()
        return await asyncio.wrap_future(self._tokenizing.submit(work))


def _joined(events: list[Event]) -> list[Event]:
    """Tokens that waited together travel as one event."""
    texts = [event.text for event in events if isinstance(event, Text)]
    if len(texts) < 2:
        return events
    logprobs = tuple(token for event in events if isinstance(event, Logprobs) for token in event.tokens)
    return [
        *(event for event in events if isinstance(event, Start)),
        *([Logprobs(logprobs)] if logprobs else []),
        Text("".join(texts)),
        *(event for event in events if isinstance(event, Finish)),
    ]
