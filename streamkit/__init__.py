"""Every stage of LLM serving as an async-iterator operator."""

from streamkit import operators
from streamkit.core.answer import Answer, Choice
from streamkit.core.backend import Backend, Profile
from streamkit.core.constraint import Choices, Grammar, Json, Regex
from streamkit.core.errors import (
    BackendError,
    ConfigError,
    ContextLengthError,
    OverloadedError,
    RequestError,
    StreamkitError,
)
from streamkit.core.events import (
    CallArguments,
    CallEnd,
    CallStart,
    Event,
    Finish,
    Logprobs,
    Reasoning,
    Start,
    Text,
    Usage,
)
from streamkit.core.machine import per_choice
from streamkit.core.operator import Operator, configurable, operator
from streamkit.core.request import Call, Image, Message, Prompt, Request, Sampling, Tool, ToolChoice
from streamkit.models.model import Model
from streamkit.models.opening import open_model

__all__ = [
    "Answer",
    "Backend",
    "BackendError",
    "Call",
    "CallArguments",
    "CallEnd",
    "CallStart",
    "Choice",
    "Choices",
    "ConfigError",
    "ContextLengthError",
    "Event",
    "Finish",
    "Grammar",
    "Image",
    "Json",
    "Logprobs",
    "Message",
    "Model",
    "Operator",
    "OverloadedError",
    "Profile",
    "Prompt",
    "Reasoning",
    "Regex",
    "Request",
    "RequestError",
    "Sampling",
    "Start",
    "StreamkitError",
    "Text",
    "Tool",
    "ToolChoice",
    "Usage",
    "configurable",
    "open_model",
    "operator",
    "operators",
    "per_choice",
]
