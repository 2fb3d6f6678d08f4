"""Puts together what probing and the table of named dialects say about a template."""

from streamkit.core.dialect import Dialect
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.table import recognise
from streamkit.dialects.templates.habits import Habits
from streamkit.dialects.templates.jinja import ChatTemplate


def detect(template: ChatTemplate, habits: Habits) -> Dialect:
    """`calls` is None if the template has calls that cannot be understood."""
    found = recognise(template.source)
    return found if habits.renders_calls or habits.lists_tools else found.replace(calls=CALLS["hermes"])
