"""Writes a pattern in llguidance's dialect of Lark.

Its lexer is greedy and never backs up, which shapes two things here. Fixed text is one lexeme per
character, so that no long marker hides a short one. Free text shares a lazy lexeme with the marker
that ends it.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping

import llguidance
from llguidance.gbnf_to_lark import any_to_lark

from streamkit.core.constraint import (
    Choices,
    Fixed,
    FreeText,
    Grammar,
    Json,
    Members,
    OneOf,
    Pattern,
    Regex,
    Repeat,
    Series,
)
from streamkit.core.errors import RequestError
from streamkit.core.value import JsonObject

_ANYTHING = "/(?s:.*)/"
_MOST_SPELLED_OUT = 128
_MOST_LEXEMES = 1000
"""More options share one lexeme, since each of its own would count against `max_items_in_row`."""
_PARAMETER_BITS = 64
LIMITS = llguidance.LLParserLimits(max_items_in_row=20_000, step_max_items=500_000, verbose_errors=False)


def fault_in(grammar: str) -> str | None:
    """Why llguidance refuses a grammar, if it does."""
    failed, messages = llguidance.LLMatcher.validate_grammar_with_warnings(grammar, limits=LIMITS)
    return messages[0] if failed else None


class LarkWriter:
    """Writes one grammar.

    `ends` gives the id of each end token by its text. `others` are the control tokens that are no
    marker of this pattern; only free text may hold them.
    """

    def __init__(
        self, ends: Mapping[str, int], others: Collection[int], schema_of: Callable[[Json], JsonObject]
    ) -> None:
        self._ends = ends
        self._units = re.compile("|".join([*map(re.escape, ends), "."]), re.DOTALL).findall
        self._others = ",".join(map(str, sorted(others)))
        self._schema_of = schema_of
        self._rules: dict[tuple[str, str], str] = {}
        self._written: dict[int, tuple[Pattern, str]] = {}
        self._parametric: list[str] = []
        self._subgrammars: list[JsonObject] = []

    def grammar(self, pattern: Pattern) -> str:
        lines = [f"start: {self._write(pattern)}", *self._parametric]
        lines += [f"{name}{options}: {body}" for (body, options), name in self._rules.items()]
        return json.dumps({"grammars": [{"lark_grammar": "\n".join(lines)}, *self._subgrammars]})

    def _write(self, pattern: Pattern) -> str:
        """The name of its rule. One tool's pattern occurs in many places, and is written once."""
        if id(pattern) not in self._written:
            self._written[id(pattern)] = pattern, self._translate(pattern)
        return self._written[id(pattern)][1]

    def _translate(self, pattern: Pattern) -> str:
        match pattern:
            case Fixed(text):
                units = (f"<[{self._ends[u]}]>" if u in self._ends else _quoted(u) for u in self._units(text))
                return self._rule(" ".join(units))
            case Choices((only,)) if len(only) <= _MOST_SPELLED_OUT:
                return self._rule(" ".join(map(_quoted, only)))
            case Choices(options) if len(options) > _MOST_LEXEMES:
                return self._rule(self._lexeme(_either(options)))
            case Choices(options):
                return self._rule(_either(options))
            case Regex(source):
                return self._rule(_regex(source))
            case Json():
                return self._rule(f"%json {json.dumps(self._schema_of(pattern))}")
            case Grammar(source):
                name = f"grammar_{len(self._subgrammars)}"
                self._subgrammars.append({"name": name, "lark_grammar": _as_lark(source)})
                return self._rule(f"@{name}")
            case FreeText():
                return self._free_text(pattern)
            case Series(parts):
                return self._rule(" ".join(map(self._write, parts)))
            case OneOf(options):
                return self._rule(" | ".join(map(self._write, options)))
            case Repeat(part, least, most):
                return self._rule("" if most == 0 else f"{self._write(part)}{{{least},{most or ''}}}")
            case Members():
                return self._members(pattern)

    def _members(self, pattern: Members) -> str:
        """A parametric rule, whose bits say which members have been written."""
        listed = [self._write(member) for member in (*pattern.required, *pattern.optional)]
        if len(listed) > _PARAMETER_BITS or not listed:
            return self._write(pattern.approximated())
        unlisted = [self._write(pattern.unlisted)] if pattern.unlisted else []
        separator = self._write(Fixed(pattern.separator))
        rest = f"m{len(self._parametric)}"
        first = [f"{member} {rest}::{hex(1 << bit)}" for bit, member in enumerate(listed)]
        first += [f"{member} {rest}::0x0" for member in unlisted]
        later = [
            f"{separator} {m} {rest}::set_bit({bit}) %if bit_clear({bit})" for bit, m in enumerate(listed)
        ]
        later += [f"{separator} {member} {rest}::_" for member in unlisted]
        if pattern.required:
            later.append(f'"" %if is_ones([0:{len(pattern.required)}])')
        else:
            first.append('""')
            later.append('""')
        self._parametric.append(f"{rest}::_: {' | '.join(later)}")
        return self._rule(" | ".join(first))

    def _free_text(self, pattern: FreeText) -> str:
        closing = self._write(Fixed(pattern.until))
        if pattern.max_tokens == 0:
            return closing
        until = "" if pattern.until in self._ends else pattern.until
        text = _text_regex(pattern)
        limit = [f"max_tokens={pattern.max_tokens}"] if pattern.max_tokens else []
        ways = []
        # When the tokens run out llguidance ends the first lexeme, which must be the one without the marker.
        if limit or not until:
            ways.append(f"{self._lexeme(text, *limit)} {closing}")
        if until:
            ways.append(self._lexeme(f"{text} {_quoted(until)}", "lazy", *limit))
        # A control token starts the lexeme afresh, so text with limits goes without.
        unlimited = self._others and not limit and not pattern.matching
        lead = f"({self._lexeme(text)} <[{self._others}]>)* " if unlimited else ""
        return self._rule(f"{lead}({' | '.join(ways)})")

    def _lexeme(self, body: str, *options: str) -> str:
        terminal = self._rules.setdefault((body, ""), f"T{len(self._rules)}")
        return self._rule(terminal, f"[{', '.join(options)}]") if options else terminal

    def _rule(self, body: str, options: str = "") -> str:
        return self._rules.setdefault((body or '""', options), f"r{len(self._rules)}")


def _text_regex(pattern: FreeText) -> str:
    terms = [_ANYTHING, *(r for r in map(_regex, pattern.matching) if not fault_in(f"start: {r}"))]
    if excluded := [marker for marker in (*pattern.excluding, pattern.until) if marker]:
        terms.append(f"~({_ANYTHING} ({_either(excluded)}) {_ANYTHING})")
    if pattern.not_starting:
        terms.append(f"~(/[ \\n]{{0,4}}/ ({_either(pattern.not_starting)}) {_ANYTHING})")
    return f"({' & '.join(terms)})"


def _regex(source: str) -> str:
    return f"/{llguidance.regex_to_lark(source, 'dw')}/" if source else '""'


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _either(options: Iterable[str]) -> str:
    return " | ".join(map(_quoted, options))


def _as_lark(source: str) -> str:
    try:
        return any_to_lark(source.removeprefix("\ufeff").replace("\r\n", "\n"))
    except Exception as error:  # The converter raises bare exceptions.
        raise RequestError(f"the grammar is neither Lark with a 'start' rule nor GBNF: {error}") from error
