"""A backend, and a model, that say what they are told to."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from streamkit.core.backend import Profile
from streamkit.core.events import Event
from streamkit.core.request import Request
from streamkit.models.model import Model
from streamkit.models.opening import make_model
from streamkit.testing.scripts import Step, Synthetic, play

Script = Step | Sequence[Step] | Synthetic | Callable[[Request], Step | Sequence[Step]]

CHAT_TEMPLATE = """\
{% if tools %}<|im_start|>system
You may call these functions:
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}Write each call as:
<tool_call>
{"name": NAME, "arguments": OBJECT}
</tool_call><|im_end|>
{% endif %}
{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>
{{ message.reasoning_content }}
</think>

{% endif %}{{ message.content or "" }}{% for call in message.tool_calls or [] %}
{{ "\\n" if message.content or not loop.first }}<tool_call>
{"name": {{ call.function.name | tojson }}, "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is false %}<think>

</think>

{% endif %}{% endif %}"""

RAW_TEXT = Profile(
    takes_prompt=True,
    chat_template=CHAT_TEMPLATE,
    eos_token="<|im_end|>",
    control_tokens=("<|im_start|>", "<|im_end|>"),
    enforces_patterns=True,
)


class ScriptedBackend:
    """Answers each request with the next script, and with the last one from then on.

    A script is a step of `synthetic`, a list of them, a `synthetic` or `recorded` stream, or a function
    from the request to steps. It is played as written, whatever the request's limits and constraint.
    The default profile is that of a raw-text model; `Profile()` is that of a chat upstream.
    """

    def __init__(self, *scripts: Script, profile: Profile = RAW_TEXT) -> None:
        self.profile = profile
        self.requests: list[Request] = []
        """Every request so far."""
        self.running = 0
        """How many streams are open."""
        self._scripts = scripts or ([],)

    async def generate(self, request: Request) -> AsyncGenerator[Event, None]:
        script: Any = self._scripts[min(len(self.requests), len(self._scripts) - 1)]
        self.requests.append(request)
        script = script(request) if callable(script) else script
        if isinstance(script, Synthetic):
            playing = play(script.steps, request, script.finish)
        else:
            playing = play(script if isinstance(script, list | tuple) else [script], request)
        self.running += 1
        try:
            async with aclosing(playing) as events:
                async for event in events:
                    yield event
        finally:
            self.running -= 1


@dataclass(frozen=True)
class ScriptedModel(Model):
    backend: ScriptedBackend


def scripted_model(
    *scripts: Script, name: str = "m", profile: Profile = RAW_TEXT, **options: Any
) -> ScriptedModel:
    """A model on a `ScriptedBackend`, which reasons in `<think>` tags and calls tools as Hermes does.

    Options are those of a model's table, such as `tool_parser` and `chat_template`.
    """
    return ScriptedModel(**vars(make_model(ScriptedBackend(*scripts, profile=profile), name, **options)))
