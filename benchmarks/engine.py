"""Times `streamkit serve` beside llama-server on seven kinds of work, with the same GGUF files and threads.

    python benchmarks/engine.py [--llama-server PATH] [--threads N] [--repeat N] [--only WORK ...]

Build llama-server natively from the llama.cpp inside llama-cpp-python: a generic build is no fair peer.
It runs with a split and with a unified cache, and the better counts. In each round every server gets
the same new prompts in turn, so only reuse within a round helps, and a noisy moment hits all alike.
"""

import argparse
import asyncio
import json
import random
import shutil
import statistics
import time
from pathlib import Path

import jsonschema
from harness import STREAMKIT, Bench

from streamkit.backends.llama.hardware import usable_cores
from streamkit.weights.locate import locate_gguf

WORDS = """river stone market engine garden letter window harbor signal winter copper ladder
meadow ticket candle bridge forest anchor pocket lantern valley rocket museum"""


def form(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


TICKET = form(
    customer_sentiment={"enum": ["very_positive", "neutral", "frustrated"]},
    requires_human_escalation={"type": "boolean"},
    ticket_category={"enum": ["billing_question", "technical_support", "account_access"]},
    estimated_priority_level={"type": "integer", "minimum": 1, "maximum": 5},
    contains_personal_information={"type": "boolean"},
    recommended_next_action={"enum": ["send_refund_form", "reset_password", "close_ticket"]},
)
NOTE = form(**{key: {"type": "string", "maxLength": 60} for key in ("title", "place", "summary")})


class Work:
    """Each public method does one kind of work and returns how much it got done."""

    def __init__(self, session, url, model, seed):
        self._session, self._url, self._model, self._random = session, url, model, random.Random(seed)

    async def single(self):
        """tokens/s of one answer"""
        answer = await self._chat(f"Write a long essay on: {self._noise(4)}.", max_tokens=128)
        return answer["usage"]["completion_tokens"]

    async def concurrent(self):
        """tokens/s of eight unrelated answers at once"""
        return sum(await asyncio.gather(*(self.single() for _ in range(8))))

    async def fan_out(self):
        """choices/s for n=8 on a 1,000-word prompt"""
        task = f"{self._noise(1000)}\nWrite a story with those words."
        return len((await self._chat(task, max_tokens=24, temperature=0.8, n=8))["choices"])

    async def shared_prefix(self):
        """requests/s when eight arrive with the same new 1,000-word system prompt"""
        system = self._noise(1000)
        asked = [self._chat(f"Write about {self._noise(6)}.", system, max_tokens=24) for _ in range(8)]
        return len(await asyncio.gather(*asked))

    async def structured(self):
        """objects/s where the schema fixes most tokens"""
        return await self._objects(TICKET, "Classify")

    async def extraction(self):
        """objects/s where most tokens are free text"""
        return await self._objects(NOTE, "Describe")

    async def embeddings(self):
        """texts/s when 128 one-sentence requests arrive at once"""
        return len(
            await asyncio.gather(*(self._post("embeddings", input=self._noise(12)) for _ in range(128)))
        )

    async def _objects(self, schema, task):
        wanted = {"type": "json_schema", "json_schema": {"name": "form", "strict": True, "schema": schema}}
        validator = jsonschema.Draft202012Validator(schema)
        for _ in range(4):
            question = f"{task} as JSON: my {self._noise(3)} broke."
            answer = await self._chat(question, response_format=wanted, max_tokens=256)
            validator.validate(json.loads(answer["choices"][0]["message"]["content"]))
        return 4

    async def _chat(self, user, system="Be helpful.", **body):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        return await self._post("chat/completions", messages=messages, **{"temperature": 0, **body})

    async def _post(self, path, **body):
        async with self._session.post(f"{self._url}/v1/{path}", json={"model": self._model, **body}) as reply:
            reply.raise_for_status()
            return await reply.json()

    def _noise(self, count):
        return " ".join(self._random.choices(WORDS.split(), k=count))


KINDS = [name for name in vars(Work) if not name.startswith("_")]


async def start_servers(bench, source, options, *, embeds):
    """The URL of each, by name."""
    path = await asyncio.to_thread(locate_gguf, source, Path())
    commands = {"streamkit": [*STREAMKIT, "serve", source, "--threads", options.threads]}
    if options.llama_server:
        peer = [options.llama_server, "-m", path, "-t", options.threads, "-np", 8, "-c", 16384]
        peer += ["--embeddings"] if embeds else []
        commands |= {"split": [*peer, "--no-kv-unified"], "unified": [*peer, "--kv-unified"]}
    return {name: (await bench.start(*each, "--host", "127.0.0.1")).url for name, each in commands.items()}


async def compare(kind, session, urls, model, repeat):
    rates = {name: [] for name in urls}
    for _ in range(1 + repeat):  # The first round warms up.
        seed = random.random()
        for name, url in urls.items():
            began = time.perf_counter()
            done = await getattr(Work(session, url, model, seed), kind)()
            rates[name].append(done / (time.perf_counter() - began))
    ours, *peers = (statistics.median(each[1:]) for each in rates.values())
    versus = f"{max(peers):13.2f}{ours / max(peers):7.2f}" if peers else f"{'-':>13}{'-':>7}"
    print(f"{kind:14}{ours:10.2f}{versus}  {getattr(Work, kind).__doc__}", flush=True)


async def main(options):
    print(f"{'work':14}{'streamkit':>10}{'llama-server':>13}{'ratio':>7}")
    for source, embeds in ((options.model, False), (options.embedding_model, True)):
        if kinds := [kind for kind in options.only if (kind == "embeddings") == embeds]:
            async with Bench() as bench:
                urls = await start_servers(bench, source, options, embeds=embeds)
                for kind in kinds:
                    await compare(kind, bench.session, urls, source, options.repeat)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--llama-server", default=shutil.which("llama-server"))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--embedding-model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    asyncio.run(main(parser.parse_args()))
