"""Times embeddings from code, over HTTP and on the command line, beside llama-server on the same GGUF file.

    python benchmarks/embeddings.py [--llama-server PATH] [--threads N] [--repeat N] [--texts N]

The work is one short text, and then 2,048 texts of mixed length in one request, during which /health
is polled. The command line's time includes starting Python and loading the model. llama-server runs
with a split and with a unified cache, and the better counts. engine.py times many requests at once.
"""

import argparse
import asyncio
import random
import shutil
import statistics
import subprocess
import time
from functools import partial

from engine import WORDS, start_servers
from harness import STREAMKIT, Bench

from streamkit import EmbeddingRequest, open_model
from streamkit.backends.llama.hardware import usable_cores
from streamkit.pipelines import prebuilt

SHORT_REPEATS = 30


def mixed_texts(count):
    """Mostly sentences, with some paragraphs."""
    chance = random.Random(0)
    lengths = (min(200, 2 + int(chance.lognormvariate(2.7, 0.9))) for _ in range(count))
    return [" ".join(chance.choices(WORDS.split(), k=length)) for length in lengths]


async def from_code(stages, texts):
    await stages.collect(EmbeddingRequest.of(*texts))


async def over_http(session, url, model, texts):
    body = {"model": model, "input": texts, "encoding_format": "base64"}
    async with session.post(f"{url}/v1/embeddings", json=body, raise_for_status=True) as reply:
        await reply.read()


async def on_command_line(options, texts):
    command = [*STREAMKIT, "embed", options.model, "--threads", str(options.threads)]
    lines = "\n".join(texts).encode()
    await asyncio.to_thread(subprocess.run, command, input=lines, stdout=subprocess.DEVNULL, check=True)


async def seconds(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def slowest_health_check(session, url, work):
    async def check():
        async with session.get(f"{url}/health", raise_for_status=True) as reply:
            await reply.read()

    running, slowest = asyncio.create_task(work), 0.0
    while not running.done():
        slowest = max(slowest, await seconds(check()))
        await asyncio.sleep(0.01)
    await running
    return slowest


async def compare(title, ways, texts, rounds):
    times = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            await asyncio.sleep(0.03)  # The previous server's threads spin for a while after their work.
            times[name].append(await seconds(way(texts)))
    medians = {name: statistics.median(each) for name, each in times.items()}
    peer = min((medians.pop(name) for name in ("split", "unified") if name in medians), default=None)
    print(title)
    for name, median in (medians | ({"llama-server": peer} if peer else {})).items():
        ratio = f"{peer / median:7.2f} x llama-server's speed" if peer else ""
        print(f"  {name:14}{median * 1000:10.1f} ms{ratio}", flush=True)


async def main(options):
    async with Bench() as bench, open_model(options.model, threads=options.threads) as model:
        urls = await start_servers(bench, options.model, options, embeds=True)
        ways = {name: partial(over_http, bench.session, url, options.model) for name, url in urls.items()}
        library = partial(from_code, prebuilt(model, "embeddings"))
        ways = {"library": library, "HTTP": ways.pop("streamkit"), **ways}
        command_line = {"command line": partial(on_command_line, options)}
        short, many = ["The cat sits on the mat."], mixed_texts(options.texts)
        await compare("one short text", ways, short, SHORT_REPEATS)
        await compare("one short text, from a cold start", command_line, short, options.repeat)
        await compare(f"{len(many):,} texts of mixed length", ways | command_line, many, options.repeat)
        slowest = await slowest_health_check(bench.session, urls["streamkit"], ways["HTTP"](many))
        print(f"slowest /health meanwhile{slowest * 1000:6.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--llama-server", default=shutil.which("llama-server"))
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--texts", type=int, default=2048)
    asyncio.run(main(parser.parse_args()))
