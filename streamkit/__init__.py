"""Every stage of LLM serving as an async-iterator operator."""

from streamkit import operators
from streamkit.core.answer import Answer, Choice
from streamkit.core.backend import Backend, Profile
from streamkit.core.constraint import Choices, Grammar, Json, Regex
from streamkit.core.dialect import CallDialect, Dialect, ReasoningDialect
from streamkit.core.embeddings import EmbeddingRequest, Embeddings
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
    FinishReason,
    Logprobs,
    Reasoning,
    Start,
    Text,
    TokenLogprob,
    Usage,
)
from streamkit.core.machine import per_choice
from streamkit.core.operator import Operator, configurable, operator
from streamkit.core.request import Call, Image, Message, Prompt, Request, Sampling, Tool, ToolChoice
from streamkit.core.tracing import trace
from streamkit.dialects.parser import Parser, parse
from streamkit.models.model import Model
from streamkit.models.opening import make_model, open_model
from streamkit.operators.extract import Parsed, Partial
from streamkit.operators.report import Report
from streamkit.operators.run_tools import ToolResult, tool_from

__all__ = [
    "Answer",
    "Backend",
    "BackendError",
    "Call",
    "CallArguments",
    "CallDialect",
    "CallEnd",
    "CallStart",
    "Choice",
    "Choices",
    "ConfigError",
    "ContextLengthError",
    "Dialect",
    "EmbeddingRequest",
    "Embeddings",
    "Event",
    "Finish",
    "FinishReason",
    "Grammar",
    "Image",
    "Json",
    "Logprobs",
    "Message",
    "Model",
    "Operator",
    "OverloadedError",
    "Parsed",
    "Parser",
    "Partial",
    "Profile",
    "Prompt",
    "Reasoning",
    "ReasoningDialect",
    "Regex",
    "Report",
    "Request",
    "RequestError",
    "Sampling",
    "Start",
    "StreamkitError",
    "Text",
    "TokenLogprob",
    "Tool",
    "ToolChoice",
    "ToolResult",
    "Usage",
    "configurable",
    "make_model",
    "open_model",
    "operator",
    "operators",
    "parse",
    "per_choice",
    "tool_from",
    "trace",
]
