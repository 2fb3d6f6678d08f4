"""`streamkit replay`: run a recorded stream through the stages again."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from streamkit.cli.terminal import printable
from streamkit.core.backend import Profile
from streamkit.core.errors import ConfigError
from streamkit.core.events import Event, Start
from streamkit.core.lookup import unknown
from streamkit.core.request import Request
from streamkit.dialects.table import dialect
from streamkit.models.model import Model
from streamkit.pipelines import load_endpoints
from streamkit.pipelines.files import located, read_config
from streamkit.pipelines.stage import Context, Stage, build_stages
from streamkit.recording.file import Recording, write_privately
from streamkit.recording.timeline import replay as play
from streamkit.recording.views import as_lines, as_page


def replay(
    file: Annotated[Path, typer.Argument(help="A file that `streamkit serve --record` saved.")],
    config: Annotated[Path | None, typer.Option(help="Use this file's stages and parsers.")] = None,
    endpoint: Annotated[str | None, typer.Option(help="Default: the one that served the request.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write the timeline as one page.")] = None,
) -> None:
    """Run a recorded stream through the stages again.

    It shows what each stage after `generate` receives, holds and emits. No model is opened.
    """
    recording, endpoints = Recording.load(file), load_endpoints(config)
    request = recording.request
    name = endpoint or (request.origin.protocol if request.origin.protocol in endpoints else "chat")
    if name not in endpoints:
        raise ConfigError(unknown("endpoint", name, endpoints))
    stages = _after_generate(endpoints[name].stages, request.model)
    if stages is None:
        raise ConfigError(f"the endpoint {name!r} has no generate stage")
    if config is not None:
        recording = _with_parsers_of(config, recording)
    backend = _Absent()
    model = Model(request.model, backend, recording.request.dialect)
    others = {other: Model(other, backend) for stage in stages for other in stage.model_options.values()}
    timeline = asyncio.run(
        play(recording, build_stages(stages, Context(model, endpoints[name].protocol, others)))
    )
    if html is None:
        for line in as_lines(timeline):
            typer.echo(printable(line))
        return
    try:
        write_privately(html, as_page(timeline, file.name))
    except OSError as error:
        raise ConfigError(f"{html}: {error.strerror}") from None


def _after_generate(stages: Sequence[Stage], model: str) -> list[Stage] | None:
    """Stages that prepare or wrap a request are left out: they would fetch, retry or run tools again."""
    for position, stage in enumerate(stages):
        if not stage.applies_to(model):
            continue
        if stage.name == "generate":
            return list(stages[position + 1 :])
        for branch in stage.branches:
            if (inside := _after_generate(branch.stages, model)) is not None:
                return [*inside, *stages[position + 1 :]]
    return None


def _with_parsers_of(config: Path, recording: Recording) -> Recording:
    """Parsers that the file names replace the recorded ones, so that a fix can be tried."""
    request = recording.request
    table = read_config(config).models.get(request.model, {})
    calls, reasoning = table.get("tool_parser", "auto"), table.get("reasoning_parser", "auto")
    # A forced call with no dialect was asked for as bare JSON.
    if calls == "auto" or (request.tool_choice.forced and request.dialect.calls is None):
        calls = request.dialect.calls
    with located(f"{config}: model {request.model!r}"):
        chosen = dialect(calls, request.dialect.reasoning if reasoning == "auto" else reasoning)
    request = request.replace(dialect=chosen)
    events = [
        (at, event.replace(request=request) if isinstance(event, Start) else event)
        for at, event in recording.events
    ]
    return Recording(request, tuple(events), recording.ending)


class _Absent:
    """Stands in for every model that a stage names."""

    profile = Profile()

    def generate(self, request: Request) -> AsyncGenerator[Event, None]:
        raise ConfigError("a stage asked a model, but replay opens none")
