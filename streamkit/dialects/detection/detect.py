"""Puts together what probing derives and what the table of named dialects knows.

A description counts only if the real parsers, given it, read back what the template wrote. The table
adds what no template shows, such as the other spellings that a model slips into.
"""

from streamkit.core.dialect import CallDialect, Dialect, ReasoningDialect
from streamkit.dialects.detection.calls import derive_calls, requested_calls
from streamkit.dialects.detection.frames import derive_frame, derive_wrapper
from streamkit.dialects.detection.samples import Samples
from streamkit.dialects.detection.turns import Turns
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.table import recognise
from streamkit.dialects.templates.habits import Habits
from streamkit.dialects.templates.jinja import ChatTemplate
from streamkit.dialects.templates.probing import ASK, TOOLS, Probe
from streamkit.dialects.templates.tool_text import FALLBACK_SPELLING


def detect(template: ChatTemplate, habits: Habits, known: Dialect | None = None) -> Dialect:
    """`calls` is None if the template has calls that cannot be understood.

    `known` is what the table suggests, by default from the markers in the template's source.
    """
    known = recognise(template.source) if known is None else known
    turns = Turns(template, habits)
    samples = Samples(turns, habits)
    frame = _frame(turns, samples, known.reasoning)
    if habits.renders_calls:
        calls = _calls(derive_calls(turns, habits, frame, samples.calling), samples, frame, known.calls)
        for turn in samples.other_turns:
            if calls and not samples.fit_calls(calls, frame, turn):
                variant = derive_calls(turns, habits, frame, turn)
                # No model writes on after its end token.
                if variant and not (template.eos_token and template.eos_token in variant.opener):
                    wider = calls.replace(variants=(*calls.variants, variant))
                    if samples.fit_calls(wider, frame, turn) and samples.fit_calls(wider, frame):
                        calls = wider
        return Dialect(calls, frame)
    asked_for = known.calls or requested_calls(Probe(template, habits)(ASK, tools=TOOLS))
    return Dialect(asked_for if asked_for and habits.lists_tools else FALLBACK_SPELLING, frame)


def _frame(turns: Turns, samples: Samples, known: ReasoningDialect | None) -> ReasoningDialect | None:
    derived = derive_frame(turns, known)
    if derived is None:
        return known
    candidates = [derived]
    if wrapper_after_thought := derive_wrapper(turns, derived):
        candidates.append(derived.replace(variants=(wrapper_after_thought,)))
    if derived.close:
        candidates.append(
            ReasoningDialect(open=derived.open, close=derived.close, starts_open=derived.starts_open)
        )
    if known and known.close.strip() in derived.close:
        named = known.replace(starts_open=derived.starts_open)
        if derived.content_open not in ("", known.content_open) and not known.has_channels:
            wrapper = {"content_open": derived.content_open, "content_close": derived.content_close}
            named = named.replace(**wrapper, variants=(known,))
        # In a channel format the first header must be exactly the one that this prompt leads to.
        candidates.insert(known.has_channels and known.open != derived.open, named)
    return next(filter(samples.fit_frame, candidates), known)


def _calls(
    derived: CallDialect | None, samples: Samples, frame: ReasoningDialect | None, known: CallDialect | None
) -> CallDialect | None:
    def fits(calls: CallDialect) -> bool:
        return samples.fit_calls(calls, frame)

    if known and fits(known):
        # Templates write a channel's header otherwise than models do, so there the table leads.
        if derived is None or (frame and frame.has_channels and frame.name == known.name):
            return known
        merged = derived.replace(
            name=known.name, ids=known.ids, framing=derived.framing + known.framing, variants=(known,)
        )
        return merged if fits(merged) else known
    if derived and fits(derived):
        return derived
    # A template may garble its arguments and still show whose markers it uses.
    garbled = known and known.marked and known.opener.split()[0] in samples.calls_text
    return next(filter(fits, CALLS.values()), known if garbled else None)
