"""Arguments as one element each, in which strings are raw text."""

from streamkit.core.constraint import Choices, FreeText, Members, Pattern
from streamkit.core.dialect import TagArguments, split_holes
from streamkit.dialects.grammars.building import ANY_KEY, filled, listed, one_of, series
from streamkit.dialects.grammars.shapes import Shape
from streamkit.dialects.writing import element_text


def elements(style: TagArguments, shape: Shape) -> Pattern:
    """The members of an object."""
    required, others = (
        [_element(style, Choices((key,)), value) for key, value in group.items()]
        for group in shape.properties()
    )
    extra = shape.unlisted()
    unlisted = _element(style, ANY_KEY, extra) if extra else None
    return Members(tuple(required), tuple(others), style.separator, unlisted)


def _element(style: TagArguments, key: Pattern, shape: Shape) -> Pattern:
    before, _, after = style.argument.partition("{value}")
    by_word: dict[str, list[Shape]] = {}
    for alternative in shape.alternatives():
        word = _type_word(style, alternative) if "{type}" in before else ""
        by_word.setdefault(word, []).append(alternative)
    return one_of(
        series(filled(before, key=key, type=series(word)), _closed_value(style, shapes, key, after))
        for word, shapes in by_word.items()
    )


def _type_word(style: TagArguments, shape: Shape) -> str:
    if shape.type == "string":
        return style.string_type
    return style.other_type or shape.type.replace("integer", "number")


def _closed_value(style: TagArguments, shapes: list[Shape], key: Pattern, after: str) -> Pattern:
    """The value and what closes it, which are one thing where the value is raw text."""
    texts = [s for s in shapes if s.type == "string" and "const" not in s.schema and not style.quoted]
    if not texts:
        spelled = [element_text(style, s.schema["const"]) for s in shapes if "const" in s.schema]
        values = [_value(style, s) for s in shapes if "const" not in s.schema]
        if None not in values:
            constants = [Choices(tuple(spelled))] if spelled else []
            return series(one_of([*constants, *filter(None, values)]), filled(after, key=key))
    # Raw text can spell any other value too, so only a lone string keeps its limits.
    closing = split_holes(after)[0]
    tag = closing.strip()
    text = shapes[0].raw_text(closing.rstrip(), (tag,)) if texts and len(shapes) == 1 else None
    if style.item and isinstance(key, Choices) and not (text and text.matching):
        closing = after.replace("{key}", key.options[0]).rstrip()  # Elements may nest inside it.
        return series(FreeText(until=closing), after[len(after.rstrip()) :])
    value = text if text and text.matching else FreeText(until=tag)
    return series(value, filled(after[len(closing.rstrip()) :], key=key))


def _value(style: TagArguments, shape: Shape) -> Pattern | None:
    """None where nested elements are too deep to spell out."""
    if style.item and shape.type in ("object", "array"):
        if not shape.may_unfold():
            return None
        if shape.type == "object":
            return elements(style, shape)
        item, least, most = shape.items()
        return listed(_element(style, Choices((style.item,)), item), style.separator, least, most)
    if style.python and shape.type in ("boolean", "null"):
        return one_of([Choices(("True", "False") if shape.type == "boolean" else ("None",)), shape.json()])
    return shape.json()
