"""Learns a template's habits by rendering small conversations and looking for their words."""

import itertools
import re
from collections.abc import Callable
from typing import Any, get_args

from streamkit.core.errors import ConfigError, RequestError
from streamkit.core.request import Call, Message, Request, Tool
from streamkit.core.value import JsonObject
from streamkit.dialects.templates.habits import Habits, ReasoningField
from streamkit.dialects.templates.jinja import ChatTemplate
from streamkit.dialects.templates.variables import EFFORTS, template_variables

# Words that no template holds, and that none of its filters change.
QUESTION, FOLLOW_UP, RULE, LATE_RULE = "zqquestion", "zqfollowup", "zqrule", "zqlaterule"
PROSE, THOUGHT, RESULT = "zqprose", "zqthought", "zqresult"
NAME, KEY, VALUE, ID = "zqname", "zqkey", "zqvalue", "zqidfirst"
OTHER_NAME, OTHER_ID = "zqother", "zqidother"
NUMBER_KEY, NUMBER, LAST_KEY, LAST_VALUE = "zqlength", "73519", "zqtitle", "zqtext"
SENTINEL = re.compile(rf"zq[a-z]+|{NUMBER}")

_PROPERTIES = {
    key: {"type": kind, "description": "A value."}
    for key, kind in [(KEY, "string"), (NUMBER_KEY, "integer"), (LAST_KEY, "string")]
}
TOOLS = tuple(
    Tool(name, "A tool.", {"type": "object", "properties": _PROPERTIES, "required": [KEY]})
    for name in (NAME, OTHER_NAME)
)
CALL = Call(ID, NAME, f'{{"{KEY}": "{VALUE}"}}')
OTHER_CALL = CALL.replace(id=OTHER_ID, name=OTHER_NAME)
ASK, ANSWER, ASK_AGAIN = Message("user", QUESTION), Message("assistant", PROSE), Message("user", FOLLOW_UP)

_SWITCHES: list[tuple[JsonObject, JsonObject]] = [
    ({"enable_thinking": True}, {"enable_thinking": False}),
    ({"thinking": True}, {"thinking": False}),
    ({"reasoning": True}, {"reasoning": False}),
    ({"thinking_mode": "enabled"}, {"thinking_mode": "disabled"}),
    ({}, {"thinking_budget": 0}),
]
_EFFORT_VARIABLES = ("reasoning_effort", "thinking_effort", "reasoning_strength")


class Probe:
    """Renders conversations for a template, as far as its habits are known."""

    def __init__(self, template: ChatTemplate, habits: Habits) -> None:
        self.template = template
        self.habits = habits

    def __call__(self, *messages: Message, **options: Any) -> str:
        """Empty if the template fails. A conversation that ends with the assistant gets no new turn."""
        try:
            return self.render(*messages, **options)
        except RequestError:
            return ""

    def render(self, *messages: Message, **options: Any) -> str:
        options.setdefault("continue_final_message", messages[-1].role == "assistant")
        return self.template.render(template_variables(Request(messages=messages, **options), self.habits))

    def round_trip(self, *calls: Call, text: str = "", reasoning: str = "", **options: Any) -> str:
        """A question, a turn with these calls, and their results."""
        return self(ASK, *_exchange(calls, text, reasoning), tools=TOOLS, **options)

    def adopt(self, works: Callable[[], bool], *candidates: JsonObject) -> bool:
        """Keep the first change of habits under which a test passes, if there is one."""
        before = self.habits
        for changes in candidates:
            self.habits = before.replace(**changes)
            if works():
                return True
        self.habits = before
        return False

    def note(self, **found: Any) -> None:
        self.habits = self.habits.replace(**found)


def learn_habits(template: ChatTemplate) -> Habits:
    probe = Probe(template, Habits())
    for learn in (
        _learn_basics,
        _learn_tools,
        _learn_turns,
        _learn_reasoning,
        _learn_switches,
        _learn_efforts,
    ):
        learn(probe)
    return probe.habits


def _exchange(calls: tuple[Call, ...], text: str = "", reasoning: str = "") -> list[Message]:
    results = [Message("tool", RESULT, call_id=call.id, name=call.name) for call in calls]
    return [Message("assistant", text, reasoning, calls), *results]


