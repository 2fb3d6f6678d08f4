"""`streamkit inspect`: what streamkit makes of a model's chat template."""

import textwrap
from collections.abc import Iterator
from typing import Annotated

import msgspec
import typer

from streamkit.backends.settings import ModelSettings
from streamkit.cli.terminal import printable
from streamkit.core.backend import Profile
from streamkit.core.dialect import CallDialect, Dialect, ReasoningDialect
from streamkit.core.request import Call, Request, Tool
from streamkit.dialects.templates.habits import Habits
from streamkit.dialects.templates.prompter import Prompter
from streamkit.dialects.writing import write_turn
from streamkit.models.reading import UNINTELLIGIBLE, choose_dialect, read_prompter

_PROPERTIES = {"port": {"type": "string"}, "days": {"type": "integer"}}
_TOOL = Tool("tide", "Tide times.", {"type": "object", "properties": _PROPERTIES, "required": ["port"]})
_CALL = Call("a1B2c3D4e", "tide", '{"port": "Oban", "days": 3}')


def inspect(
    model: Annotated[str, typer.Argument(help="A Jinja file, a GGUF file, a hub repo or a folder.")],
    prompt: Annotated[bool, typer.Option("--prompt", help="Also show a prompt with one tool.")] = False,
    bos_token: Annotated[str | None, typer.Option(help="For a Jinja file, which has none.")] = None,
    eos_token: Annotated[str | None, typer.Option(help="Likewise.")] = None,
) -> None:
    """Show how a model spells its reasoning and calls.

    That is read from its chat template: no weights are loaded.
    """
    settings = ModelSettings(name=model, chat_template=model, bos_token=bos_token, eos_token=eos_token)
    prompter = read_prompter(settings, Profile())
    assert prompter is not None
    for title, body in _report(prompter, choose_dialect(settings, prompter), prompt).items():
        print(printable(f"{title}:\n{textwrap.indent(body, '    ')}" if "\n" in body else f"{title}: {body}"))


def _report(prompter: Prompter, dialect: Dialect, with_prompt: bool) -> dict[str, str]:
    report = {
        "Tool calls": _description(dialect.calls) if dialect.calls else f"unknown: {UNINTELLIGIBLE}",
        "Reasoning": _description(dialect.reasoning) if dialect.reasoning else "none",
        "Thinking switch": ", ".join(prompter.habits.thinking_off) or "none",
        "Adjustments": "\n".join(_adjustments(prompter.habits)) or "none",
    }
    if dialect.calls:
        report["Sample call"] = write_turn(dialect, reasoning="I need the tides.", calls=[_CALL])
    if with_prompt:
        report["Prompt"] = prompter.write(
            Request.user("When is high tide?", tools=(_TOOL,)), dialect.calls
        ).text
    return report


def _description(half: CallDialect | ReasoningDialect) -> str:
    """Its name, then its canonical spelling as the TOML that would declare it."""
    return "\n".join([half.name, *_toml(half.replace(name="custom", variants=()))])


def _toml(description: msgspec.Struct, prefix: str = "") -> Iterator[str]:
    for field in msgspec.structs.fields(description):
        value = getattr(description, field.name)
        if value == field.default:
            continue
        if isinstance(value, msgspec.Struct):
            yield f'{field.name}.kind = "{value.__struct_config__.tag}"'
            yield from _toml(value, f"{field.name}.")
        else:
            yield f"{prefix}{field.name} = {msgspec.json.encode(value).decode()}"


def _adjustments(habits: Habits) -> list[str]:
    made = {
        "tools are described in the system prompt": not habits.lists_tools,
        "earlier calls are written as text": not habits.renders_calls,
        "results are given as user messages": not habits.renders_results,
        "each earlier call gets a turn of its own": not habits.parallel_calls,
        "earlier arguments are passed as JSON text": habits.arguments_as_text,
        "call ids become nine letters or digits": habits.short_ids,
        "the system prompt joins the first user message": not habits.system,
        "late system messages become user messages": not (habits.system and habits.late_system),
        "turns are made to alternate": habits.alternates,
    }
    return [adjustment for adjustment, needed in made.items() if needed]
