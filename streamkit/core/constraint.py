"""What the output must look like, in terms that no vocabulary or engine owns."""

from streamkit.core.value import JsonObject, Value


class Json(Value, frozen=True, tag=True):
    """JSON that is valid by the schema. The default admits any object."""

    schema: JsonObject | None = None
    name: str = "answer"
    strict: bool = False
    demanded: bool = True
    """False lets a backend that cannot enforce this schema ask only for its `type`."""
    compact: bool = False
    """The model writes no space after commas and colons."""


class Regex(Value, frozen=True, tag=True):
    pattern: str


class Choices(Value, frozen=True, tag=True):
    options: tuple[str, ...]


class Grammar(Value, frozen=True, tag=True):
    """A grammar in Lark or GBNF."""

    source: str


OutputFormat = Json | Regex | Choices | Grammar
"""What a caller may ask of the answer."""


class Fixed(Value, frozen=True, tag=True):
    """Exactly this text. A marker within it stands for its special token, if the model has one.

    Text that comes from a client belongs in `Choices`, which has no such power.
    """

    text: str


class FreeText(Value, frozen=True, tag=True):
    """Any text, or none, that holds none of these markers, and then the marker `until`.

    Without `until` nothing shows where the text ends, so it must be the last thing in the output.
    """

    excluding: tuple[str, ...] = ()
    max_tokens: int | None = None
    """When this many are spent, `until` is forced."""
    until: str = ""
    not_starting: tuple[str, ...] = ()
    """What the text may not begin with, whitespace aside."""
    matching: tuple[str, ...] = ()
    """Regexes for the whole text, which a backend applies if it can."""


class Series(Value, frozen=True, tag=True):
    parts: tuple["Pattern", ...]


class OneOf(Value, frozen=True, tag=True):
    options: tuple["Pattern", ...]


class Repeat(Value, frozen=True, tag=True):
    part: "Pattern"
    least: int = 0
    most: int | None = None


class Members(Value, frozen=True, tag=True):
    """The members of an object, in any order and each at most once, with a separator between."""

    required: tuple["Pattern", ...] = ()
    optional: tuple["Pattern", ...] = ()
    separator: str = ""
    unlisted: "Pattern | None" = None
    """A further member, which may come any number of times."""

    def approximated(self) -> "Pattern":
        """For an engine that cannot permute: the required ones first, and then the rest, perhaps twice."""
        separator = Fixed(self.separator)
        others = (*self.optional, *filter(None, [self.unlisted]))
        most = None if self.unlisted else len(others)
        more = (Repeat(Series((separator, OneOf(others))), 0, most),) if others else ()
        if self.required:
            first, *rest = self.required
            return Series((first, *(Series((separator, member)) for member in rest), *more))
        return Repeat(Series((OneOf(others), *more)), 0, 1) if others else Fixed("")


Pattern = OutputFormat | Fixed | FreeText | Series | OneOf | Repeat | Members


class Constraint(Value, frozen=True):
    """The pattern of a choice's whole raw output, reasoning and markers included."""

    pattern: Pattern
    demanded: bool = True
    """False when it only helps: a backend that cannot apply it may then go without."""
