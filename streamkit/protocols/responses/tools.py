"""Function, custom and namespaced tools, all as the functions that a model knows."""

from collections.abc import Iterable
from typing import Literal

from streamkit.core.errors import RequestError
from streamkit.core.request import Tool, ToolChoice
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Body, Items, read_body
from streamkit.protocols.responses.custom_input import INPUT

_CLIENT_TYPES = ("function", "custom")


class InputFormat(Body):
    type: Literal["text", "grammar"] = "text"
    syntax: Literal["lark", "regex"] = "lark"
    definition: str = ""


class ClientTool(Body):
    type: Literal["function", "custom"] = "function"
    name: str
    description: str = ""
    parameters: JsonObject | None = None
    strict: bool = False
    format: InputFormat | None = None

    def neutral(self, name: str) -> Tool:
        if self.type == "function":
            return Tool(name, self.description, self.parameters, self.strict)
        text, description = {"type": "string"}, self.description
        grammar = self.format if self.format and self.format.type == "grammar" else None
        if grammar and grammar.syntax == "regex":
            text["pattern"] = f"^(?:{grammar.definition})$"
        elif grammar:  # No schema can say this, so the model is only told.
            description += f"\n\nThe text of `{INPUT}` must follow this Lark grammar:\n{grammar.definition}"
        schema = {
            "type": "object",
            "properties": {INPUT: text},
            "required": [INPUT],
            "additionalProperties": False,
        }
        return Tool(name, description.lstrip(), schema, strict="pattern" in text)


class Namespace(Body):
    name: str
    description: str = ""
    tools: Items[JsonObject]


class ChosenTool(Body):
    type: str = "function"
    name: str = ""
    namespace: str = ""


class ChosenTools(ChosenTool):
    mode: Literal["auto", "required"] = "auto"
    tools: Items[ChosenTool] = []


def flat_name(namespace: str, name: str) -> str:
    """Upstreams allow only letters, digits, hyphens and underscores in a name."""
    return f"{namespace.rstrip('_')}__{name}" if namespace else name


class Toolbox:
    """A request's tools. Hosted ones are left out: nothing here runs them, and Codex always lists some."""

    def __init__(self) -> None:
        self.tools: list[Tool] = []
        self.echo: list[JsonObject] = []
        """The tools on offer, as a response lists them."""
        self._declared: dict[str, tuple[str, ClientTool]] = {}
        self._by_own_name: dict[str, str] = {}

    def add(self, tools: Iterable[JsonObject], at: str, *, only_new: bool = False) -> None:
        for position, given in enumerate(tools):
            kind, path = given.get("type", "function"), f"{at}.{position}"
            if kind in _CLIENT_TYPES:
                tool = self._add(given, path, None, only_new)
                defaults = {"parameters": None, "strict": False} if tool.type == "function" else {}
                self.echo.append({"type": kind, **defaults, **given})
            elif kind == "namespace":
                namespace = read_body(Namespace, given, path)
                for inner, member in enumerate(namespace.tools):
                    self._add(member, f"{path}.tools.{inner}", namespace, only_new)
                self.echo.append({**given, "description": namespace.description})

    def _add(self, given: JsonObject, at: str, namespace: Namespace | None, only_new: bool) -> ClientTool:
        tool = read_body(ClientTool, given, at)
        name = flat_name(namespace.name if namespace else "", tool.name)
        if not (only_new and name in self._declared):
            neutral = tool.neutral(name)
            if namespace and namespace.description and given is namespace.tools[0]:
                about = f"About the tools named {flat_name(namespace.name, '*')}: {namespace.description}"
                neutral = neutral.replace(description=f"{neutral.description}\n\n{about}".lstrip())
            self.tools.append(neutral)
            self._declared[name] = namespace.name if namespace else "", tool
            self._by_own_name.setdefault(tool.name, name)
        return tool

    def choice(self, chosen: ChosenTools) -> ToolChoice:
        if chosen.type in _CLIENT_TYPES:
            return ToolChoice.named(self._name_of(chosen))
        namespaces = {tool.name for tool in chosen.tools if tool.type == "namespace"}
        names = [self._name_of(tool) for tool in chosen.tools if tool.type in _CLIENT_TYPES]
        names += [name for name, (namespace, _) in self._declared.items() if namespace in namespaces]
        if chosen.type == "allowed_tools" and (names or chosen.mode == "auto"):
            return ToolChoice(chosen.mode, tuple(dict.fromkeys(names))) if names else ToolChoice("none")
        raise RequestError("tool_choice: only a function or custom tool can be chosen", param="tool_choice")

    def _name_of(self, tool: ChosenTool) -> str:
        """The published API has no field for the namespace here, so a tool's own name will do."""
        name = flat_name(tool.namespace, tool.name)
        return name if name in self._declared else self._by_own_name.get(name, name)

    def identify(self, name: str) -> JsonObject:
        """The fields by which the client knows what the model called."""
        namespace, tool = self._declared.get(name) or ("", None)
        kind = "custom_tool_call" if tool and tool.type == "custom" else "function_call"
        fields = {"type": kind, "name": tool.name if tool else name}
        return {**fields, "namespace": namespace} if namespace else fields
