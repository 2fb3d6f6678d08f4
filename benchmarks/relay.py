"""CPU per relayed token with the whole chat pipeline on, beside whichever peers are installed.

    python benchmarks/relay.py [--dynamo-python PATH] [--litellm PATH] [--repeat N]

Every server relays the same agent turn: reasoning, prose and a call. Only the relaying process's CPU
time counts. Dynamo's frontend gets the turn from a worker, and the others from upstream.py.
"""

import argparse
import asyncio
import importlib.util
import json
import os
import secrets
import shutil
import statistics
import sys
import time

import uvloop
from harness import HERE, Bench
from turn import TOOLS, agent_turn

LOADS = {"32 streams, unpaced": (32, 0), "256 streams at 50/s": (256, 50), "64 streams at 50/s": (64, 50)}
BODY = {
    "model": "m",
    "stream": True,
    "tools": TOOLS,
    "messages": [{"role": "user", "content": "Write area.py"}],
}
KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM does not start without one.


async def start_dynamo(bench, python, rate):
    loopback = dict.fromkeys(["DYN_TCP_RPC_HOST", "DYN_EVENT_PLANE_HOST"], "127.0.0.1")
    discovery = {
        "DYN_DISCOVERY_BACKEND": "file",
        "DYN_FILE_KV": str(bench.folder / "kv"),
        "DYN_EVENT_PLANE": "zmq",
    }
    env = os.environ | loopback | discovery | {"DYN_TCP_RESPONSE_STREAM_HOST": "lo", "DYN_LOG": "warn"}
    script = bench.write("script.json", json.dumps(agent_turn()))
    parsers = ["--tool-parser", "hermes", "--reasoning-parser", "qwen3"]
    bench.spawn(python, HERE / "dynamo_worker.py", script, bench.template, "--rate", rate, *parsers, env=env)
    frontend = [python, "-m", "dynamo.frontend", "--http-host", "127.0.0.1"]
    return await bench.start(*frontend, port_flag="--http-port", health="/v1/models/m", env=env)


async def start_litellm(bench, program, upstream):
    route = {"model": "openai/m", "api_base": f"{upstream.url}/v1", "api_key": "none"}
    config = bench.write(
        "litellm.yaml", json.dumps({"model_list": [{"model_name": "m", "litellm_params": route}]})
    )
    env = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY}
    return await bench.start(
        program, "--config", config, "--host", "127.0.0.1", health="/health/liveliness", env=env
    )


async def microseconds_per_token(bench, server, streams, rounds):
    async def client(count, body=BODY):
        for _ in range(count):
            url, headers = f"{server.url}/v1/chat/completions", {"Authorization": f"Bearer {KEY}"}
            async with bench.session.post(url, json=body, headers=headers) as reply:
                data = await reply.read()
            assert b"[DONE]" in data[-64:] and b'"error"' not in data, data[-300:]

    await client(1, BODY | {"messages": [{"role": "user", "content": "[[count warm 1 up]]"}]})
    before = server.cpu_seconds()
    await asyncio.gather(*(client(rounds) for _ in range(streams)))
    return (server.cpu_seconds() - before) / (streams * rounds * len(agent_turn())) * 1e6


async def first_token_ms(bench, server, path, body):
    times = []
    for _ in range(300):
        began = time.perf_counter()
        async with bench.session.post(server.url + path, json=body) as reply:
            async for line in reply.content:
                if b"first.0" in line:
                    times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


async def overheads():
    async with Bench() as bench:
        upstream = await bench.upstream(rate=500)
        server = await bench.streamkit(m=bench.raw_model(upstream))
        print(f"ready after {server.seconds_to_start:.2f} s, idle at {server.megabytes():.0f} MB")
        body = BODY | {"messages": [{"role": "user", "content": "[[count first 3 token]]"}]}
        direct, relayed = [
            await first_token_ms(bench, each, "/v1/chat/completions", body) for each in (upstream, server)
        ]
        print(f"added time to first token: {relayed - direct:.2f} ms at the median")


async def main(options):
    await overheads()
    for load, (streams, rate) in LOADS.items():
        async with Bench() as bench:
            upstream = await bench.upstream(rate)
            servers = {"streamkit": await bench.streamkit(m=bench.raw_model(upstream))}
            if options.dynamo_python:
                servers["Dynamo"] = await start_dynamo(bench, options.dynamo_python, rate)
            if options.litellm and streams <= 64:  # It cannot keep up with more.
                servers["LiteLLM"] = await start_litellm(bench, options.litellm, upstream)
            costs = {name: [] for name in servers}
            for _ in range(options.repeat):
                for name, server in servers.items():
                    rounds = 1 if rate or name == "LiteLLM" else 4
                    costs[name].append(await microseconds_per_token(bench, server, streams, rounds))
        ours = statistics.median(costs.pop("streamkit"))
        peers = {name: statistics.median(each) for name, each in costs.items()}
        versus = "".join(f"; {name} {cost:.1f} (ratio {ours / cost:.3f})" for name, cost in peers.items())
        print(f"{load}: streamkit {ours:.1f} µs a token{versus}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dynamo-python", default=importlib.util.find_spec("dynamo") and sys.executable)
    parser.add_argument("--litellm", default=shutil.which("litellm"))
    parser.add_argument("--repeat", type=int, default=3)
    uvloop.run(main(parser.parse_args()))
