"""An OpenAI-compatible upstream that plays raw model text, and fails on request.

    python benchmarks/upstream.py --port 9000 --rate 50

It plays an agent's turn, unless the prompt holds `[[file SIZE]]` for one call with an argument of that
size, or `[[count TAG LENGTH FAULT]]` for numbered words that end in that fault.
"""

import argparse
import asyncio
import functools
import json
import re
from contextlib import suppress

import uvloop
from aiohttp import web
from turn import CODE, agent_turn, tokens, write_file

FAULTS = ("reset", "truncated", "malformed", "error")


def counting(tag, length):
    return [f"{tag}.{number}é " for number in range(length)]


@functools.lru_cache(maxsize=16)
def frames_for(order, chat):
    match order.split():
        case ["file", size]:
            pieces = tokens(write_file(CODE * (int(size) // len(CODE))))
        case ["count", tag, length, _]:
            pieces = counting(tag, int(length))
        case _:
            pieces = agent_turn()
    head = {
        "id": "up",
        "created": 1,
        "model": "m",
        "object": "chat.completion.chunk" if chat else "text_completion",
    }

    def chunk(text, reason=None):
        delta = {"delta": {"content": text}} if chat else {"text": text}
        return {**head, "choices": [{"index": 0, "finish_reason": reason, **delta}]}

    usage = {"prompt_tokens": 10, "completion_tokens": len(pieces), "total_tokens": 10 + len(pieces)}
    chunks = [*map(chunk, pieces), chunk("", "stop"), {**head, "choices": [], "usage": usage}]
    return [*(f"data: {json.dumps(each)}\n\n".encode() for each in chunks), b"data: [DONE]\n\n"]


async def generate(request, rate):
    found = re.search(r"\[\[((?:file|count) [\w ]+)]]", await request.text())
    order = found[1] if found else ""
    frames = frames_for(order, "chat" in request.path)
    fault = order.rpartition(" ")[2]
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with suppress(ConnectionError):
        await response.prepare(request)
        for frame in frames[: len(frames) // 3] if fault in FAULTS else frames:
            await response.write(frame)
            if rate:
                await asyncio.sleep(1 / rate)
        if fault == "reset" and request.transport:
            request.transport.abort()
        elif fault == "malformed":
            await response.write(b"".join([b'data: {"choices": [{"te\n\n', *frames[-3:]]))
        elif fault == "error":
            await response.write(b'data: {"error": {"message": "out of memory"}}\n\ndata: [DONE]\n\n')
    return response


async def listing(_):
    return web.json_response({"object": "list", "data": [{"id": "m", "object": "model"}]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=9000)
    parser.add_argument("--rate", type=float, default=0, help="tokens a second for each stream; 0 is unpaced")
    options = parser.parse_args()
    app = web.Application(client_max_size=1 << 26)
    app.router.add_post(
        "/v1/{api:completions|chat/completions}", functools.partial(generate, rate=options.rate)
    )
    app.router.add_get("/{any:v1/models|health}", listing)
    loop = uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=options.port, backlog=4096, access_log=None, loop=loop)
