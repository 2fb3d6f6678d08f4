"""Runs a template backwards: what would the model have written to produce this message?"""

import re

from streamkit.core.request import Message
from streamkit.dialects.detection.atoms import MARKER, closers_of, common_prefix
from streamkit.dialects.templates.habits import Habits
from streamkit.dialects.templates.jinja import ChatTemplate
from streamkit.dialects.templates.probing import (
    ANSWER,
    ASK,
    ASK_AGAIN,
    FOLLOW_UP,
    PROSE,
    QUESTION,
    RESULT,
    SENTINEL,
    THOUGHT,
    TOOLS,
    Probe,
)


class Turns:
    def __init__(self, template: ChatTemplate, habits: Habits) -> None:
        eos = template.eos_token or "<|end_of_probe|>"
        as_given = habits.replace(prose="kept")
        self.source = template.source
        self._probe = Probe(ChatTemplate(template.source, template.bos_token, eos), as_given)
        self.past_answer = self._after_question(ASK, ANSWER, ASK_AGAIN).partition(FOLLOW_UP)[0]
        """All that lies between two questions."""
        self.after_answer = self.past_answer.partition(PROSE)[2]

        self.prompts = {switch: self._after_question(ASK, thinking=switch) for switch in (None, True, False)}
        """How the prompt ends: by default, with reasoning on, and with it off."""
        bare = {
            switch: self._after_question(ASK, thinking=switch, continue_final_message=True)
            for switch in self.prompts
        }
        self._asked = {switch: common_prefix(self.prompts[switch], bare[switch]) for switch in bare}
        self.header = common_prefix(
            *(text.removeprefix(self._asked[key]) for key, text in self.prompts.items() if text)
        )
        """What the template writes to give the model the word."""
        self._epilogue = bare[None].removeprefix(common_prefix(bare[None], self.past_answer))

        last = self._after_question(ASK, ANSWER).partition(PROSE)[2]
        self._stops = [stop for stop in (eos, self._other_stop(eos, last)) if stop]
        self._always_stops = any(stop in last for stop in self._stops)

    def written(self, message: Message, thinking: bool | None = None) -> str:
        """The model's output for a message, without the token that ended it. Empty if it has none."""
        return self._written_and_stop(message, thinking)[0]

    def own_stop(self, message: Message) -> str:
        """The marker that ends this turn, if answers end with another."""
        return self._written_and_stop(message, None)[1]

    def drops_what_precedes(self, marker: str) -> bool:
        """Whether an earlier answer loses all up to this marker, as it does its reasoning."""
        text = self._after_question(ASK, ANSWER.replace(content=THOUGHT + marker + PROSE), ASK_AGAIN)
        return PROSE in text and THOUGHT not in text

    def _written_and_stop(self, message: Message, thinking: bool | None) -> tuple[str, str]:
        text = self._after_header(self._after_question(ASK, message, thinking=thinking), thinking)
        if message.calls and not SENTINEL.search(text.replace(PROSE, "")):
            answered = self._probe.round_trip(
                *message.calls, text=message.text, reasoning=message.reasoning, thinking=thinking
            )
            text = self._after_header(answered.partition(QUESTION)[2].partition(RESULT)[0], thinking)
        words = list(SENTINEL.finditer(text))
        if not words:
            return "", ""
        ends = [place for stop in self._stops if (place := text.find(stop, words[-1].end())) >= 0]
        if ends:
            return text[: min(ends)], ""
        return self._split_off_stop(text) if self._always_stops and message.calls else (text, "")

    def _after_question(self, *messages: Message, **options: bool | None) -> str:
        return self._probe(*messages, tools=TOOLS, **options).rpartition(QUESTION)[2]

    def _after_header(self, text: str, thinking: bool | None) -> str:
        text = text.removesuffix(self._epilogue)
        lead = self._asked[thinking] + self.header
        if not text.startswith(lead) and self.header.strip() and self.header in SENTINEL.split(text)[0]:
            return text.partition(self.header)[2]
        return text.removeprefix(common_prefix(lead, text))

    def _other_stop(self, eos: str, after_last_answer: str) -> str:
        """Many models end a turn with some other token than the one that ends a document."""
        if eos in self.after_answer:
            return ""
        ending = common_prefix(after_last_answer, self.after_answer) or after_last_answer
        markers: list[str] = MARKER.findall(ending)
        closing = [marker for marker in markers if not any(c in self.source for c in closers_of(marker))]
        return (closing or markers or [ending.strip()])[-1]

    @staticmethod
    def _split_off_stop(text: str) -> tuple[str, str]:
        """A turn with calls may end with a stop token of its own, unless that closes an earlier marker."""
        last = re.search(rf"({MARKER.pattern})\s*$", text)
        if last is None or text.count(last[1]) > 1:
            return text, ""
        closes_one = any(last[1] in closers_of(marker) for marker in MARKER.findall(text))
        return (text, "") if closes_one else (text[: last.start()], last[1])
