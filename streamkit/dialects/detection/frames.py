"""Reads the frame of a turn off a template: what surrounds reasoning, and what surrounds the answer."""

import itertools
import re
from collections.abc import Iterator

from streamkit.core.dialect import ReasoningDialect
from streamkit.dialects.detection.atoms import MARKER, closers_of, common_prefix
from streamkit.dialects.detection.turns import Turns
from streamkit.dialects.templates.probing import ANSWER, CALL, PROSE, SENTINEL, THOUGHT

_ABOUT_THINKING = re.compile("think|thought|reason|reflect", re.IGNORECASE)
_ABOUT_ANSWER = re.compile("final|answer", re.IGNORECASE)
_SPLIT_AT = re.compile(r"""\.r?(?:split|partition)\(\s*(['"])(.+?)\1""")
_THINK_AND_CALL = ANSWER.replace(content="", reasoning=THOUGHT, calls=(CALL,))

Pair = tuple[str, str]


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
    follows = before_calls.removeprefix(content_close).lstrip()
    if frame.content_open and not frame.restart and follows.startswith(restart):
        frame = frame.replace(restart=restart)
    return frame if frame.close or frame.content_open or frame.content_close or frame.end else None


def derive_wrapper(turns: Turns, frame: ReasoningDialect) -> ReasoningDialect | None:
    """Some templates wrap an answer only when reasoning came before it."""
    text = turns.written(ANSWER.replace(reasoning=THOUGHT), thinking=True)
    opening = _after(THOUGHT, text).strip().removeprefix(frame.close).lstrip()
    closing = _after(PROSE, text).strip().removesuffix(frame.end)
    return ReasoningDialect(content_open=opening, content_close=closing) if opening else None


def without_empty_block(text: str, *markers: str) -> str:
    """Templates write an empty block, or its second half, where a message has nothing to put in it."""
    opening, closing, restart = (re.escape(marker.strip()) for marker in markers)
    block = re.match(rf"\s*(?:{opening})?\s*{closing}\s*(?:{restart})?", text) if closing else None
    return text[block.end() :] if block else text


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
    written = text.partition(THOUGHT)[0].strip("\n")
    opening = written if written.strip() else _last(turns)

    # What also stands before a plain answer opens the content, unless it is an empty block.
    plain = before_answer.strip().removeprefix(written.strip()).strip()
    if plain and plain != closing:
        closing = closing.removesuffix(plain).strip()
    restart = turns.header.strip() if turns.header.strip() in closing[1:] else ""
    first = MARKER.match(closing)
    if restart:
        closing = closing[: closing.index(restart, 1)].strip()
    elif first and first[0] in closers_of(opening.strip()):
        closing = first[0]

    # The header of every turn is no opener, or whole answers would pass for reasoning.
    opened = written.strip() or _cue(turns) or closing in closers_of(opening) or closing in before_answer
    return ReasoningDialect(open=opening, close=closing, restart=restart) if opening and opened else None


def _last(turns: Turns) -> str:
    """The marker, or else the line, with which a prompt for reasoning ends."""
    line = turns.prompts[True].rstrip().rpartition("\n")[2]
    markers = list(MARKER.finditer(line))
    return line[markers[-1].start() :] if markers else line


def _implied_reasoning(turns: Turns, before_answer: str) -> ReasoningDialect | None:
    """A template that writes no reasoning may still give its markers away."""
    pairs = itertools.chain(_emptied(turns, before_answer), _mentioned(turns), _cut_out(turns), _cued(turns))
    return next((ReasoningDialect(open=opener, close=closer) for opener, closer in pairs), None)


def _emptied(turns: Turns, before_answer: str) -> Iterator[Pair]:
    """A block that is left open for the model, or closed at once."""
    for ending in (*turns.prompts.values(), before_answer):
        for marker in MARKER.finditer(ending):
            rest = ending[marker.end() :].strip()
            yield from ((marker[0], closer) for closer in _closers(marker[0], turns) if rest in ("", closer))


def _mentioned(turns: Turns) -> Iterator[Pair]:
    for marker in filter(_ABOUT_THINKING.search, MARKER.findall(turns.source)):
        yield from ((marker, closer) for closer in _closers(marker, turns))


def _cut_out(turns: Turns) -> Iterator[Pair]:
    """Earlier answers are often cut at the end of their reasoning."""
    for _, closer in _SPLIT_AT.findall(turns.source):
        if MARKER.fullmatch(closer) and turns.drops_what_precedes(closer):
            if cue := _cue(turns):
                yield cue, closer
            elif "/" in closer:
                yield closer.replace("/", "", 1), closer


def _cued(turns: Turns) -> Iterator[Pair]:
    """The prompt bids the model think, until the tag is closed or the answer is announced."""
    cue = _cue(turns)
    if _ABOUT_THINKING.search(cue):
        if MARKER.fullmatch(cue):
            yield cue, closers_of(cue)[0]
        yield from ((cue, marker) for marker in MARKER.findall(turns.source) if _ABOUT_ANSWER.search(marker))


def _cue(turns: Turns) -> str:
    """What a prompt for reasoning has beyond the header of an earlier answer."""
    header = common_prefix(turns.prompts[True], turns.past_answer)
    return turns.prompts[True].removeprefix(header).strip()


def _closers(marker: str, turns: Turns) -> list[str]:
    """Those that the template knows, but not the ones that close every turn."""
    return [each for each in closers_of(marker) if each in turns.source and each not in turns.after_answer]
