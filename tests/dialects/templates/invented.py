"""Chat templates of models that do not exist."""

from streamkit import Profile
from streamkit.models.opening import make_model
from streamkit.testing import ScriptedBackend

LIST_TOOLS = "{% if tools %}<|turn|>tools\n{{ tools | tojson }}<|over|>{% endif %}"


def each_call(call, separator="", open="", close=""):
    """In `call`, NAME and ARGS stand for the name and the JSON arguments."""
    call = call.replace("NAME", "{{ c.function.name }}").replace(
        "ARGS", "{{ c.function.arguments | tojson }}"
    )
    loop = f"{{% for c in m.tool_calls %}}{call}{{{{ '' if loop.last else {separator!r} }}}}{{% endfor %}}"
    return f"{{% if m.tool_calls %}}{{{{ {open!r} }}}}{loop}{{{{ {close!r} }}}}{{% endif %}}"


def each_argument(argument, separator=""):
    """In `argument`, `k` and `v` are the key and the value, and TEXT is the value as a tag holds it."""
    argument = argument.replace("TEXT", "{{ v if v is string else v | tojson }}")
    separate = f"{{{{ '' if loop.last else {separator!r} }}}}"
    return f"{{% for k, v in c.function.arguments.items() %}}{argument}{separate}{{% endfor %}}"


CALLS = each_call('<call>{"name": "NAME", "arguments": ARGS}</call>')


def template(
    assistant="{{ m.content }}" + CALLS,
    *,
    start=LIST_TOOLS,
    each="",
    other="{{ m.content }}",
    end="<|over|>",
    cue="",
):
    """`assistant` and `other` write the body of a message `m`; `cue` ends the prompt."""
    return (
        f"{start}{{% for m in messages %}}{each}<|turn|>{{{{ m.role }}}}\n"
        f"{{% if m.role == 'assistant' %}}{assistant}{end}"
        f"{{% else %}}{other}<|over|>{{% endif %}}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}<|turn|>assistant\n{cue}{{% endif %}}"
    )


def model_with(source, *, enforces_patterns=True, control_tokens=(), **options):
    profile = Profile(
        takes_prompt=True,
        chat_template=source,
        bos_token="<s>",
        eos_token="<|over|>",
        control_tokens=control_tokens,
        enforces_patterns=enforces_patterns,
    )
    return make_model(ScriptedBackend("", profile=profile), "m", **options)
