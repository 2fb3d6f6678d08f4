"""Replaces a pattern in everything that the model says."""

from functools import partial

from pydantic import PositiveInt

from streamkit.core.events import Event
from streamkit.core.machine import per_choice
from streamkit.core.matches import Matcher
from streamkit.core.operator import Operator
from streamkit.operators.filtering import Filter


def redact(
    pattern: str, replacement: str = "[redacted]", max_held: PositiveInt = 4096
) -> Operator[Event, Event]:
    """Apply `re.sub` to content, reasoning and the values in calls' arguments, however they are cut.

    Content that was asked for as JSON is treated like arguments. Only text that may yet match is held.
    If that outgrows `max_held` characters, the request fails rather than leak. A choice in which
    anything matched has no logprobs.
    """
    matcher = Matcher(pattern, replacement, max_held)
    return Operator(lambda events: per_choice(events, partial(Filter.of, matcher, halts=False)), "redact")
