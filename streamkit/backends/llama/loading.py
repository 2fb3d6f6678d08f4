"""Sizes and assembles the parts of a local model."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import llama_cpp

from streamkit.backends.llama.backend import LlamaBackend
from streamkit.backends.llama.batcher import Batcher
from streamkit.backends.llama.cache import PrefixCache
from streamkit.backends.llama.context import Context
from streamkit.backends.llama.hardware import usable_cores, usable_memory
from streamkit.backends.llama.scheduler import Scheduler
from streamkit.backends.llama.settings import LlamaSettings
from streamkit.backends.llama.vocabulary import Vocabulary
from streamkit.backends.llama.weights import Weights
from streamkit.backends.llama.worker import Engine, Worker
from streamkit.core.backend import Profile
from streamkit.core.errors import ConfigError

_SMALLEST_CACHE, _LARGEST_CACHE = 4096, 32768
_LONGEST_EMBEDDING, _LONGEST_IN_A_LANE = 8192, 512
_MOST_LANES = 32
_TEXTS_IN_A_BATCH = 64
_MOST_SLOTS = 256
_POOLINGS = (
    llama_cpp.LLAMA_POOLING_TYPE_MEAN,
    llama_cpp.LLAMA_POOLING_TYPE_CLS,
    llama_cpp.LLAMA_POOLING_TYPE_LAST,
)


def load(path: Path, settings: LlamaSettings, resources: ExitStack) -> LlamaBackend:
    """Blocks. Whatever was made, even if a later part fails, is freed by closing `resources`."""
    weights = resources.enter_context(closing(Weights(path, settings.gpu_layers)))
    vocabulary = Vocabulary(weights)
    embeds = weights.pooling in _POOLINGS
    engine: Engine[Any]
    if embeds:
        engine, length = _batcher(weights, settings, resources)
    elif weights.predicts_next_token and not weights.pooling:
        context, length = _generation_context(weights, settings)
        resources.callback(context.close)
        engine = Scheduler(context, PrefixCache(context, enabled=settings.share_prefixes), settings.parallel)
    else:
        raise ConfigError(f"cannot serve {path}: it neither continues text nor says how to pool embeddings")
    profile = Profile(
        takes_prompt=True,
        chat_template=weights.chat_template,
        bos_token=vocabulary.text(vocabulary.bos),
        eos_token=vocabulary.text(vocabulary.eos),
        control_tokens=tuple(vocabulary.markers),
        context_length=length,
        enforces_patterns=True,
        generates=not embeds,
        embeds=embeds,
        embedding_width=weights.embedding_width if embeds else None,
    )
    worker = resources.enter_context(closing(Worker(engine)))
    backend = LlamaBackend(
        profile, vocabulary, worker, weights.default_sampling, settings.parallel, settings.queue_length
    )
    return resources.enter_context(closing(backend))


def _batch_tokens(weights: Weights, settings: LlamaSettings) -> int:
    on_cpu = 256 if weights.pooling else 512
    return settings.batch_tokens or (1024 if weights.on_gpu else on_cpu)


def _batcher(weights: Weights, settings: LlamaSettings, resources: ExitStack) -> tuple[Batcher, int]:
    # Unlike a chat model, an encoder has no positions beyond those that it was trained on.
    length = min(settings.context_length or _LONGEST_EMBEDDING, weights.trained_length)
    batch_tokens = _batch_tokens(weights, settings)
    threads = settings.threads or usable_cores()

    def context(longest: int, threads: int) -> Context:
        room = max(longest, batch_tokens, _TEXTS_IN_A_BATCH)
        made = Context(weights, tokens=room, slots=_TEXTS_IN_A_BATCH, batch_tokens=room, threads=threads)
        return resources.enter_context(closing(made))

    lane_count = threads if 1 < threads <= _MOST_LANES and not weights.on_gpu else 0
    lanes = [context(min(length, _LONGEST_IN_A_LANE), threads=1) for _ in range(lane_count)]
    return resources.enter_context(closing(Batcher(context(length, threads), lanes, batch_tokens))), length


def _generation_context(weights: Weights, settings: LlamaSettings) -> tuple[Context, int]:
    def sized(cache_tokens: int) -> tuple[Context, int]:
        length = settings.context_length or min(cache_tokens, weights.trained_length)
        # Spare slots keep finished conversations. For a recurrent model each one costs a whole state.
        slots = min(settings.parallel * (2 if weights.recurrent else 4), _MOST_SLOTS)
        context = Context(
            weights,
            tokens=max(cache_tokens, length, slots),
            slots=slots,
            batch_tokens=max(_batch_tokens(weights, settings), slots),
            threads=settings.threads or usable_cores(),
            outputs=slots,
        )
        return context, length

    if settings.cache_tokens:
        return sized(settings.cache_tokens)
    affordable = (usable_memory() - weights.size) // 4 // weights.cache_bytes_per_token // 1024 * 1024
    useful = min(2 * (settings.context_length or weights.trained_length), _LARGEST_CACHE)
    cache_tokens = min(max(affordable, _SMALLEST_CACHE), useful)
    while cache_tokens >= 2 * _SMALLEST_CACHE:  # Only an attempt tells how much a GPU has free.
        with suppress(ConfigError):
            return sized(cache_tokens)
        cache_tokens //= 2
    return sized(cache_tokens)
