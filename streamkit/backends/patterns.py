"""GBNF, the grammar format of llama.cpp's programs and of xgrammar."""

import json

from streamkit.core.constraint import Choices, Grammar, Pattern
from streamkit.protocols.calling.errors import cannot_carry


def is_gbnf(grammar: Grammar) -> bool:
    return "::=" in grammar.source


def as_gbnf(pattern: Pattern) -> str:
    if isinstance(pattern, Grammar) and is_gbnf(pattern):
        return pattern.source
    if isinstance(pattern, Choices):
        return "root ::= " + " | ".join(json.dumps(option, ensure_ascii=False) for option in pattern.options)
    kind = "a Lark grammar" if isinstance(pattern, Grammar) else f"a {type(pattern).__name__.lower()}"
    raise cannot_carry("response_format", f"its engine cannot enforce {kind}; a GBNF grammar would do")
