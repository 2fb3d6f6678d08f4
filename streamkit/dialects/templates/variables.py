"""A request as the variables that a template reads, in the shapes that it expects."""

import json

from streamkit.core.request import Call, Message, Request, Tool
from streamkit.core.value import JsonObject
from streamkit.dialects.templates.habits import Habits

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def template_variables(request: Request, habits: Habits) -> JsonObject:
    tools = [_function(tool_definition(tool), habits.flat_tools) for tool in request.tools]
    return {
        "documents": None,
        **dict.fromkeys(habits.blank_variables, ""),
        **_thinking_variables(request, habits),
        **request.template_kwargs,
        "messages": [_message(message, habits) for message in request.messages],
        "tools": tools if tools or habits.needs_tool_list else None,
        "add_generation_prompt": not request.continue_final_message,
    }


def tool_definition(tool: Tool) -> JsonObject:
    parameters = tool.parameters or {"type": "object"}
    if "properties" not in parameters:
        parameters = {**parameters, "properties": {}}
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def arguments_of(call: Call) -> JsonObject:
    """One malformed call must not fail every later turn, so its text is kept under a key."""
    try:
        arguments = json.loads(call.arguments.strip() or "{}", strict=False)
        json.dumps(arguments, ensure_ascii=False).encode()  # No prompt can hold half a surrogate pair.
    except (ValueError, RecursionError):
        arguments = None
    return arguments if isinstance(arguments, dict) else {"arguments": call.arguments}


def _thinking_variables(request: Request, habits: Habits) -> JsonObject:
    variables: JsonObject = {}
    thinking, effort = request.thinking, request.reasoning_effort
    if effort is not None:
        variables[habits.effort_variable] = _nearest(effort, habits.efforts)
        thinking = effort != "none" if thinking is None else thinking
    if request.reasoning_budget is not None:
        variables["thinking_budget"] = request.reasoning_budget
    if thinking is not None:
        variables |= {
            "enable_thinking": thinking,
            **(habits.thinking_on if thinking else habits.thinking_off),
        }
    return variables


def _nearest(effort: str, accepted: tuple[str, ...]) -> str:
    """Of two levels equally near, the higher."""
    if effort not in EFFORTS or not accepted:
        return effort
    return min(reversed(accepted), key=lambda level: abs(EFFORTS.index(level) - EFFORTS.index(effort)))


def _message(message: Message, habits: Habits) -> JsonObject:
    text, reasoning = message.text, message.reasoning
    if message.calls and text and habits.prose == "as_reasoning":
        text, reasoning = "", f"{reasoning}\n\n{text}".lstrip()
    entry: JsonObject = {"role": message.role, "content": text}
    if habits.content_as_parts:
        entry["content"] = [{"type": "text", "text": text}]
    if habits.reasoning_field == "block" and message.role == "assistant":
        blocks = [("thoughts", reasoning), ("response", text)]
        entry["content"] = {"blocks": [{"type": kind, "text": body} for kind, body in blocks if body]}
    elif reasoning and habits.reasoning_field == "part":
        entry["content"] = [{"type": "thinking", "thinking": reasoning}, {"type": "text", "text": text}]
    elif reasoning:
        entry[habits.reasoning_field] = reasoning
    if message.calls:
        entry["tool_calls"] = [_call(call, habits) for call in message.calls]
        if habits.null_content:
            entry["content"] = None
    if message.call_id is not None:
        entry["tool_call_id"] = message.call_id
    if message.name:
        entry["name"] = message.name
    return entry


def _call(call: Call, habits: Habits) -> JsonObject:
    arguments = (call.arguments or "{}") if habits.arguments_as_text else arguments_of(call)
    return {"id": call.id, **_function({"name": call.name, "arguments": arguments}, habits.flat_calls)}


def _function(fields: JsonObject, flat: bool) -> JsonObject:
    return fields if flat else {"type": "function", "function": fields}
