"""How each family of models spells tool calls."""

from typing import Any

from streamkit.core.dialect import CallDialect, JsonArguments, LiteralArguments, TagArguments

CALLS: dict[str, CallDialect] = {}


def _add(name: str, spelling: CallDialect, *variants: CallDialect, **changes: Any) -> None:
    CALLS[name] = spelling.replace(name=name, variants=variants, **changes)


# One JSON object holds the name and the arguments.

_OBJECT = '{"name": "{name}", "arguments": {arguments}}'


def _blocks(tag: str) -> CallDialect:
    return CallDialect(call=f"<{tag}>\n{_OBJECT}\n</{tag}>", separator="\n")


def _array(open: str = "", close: str = "", call: str = _OBJECT) -> CallDialect:
    return CallDialect(open=open + "[", call=call, separator=", ", close="]" + close)


_LLAMA = CallDialect(call='{"name": "{name}", "parameters": {arguments}}', separator="; ")
_COHERE = '{"tool_call_id": "{index}", "tool_name": "{name}", "parameters": {arguments}}'
_COMMAND_R = '{"tool_name": "{name}", "parameters": {arguments}}'

_add("hermes", _blocks("tool_call"))
_add("longcat", _blocks("longcat_tool_call"))
_add("llama3_json", _LLAMA, _LLAMA.replace(open="<|python_tag|>"))
_add("granite", _array("<|tool_call|>"), _array("<tool_call>"))
_add("granite_20b_fc", CallDialect(call="<function_call> " + _OBJECT, separator="\n"))
_add("ergo", CallDialect(call=f"<ctrl3>{_OBJECT}<ctrl4>"))
_add("phi4_mini", _array("functools"))
_add("nemotron", _array("<TOOLCALL>", "</TOOLCALL>"))
_add(
    "xlam",
    _array(),
    _array("```json\n", "\n```"),
    _array("[TOOL_CALLS]"),
    _array("<tool_call>", "</tool_call>"),
)
_add("jamba", _array("<tool_calls>", "</tool_calls>"))
_add("minimax_m1", CallDialect(open="<tool_calls>\n", call=_OBJECT, separator="\n", close="\n</tool_calls>"))
_add("internlm", CallDialect(call=f"<|action_start|><|plugin|>\n{_LLAMA.call}<|action_end|>"))
_add("apertus", _array("<|tools_prefix|>", "<|tools_suffix|>", '{"{name}": {arguments}}'))
_add(
    "cohere",
    CallDialect(open="<|START_ACTION|>[\n    ", call=_COHERE, separator=",\n    ", close="\n]<|END_ACTION|>"),
    framing=("<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|START_TEXT|>", "<|END_TEXT|>"),
)
_add("command_r", _array("Action:\n```json\n", "```", _COMMAND_R))
_add(
    "gigachat3",
    CallDialect(call="<|function_call|>" + _OBJECT, parallel=False),
    CallDialect(call="<|message_sep|>\n\nfunction call<|role_sep|>\n" + _OBJECT),
    CallDialect(call="function call<|role_sep|>\n" + _OBJECT),
)

# The name as plain text, then JSON.


def _deepseek(call: str, separator: str = "") -> CallDialect:
    return CallDialect(
        open="<｜tool▁calls▁begin｜>",
        call=f"<｜tool▁call▁begin｜>{call}<｜tool▁call▁end｜>",
        separator=separator,
        close="<｜tool▁calls▁end｜>",
    )


def _kimi(section: str, prefix: str = "functions.") -> CallDialect:
    head = f"<|tool_call_begin|>{prefix}{{name}}:{{index}}<|tool_call_argument_begin|>"
    return CallDialect(
        open=f"<|{section}_begin|>", call=head + "{arguments}<|tool_call_end|>", close=f"<|{section}_end|>"
    )


