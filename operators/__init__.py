"""The stages that streamkit ships, one file each. Every name here can also be used in TOML."""

from streamkit.operators.batch_inputs import batch_inputs, join_batches
from streamkit.operators.best_of import best_of
from streamkit.operators.check_inputs import check_inputs
from streamkit.operators.check_output import check_output
from streamkit.operators.count_tokens import count_tokens
from streamkit.operators.each_prompt import each_prompt
from streamkit.operators.echo import echo
from streamkit.operators.embed import embed
from streamkit.operators.encode import encode, encode_whole
from streamkit.operators.encode_embeddings import encode_embeddings
from streamkit.operators.extract import extract
from streamkit.operators.fallback import fallback
from streamkit.operators.fan_out import fan_out
from streamkit.operators.fix_finish_reason import fix_finish_reason
from streamkit.operators.fold import fold
from streamkit.operators.generate import generate
from streamkit.operators.guard import guard
from streamkit.operators.guided_decoding import guided_decoding
from streamkit.operators.inline_images import inline_images
from streamkit.operators.parse_reasoning import parse_reasoning
from streamkit.operators.preprocess import preprocess
from streamkit.operators.prompt_as_message import prompt_as_message
from streamkit.operators.redact import redact
from streamkit.operators.report import report
from streamkit.operators.retry import retry
from streamkit.operators.run_tools import run_tools
from streamkit.operators.sentences import sentences
from streamkit.operators.shorten import shorten
from streamkit.operators.sse import json_lines, sse
from streamkit.operators.stop_at import stop_at
from streamkit.operators.tap import tap
from streamkit.operators.timeout import timeout
from streamkit.operators.tool_call_jail import tool_call_jail
from streamkit.operators.vote import vote

__all__ = [
    "batch_inputs",
    "best_of",
    "check_inputs",
    "check_output",
    "count_tokens",
    "each_prompt",
    "echo",
    "embed",
    "encode",
    "encode_embeddings",
    "encode_whole",
    "extract",
    "fallback",
    "fan_out",
    "fix_finish_reason",
    "fold",
    "generate",
    "guard",
    "guided_decoding",
    "inline_images",
    "join_batches",
    "json_lines",
    "parse_reasoning",
    "preprocess",
    "prompt_as_message",
    "redact",
    "report",
    "retry",
    "run_tools",
    "sentences",
    "shorten",
    "sse",
    "stop_at",
    "tap",
    "timeout",
    "tool_call_jail",
    "vote",
]
