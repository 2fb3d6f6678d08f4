"""Arguments as Python's or Gemma's literals."""

from streamkit.core.constraint import Choices, Members, Pattern, Regex
from streamkit.core.dialect import LiteralArguments
from streamkit.dialects.grammars.building import ANY_KEY, listed, one_of, series
from streamkit.dialects.grammars.shapes import Shape
from streamkit.dialects.writing import literal_key, literal_text

_STRING_LIMITS = frozenset({"minLength", "maxLength", "pattern", "format"})
_SINGLE_QUOTED = Regex(r"""'(?:[^'\\]|\\['"\\nrtbf]|\\u[0-9a-fA-F]{4})*'""")


def pairs(style: LiteralArguments, shape: Shape) -> Pattern:
    """The members of an object: the arguments themselves, or those of a value."""
    as_dict = style.python and shape.depth > 0
    assign = ": " if as_dict else ":" if shape.depth else style.assign
    required, others = (
        [
            series(_key(style, key, quoted=as_dict), assign, _value(style, value))
            for key, value in group.items()
        ]
        for group in shape.properties()
    )
    any_key = Regex(f"'{ANY_KEY.pattern}'|\"{ANY_KEY.pattern}\"") if as_dict else ANY_KEY
    extra = shape.unlisted()
    unlisted = series(any_key, assign, _value(style, extra)) if extra else None
    return Members(tuple(required), tuple(others), style.separator, unlisted)


def _key(style: LiteralArguments, key: str, *, quoted: bool) -> Pattern:
    if not quoted:
        return Choices((literal_key(style, key),))
    return Choices(tuple(literal_text(style.replace(quote=quote), key) for quote in "'\""))


def _value(style: LiteralArguments, shape: Shape) -> Pattern:
    shapes = shape.alternatives()
    spelled = tuple(literal_text(style, s.schema["const"]) for s in shapes if "const" in s.schema)
    constants = [Choices(spelled)] if spelled else []
    return one_of([*constants, *(_typed(style, s) for s in shapes if "const" not in s.schema)])


def _typed(style: LiteralArguments, shape: Shape) -> Pattern:
    """The parsers read JSON among literals, so it serves wherever the native form would lose a limit."""
    match shape.type:
        case "string" if style.quote not in ("'", '"'):
            return series(style.quote, shape.raw_text(style.quote))
        case "string" if not _STRING_LIMITS & shape.schema.keys():
            return one_of([shape.json(), _SINGLE_QUOTED])
        case "string" if "format" not in shape.schema:
            return one_of([shape.json(), series("'", shape.raw_text("'", ("\\",)))])
        case "boolean" if style.python:
            return one_of([Choices(("True", "False")), shape.json()])
        case "null" if style.python:
            return one_of([Choices(("None",)), shape.json()])
        case "object" if shape.may_unfold():
            return series("{", pairs(style, shape), "}")
        case "array" if "prefixItems" not in shape.schema and shape.may_unfold():
            item, least, most = shape.items()
            return series("[", listed(_value(style, item), style.separator, least, most), "]")
    return shape.json()
