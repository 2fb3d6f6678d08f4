"""Gives a conversation the form that its model's backend takes, and says how the output will be spelt."""

from streamkit.core.errors import RequestError
from streamkit.core.request import Request
from streamkit.dialects.templates.conversation import match_results, with_instruction
from streamkit.dialects.templates.prompter import at_answer, leaves_reasoning_open
from streamkit.dialects.templates.tool_text import calls_as_text, describe_tools, results_as_text
from streamkit.models.model import Model
from streamkit.models.reading import UNINTELLIGIBLE


def prepare(request: Request, model: Model) -> Request:
    try:
        return (
            _as_prompt(request, model) if model.backend.profile.takes_prompt else _as_messages(request, model)
        )
    except RecursionError:
        raise RequestError("tools, arguments or chat_template_kwargs are nested too deeply") from None


def _as_prompt(request: Request, model: Model) -> Request:
    if model.prompter is None:
        raise RequestError(f"{model.name!r} has no chat template: set its chat_template", param="model")
    forced, tools = request.tool_choice.forced, request.callable_tools
    if model.calls_unintelligible and tools and not forced:
        raise RequestError(f"{model.name!r}: {UNINTELLIGIBLE}, or force a call", param="tool_choice")

    enforces, dialect = model.backend.profile.enforces_patterns, model.dialect
    if forced and not enforces:
        dialect = dialect.replace(calls=None)
    if tools and enforces and dialect.calls:
        tools = request.tools  # The constraint does the choosing, and the prompt's prefix stays cached.
    bare = forced and dialect.calls is None
    prompt = model.prompter.write(request.replace(tools=tools), model.dialect.calls, bare=bare)

    # Such a backend constrains from the first token, which leaves no room for reasoning.
    constrained_at_once = (forced or request.output is not None) and not enforces
    if dialect.reasoning and constrained_at_once and not request.continue_final_message:
        prompt = at_answer(prompt, dialect.reasoning)
    reasoning_open = leaves_reasoning_open(prompt, dialect.reasoning)
    return request.replace(prompt=prompt, dialect=dialect, reasoning_open=reasoning_open)


def _as_messages(request: Request, model: Model) -> Request:
    """The backend renders them. If streamkit is to parse the calls, it writes the tools too."""
    if spelling := model.dialect.calls:
        messages = results_as_text(calls_as_text(match_results(request.messages), spelling))
        if tools := request.callable_tools:
            messages = with_instruction(messages, describe_tools(tools, request.tool_choice, spelling))
        request = request.replace(messages=tuple(messages))
    return request.replace(dialect=model.dialect, reasoning_open=_upstream_opens_reasoning(request, model))


def _upstream_opens_reasoning(request: Request, model: Model) -> bool:
    frame = model.dialect.reasoning
    if frame is None or request.continue_final_message:
        return False
    if model.prompter is not None:
        short = request.replace(messages=Request.user("?").messages, tools=())
        return leaves_reasoning_open(model.prompter.write(short), frame)
    switches = [request.template_kwargs.get(name) for name in ("enable_thinking", "thinking")]
    return frame.starts_open and False not in (
        request.thinking,
        request.reasoning_effort != "none",
        *switches,
    )
