"""Throws crowds and faults at `streamkit serve` on loopback, and checks what every client gets.

    python benchmarks/stress.py [--short]

A client that stays must get exactly its own text, or an error if its upstream failed. Afterwards
tasks, sockets, sequences, child processes and the memory in use must be back at their starting level.
Resident memory, of which the allocator keeps a part, must not grow when the load is repeated.
"""

import argparse
import asyncio
import json
import random
import resource
import shutil
import socket
import sys
from collections import Counter
from urllib.parse import urlsplit

import uvloop
from harness import Bench
from upstream import FAULTS, counting

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATH = "/v1/chat/completions"
CLIENT_TIMEOUT = 5
IDLE_SECONDS = 6  # Long enough for the server to give memory back.
RESIDENT_SLACK = 1.25
SLACK = {"streamkit_allocated_blocks": 1.02}  # For bounded caches and free lists.


def ask(text, **options):
    return {"messages": [{"role": "user", "content": text}], **options}


async def texts_of(session, url, body):
    """Each choice's text, or None if the client was told of an error."""
    async with session.post(url + PATH, json=body) as reply:
        text = await reply.text()
    if reply.status != 200:
        assert reply.status != 500 and json.loads(text)["error"]["message"], text
        return None
    if not body.get("stream"):
        return [choice["message"]["content"] for choice in json.loads(text)["choices"]]
    *frames, last = [line[6:] for line in text.split("\n") if line.startswith("data: ")]
    if last != "[DONE]":
        assert json.loads(last)["error"]["message"], last
        return None
    texts = [""] * body.get("n", 1)
    for choice in (choice for frame in frames for choice in json.loads(frame)["choices"]):
        texts[choice["index"]] += choice["delta"].get("content", "")
    return texts


async def walk_away(url, body, seconds):
    """Send a request, read nothing, and hang up."""
    data, loop = json.dumps(body).encode(), asyncio.get_running_loop()
    head = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
    with socket.socket() as client:
        client.setblocking(False)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        await loop.sock_connect(client, ("127.0.0.1", urlsplit(url).port))
        await loop.sock_sendall(client, head.encode() + data)
        await asyncio.sleep(seconds)


async def levels(bench, server):
    async with bench.session.get(f"{server.url}/metrics", headers={"Connection": "close"}) as reply:
        samples = [line.rpartition(" ") for line in (await reply.text()).splitlines() if line[0] != "#"]
    gauges = ["tasks", "requests_in_progress", "queue_length", "running_sequences", "allocated_blocks"]
    names = ["process_open_fds", *(f"streamkit_{gauge}" for gauge in gauges)]
    found = {name: sum(float(value) for key, _, value in samples if key.startswith(name)) for name in names}
    return {**found, "processes": len(server.processes())}


async def phase(name, bench, server, work, count, at_once):
    """Runs twice, since the first run takes the allocator to its high-water mark."""
    before, outcomes, megabytes = await levels(bench, server), Counter(), [server.megabytes()]

    async def client(numbers):
        for number in numbers:
            outcome = await work(number, random.Random(number))
            outcomes[outcome] += 1

    for run in range(2):
        numbers = iter(range(run * count, (run + 1) * count))
        async with asyncio.timeout(900):
            await asyncio.gather(*(client(numbers) for _ in range(at_once)))
        megabytes.append(server.megabytes())
    for _ in range(60):  # Idle pooled connections take a few seconds to close.
        after = await levels(bench, server)
        if all(after[key] <= before[key] * SLACK.get(key, 1) for key in before):
            break
        await asyncio.sleep(0.5)
    else:
        sys.exit(f"{name}: leaked: {before} became {after}")
    await asyncio.sleep(IDLE_SECONDS)
    after = await levels(bench, server)
    resident = " -> ".join(f"{each:.0f}" for each in [*megabytes, server.megabytes()])
    blocks = " -> ".join(f"{each['streamkit_allocated_blocks']:.0f}" for each in (before, after))
    print(f"{name}: {dict(outcomes)}; nothing leaked; blocks {blocks}; resident {resident} MB", flush=True)
    assert megabytes[2] <= megabytes[1] * RESIDENT_SLACK, "memory keeps growing"