_add(
    "mistral",
    CallDialect(call="[TOOL_CALLS]{name}[ARGS]{arguments}"),
    CallDialect(call="[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]{arguments}"),
    CallDialect(call="[TOOL_CALLS]{name}{arguments}"),
    _array("[TOOL_CALLS]"),
    ids="mistral",
)
_add("deepseek_v3", _deepseek("function<｜tool▁sep｜>{name}\n```json\n{arguments}\n```", "\n"))
_add("deepseek_v31", _deepseek("{name}<｜tool▁sep｜>{arguments}"))
_add(
    "kimi_k2",
    _kimi("tool_calls_section"),
    _kimi("tool_call_section"),
    _kimi("tool_calls_section", ""),
    ids="kimi",
)
_add(
    "plamo3",
    CallDialect(
        open="<|plamo:begin_tool_requests:plamo|>",
        call="<|plamo:begin_tool_request:plamo|><|plamo:begin_tool_name:plamo|>{name}<|plamo:end_tool_name:plamo|>"
        "<|plamo:begin_tool_arguments:plamo|><|plamo:constrain|>json<|plamo:msg|>{arguments}"
        "<|plamo:end_tool_arguments:plamo|><|plamo:end_tool_request:plamo|>",
        close="<|plamo:end_tool_requests:plamo|>",
    ),
)
_add("functionary_v31", CallDialect(call="<function={name}>{arguments}</function>"))
_add("functionary_v32", CallDialect(call="{name}\n{arguments}", separator=">>>"), framing=(">>>all\n",))

# One element per argument.


def _function(tag: str, padding: str) -> tuple[CallDialect, CallDialect]:
    """With its wrapper, and with the wrapper's opening tag forgotten."""
    call = f"<function={{name}}>\n{{arguments}}</function>\n</{tag}>"
    arguments = TagArguments(f"<parameter={{key}}>{padding}{{value}}{padding}</parameter>\n", python=True)
    bare = CallDialect(call=call, arguments=arguments, separator="\n")
    return bare.replace(call=f"<{tag}>\n{call}"), bare


def _invoke(wrapper: str, prefix: str = "", attribute: str = "") -> CallDialect:
    argument = f'<{prefix}parameter name="{{key}}"{attribute}>{{value}}</{prefix}parameter>\n'
    return CallDialect(
        open=f"<{wrapper}>\n",
        call=f'<{prefix}invoke name="{{name}}">\n{{arguments}}</{prefix}invoke>\n',
        arguments=TagArguments(argument, string_type="true", other_type="false"),
        close=f"</{wrapper}>",
    )


def _dsml(wrapper: str, prefix: str = "｜DSML｜") -> CallDialect:
    return _invoke(prefix + wrapper, prefix, ' string="{type}"')


def _glm(tag: str = "{}", gap: str = "", after_name: str = "") -> CallDialect:
    call, key, value = map(tag.format, ("tool_call", "arg_key", "arg_value"))
    return CallDialect(
        call=f"<{call}>{{name}}{after_name}{gap}{{arguments}}</{call}>",
        arguments=TagArguments(f"<{key}>{{key}}</{key}>{gap}<{value}>{{value}}</{value}>{gap}"),
        separator=gap,
    )


def _hunyuan(suffix: str, after_name: str = "") -> CallDialect:
    calls = _glm("{}" + suffix, "\n", after_name)
    return calls.replace(open=f"<tool_calls{suffix}>\n", close=f"\n</tool_calls{suffix}>")


_V32, _V4, _V41 = _dsml("function_calls"), _dsml("tool_calls"), _dsml("calls", "｜DSML｜ ")
_STEP3 = _invoke("", "steptml:")
_M3 = "]<]minimax[>["

