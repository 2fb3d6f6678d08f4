"""A Dynamo worker that answers every request with one script, a token at a time.

    python dynamo_worker.py SCRIPT.json TEMPLATE.jinja --rate 50

The script is a JSON list of strings. Each becomes one token of a vocabulary made for it, so the worker
needs no model, and Dynamo relays exactly as many tokens as any other server that is given the script.
Run it with a Python that has Dynamo; docs/backends.md lists the environment that keeps it on loopback.
"""

import argparse
import asyncio
import json
import os
from collections.abc import AsyncIterator
from pathlib import Path

import uvloop
from dynamo.llm import ModelInput, ModelRuntimeConfig, ModelType, WorkerType, register_model
from dynamo.runtime import DistributedRuntime, dynamo_worker

END = "<|im_end|>"
CONTEXT_LENGTH = 1 << 20


def byte_alphabet() -> list[str]:
    """The character that stands for each byte in a byte-level vocabulary."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    stand_ins = iter(range(256, 512))
    return [chr(byte if byte in printable else next(stand_ins)) for byte in range(256)]


def write_model(folder: Path, pieces: list[str], template: str) -> list[int]:
    """The files from which Dynamo's frontend learns a model. Returns the script as token ids."""
    alphabet = byte_alphabet()
    spelt = ["".join(alphabet[byte] for byte in piece.encode()) for piece in pieces]
    vocabulary = {token: index for index, token in enumerate(dict.fromkeys([*alphabet, *spelt, END]))}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    files = {
        "tokenizer.json": {
            "added_tokens": [{"id": vocabulary[END], "content": END, "special": True, **plain}],
            "pre_tokenizer": byte_level,
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        },
        "tokenizer_config.json": {"chat_template": template, "eos_token": END},
        "config.json": {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "eos_token_id": vocabulary[END],
            "max_position_embeddings": CONTEXT_LENGTH,
            "vocab_size": len(vocabulary),
        },
    }
    for name, content in files.items():
        draft = folder.with_suffix(f".{os.getpid()}")  # Another worker may be reading the file.
        draft.write_text(json.dumps(content))
        draft.replace(folder / name)
    return [vocabulary[token] for token in spelt]


@dynamo_worker()
async def serve(
    runtime: DistributedRuntime, options: argparse.Namespace, folder: str, script: list[int]
) -> None:
    async def generate(request: dict) -> AsyncIterator[dict]:
        if options.verbose:
            print(json.dumps({**request, "token_ids": len(request["token_ids"])}), flush=True)
        for token in script:
            yield {"token_ids": [token]}
            if options.rate:
                await asyncio.sleep(1 / options.rate)
        yield {"token_ids": [], "finish_reason": "stop"}

    config = ModelRuntimeConfig()
    config.tool_call_parser = options.tool_parser
    config.reasoning_parser = options.reasoning_parser
    endpoint = runtime.endpoint("dynamo.script.generate")
    await register_model(
        ModelInput.Tokens,
        ModelType.Chat | ModelType.Completions,
        endpoint,
        folder,
        options.name,
        worker_type=WorkerType.Aggregated,
        runtime_config=config,
    )
    await endpoint.serve_endpoint(generate)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("script", type=Path)
    parser.add_argument("template", type=Path)
    parser.add_argument("--rate", type=float, default=0, help="tokens a second for each stream; 0 is unpaced")
    parser.add_argument("--name", default="m")
    parser.add_argument("--tool-parser", help="for Dynamo's own chat route, such as hermes")
    parser.add_argument("--reasoning-parser", help="likewise, such as qwen3")
    parser.add_argument("--verbose", action="store_true", help="print each request")
    options = parser.parse_args()
    pieces = json.loads(options.script.read_text(encoding="utf-8-sig"))
    # Dynamo groups only workers that name the same folder.
    folder = options.script.absolute().with_suffix(".model")
    folder.mkdir(exist_ok=True)
    script = write_model(folder, pieces, options.template.read_text(encoding="utf-8-sig"))
    uvloop.run(serve(options, str(folder), script))


if __name__ == "__main__":
    main()
