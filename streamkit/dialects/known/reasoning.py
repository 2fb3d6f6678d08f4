"""How each family of models frames its reasoning and its answer."""

from streamkit.core.dialect import ReasoningDialect


def _tags(name: str, *tags: str) -> ReasoningDialect:
    first, *others = (ReasoningDialect(name, f"<{tag}>", f"</{tag}>") for tag in tags)
    return first.replace(variants=tuple(others))


_THINK = _tags("think", "think")
_RESPONSE = ReasoningDialect(content_open="<response>", content_close="</response>")

_ALL = (
    _THINK,
    _THINK.replace(name="think_open", starts_open=True),
    _THINK.replace(name="think_response", variants=(_RESPONSE,)),
    _THINK.replace(
        name="hunyuan_a13b", variants=(ReasoningDialect(content_open="<answer>", content_close="</answer>"),)
    ),
    ReasoningDialect("mistral", "[THINK]", "[/THINK]"),
    ReasoningDialect(
        "granite",
        "Here is my thought process:",
        "Here is my response:",
        variants=(ReasoningDialect(open="Here's my thought process:", close="Here's my response:"),),
    ),
    ReasoningDialect("gemma4", "<|channel>thought\n", "<channel|>"),
    _tags("seed_oss", "seed:think"),
    _tags("ernie55", "ernie:think"),
    ReasoningDialect("plamo3", "<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>"),
    ReasoningDialect("ergo", "<ctrl1>", "<ctrl2>", starts_open=True),
    _tags("hy_v3", "think:opensource", "think"),
    _tags("k2_horizon", "ifm|think", "ifm|think_fast", "ifm|think_faster").replace(starts_open=True),
    ReasoningDialect("kimi", "◁think▷", "◁/think▷"),
    _tags("minimax_m3", "mm:think"),
    ReasoningDialect("apertus", "<|inner_prefix|>", "<|inner_suffix|>", closed_by_calls=True),
    ReasoningDialect(
        "kimi_k3",
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|>",
        starts_open=True,
        content_open="<|open|>response<|sep|>",
        content_close="<|close|>response<|sep|>",
        end="<|close|>message<|sep|>",
    ),
    ReasoningDialect(
        "cohere",
        "<|START_THINKING|>",
        "<|END_THINKING|>",
        content_open="<|START_RESPONSE|>",
        content_close="<|END_RESPONSE|>",
        variants=(ReasoningDialect(content_open="<|START_TEXT|>", content_close="<|END_TEXT|>"),),
    ),
    ReasoningDialect("functionary_v32", content_open="all\n", restart=">>>"),
    ReasoningDialect(
        "harmony",
        "<|channel|>analysis<|message|>",
        "<|end|>",
        content_open="<|channel|>final<|message|>",
        restart="<|start|>assistant",
        variants=(
            ReasoningDialect(content_open="<|channel|>commentary<|message|>", content_close="<|end|>"),
            ReasoningDialect(end="<|return|>"),
            ReasoningDialect(end="<|call|>"),
        ),
    ),
    ReasoningDialect(
        "muse",
        " to=self<|message|>",
        "<|eom|>",
        content_open=" to=user<|message|>",
        restart="<|start|>assistant",
        variants=(ReasoningDialect(end="<|eot|>"),),
    ),
    ReasoningDialect(
        "inkling",
        "<|content_thinking|>",
        "<|end_message|>",
        content_open="<|content_text|>",
        content_close="<|end_message|>",
        restart="<|message_model|>",
    ),
)

REASONING = {dialect.name: dialect for dialect in _ALL}
