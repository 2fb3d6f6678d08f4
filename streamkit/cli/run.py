"""`streamkit run`."""

import sys
from pathlib import Path
from typing import Annotated

import anyio
import typer

from streamkit.backends.settings import BackendSettings
from streamkit.cli.options import ConfigOption, ThreadsOption, one_model, run_loop
from streamkit.cli.terminal import complain, printable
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
    max_tokens: int | None = None,
    temperature: float | None = None,
    seed: int | None = None,
    config: ConfigOption = None,
    threads: ThreadsOption = None,
) -> None:
    """Stream an answer to the terminal, or chat. Reasoning goes to standard error."""
    request = Request(
        model=model,
        messages=(Message("system", system),) if system else (),
        max_tokens=max_tokens,
        sampling=Sampling(temperature=temperature, seed=seed),
    )
    settings = one_model(model, config, threads)
    load_endpoints(config)  # A typo should not have to wait for a download.
    run_loop(_run(settings, config, request, sys.stdin.read() if prompt == "-" else prompt))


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
        request = _followed_by(history, Message("user", line))
        try:
            choice = await _answer(pipeline, request)
        except RequestError as error:
            complain(error.message)
        else:
            history = _followed_by(request, Message("assistant", choice.text, choice.reasoning))


def _read_line() -> str | None:
    try:
        return input("> " if sys.stdin.isatty() else "")
    except EOFError:
        return None


def _followed_by(request: Request, message: Message) -> Request:
    return request.replace(messages=(*request.messages, message))


async def _answer(pipeline: Operator[Request, Event], request: Request) -> Choice:
    builder = AnswerBuilder()
    async with pipeline.stream(request) as events:
        async for event in events:
            builder.add(event)
            if isinstance(event, Text | Reasoning):
                file = sys.stdout if isinstance(event, Text) else sys.stderr
                print(printable(event.text) if file.isatty() else event.text, end="", file=file, flush=True)
    print(flush=True)
    choice = builder.build().choices[0]
    if choice.finish_reason != "stop":
        complain(f"the answer was cut short: {choice.finish_reason}")
    return choice
