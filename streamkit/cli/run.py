"""`streamkit run`."""

import io
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, TextIO

import anyio
import typer

from streamkit.backends.settings import BackendSettings
from streamkit.cli.options import ConfigOption, ThreadsOption, cancelled_by_ctrl_c, one_model, run_loop
from streamkit.cli.terminal import complain, printable, standard_input
from streamkit.core.answer import AnswerBuilder, Choice
from streamkit.core.errors import RequestError
from streamkit.core.events import Event, Reasoning, Text
from streamkit.core.operator import Operator
from streamkit.core.request import Message, Request, Sampling
from streamkit.models.opening import open_model
from streamkit.pipelines import load_endpoints, prebuilt


def run(
    model: Annotated[
        str, typer.Argument(help="A GGUF file, hub repo or folder; with --config, a model's name.")
    ],
    prompt: Annotated[
        str | None, typer.Argument(help="Leave it out to chat; - reads standard input.")
    ] = None,
    system: Annotated[str | None, typer.Option(help="A system message.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=0, help="The most tokens in each answer.")] = None,
    temperature: Annotated[
        float | None, typer.Option(min=0, max=2, help="0 takes the likeliest token.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Makes sampling repeatable.")] = None,
    config: ConfigOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Stream an answer to the terminal, or chat.

    Reasoning goes to standard error.
    """
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape", newline=None)
    request = Request(
        model=model,
        messages=(Message("system", _checked(system)),) if system else (),
        max_tokens=max_tokens,
        sampling=Sampling(temperature=temperature, seed=seed),
    )
    settings = one_model(model, config, threads)
    load_endpoints(config)  # A typo should not have to wait for a download.
    prompt = prompt and _checked(standard_input().read() if prompt == "-" else prompt)
    run_loop(_run(settings, config, request, prompt))


def _checked(text: str) -> str:
    """Python keeps the bytes that it could not decode, as under an ASCII locale."""
    try:
        return text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise RequestError("the text is not UTF-8") from None


async def _run(settings: BackendSettings, config: Path | None, request: Request, prompt: str | None) -> None:
    async with open_model(settings) as model:
        pipeline = prebuilt(model, config=config)
        if prompt is None:
            await _chat(pipeline, request)
        else:
            await _answer(pipeline, _followed_by(request, Message("user", prompt)))


async def _chat(pipeline: Operator[Request, Event], history: Request) -> None:
    print("Type a message. Ctrl-D ends the chat.", file=sys.stderr)
    while (line := await anyio.to_thread.run_sync(_read_line)) is not None:
        if not line.strip():
            continue
        try:
            request = _followed_by(history, Message("user", _checked(line)))
            choice = await _answer(pipeline, request)
        except RequestError as error:
            complain(error.message)
        else:
            history = _followed_by(request, Message("assistant", choice.text, choice.reasoning))


def _read_line() -> str | None:
    try:
        return input("> " if standard_input().isatty() else "")
    except EOFError:
        return None


def _followed_by(request: Request, message: Message) -> Request:
    return request.replace(messages=(*request.messages, message))


async def _answer(pipeline: Operator[Request, Event], request: Request) -> Choice:
    builder = AnswerBuilder()
    with cancelled_by_ctrl_c(), closing(_Printer()) as printer:
        async with pipeline.stream(request) as events:
            async for event in events:
                builder.add(event)
                if isinstance(event, Text | Reasoning):
                    printer.write(event.text, sys.stdout if isinstance(event, Text) else sys.stderr)
    choice = builder.build().choices[0]
    if choice.finish_reason != "stop":
        complain(f"the answer was cut short: {choice.finish_reason}")
    return choice


class _Printer:
    """Reasoning, the answer and a complaint each start on a line of their own."""

    def __init__(self) -> None:
        self._file: TextIO | None = None

    def write(self, text: str, file: TextIO) -> None:
        if file is not self._file:
            self.close()
            self._file = file
        print(printable(text) if file.isatty() else text, end="", file=file, flush=True)

    def close(self) -> None:
        if self._file is not None:
            print(file=self._file, flush=True)
