"""The stages that streamkit ships, one file each. Every name here can also be used in TOML."""

from streamkit.operators.batch_inputs import batch_inputs, join_batches
from streamkit.operators.check_inputs import check_inputs
from streamkit.operators.check_output import check_output
from streamkit.operators.embed import embed
from streamkit.operators.encode import encode, encode_whole
from streamkit.operators.encode_embeddings import encode_embeddings
from streamkit.operators.fan_out import fan_out
from streamkit.operators.fix_finish_reason import fix_finish_reason
from streamkit.operators.fold import fold
from streamkit.operators.generate import generate
from streamkit.operators.guided_decoding import guided_decoding
from streamkit.operators.inline_images import inline_images
from streamkit.operators.parse_reasoning import parse_reasoning
from streamkit.operators.preprocess import preprocess
from streamkit.operators.shorten import shorten
from streamkit.operators.sse import json_lines, sse
from streamkit.operators.stop_at import stop_at
from streamkit.operators.tool_call_jail import tool_call_jail

__all__ = [
    "batch_inputs",
    "check_inputs",
    "check_output",
    "embed",
    "encode",
    "encode_embeddings",
    "encode_whole",
    "fan_out",
    "fix_finish_reason",
    "fold",
    "generate",
    "guided_decoding",
    "inline_images",
    "join_batches",
    "json_lines",
    "parse_reasoning",
    "preprocess",
    "shorten",
    "sse",
    "stop_at",
    "tool_call_jail",
]
