"""What the tests of the machines share."""

import json
from itertools import pairwise

from streamkit.core.events import CallEnd
from streamkit.core.request import Tool
from streamkit.dialects.parser import Parser, choice_of


def tool(name, **properties):
    """Each property is a schema or the name of a type."""
    schemas = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in properties.items()}
    return Tool(name, parameters={"type": "object", "properties": schemas})


def cut(text, points):
    return [text[a:b] for a, b in pairwise([0, *sorted(points), len(text)])]


def outcome(pieces, *dialect, finish="stop", **options):
    """Reasoning, content, each call as (name, arguments), and how many calls were complete."""
    parser = Parser(*dialect, **options)
    events = [event for piece in pieces for event in parser.feed(piece)] + parser.flush(finish)
    choice = choice_of(events, finish)
    calls = [(call.name, call.arguments) for call in choice.calls]
    return choice.reasoning, choice.text, calls, sum(isinstance(event, CallEnd) for event in events)


def parsed(text, *dialect, **options):
    """The outcome, which must be the same whole, by characters and in threes."""
    whole = outcome([text], *dialect, **options)
    assert outcome(text, *dialect, **options) == whole
    assert outcome(cut(text, range(0, len(text), 3)), *dialect, **options) == whole
    return whole


def as_json(calls):
    """A form in which 1 is not true, and spacing does not count."""
    return [
        (name, json.dumps(json.loads(a) if isinstance(a, str) else a, sort_keys=True)) for name, a in calls
    ]
