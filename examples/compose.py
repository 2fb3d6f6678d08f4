"""Compose a pipeline with three stages of your own: one of each kind."""

import asyncio
from collections import Counter

from streamkit import Message, Request, RequestError, Text, configurable, open_model, operator
from streamkit import operators as op


@operator
async def be_brief(requests):
    """Changes the request."""
    async for request in requests:
        yield request.replace(messages=(Message("system", "Answer in one sentence."), *request.messages))


@operator
async def number_sentences(events):
    """Keeps state over a choice's text. Inside `fan_out`, each choice has a run of its own."""
    count = 0
    async for event in events:
        if isinstance(event, Text):
            count += 1
            event = event.replace(text=f"({count}) {event.text}")
        yield event


@configurable
async def budget(requests, inner, tokens: int, spent: Counter):
    """Wraps a pipeline: it sees the request on the way in, and the usage on the way out."""
    async for request in requests:
        if (left := tokens - spent[request.caller]) < request.n:
            raise RequestError("your token budget is spent", status=429)
        charge = op.report(lambda report: spent.update({report.caller: report.usage.completion_tokens}))
        limit = min(left // request.n, request.max_tokens or left)
        async with (inner | charge).stream(request.replace(max_tokens=limit)) as events:
            async for event in events:
                yield event


async def main():
    async with open_model("HuggingFaceTB/SmolLM2-135M-Instruct") as model:
        choice = op.generate(model) | op.sentences() | number_sentences
        pipeline = budget(be_brief | op.preprocess(model) | op.fan_out(choice), 90, spent := Counter())
        answer = await (pipeline | op.fold()).result(Request.user("Name a river.", n=3, caller="demo"))
    for choice in answer.choices:
        print(choice.text)
    print(f"spent {spent['demo']} of 90 tokens")


if __name__ == "__main__":
    asyncio.run(main())
