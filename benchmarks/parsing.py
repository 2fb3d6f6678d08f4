"""CPU per token for reasoning parser, jail, fixer, Chat encoding and SSE together, in every dialect.

    python benchmarks/parsing.py [--repeat N] [--only DIALECT...] [--no-peers]

The work is an agent's turn (reasoning, prose, a call that writes a file), one token per event. Where
vLLM or SGLang can be imported, the same tokens go through its reasoning and tool parsers, and each
delta is written as its server writes it. That leaves out the rest of their streaming loops, in
their favour. Every run's output is checked once; the best of the repeats counts.
"""

import argparse
import asyncio
import json
import re
import time
from functools import partial

from turn import CODE, PARAMETERS, PROSE, THOUGHT, TOOLS

from streamkit import operators as op
from streamkit.core.events import Finish, Start, Text, Usage
from streamkit.core.request import Call, Request, Tool
from streamkit.dialects import table
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.writing import write_turn

SCALES = (1, 10, 50)
SPECIAL = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
STAGES = op.parse_reasoning() | op.tool_call_jail() | op.fix_finish_reason() | op.encode("chat") | op.sse()


def dialect_of(name):
    return table.dialect(name, table.dialect(name).reasoning or "think")


def agent_turn(name, scale):
    """The tokens of about 500 times `scale`, and the arguments that they spell."""
    dialect = dialect_of(name)
    thought, prose = THOUGHT * scale, PROSE * scale
    if not (dialect.calls.marked or dialect.reasoning.restart):
        thought, prose = thought + prose, ""
    if not dialect.reasoning.close:
        prose = thought + prose
    arguments = {"path": "area.py", "body": CODE * 8 * scale}
    text = write_turn(
        dialect, prose, reasoning=thought, calls=[Call("1", "write_file", json.dumps(arguments))]
    )
    special = "|".join(SPECIAL)
    return re.findall(rf"{special}| ?\w{{1,8}}| ?(?!{special})[^\w\s]|\s", text), arguments


def streamkit_run(name):
    request = Request.user("Hi", tools=(Tool("write_file", parameters=PARAMETERS),), dialect=dialect_of(name))
    loop = asyncio.new_event_loop()

    async def source(tokens):
        yield Start(request)
        for token in tokens:
            yield Text(token)
        yield Finish()
        yield Usage()

    return lambda tokens: loop.run_until_complete(STAGES.collect(source(tokens)))


class Vocabulary(dict):
    """As much of a tokenizer as vLLM's parsers use."""

    all_special_tokens = all_special_ids = ()

    def __missing__(self, token):
        self[token] = len(self)
        return self[token]

    def __bool__(self):
        return True

    def get_vocab(self):
        return self

    def decode(self, ids, **options):
        tokens = list(self)
        return "".join(tokens[each] for each in ids)


def vllm_run(name):
    from vllm.entrypoints.openai.chat_completion import protocol
    from vllm.parser.parser_manager import ParserManager

    kind = ParserManager.get_parser(name, "qwen3", enable_auto_tools=True)
    request = protocol.ChatCompletionRequest(messages=[], tools=TOOLS, tool_choice="auto", stream=True)
    vocabulary = Vocabulary({token: number for number, token in enumerate(SPECIAL)})

    def run(tokens):
        parser, frames = kind(vocabulary, request.tools), []
        for position, token in enumerate(tokens, 1):
            delta = parser.parse_delta(
                token, [vocabulary[token]], request, [], finished=position == len(tokens)
            )
            if delta is not None:
                choice = protocol.ChatCompletionResponseStreamChoice(index=0, delta=delta)
                chunk = protocol.ChatCompletionStreamResponse(id="1", created=0, model="m", choices=[choice])
                frames.append(f"data: {chunk.model_dump_json(exclude_unset=True)}\n\n".encode())
        return frames

    return run


def sglang_run(name):
    from sglang.srt.entrypoints.openai import protocol
    from sglang.srt.entrypoints.openai.sse_utils import build_sse_content
    from sglang.srt.function_call.function_call_parser import FunctionCallParser
    from sglang.srt.parser.reasoning_parser import ReasoningParser

    tools = [protocol.Tool(**tool) for tool in TOOLS]

    def frame(**delta):
        choice = protocol.ChatCompletionResponseStreamChoice(index=0, delta=protocol.DeltaMessage(**delta))
        chunk = protocol.ChatCompletionStreamResponse(id="1", created=0, model="m", choices=[choice])
        return f"data: {chunk.model_dump_json()}\n\n".encode()

    def run(tokens):
        thinking, frames = ReasoningParser("qwen3"), []
        calling = FunctionCallParser(tools, "qwen" if name == "hermes" else name)
        for token in tokens:
            thought, rest = thinking.parse_stream_chunk(token)
            text, calls = calling.parse_stream_chunk(rest) if rest else ("", [])
            if thought:
                frames.append(build_sse_content("1", 0, "m", 0, reasoning_content=thought).encode())
            if text:
                frames.append(frame(content=text))
            for call in calls:
                function = protocol.FunctionResponse(name=call.name, arguments=call.parameters)
                frames.append(frame(tool_calls=[protocol.ToolCall(index=0, function=function)]))
        return frames

    return run


def arguments_in(frames):
    chunks = (json.loads(frame[5:]) for frame in frames if b"[DONE]" not in frame)
    deltas = (choice["delta"] for chunk in chunks for choice in chunk["choices"])
    calls = (call for delta in deltas for call in delta.get("tool_calls") or ())
    return json.loads("".join(call["function"].get("arguments") or "" for call in calls))


def microseconds(run, name, scale, repeat):
    tokens, arguments = agent_turn(name, scale)
    if arguments_in(run(tokens)) != arguments:
        raise SystemExit(f"{run.__qualname__} misread the {name} call")
    return min(cpu_time(partial(run, tokens)) for _ in range(repeat)) / len(tokens) * 1e6


def cpu_time(work):
    start = time.thread_time()
    work()
    return time.thread_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=CALLS, default=list(CALLS), metavar="DIALECT")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()

    def row(label, make, name, repeat):
        run = make(name)
        return label, [microseconds(run, name, scale, repeat) for scale in SCALES]

    def show(label, costs, base, remark):
        ratios = " ".join(f"{mine / theirs:5.2f}" for mine, theirs in zip(*base, strict=True))
        print(f"{label:22}" + "".join(f"{cost:9.2f}" for cost in costs) + f"   {remark} {ratios}", flush=True)

    print(f"{'µs per token, tokens:':22}" + "".join(f"{len(agent_turn('hermes', s)[0]):9,}" for s in SCALES))
    ours = {}
    for name in dict.fromkeys(["hermes", *options.only]):
        ours[name] = row(name, streamkit_run, name, options.repeat)[1]
        show(name, ours[name], (ours[name], ours["hermes"]), "/ hermes")
    for peer, make in {} if options.no_peers else {"vLLM": vllm_run, "SGLang": sglang_run}.items():
        for name in [name for name in ("hermes", "qwen3_coder") if name in ours]:
            try:
                label, costs = row(f"{peer} {name}", make, name, min(options.repeat, 2))
            except ImportError as error:
                print(f"{peer} is left out: {error}")
                break
            show(label, costs, (ours[name], costs), "streamkit / this")


if __name__ == "__main__":
    main()
