"""The pattern of a whole turn: reasoning, then an answer or calls."""

from streamkit.core.constraint import Constraint, FreeText, Pattern, Regex
from streamkit.core.dialect import CallDialect, ReasoningDialect
from streamkit.core.request import Request
from streamkit.dialects.grammars.building import NOTHING, escaped, one_of, optional, repeat, series
from streamkit.dialects.grammars.calls import LEADING_SPACE, Calls, bare_calls, head_of, spellings, trigger

_GAP = Regex(r"[ \n]{0,2}")


def constraint_for(request: Request) -> Constraint | None:
    """What the request's tools, output format and reasoning budget ask for; None if nothing."""
    calls, frame = request.dialect.calls, request.dialect.reasoning
    strict = calls is not None and any(tool.strict for tool in request.callable_tools)
    demanded = request.tool_choice.forced or request.output is not None or strict
    budgeted = request.reasoning_budget is not None and frame is not None and bool(frame.close)
    if demanded or budgeted or (calls and request.tools):
        return Constraint(_Turn(request).pattern(), demanded)
    return None


class _Turn:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._frame = frame = request.dialect.reasoning or ReasoningDialect()
        dialect = request.dialect.calls
        # A marker that begins the content too cannot commit the model to a call.
        shared = dialect is not None and dialect.marked and trigger(dialect) in frame.content_open
        self._has_headers = bool(frame.restart) or shared
        self._spellings = (
            spellings(dialect, in_prose=not self._has_headers) if dialect and request.tools else []
        )
        self._calls = Calls(request, dialect) if dialect and request.callable_tools else None
        self._in_content = request.continue_final_message and not request.reasoning_open
        self._free = not request.tool_choice.forced and request.output is None
        may_open = not (self._in_content or request.reasoning_open or request.thinking is False)
        self._blocks = [f for f in (frame, *frame.variants) if f.open and may_open]

    def pattern(self) -> Pattern:
        if not self._free:
            answer = self._shaped_answer()
        else:
            answer = self._messages() if self._has_headers else self._prose()
        if self._request.reasoning_open and self._frame.close:
            return self._after_reasoning([(NOTHING, self._frame)], answer)
        if self._blocks:
            return self._after_reasoning([(self._opening(block), block) for block in self._blocks], answer)
        return answer

    def _opening(self, block: ReasoningDialect) -> Pattern:
        # Where free text competes with the marker, they must part ways within one regex.
        competes = self._free and not self._has_headers
        return Regex(LEADING_SPACE + escaped(block.open.lstrip())) if competes else series(block.open)

    def _after_reasoning(self, blocks: list[tuple[Pattern, ReasoningDialect]], answer: Pattern) -> Pattern:
        budget = self._request.reasoning_budget
        gap = series(self._frame.restart) if self._has_headers or self._free else _GAP
        calls = self._calls if self._frame.closed_by_calls else None
        enders = [self._frame.restart, *(frame.close for frame in (self._frame, *self._frame.variants))]
        enders += [trigger(calls.dialect)] if calls else []
        excluded = tuple(dict.fromkeys(filter(None, map(str.strip, enders))))
        closed, endings = [], []
        for opening, block in blocks:
            closed.append(series(opening, FreeText(excluded, budget, block.close.strip()), gap))
            if calls:
                thought = FreeText(excluded, budget, trigger(calls.dialect))
                endings.append(series(opening, thought, calls.after_trigger(calls.dialect), block.end))
            if self._free and budget is None:
                endings.append(series(opening, FreeText(excluded)))
        reasoning = one_of(closed) if self._request.reasoning_open else optional(one_of(closed))
        return one_of([series(reasoning, answer), *endings])

    def _shaped_answer(self) -> Pattern:
        """Calls, or content in the format that was asked for."""
        request, frame = self._request, self._frame
        options = []
        if self._calls:
            leaving = self._content_close(frame) + frame.restart if self._in_content else ""
            options.append(series(leaving, self._calls.whole(self._calls.dialect)))
        content = request.output
        if request.tool_choice.forced:
            content = None if self._calls else bare_calls(request)
        if content is not None:
            options.append(
                series("" if self._in_content else frame.content_open, content, frame.content_close)
            )
        return series(one_of(options), frame.end)

    def _prose(self) -> Pattern:
        """Free text, until a marker opens a call."""
        marked = [spelling for spelling in self._spellings if spelling.marked]
        bare = [spelling for spelling in self._spellings if not spelling.marked]
        triggers = tuple(dict.fromkeys(map(trigger, marked)))
        heads = [head_of(spelling, tool) for spelling in bare for tool in self._request.tools]
        text = FreeText(triggers, not_starting=(*(block.open.lstrip() for block in self._blocks), *heads))
        if (calls := self._calls) is None:
            return text
        passing, last = [], [text, *map(calls.unmarked, bare)]
        for spelling in marked:
            section = series(text.replace(until=trigger(spelling)), calls.after_trigger(spelling))
            if not calls.several:
                last.append(series(section, self._frame.end))
            elif _ends_plainly(spelling):
                passing.append(section)
            else:
                last.append(section)
        return series(repeat(one_of(passing)) if passing else NOTHING, one_of(last))

    def _messages(self) -> Pattern:
        """In a channel format, a header says whether free text or a call follows."""
        frame = self._frame
        kinds = [kind for kind in (frame, *frame.variants) if kind.content_open]
        opening = one_of(series(kind.content_open) for kind in kinds)
        close = self._content_close(frame) or frame.restart
        restart = "" if close == frame.restart else frame.restart
        last_text = one_of([FreeText((close,)), FreeText(until=close)])
        calls = [self._calls.whole(spelling) for spelling in self._spellings] if self._calls else []
        messages = series(
            repeat(series(opening, FreeText(until=close), restart)),
            one_of([series(opening, last_text), *calls]),
        )
        if self._in_content:
            return one_of([last_text, series(FreeText(until=close), restart, messages)])
        return messages

    def _content_close(self, frame: ReasoningDialect) -> str:
        return frame.content_close or (frame.close if self._has_headers else "")


def _ends_plainly(spelling: CallDialect) -> bool:
    """Whether the end of the calls shows, so that text may follow them."""
    return bool(spelling.close) or not spelling.open
