"""Checks a dialect by parsing what the template wrote."""

import json

from streamkit.core.dialect import CallDialect, Dialect, ReasoningDialect
from streamkit.core.request import Message
from streamkit.dialects.detection.arguments import ARGUMENTS
from streamkit.dialects.detection.atoms import MARKER
from streamkit.dialects.detection.calls import calling, sample_calls
from streamkit.dialects.detection.turns import Turns
from streamkit.dialects.parser import parse
from streamkit.dialects.templates.habits import Habits
from streamkit.dialects.templates.probing import ANSWER, PROSE, THOUGHT, TOOLS


class Samples:
    def __init__(self, turns: Turns, habits: Habits) -> None:
        self._turns = turns
        self.calling = calling(sample_calls(turns, habits))
        self.calls_text = turns.written(self.calling)
        alone = calling(self.calling.calls[:1])
        self.other_turns = (alone, alone.replace(content=PROSE))
        """Turns in which a template may spell calls in another way."""

    def fit_frame(self, frame: ReasoningDialect) -> bool:
        dialect = Dialect(reasoning=frame)
        return self._read(dialect, ANSWER) and self._read(dialect, ANSWER.replace(reasoning=THOUGHT))

    def fit_calls(
        self, calls: CallDialect, frame: ReasoningDialect | None, turn: Message | None = None
    ) -> bool:
        return self._read(Dialect(calls, frame), turn or self.calling)

    def _read(self, dialect: Dialect, message: Message) -> bool:
        text = self._turns.written(message, thinking=bool(message.reasoning) or None)
        opener = dialect.reasoning.open if dialect.reasoning else ""
        begun = MARKER.match(opener)
        if begun and begun[0] != opener.strip() and self._turns.header.endswith(begun[0]):
            text = begun[0] + text  # The opener has several markers, and every prompt writes the first.
        choice = parse(text, dialect, tools=TOOLS, reasoning_open=text.lstrip().startswith(THOUGHT))
        try:
            calls = [(call.name, json.loads(call.arguments)) for call in choice.calls]
        except ValueError:
            return False
        return (
            calls == [(call.name, ARGUMENTS) for call in message.calls]
            and choice.text.strip() == (PROSE if PROSE in text else "")
            and choice.reasoning.strip() == (THOUGHT if THOUGHT in text else "")
        )
