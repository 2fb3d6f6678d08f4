"""`streamkit embed`: a vector for each line of text."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from streamkit.backends.settings import BackendSettings
from streamkit.cli.options import ConfigOption, ThreadsOption, one_model, run_loop
from streamkit.cli.terminal import standard_input
from streamkit.core.embeddings import EmbeddingRequest, TextTooLongError
from streamkit.core.errors import RequestError
from streamkit.models.opening import open_model
from streamkit.operators.batch_inputs import batch_inputs
from streamkit.operators.check_inputs import MAX_BYTES, MAX_INPUTS
from streamkit.pipelines import load_endpoints, prebuilt
from streamkit.protocols.framing import json_line

STANDARD_INPUT = Path("-")


def embed(
    model: Annotated[
        str, typer.Argument(help="A GGUF file, hub repo or folder; with --config, a model's name.")
    ],
    file: Annotated[
        Path, typer.Argument(help="UTF-8, one text a line; - is standard input.")
    ] = STANDARD_INPUT,
    dimensions: Annotated[int | None, typer.Option(min=1, help="Shorten each vector to this width.")] = None,
    truncate: Annotated[bool, typer.Option("--truncate", help="Cut lines that are too long.")] = False,
    config: ConfigOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Print a vector for each line of text.

    Each is one JSON line, with "text" and "embedding". Blank lines are skipped.
    """
    settings, lines = one_model(model, config, threads), _numbered_lines(file)
    load_endpoints(config)  # A typo should not have to wait for a download.
    request = EmbeddingRequest.of(*lines.values(), dimensions=dimensions, truncate=truncate)
    try:
        run_loop(_print_vectors(settings, config, request))
    except TextTooLongError as error:
        size = f"{error.tokens} tokens > {error.limit} maximum"
        raise RequestError(
            f"line {list(lines)[error.index]} is too long: {size}; --truncate cuts it"
        ) from None


def _numbered_lines(file: Path) -> dict[int, str]:
    name = "standard input" if file == STANDARD_INPUT else file
    try:
        data = standard_input().buffer.read() if file == STANDARD_INPUT else file.read_bytes()
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise RequestError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise RequestError(f"{name} is not UTF-8 (see byte {error.start}): save it as UTF-8") from None
    trimmed = map(str.rstrip, re.split(r"\r\n?|\n", text))
    lines = {number: line for number, line in enumerate(trimmed, 1) if line}
    if not lines:
        raise RequestError(f"{name} holds no text")
    return lines


async def _print_vectors(settings: BackendSettings, config: Path | None, request: EmbeddingRequest) -> None:
    # The endpoint limits the size of a request, so a file goes through it in parts that fit.
    longest = max(len(text.encode()) for text in request.texts)
    parts = batch_inputs(max(1, min(MAX_INPUTS, MAX_BYTES // longest)))
    async with (
        open_model(settings) as model,
        (parts | prebuilt(model, "embeddings", config)).stream(request) as batches,
    ):
        async for batch in batches:
            for text, vector in zip(batch.request.texts, batch.vectors, strict=True):
                sys.stdout.buffer.write(json_line({"text": text, "embedding": vector}) + b"\n")
            sys.stdout.buffer.flush()
