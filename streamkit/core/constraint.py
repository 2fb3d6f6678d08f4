"""What the output must look like, in terms that no vocabulary or engine owns."""

from streamkit.core.value import JsonObject, Value


class Json(Value, frozen=True, tag=True):
    """JSON that is valid by the schema. The default admits any object."""

    schema: JsonObject | None = None
    name: str = "answer"
    strict: bool = False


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
    """Exactly this text. A marker within it stands for its special token, if the model has one."""

    text: str


class FreeText(Value, frozen=True, tag=True):
    """Any text, or none, that holds none of these markers."""

    excluding: tuple[str, ...] = ()
    max_tokens: int | None = None


class Series(Value, frozen=True, tag=True):
    parts: tuple["Pattern", ...]


class OneOf(Value, frozen=True, tag=True):
    options: tuple["Pattern", ...]


class Repeat(Value, frozen=True, tag=True):
    part: "Pattern"
    least: int = 0
    most: int | None = None


Pattern = OutputFormat | Fixed | FreeText | Series | OneOf | Repeat


class Constraint(Value, frozen=True):
    """The pattern of a choice's whole raw output, reasoning and markers included."""

    pattern: Pattern
    demanded: bool = True
    """False when it only helps: a backend that cannot apply it may then go without."""
