"""The agent's turn that the benchmarks play: reasoning, prose, and a call that writes a file."""

import json
import re

THOUGHT = "The user wants a file, so I should check the path and then write it out. " * 11
PROSE = "I will write the module now and keep it short. " * 9
CODE = 'def area(w, h):\n    return w * h  # "units" < 5\n'
PARAMETERS = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "body": {"type": "string"}},
    "required": ["path", "body"],
}
TOOLS = [{"type": "function", "function": {"name": "write_file", "parameters": PARAMETERS}}]


def tokens(text):
    """Cut text about as a tokenizer would."""
    return re.findall(r" ?\w{1,8}| ?[^\w\s]|\s", text)


def write_file(body):
    call = json.dumps({"name": "write_file", "arguments": {"path": "area.py", "body": body}})
    return f"<tool_call>\n{call}\n</tool_call>"


def agent_turn():
    return tokens(f"<think>{THOUGHT}</think>{PROSE}{write_file(CODE * 8)}")
