import asyncio
from contextlib import asynccontextmanager

import pytest

from streamkit import Answer, OverloadedError, Profile, Prompt, Request, RequestError, Text, Usage
from streamkit.backends.llama_cli.backend import LlamaCli, Program
from streamkit.backends.llama_cli.log import Timings, read_footer
from streamkit.backends.llama_cli.process import ProgramError

REQUEST = Request(prompt=Prompt("Hi"), max_tokens=4)
FOOTER = """\
{0} prompt eval time =  20.00 ms /  11 tokens ( 1.82 ms per token, 550.00 tokens per second)
{0}        eval time =  50.00 ms /   3 runs   (16.67 ms per token,  60.00 tokens per second)
"""
BANNER = "Loading model...\n\n> streamkit-turn\n\n"
CHAT_END = "\n\n[ Prompt: 93.5 t/s | Generation: 1000.0 t/s ]\n\nExiting...\n"
NO_SPEED = "\n\n[ Prompt: 0.0 t/s | Generation: 0.0 t/s ]\n\nExiting...\n"


class Run:
    """A chunk is bytes, or an event to wait for."""

    def __init__(self, chunks, log="", exit_code=0):
        self._chunks, self._log, self._exit_code = iter(chunks), log, exit_code

    async def read(self):
        while isinstance(chunk := next(self._chunks, b""), asyncio.Event):
            await chunk.wait()
        return chunk

    async def wait(self):
        return self._exit_code

    def stderr(self):
        return self._log


def backend(*script, chats=False, idle_timeout=5, **options):
    @asynccontextmanager
    async def runner(_):
        yield Run(*script, **options)

    program = Program(command=["llama"], runner=runner, chats=chats, added_bos="", idle_timeout=idle_timeout)
    return LlamaCli(Profile(control_tokens=("<end>", "<call>")), program, parallel=1, queue_length=1)


async def events_of(source, request=REQUEST):
    return [event async for event in source.generate(request)]


@pytest.mark.parametrize(
    "prefix", ["llama_print_timings:", "llama_perf_context_print:", "0.01.131 I common_perf_print:"]
)
def test_footers_old_and_new(prefix):
    timings, usage = read_footer(FOOTER.format(prefix))
    assert (timings, timings.tokens_per_sec, usage) == (Timings(3, 50), 60, Usage(11, 4))


def test_one_token_takes_no_run():
    assert read_footer("eval time = 0.00 ms / 1 runs")[1].completion_tokens == 1


@pytest.mark.parametrize(
    ("printed", "log", "text", "reason"),
    [
        (" é\n\n<call>x\n<end> [end of text]\n\n\n", FOOTER, " é\n\n<call>x\n", "stop"),
        ("a [end of text]\n\n\n", "", "a", "stop"),
        ("a [end of text]\n", "", "a", "stop"),
        ("a [end of text]\n\n\n", FOOTER, "a [end of text]\n", "length"),
        ("a<call>\n\n", FOOTER, "a<call>", "length"),
        ("a\n\n\n", FOOTER, "a\n", "length"),
        (FOOTER + "\n\n", "", FOOTER, "length"),
        (BANNER + "Error: é\n<end>" + CHAT_END, "", "Error: é\n", "stop"),
        (BANNER + "Error: " + NO_SPEED + CHAT_END, "", "Error: " + NO_SPEED, "length"),
        (BANNER + "a" + CHAT_END + "b" + CHAT_END, "", "a" + CHAT_END + "b", "length"),
    ],
)
async def test_only_the_models_text_leaves_however_it_is_cut(printed, log, text, reason):
    data = printed.encode()
    for chunks in ([data], [bytes([byte]) for byte in data]):
        events = await events_of(backend(chunks, log, chats=printed.startswith(BANNER)))
        choice = Answer.of(events).choices[0]
        assert (choice.text, choice.finish_reason) == (text, reason)
        assert any(isinstance(event, Timings) for event in events) == bool(log)


async def test_text_leaves_while_the_program_runs_and_others_queue():
    gate = asyncio.Event()
    source = backend([b"a", gate, b"b"])
    events = source.generate(REQUEST)
    assert [await anext(events), await anext(events)][1] == Text("a")
    queued = asyncio.create_task(events_of(source))
    await asyncio.sleep(0)
    assert (source.running, source.waiting) == (1, 1)
    with pytest.raises(OverloadedError):
        await events_of(source)
    await events.aclose()
    gate.set()
    assert Answer.of(await queued).text == "ab"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"chunks": [b"half"], "log": "Illegal instruction", "exit_code": -4},
            "code -4: Illegal instruction",
        ),
        ({"chunks": [asyncio.Event()], "idle_timeout": 0.01}, "printed nothing"),
        ({"chunks": [(BANNER + "Error: boom" + NO_SPEED).encode()], "chats": True}, "boom"),
        ({"chunks": [b"Loading model..."], "chats": True}, "no answer"),
        (
            {
                "chunks": [(BANNER + "a" + CHAT_END).encode()],
                "log": "send_error: out of memory",
                "chats": True,
            },
            "out of memory",
        ),
    ],
)
async def test_a_failure_never_looks_like_an_answer(options, words):
    with pytest.raises(ProgramError, match=words):
        await events_of(backend(**options))


@pytest.mark.parametrize("change", [{"logprobs": 0}, {"prompt": Prompt(token_ids=(1,))}])
async def test_what_the_program_cannot_do_is_refused_by_name(change):
    with pytest.raises(RequestError) as caught:
        await events_of(backend([]), REQUEST.replace(**change))
    assert [caught.value.param] == list(change)
