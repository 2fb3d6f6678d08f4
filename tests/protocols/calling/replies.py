"""Writes the chunks of upstream replies, and reads them."""

import json

from streamkit import Answer, Request


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def fragment(name=None, arguments=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def payload(chunk):
    return chunk if isinstance(chunk, bytes) else json.dumps(chunk).encode()


def events_of(kind, chunks, **options):
    """The events of chunks that arrive one by one, having checked that all at once gives the same answer."""
    runs = []
    for reads in ([[chunk] for chunk in chunks], [chunks]):
        reader, events = kind(Request(**options)), []
        for read in reads:
            events += [] if reader.done else reader.feed(map(payload, read))
        runs.append(events + reader.flush())
    singly, together = (Answer.of(run).choices[0] for run in runs)
    assert (singly.text, singly.reasoning) == (together.text, together.reasoning)
    assert spelt(singly) == spelt(together)
    return runs[0]


def spelt(choice):
    return [(call.name, call.arguments) for call in choice.calls]