_add("qwen3_coder", *_function("tool_call", "\n"))
_add("mimo", *_function("tool_call", ""))
_add("seed_oss", *_function("seed:tool_call", ""))
_add("zaya", *_function("zyphra_tool_call", "\n"))
_add("glm", _glm(gap="\n"))
_add("glm47", _glm())
_add("iquest_q1", _glm(), call="<iquest_tool_call>{name}{arguments}</iquest_tool_call>")
_add(
    "xing4_0",
    _glm(),
    arguments=TagArguments("<param_key>{key}</param_key><param_value>{value}</param_value>"),
)
_add("hy_v3", *(_hunyuan(suffix, f"<tool_sep{suffix}>") for suffix in (":opensource", "")))
_add("hy_v4", _hunyuan(":opensource"), _hunyuan(""))
_add("k2_horizon", _glm("ifm|{}", "\n"), open="<ifm|tool_calls>\n", close="\n</ifm|tool_calls>")
_add("minimax_m2", _invoke("minimax:tool_call"))
_add("ernie55", _invoke("ernie:tool_call"))
_add("dots", _invoke("dots_function_call"))
_add("deepseek_dsml", _V32, _V4, _V41)
_add("deepseek_v4", _V4, _V32, _V41)
_add("deepseek_v41", _V41, _V4, _V32)
_add("gigachat35", _dsml("tool_calls", "｜GCML｜"))
_add(
    "step3",
    _STEP3,
    open="<｜tool_calls_begin｜>",
    call=f"<｜tool_call_begin｜>function<｜tool_sep｜>{_STEP3.call}<｜tool_call_end｜>",
    close="<｜tool_calls_end｜>",
)
_add(
    "minicpm5",
    CallDialect(
        call='<function name="{name}">{arguments}</function>',
        arguments=TagArguments('<param name="{key}">{value}</param>', verbatim=("<![CDATA[", "]]>")),
        separator="\n",
    ),
)
_add(
    "kimi_k3",
    CallDialect(
        open="<|open|>tools<|sep|>",
        call='<|open|>call tool="{name}" index="{index}"<|sep|>{arguments}<|close|>call<|sep|>',
        arguments=TagArguments(
            '<|open|>argument key="{key}" type="{type}"<|sep|>{value}<|close|>argument<|sep|>'
        ),
        close="<|close|>tools<|sep|>",
        first_index=1,
        framing=("<|open|>response<|sep|>", "<|close|>response<|sep|>", "<|close|>message<|sep|>"),
    ),
)
_add(
    "minimax_m3",
    CallDialect(
        open=f"{_M3}<tool_call>\n",
        call=f'{_M3}<invoke name="{{name}}">{{arguments}}{_M3}</invoke>\n',
        arguments=TagArguments(f"{_M3}<{{key}}>{{value}}{_M3}</{{key}}>", item="item"),
        close=f"{_M3}</tool_call>",
    ),
)

# Literals.


def _python(open: str, close: str, separator: str = ", ", quote: str = '"') -> CallDialect:
    arguments = LiteralArguments(quote=quote)
    return CallDialect(
        open=open, call="{name}({arguments})", arguments=arguments, separator=separator, close=close
    )


def _gemma(open: str, close: str, quote: str) -> CallDialect:
    arguments = LiteralArguments(assign=":", separator=",", quote=quote, python=False)
    return CallDialect(call=open + "call:{name}{{arguments}}" + close, arguments=arguments)


_add("pythonic", _python("[", "]"), _python("<|python_start|>[", "]<|python_end|>"))
_add("lfm2", _python("<|tool_call_start|>[", "]<|tool_call_end|>", quote="'"))
_add("olmo3", _python("<function_calls>", "</function_calls>", "\n"))
_add("gemma4", _gemma("<|tool_call>", "<tool_call|>", '<|"|>'))
_add("functiongemma", _gemma("<start_function_call>", "<end_function_call>", "<escape>"))

# Channels: each call is a message, framed by the reasoning dialect of the same name.

_HARMONY = [
    CallDialect(
        call=header.format(channel=f"<|channel|>{channel}", to=" to=functions.{name}", type=content_type)
        + "<|message|>{arguments}",
        separator="<|call|><|start|>assistant",
        parallel=False,
    )
    for channel in ("commentary", "analysis", "final")
    for header in ("{channel}{to}{type}", "{to}{channel}{type}", "{channel}{to}{channel}{type}")
    for content_type in (" <|constrain|>json", " <|constrain|> json", " json", " code", "")
]
_MUSE = _invoke("atem:function_calls", "atem:")

_add("harmony", *_HARMONY)
_add(
    "muse",
    CallDialect(
        call=" to={name}<|message|>" + _MUSE.open + _MUSE.call + _MUSE.close,
        arguments=_MUSE.arguments,
        separator="<|eom|><|start|>assistant",
    ),
)
_add(
    "inkling",
    CallDialect(
        call='{name}<|content_invoke_tool_json|>{"name":"{name}","args":{arguments}}<|end_message|>',
        arguments=JsonArguments(compact=True),
        separator="<|message_model|>",
    ),
)
