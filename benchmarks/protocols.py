"""CPU per streamed token of each endpoint's encoding, as a ratio to Chat Completions'.

    python benchmarks/protocols.py [--tokens N] [--repeat N]

Only the streamed tail of each prebuilt pipeline runs, from events to bytes, one token to an event.
The stages and the socket that all endpoints share would only bring the ratios closer to 1.
Exits with 1 if an endpoint costs more than 1.5 times Chat on any kind of token.
"""

import argparse
import asyncio
import itertools
import json
import sys
import time

from streamkit.core.events import CallArguments, CallEnd, CallStart, Finish, Reasoning, Start, Text, Usage
from streamkit.pipelines import load_endpoints
from streamkit.protocols.base import Incoming
from streamkit.testing import scripted_model

LIMIT = 1.5
WORDS = [" the", " river", " runs", " past", ",", " stone", " by", " café", " and", " on", ".\n"]
MESSAGES = {"messages": [{"role": "user", "content": "Hi"}]}
BODIES = {
    "chat": MESSAGES,
    "responses": {"input": "Hi", "tools": [{"type": "custom", "name": "custom"}]},
    "messages": MESSAGES,
    "ollama_chat": MESSAGES,
    "ollama_generate": {"prompt": "Hi"},
    "completions": {"prompt": "Hi"},
}
WITHOUT_TOOLS = ("ollama_generate", "completions")


def workloads(tokens):
    words = list(itertools.islice(itertools.cycle(WORDS), tokens))
    pieces = ['{"input": "', *(json.dumps(word, ensure_ascii=False)[1:-1] for word in words), '"}']
    arguments = [*(CallArguments(0, piece) for piece in pieces), CallEnd(0)]
    return {
        "text": [Text(word) for word in words],
        "reasoning": [Reasoning(word) for word in words],
        "function": [CallStart(0, "call_0", "function"), *arguments],
        "custom": [CallStart(0, "call_0", "custom"), *arguments],
    }


async def seconds(endpoint, tail, deltas):
    request = endpoint.protocol.decode(Incoming(BODIES[endpoint.name])).request
    events = [Start(request), *deltas, Finish(), Usage(1, len(deltas))]
    began = time.process_time()
    async with tail.stream(events) as frames:
        async for _ in frames:
            pass
    return time.process_time() - began


async def main(tokens, repeat):
    endpoints, model, worst = load_endpoints(), scripted_model(), 0.0
    for kind, deltas in workloads(tokens).items():
        names = [name for name in BODIES if kind in ("text", "reasoning") or name not in WITHOUT_TOOLS]
        tails = {name: endpoints[name].wire(model).streamed for name in names}
        # In turns, so that a noisy moment hits all alike.
        rounds = [[await seconds(endpoints[n], tails[n], deltas) for n in names] for _ in range(repeat)]
        best = dict(zip(names, map(min, zip(*rounds, strict=True)), strict=True))
        for name, spent in best.items():
            worst = max(worst, ratio := spent / best["chat"])
            print(f"{kind:10} {name:16} {spent / tokens * 1e6:6.2f} µs/token  {ratio:.2f}x")
    return worst <= LIMIT


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tokens", type=int, default=1000, help="per reply")
    parser.add_argument("--repeat", type=int, default=40)
    sys.exit(0 if asyncio.run(main(**vars(parser.parse_args()))) else 1)
