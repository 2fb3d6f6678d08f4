"""What each engine understands beyond OpenAI's fields."""

from collections.abc import Callable
from typing import Literal

from msgspec import field

from streamkit.backends.patterns import as_gbnf, schema_of
from streamkit.backends.special_tokens import markers
from streamkit.backends.upstream.structural_tags import structural_tag
from streamkit.core.constraint import Choices, Grammar, Json, OutputFormat, Pattern, Regex
from streamkit.core.dialect import Dialect
from streamkit.core.request import Request
from streamkit.core.value import JsonObject, Value
from streamkit.protocols.calling.errors import cannot_carry
from streamkit.protocols.calling.options import schema_fields

EngineName = Literal["generic", "openai", "vllm", "sglang", "llama-server", "dynamo"]


class Engine(Value, frozen=True, kw_only=True):
    constrain: Callable[[Pattern], JsonObject]
    """The fields that enforce a pattern."""
    owner: str | None = None
    """How it signs its list of models."""
    enforces_patterns: bool = False
    keep_special: JsonObject = field(default_factory=dict)
    """The fields that make it write special tokens as they are."""
    no_bos: JsonObject = field(default_factory=dict)
    """The fields that keep it from starting a prompt with a BOS token of its own."""
    adds_bos: bool = False
    """Whether it does so regardless, for a model whose tokenizer says so."""
    needs_limit: bool = False
    """Whether a completion's `max_tokens` must be a number."""
    preserves_listed_tokens: bool = False
    """Whether it hides the special tokens that `preserved_tokens` does not list."""
    renamed: dict[str, str] = field(default_factory=dict)
    budget_field: str | None = None
    counts_as_it_goes: bool = False
    """Whether it can put the usage so far in every chunk."""
    has_templates: bool = True
    """Whether it takes `chat_template_kwargs`."""
    chat_limit_field: str = "max_tokens"
    truncation: JsonObject = field(default_factory=dict)
    """The fields that make it cut a text that is too long to embed."""

    def keep_markers(self, dialect: Dialect) -> JsonObject:
        """The fields that let the parsers see the dialect's markers."""
        return {"preserved_tokens": markers(dialect)} if self.preserves_listed_tokens else self.keep_special

    def adapt(self, body: JsonObject, request: Request) -> JsonObject:
        """The last changes to a body of Chat or Completions."""
        if request.stop and self.counts_as_it_goes:  # A stop string hangs up before the final usage.
            body = body | {"stream_options": {"include_usage": True, "continuous_usage_stats": True}}
        return {self.renamed.get(key, key): value for key, value in body.items()}


def _standard(pattern: Pattern) -> JsonObject:
    if not isinstance(pattern, Json):
        option = f"a {type(pattern).__name__.lower()} constraint"
        raise cannot_carry("response_format", f"its upstream is not known to enforce {option}; see `engine`")
    if pattern.schema is None:
        return {"response_format": {"type": "json_object"}}
    return {"response_format": {"type": "json_schema", "json_schema": schema_fields(pattern)}}


def _tagged(pattern: Pattern) -> JsonObject:
    if isinstance(pattern, OutputFormat):
        return _standard(pattern)
    return {"response_format": structural_tag(pattern)}


def _vllm(pattern: Pattern) -> JsonObject:
    match pattern:
        case Regex(regex):
            return {"structured_outputs": {"regex": regex}}
        case Choices(options):
            return {"structured_outputs": {"choice": options}}
        case Grammar(source):
            return {"structured_outputs": {"grammar": source}}
    return _tagged(pattern)


def _sglang(pattern: Pattern) -> JsonObject:
    if isinstance(pattern, Regex):
        return {"regex": pattern.pattern}
    return {"ebnf": as_gbnf(pattern)} if isinstance(pattern, Choices | Grammar) else _tagged(pattern)


def _llama_server(pattern: Pattern) -> JsonObject:
    # Its Completions route ignores `response_format`.
    return {"json_schema": schema_of(pattern)} if isinstance(pattern, Json) else {"grammar": as_gbnf(pattern)}


def _dynamo(pattern: Pattern) -> JsonObject:
    match pattern:
        case Json():
            return {"guided_json": schema_of(pattern)}
        case Regex(regex):
            return {"guided_regex": regex}
        case Choices(options):
            return {"guided_choice": options}
        case Grammar(source):
            return {"guided_grammar": source}
    return _standard(pattern)


_KEEP_SPECIAL = {"skip_special_tokens": False}
_KEEP_UNSPACED = _KEEP_SPECIAL | {"spaces_between_special_tokens": False}
_NO_BOS = {"add_special_tokens": False}

ENGINES: dict[EngineName, Engine] = {
    "generic": Engine(constrain=_standard, keep_special=_KEEP_UNSPACED, no_bos=_NO_BOS),
    "openai": Engine(constrain=_standard, has_templates=False, chat_limit_field="max_completion_tokens"),
    "vllm": Engine(
        constrain=_vllm,
        owner="vllm",
        counts_as_it_goes=True,
        enforces_patterns=True,
        keep_special=_KEEP_UNSPACED,
        no_bos=_NO_BOS,
        budget_field="thinking_token_budget",
        truncation={"truncate_prompt_tokens": -1},
    ),
    "sglang": Engine(
        constrain=_sglang,
        owner="sglang",
        counts_as_it_goes=True,
        enforces_patterns=True,
        keep_special=_KEEP_SPECIAL,
        adds_bos=True,
        needs_limit=True,
    ),
    "llama-server": Engine(
        constrain=_llama_server,
        owner="llamacpp",
        adds_bos=True,
        preserves_listed_tokens=True,
        renamed={"repetition_penalty": "repeat_penalty"},
        budget_field="thinking_budget_tokens",
    ),
    "dynamo": Engine(
        constrain=_dynamo,
        owner="nvidia",
        counts_as_it_goes=True,
        keep_special=_KEEP_SPECIAL,
        budget_field="thinking_token_budget",
    ),
}
