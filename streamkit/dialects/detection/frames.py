"""Reads the frame of a turn off a template: what surrounds reasoning, and what surrounds the answer."""

import re

from streamkit.core.dialect import ReasoningDialect
from streamkit.dialects.detection.atoms import MARKER, closers_of, common_prefix
from streamkit.dialects.detection.turns import Turns
from streamkit.dialects.templates.probing import ANSWER, CALL, PROSE, SENTINEL, THOUGHT

_ABOUT_THINKING = re.compile("think|thought|reason|reflect", re.IGNORECASE)
_SPLIT_AT = re.compile(r"""\.r?(?:split|partition)\(\s*(['"])(.+?)\1""")


def derive_frame(turns: Turns, hint: ReasoningDialect | None = None) -> ReasoningDialect | None:
    """`hint` supplies the markers of reasoning if the template shows none."""
    before, _, after = turns.written(ANSWER).partition(PROSE)
    frame = (
        _rendered_reasoning(turns, before) or _implied_reasoning(turns, before) or hint or ReasoningDialect()
    )

    before_calls = _after(PROSE, turns.written(ANSWER.replace(calls=(CALL,))))
    content_open = without_empty_block(before, frame.open, frame.close, frame.restart)
    content_close = common_prefix(after, before_calls) if before_calls else after
    thought_before_calls = _after(THOUGHT, turns.written(_THINK_AND_CALL, thinking=True))
    frame = frame.replace(
        content_open=content_open if content_open.strip() else "",
        content_close=content_close.strip(),
        end=after.removeprefix(content_close).strip(),
        starts_open=bool(frame.open) and turns.prompts[None].rstrip().endswith(frame.open.strip()),
        closed_by_calls=bool(frame.close and thought_before_calls)
        and frame.close not in thought_before_calls,
    )
    # Where the prompt's last marker also stands between answer and calls, it begins every message.
    restart = turns.header.split("\n")[-1].strip()
    if (
        frame.content_open
        and restart
        and before_calls.removeprefix(content_close).lstrip().startswith(restart)
    ):
        frame = frame.replace(restart=frame.restart or restart)
    return frame if frame.close or frame.content_open or frame.content_close or frame.end else None


def without_empty_block(text: str, *markers: str) -> str:
    """Templates write an empty block, or its second half, where a message has nothing to put in it."""
    opening, closing, restart = (re.escape(marker.strip()) for marker in markers)
    block = re.match(rf"\s*(?:{opening})?\s*{closing}\s*(?:{restart})?", text) if closing else None
    return text[block.end() :] if block else text


_THINK_AND_CALL = ANSWER.replace(content="", reasoning=THOUGHT, calls=(CALL,))


def _after(word: str, text: str) -> str:
    """What lies between one of the probe's words and the next."""
    return SENTINEL.split(text.partition(word)[2])[0]


def _rendered_reasoning(turns: Turns, before_answer: str) -> ReasoningDialect | None:
    text = turns.written(ANSWER.replace(reasoning=THOUGHT), thinking=True)
    closing = _after(THOUGHT, text).strip()
    if not 0 <= text.find(THOUGHT) < text.find(PROSE):
        text = turns.written(_THINK_AND_CALL, thinking=True)
        marker = MARKER.search(_after(THOUGHT, text))
        closing = marker[0] if marker else ""
    if not closing:
        return None
    opening = text.partition(THOUGHT)[0].strip("\n")

    # What also stands before a plain answer opens the content, unless it is an empty block.
    plain = before_answer.strip().removeprefix(opening.strip()).strip()
    if plain and plain != closing:
        closing = closing.removesuffix(plain).strip()
    restart = turns.header.strip()
    if restart and restart in closing[1:]:
        closing = closing[: closing.index(restart, 1)].strip()
    else:
        restart = ""
        if len(markers := MARKER.findall(closing)) > 1 and markers[0] in closers_of(
            opening.strip() or _last(turns)
        ):
            closing = markers[0]
    if not opening.strip():
        opening = _last(turns)
    return ReasoningDialect(open=opening, close=closing, restart=restart) if opening else None


def _last(turns: Turns) -> str:
    """The marker, or else the line, with which a prompt for reasoning ends."""
    line = turns.prompts[True].rstrip().rpartition("\n")[2]
    markers = list(MARKER.finditer(line))
    return line[markers[-1].start() :] if markers else line


def _implied_reasoning(turns: Turns, before_answer: str) -> ReasoningDialect | None:
    """A template that writes no reasoning may still open a block, empty one, ask for one or cut one out."""
    for ending in (*turns.prompts.values(), before_answer):
        for marker in MARKER.finditer(ending):
            for closer in closers_of(marker[0]):
                if ending[marker.end() :].strip() in ("", closer) and _closes_reasoning(closer, turns):
                    return ReasoningDialect(open=marker[0], close=closer)

    in_source = list(dict.fromkeys(MARKER.findall(turns.source)))
    cut_at = [match[2] for match in _SPLIT_AT.finditer(turns.source)]
    for marker in in_source:
        for closer in closers_of(marker):
            if _ABOUT_THINKING.search(marker) and _closes_reasoning(closer, turns):
                return ReasoningDialect(open=marker, close=closer)

    for closer in filter(MARKER.fullmatch, cut_at):
        if turns.drops_what_precedes(closer):
            opener = next((marker for marker in in_source if closer in closers_of(marker)), None)
            if opener is None and not turns.past_answer.startswith(turns.prompts[True]):
                opener = _last(turns)
            if opener := opener or closer.replace("/", "", 1) * ("/" in closer):
                return ReasoningDialect(open=opener, close=closer)
    return None


def _closes_reasoning(closer: str, turns: Turns) -> bool:
    return closer in turns.source and closer not in turns.after_answer