async def relayed(bench, streams, requests):
    slow, quick, flood = await bench.upstream(rate=2), await bench.upstream(rate=500), await bench.upstream()
    models = {"slow": bench.raw_model(slow), "quick": bench.raw_model(quick), "flood": bench.raw_model(flood)}
    server = await bench.streamkit({"client_timeout": CLIENT_TIMEOUT}, **models)

    async def check(number, model, fault, **options):
        body = ask(f"[[count t{number} 20 {fault}]]", model=model, **options)
        texts = await texts_of(bench.session, server.url, body)
        wanted = None if fault in FAULTS else ["".join(counting(f"t{number}", 20))] * options.get("n", 1)
        assert texts == wanted, (body, texts)
        return fault

    async def crowd(number, _):
        return await check(number, "slow", "served", stream=True)

    async def mixed(number, chance):
        options = {"stream": chance.random() < 0.7, "n": chance.choice([1, 1, 3])}
        if number % 1000 == 0:
            body = ask("[[count flood 400000 served]]", model="flood", stream=True, n=4)
            await walk_away(server.url, body, 3 * CLIENT_TIMEOUT)
            return "stalled"
        if chance.random() < 0.2:
            body = ask("[[count gone 500 served]]", model="quick", **options)
            await walk_away(server.url, body, chance.random() / 10)
            return "left"
        return await check(number, "quick", chance.choice([*FAULTS, *["served"] * 6]), **options)

    for name in models:  # Lazy set-up is no leak.
        await texts_of(bench.session, server.url, ask("[[count warm 1 served]]", model=name))
    await phase(f"{streams} streams at once", bench, server, crowd, streams, streams)
    await phase("relay faults", bench, server, mixed, requests // 2, 100)


async def real(bench, requests):
    models = {"llama": {"source": MODEL, "context_length": 512, "cache_tokens": 1024}}
    if shutil.which("llama-completion"):
        models["cli"] = {"backend": "llama-cli", "source": MODEL, "threads": 1}
    server = await bench.streamkit({"client_timeout": CLIENT_TIMEOUT}, **models)

    async def mixed(number, chance):
        options = {"model": "llama", "stream": chance.random() < 0.7, "n": chance.choice([1, 1, 3])}
        outcome = chance.choice(["served", "served", "served", "left", "stalled", "too long"])
        if outcome == "served":
            own = f"Request {number} says"  # The grammar marks the text as this client's own.
            body = ask(f"Greet {number}.", guided_grammar=f'root ::= "{own} " [a-z ]{{20}}', **options)
            texts = await texts_of(bench.session, server.url, body)
            assert texts and all(text.startswith(own) and len(text) == len(own) + 21 for text in texts), texts
        elif outcome == "too long":
            assert await texts_of(bench.session, server.url, ask("word " * 600, **options)) is None
        else:
            if "cli" in models and number % 10 == 0:
                options |= {"model": "cli", "n": 1}
            body = ask(f"Write an endless story about {number}.", logit_bias={"2": -100}, **options)
            await walk_away(server.url, body, chance.random() * (0.3 if outcome == "left" else 3))
        return outcome

    for name in models:
        await texts_of(bench.session, server.url, ask("Hi", model=name, guided_grammar='root ::= "Hello"'))
    await phase("real model", bench, server, mixed, requests // 2, 16)


async def main(short):
    async with Bench() as bench:
        await relayed(bench, *((200, 1000) if short else (2000, 10_000)))
    async with Bench() as bench:
        await real(bench, 60 if short else 400)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    uvloop.run(main(parser.parse_args().short))
