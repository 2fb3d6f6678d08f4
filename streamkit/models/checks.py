"""What a request must satisfy, whichever protocol it came in."""

import math
from collections import Counter
from typing import NoReturn, get_args

from streamkit.core.constraint import OutputFormat
from streamkit.core.errors import RequestError
from streamkit.core.request import MAX_CHOICES, Message, Request, Role, Sampling, Tool, ToolChoice
from streamkit.models.model import Model

MAX_LOGPROBS = 20
MAX_STOPS = 64
MAX_STOP_LENGTH = 1024
MAX_TOOLS = 2048
MAX_MESSAGES = 16384

_ROLES = get_args(Role)
_SAMPLING_RANGES = {
    "temperature": (0, 2),
    "top_p": (0, 1),
    "top_k": (-1, 2**31 - 1),
    "min_p": (0, 1),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
    "repetition_penalty": (0.01, 10),
    "seed": (-(2**63), 2**64 - 1),
}
_RESERVED_VARIABLES = frozenset(
    {"messages", "tools", "chat_template", "add_generation_prompt", "continue_final_message"}
    | {"bos_token", "eos_token", "raise_exception", "strftime_now"}
)


def check_request(request: Request, model: Model) -> None:
    """Raises a `RequestError` that names the parameter at fault."""
    _check_types(request)
    _within("n", request.n, 1, MAX_CHOICES)
    if not model.backend.profile.generates:
        _refuse("model", f"{model.name!r} does not generate text")
    _within("max_tokens", request.max_tokens, 0)
    _within("logprobs", request.logprobs, 0, MAX_LOGPROBS)
    _within("reasoning_budget", request.reasoning_budget, 0)
    _check_sampling(request.sampling)
    if len(request.stop) > MAX_STOPS or any(len(stop) > MAX_STOP_LENGTH for stop in request.stop):
        _refuse("stop", f"at most {MAX_STOPS} strings are allowed, of {MAX_STOP_LENGTH} characters each")
    if reserved := _RESERVED_VARIABLES & request.template_kwargs.keys():
        _refuse("chat_template_kwargs", f"{min(reserved)!r} cannot be set here")
    _check_tools(request)
    if request.messages or request.prompt is None:
        _check_messages(request, model)


def _check_types(request: Request) -> None:
    """A request built in code has met no validation, and some slips would pass silently."""
    if not isinstance(request, Request):
        raise TypeError(f"expected a Request, such as Request.user(text), not {type(request).__name__}")
    for name, fits, wanted in (
        (
            "messages",
            all(isinstance(m, Message) and m.role in _ROLES for m in request.messages),
            "Message(role, content) values",
        ),
        ("tools", all(isinstance(tool, Tool) for tool in request.tools), "Tool values"),
        ("tool_choice", isinstance(request.tool_choice, ToolChoice), "a ToolChoice"),
        ("output", isinstance(request.output, OutputFormat | None), "a Json, Regex, Choices or Grammar"),
        ("sampling", isinstance(request.sampling, Sampling), "a Sampling"),
        ("stop", not isinstance(request.stop, str), "a tuple of strings"),
    ):
        if not fits:
            _refuse(name, f"must be {wanted}")


def _check_sampling(sampling: Sampling) -> None:
    for name, (least, most) in _SAMPLING_RANGES.items():
        _within(name, getattr(sampling, name), least, most)
    for token, bias in (sampling.logit_bias or {}).items():
        _within("logit_bias", bias, -100, 100)
        if token < 0:
            _refuse("logit_bias", f"{token} is not a token id")


def _check_tools(request: Request) -> None:
    if len(request.tools) > MAX_TOOLS:
        _refuse("tools", f"at most {MAX_TOOLS} are allowed, not {len(request.tools)}")
    for name, count in Counter(tool.name for tool in request.tools).items():
        if not name.strip():
            _refuse("tools", "every tool needs a name")
        if count > 1:
            _refuse("tools", f"more than one tool is called {name!r}")


def _check_messages(request: Request, model: Model) -> None:
    messages, profile = request.messages, model.backend.profile
    if not messages:
        _refuse("messages", "at least one message is needed")
    if len(messages) > MAX_MESSAGES:
        _refuse("messages", f"at most {MAX_MESSAGES} are allowed, not {len(messages)}")
    if not profile.sees_images and any(not isinstance(part, str) for m in messages for part in m.parts):
        _refuse("messages", f"{model.name!r} cannot see images")
    if request.continue_final_message and messages[-1].calls:
        _refuse("continue_final_message", "a message with tool calls cannot be continued")


def _within(name: str, value: float | None, least: float, most: float = math.inf) -> None:
    if value is not None and not least <= value <= most:
        bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        _refuse(name, f"must be {bounds}, not {value}")


def _refuse(name: str, reason: str) -> NoReturn:
    raise RequestError(f"{name}: {reason}", param=name)
