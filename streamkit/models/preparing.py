"""Gives a conversation the form that its model's backend takes, and says how the output will be spelt."""

from streamkit.core.errors import RequestError
from streamkit.core.json_parts import check_parts
from streamkit.core.request import Request, ToolChoice
from streamkit.dialects.templates.conversation import match_results, with_instruction
from streamkit.dialects.templates.prompter import at_answer, leaves_reasoning_open
from streamkit.dialects.templates.tool_text import calls_as_text, describe_tools, results_as_text
from streamkit.models.model import Model
from streamkit.models.reading import UNINTELLIGIBLE


def prepare(request: Request, model: Model) -> Request:
    if model.backend.profile.takes_prompt or model.dialect.calls:  # Only then are they decoded here.
        arguments = [call.arguments for message in request.messages for call in message.calls]
        check_parts(arguments, "the arguments of past calls", param="messages")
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
    offer = request.replace(tools=tools)
    if tools and enforces and dialect.calls:
        # The constraint does the choosing, so the prompt need not change and its prefix stays cached.
        offer = request.replace(tool_choice=ToolChoice())
    prompt = model.prompter.write(offer, model.dialect.calls, bare=forced and dialect.calls is None)

    # Such a backend constrains from the first token, which leaves no room for reasoning.
    constrained_at_once = (forced or request.output is not None) and not enforces
    if dialect.reasoning and constrained_at_once and not request.continue_final_message:
        prompt = at_answer(prompt, dialect.reasoning)
    reasoning_open = leaves_reasoning_open(prompt, dialect.reasoning) or _continues_reasoning(request, model)
    return request.replace(prompt=prompt, dialect=dialect, reasoning_open=reasoning_open)


def _as_messages(request: Request, model: Model) -> Request:
    """The backend renders them. If streamkit is to parse the calls, it writes the tools too."""
    if spelling := model.dialect.calls:
        messages = results_as_text(calls_as_text(match_results(request.messages), spelling))
        if tools := request.callable_tools:
            messages = with_instruction(messages, describe_tools(tools, request.tool_choice, spelling))
        request = request.replace(messages=tuple(messages))
    return request.replace(dialect=model.dialect, reasoning_open=_upstream_opens_reasoning(request, model))


def _continues_reasoning(request: Request, model: Model) -> bool:
    """Whether the client has begun a block for the model to go on with."""
    frame = model.dialect.reasoning
    if not (request.continue_final_message and frame and frame.open):
        return False
    begun = request.messages[-1].text.lstrip()
    return begun.startswith(frame.open.strip()) and frame.close not in begun


def _upstream_opens_reasoning(request: Request, model: Model) -> bool:
    frame = model.dialect.reasoning
    if frame is None or request.continue_final_message:
        return _continues_reasoning(request, model)
    if model.prompter is not None:
        short = request.replace(messages=Request.user("?").messages, tools=())
        return leaves_reasoning_open(model.prompter.write(short), frame)
    switches = [request.template_kwargs.get(name) for name in ("enable_thinking", "thinking")]
    return frame.starts_open and False not in (
        request.thinking,
        request.reasoning_effort != "none",
        *switches,
    )
