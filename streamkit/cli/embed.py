"""`streamkit embed`: a vector for each line of text."""

import asyncio
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from streamkit.core.embeddings import EmbeddingRequest, TextTooLongError
from streamkit.core.errors import RequestError
from streamkit.protocols.framing import json_line

STANDARD_INPUT = Path("-")


def embed(
    model: Annotated[str, typer.Argument(help="A GGUF file, a hub repo or a safetensors folder.")],
    file: Annotated[
        Path, typer.Argument(help="UTF-8, one text a line; - is standard input.")
    ] = STANDARD_INPUT,
    dimensions: Annotated[int | None, typer.Option(min=1, help="Shorten each vector to this width.")] = None,
    truncate: Annotated[bool, typer.Option("--truncate", help="Cut lines that are too long.")] = False,
    threads: Annotated[int | None, typer.Option(min=1, help="Default: the usable cores.")] = None,
) -> None:
    """Print one JSON line, with "text" and "embedding", for each line that is not blank."""
    lines = _numbered_lines(file)
    request = EmbeddingRequest.of(*lines.values(), dimensions=dimensions, truncate=truncate)
    try:
        asyncio.run(_print_vectors(model, request, threads))
    except TextTooLongError as error:
        size = f"{error.tokens} tokens > {error.limit} maximum"
        raise RequestError(
            f"line {list(lines)[error.index]} is too long: {size}; --truncate cuts it"
        ) from None


def _numbered_lines(file: Path) -> dict[int, str]:
    name = "standard input" if file == STANDARD_INPUT else file
    try:
        text = (sys.stdin.buffer.read() if file == STANDARD_INPUT else file.read_bytes()).decode("utf-8-sig")
    except OSError as error:
        raise RequestError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise RequestError(f"{name} is not UTF-8 (see byte {error.start}): save it as UTF-8") from None
    lines = {number: line for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()}
    if not lines:
        raise RequestError(f"{name} holds no text")
    return lines


async def _print_vectors(source: str, request: EmbeddingRequest, threads: int | None) -> None:
    from streamkit import operators as op
    from streamkit.models.opening import open_model

    async with open_model(source, threads=threads) as model:
        # A server's limits protect its other clients, and here there are none.
        check = op.check_inputs(model, max_inputs=sys.maxsize, max_bytes=sys.maxsize)
        async with (check | op.batch_inputs() | op.embed(model) | op.shorten()).stream(request) as batches:
            async for batch in batches:
                for text, vector in zip(batch.request.texts, batch.vectors, strict=True):
                    sys.stdout.buffer.write(json_line({"text": text, "embedding": vector}) + b"\n")
                sys.stdout.buffer.flush()
