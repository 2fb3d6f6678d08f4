"""Checks that cost grows linearly, and that no request stalls the others.

    python benchmarks/scale.py [--only TEXT]

Each row gives the CPU time of one request at a usual size and at ten times that, their ratio, and the
longest that /health took meanwhile. Backends other than `completions` call a second streamkit.
"""

import argparse
import asyncio
import io
import json
import resource
import subprocess
import time
from functools import partial
from itertools import product
from statistics import median

import uvloop
from harness import STREAMKIT, Bench
from turn import CODE, PARAMETERS, write_file

from streamkit import Message, Request, Tool, open_model
from streamkit import operators as op
from streamkit.pipelines import prebuilt

CHAT = "/v1/chat/completions"


def conversation(size):
    """100 kB and 10 tools for each unit of size."""
    turns = [
        {"role": ("user", "assistant")[number % 2], "content": CODE * 20} for number in range(100 * size)
    ]
    return turns, 10 * size, "Go on.", 1


def argument(size):
    return [], 1, f"[[file {100_000 * size}]]", 1


def choices(size):
    return [], 1, "Go on.", 128 * size // 10


def most_messages(size):
    return [{"role": "user", "content": "Hi."}] * (1638 * size), 1, "Go on.", 1


def most_tools(size):
    return [], 2048 * size // 10, "Go on.", 1


def bodies(turns, tool_count, question, n):
    messages = [*turns, {"role": "user", "content": question}]
    names = ["write_file", *(f"tool_{number}" for number in range(1, tool_count))]
    functions = [{"name": name, "description": CODE * 4, "parameters": PARAMETERS} for name in names]
    chat = {"messages": messages, "tools": [{"type": "function", "function": each} for each in functions]}
    text = "\n".join(message["content"] for message in messages)
    yield CHAT, {**chat, "n": n}
    yield "/v1/completions", {"prompt": text, "n": n}
    if n == 1:
        yield (
            "/v1/responses",
            {"input": messages, "tools": [{"type": "function", **each} for each in functions]},
        )
        tools = [{"name": name, "input_schema": PARAMETERS} for name in names]
        yield "/v1/messages", {"messages": messages, "tools": tools, "max_tokens": 10**6}
        yield "/api/chat", chat
        yield "/api/generate", {"prompt": text}


async def over_http(bench, server, path, options, work, size):
    async def post():
        async with bench.session.post(server.url + path, data=io.BytesIO(data)) as reply:
            assert reply.status == 200, await reply.text()
            async for _ in reply.content.iter_any():
                pass

    data = json.dumps(dict(bodies(*work(size)))[path] | options).encode()
    before, stall = server.cpu_seconds(), 0.0
    posting = asyncio.create_task(post())
    while not posting.done():
        began = time.perf_counter()
        async with bench.session.get(f"{server.url}/health"):
            stall = max(stall, time.perf_counter() - began)
        await asyncio.wait([posting], timeout=0.01)
    await posting
    return server.cpu_seconds() - before, stall


async def from_code(pipeline, work, size):
    turns, tool_count, question, n = work(size)
    messages = (*(Message(turn["role"], turn["content"]) for turn in turns), Message("user", question))
    tools = tuple(Tool(f"tool_{number}", CODE * 4, PARAMETERS) for number in range(tool_count))
    before = time.process_time()
    await pipeline.result(Request(messages=messages, tools=tools, n=n))
    return time.process_time() - before, None


async def on_command_line(size):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    text = write_file(CODE * (100_000 * size // len(CODE))).encode()
    command = [*STREAMKIT, "parse", "--tool-parser", "hermes"]
    await asyncio.to_thread(subprocess.run, command, input=text, stdout=subprocess.DEVNULL, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, None


async def rows(bench):
    """Each row's label, and the function that measures it at a size."""
    raw = bench.raw_model(await bench.upstream())
    behind = {"url": f"{(await bench.streamkit(m=raw)).url}/v1", "upstream_model": "m"}
    others = {name: {"backend": name, **behind} for name in ("chat", "responses")}
    server = await bench.streamkit(completions=raw, vllm=raw | {"engine": "vllm"}, **others)
    pipeline = prebuilt(await bench.enter_async_context(open_model(**raw))) | op.fold()
    for work in (conversation, argument, choices):
        ways = [(path, "completions") for path, _ in bodies(*work(1))] + [(CHAT, name) for name in others]
        for (path, backend), stream in product(ways, (True, False)):
            label = f"{work.__name__} {path} {backend} {'streamed' if stream else 'whole'}"
            yield label, partial(over_http, bench, server, path, {"model": backend, "stream": stream}, work)
        yield f"{work.__name__} from code", partial(from_code, pipeline, work)
    forced = {"model": "vllm", "tool_choice": "required"}
    for work, options in [
        (conversation, {"model": "chat", "n": 32}),
        (conversation, {**forced, "n": 32}),
        (most_messages, {"model": "completions"}),
        (most_tools, forced),
    ]:
        label = " ".join([work.__name__, *(f"{key}={value}" for key, value in options.items())])
        yield label, partial(over_http, bench, server, CHAT, options, work)
    yield "argument through streamkit parse", on_command_line


async def main(only):
    print(f"{'':58}{'ms':>8}{'10x ms':>8}{'ratio':>7}{'stall ms':>9}")
    async with Bench() as bench:
        async for label, measure in rows(bench):
            if only in label:
                small, large = [[await measure(size) for _ in range(3)] for size in (1, 10)]
                usual, tenfold = (median(cost for cost, _ in runs) * 1000 for runs in (small, large))
                stall = f"{max(stall for _, stall in large) * 1000:9.0f}" if large[0][1] else ""
                print(f"{label:58}{usual:8.1f}{tenfold:8.1f}{tenfold / usual:7.1f}{stall}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="run the rows whose label holds this")
    uvloop.run(main(parser.parse_args().only))
