"""The table of a model that runs in this process. Importing it does not load llama.cpp."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from importlib.util import find_spec

import anyio
from pydantic import Field, NonNegativeInt, PositiveInt

from streamkit.backends.settings import BackendSettings
from streamkit.core.backend import Backend
from streamkit.core.errors import ConfigError


class LlamaSettings(BackendSettings):
    source: str
    """A GGUF file, a hub repo (`owner/name[:quant]`) or a safetensors folder."""
    threads: int | None = Field(default=None, ge=1, le=512)
    """Default: the cores that this process may use."""
    context_length: int | None = Field(default=None, ge=16, le=2**24)
    """The most tokens in one request, prompt and output together. Default: by model and memory."""
    cache_tokens: int | None = Field(default=None, ge=16, le=2**24)
    """The room that all requests share, never less than `context_length`. Default: by model and memory."""
    parallel: int = Field(default=8, ge=1, le=128)
    """How many choices are generated at once."""
    queue_length: NonNegativeInt = 512
    """How many more requests may wait. All the choices of a request count as one."""
    batch_tokens: PositiveInt | None = None
    """The most tokens in one step. Default: 512, 256 for embeddings, or 1,024 on a GPU."""
    gpu_layers: int = Field(default=-1, ge=-1, le=2**16)
    """How many layers go to the GPU, if llama.cpp was built for one. -1 is all."""
    share_prefixes: bool = True

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Backend]:
        if not (find_spec("llama_cpp") and find_spec("llguidance")):
            raise ConfigError(
                "a local model needs the llama extra: run pip install '.[llama]' in the checkout"
            )
        from streamkit.backends.llama.loading import load
        from streamkit.weights.locate import locate_gguf

        path = await anyio.to_thread.run_sync(locate_gguf, self.source, self.folder, abandon_on_cancel=True)
        # One thread loads and then frees, in that order, even if this task is cancelled in between.
        keeper, resources = ThreadPoolExecutor(1, "streamkit-load"), ExitStack()
        try:
            yield await asyncio.wrap_future(keeper.submit(load, path, self, resources))
        finally:
            freed = asyncio.wrap_future(keeper.submit(resources.close))
            keeper.shutdown(wait=False)
            with anyio.CancelScope(shield=True):
                await asyncio.shield(freed)