def _learn_basics(probe: Probe) -> None:
    shapes = [{}, {"needs_tool_list": True}, {"content_as_parts": True}]
    if probe.adopt(lambda: QUESTION in probe(ASK), *shapes) or QUESTION in probe(ASK, tools=TOOLS):
        return
    try:
        probe.render(ASK)
    except RequestError as error:
        missing = re.search(r"'(\w+)' is undefined", error.message)
        if missing is None or missing[1] in probe.habits.blank_variables:
            raise ConfigError(
                f"the chat template fails on one user message: {error.__cause__ or error}"
            ) from None
        probe.note(blank_variables=(*probe.habits.blank_variables, missing[1]))
        _learn_basics(probe)
    else:
        raise ConfigError("the chat template leaves the user's message out: is it a chat template?")


def _learn_tools(probe: Probe) -> None:
    def shows_call() -> bool:
        # An object that is merely printed comes out in Python's spelling, which the model never wrote.
        rendered = probe.round_trip(CALL)
        return VALUE in rendered and f"{{'{KEY}'" not in rendered and f'\\"{KEY}' not in rendered

    probe.note(
        lists_tools=probe.adopt(lambda: OTHER_NAME in probe(ASK, tools=TOOLS), {}, {"flat_tools": True})
    )
    shapes = [
        {"flat_calls": flat, "null_content": null, "arguments_as_text": text}
        for flat, null, text in itertools.product((False, True), repeat=3)
    ]
    if not (
        probe.adopt(shows_call, *shapes) or probe.adopt(lambda: VALUE in probe.round_trip(CALL), *shapes)
    ):
        probe.note(renders_calls=False, renders_results=False)
        return
    # Text that follows the calls may be a turn of its own, which an empty string would open too.
    if probe.round_trip(CALL, text=PROSE).partition(VALUE)[2].partition(RESULT)[0].count(PROSE):
        length = len(probe.round_trip(CALL))
        probe.adopt(lambda: shows_call() and len(probe.round_trip(CALL)) < length, {"null_content": True})
    probe.note(
        renders_results=RESULT in probe.round_trip(CALL),
        parallel_calls=probe.round_trip(CALL, OTHER_CALL).count(VALUE) > 1,
        short_ids=not probe.round_trip(CALL.replace(id=f"call_{ID}")),
    )


def _learn_turns(probe: Probe) -> None:
    rule, late_rule = Message("system", RULE), Message("system", LATE_RULE)
    # Some templates remember the system message only while the user has the last word.
    ending = _exchange((CALL,)) if probe.habits.renders_results else []
    late = probe(rule, ASK, ANSWER, late_rule, ASK_AGAIN)
    probe.note(
        system=RULE in probe(rule, ASK) and RULE in probe(rule, ASK, *ending, tools=TOOLS),
        late_system=0 <= late.find(RULE) < late.find(PROSE) < late.find(LATE_RULE),
        alternates=not all(word in probe(ASK, ASK_AGAIN) for word in (QUESTION, FOLLOW_UP)),
    )


def _learn_reasoning(probe: Probe) -> None:
    def shows_thought() -> bool:
        rendered = probe(ASK, ANSWER.replace(reasoning=THOUGHT), thinking=True)
        rendered += probe.round_trip(CALL, reasoning=THOUGHT, thinking=True)
        return THOUGHT in rendered and f"'{THOUGHT}'" not in rendered and f'"{THOUGHT}"' not in rendered

    probe.adopt(shows_thought, *({"reasoning_field": field} for field in get_args(ReasoningField)))
    both = probe.round_trip(CALL, text=PROSE, reasoning=THOUGHT)
    if probe.habits.renders_calls and PROSE not in both.partition(RESULT)[0]:
        probe.note(
            prose="as_reasoning" if THOUGHT in probe.round_trip(CALL, reasoning=THOUGHT) else "dropped"
        )


def _learn_switches(probe: Probe) -> None:
    for on, off in _SWITCHES:
        if "" != probe(ASK, template_kwargs=on) != probe(ASK, template_kwargs=off) != "":
            probe.note(thinking_on=on, thinking_off=off)
            return


def _learn_efforts(probe: Probe) -> None:
    variable = next((name for name in _EFFORT_VARIABLES if name in probe.template.source), None)
    if variable is None:
        return

    def prompt(level: str) -> str:
        return probe(ASK, template_kwargs={**probe.habits.thinking_on, variable: level})

    # One that prints any word at all says nothing of the levels that its model knows.
    accepted = tuple(filter(prompt, ("low", "medium", "high") if RULE in prompt(RULE) else EFFORTS))
    probe.note(effort_variable=variable, efforts=accepted)
    if accepted and not probe.habits.thinking_off:
        probe.note(thinking_off={variable: accepted[0]})
