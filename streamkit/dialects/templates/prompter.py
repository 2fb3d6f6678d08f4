"""Writes the prompt for a request."""

from collections.abc import Iterable

from streamkit.core.dialect import CallDialect, ReasoningDialect
from streamkit.core.errors import RequestError
from streamkit.core.request import Prompt, Request
from streamkit.dialects.known.calls import CALLS
from streamkit.dialects.templates.control_tokens import ControlTokens, Tagger, random_tag
from streamkit.dialects.templates.conversation import (
    conform_ids,
    fit_conversation,
    match_results,
    with_instruction,
)
from streamkit.dialects.templates.jinja import ChatTemplate, TemplateFailure
from streamkit.dialects.templates.probing import learn_habits
from streamkit.dialects.templates.prose import DroppedProse
from streamkit.dialects.templates.tool_text import (
    FALLBACK_SPELLING,
    calls_as_text,
    describe_tools,
    results_as_text,
)
from streamkit.dialects.templates.variables import template_variables


class Prompter:
    """A chat template, together with what probing has shown of its habits."""

    def __init__(self, template: ChatTemplate, control_tokens: Iterable[str] = ()) -> None:
        self.template = template
        self.habits = learn_habits(template)
        self._control_tokens = ControlTokens(control_tokens, template.source)

    def write(self, request: Request, spelling: CallDialect | None = None, *, bare: bool = False) -> Prompt:
        """`spelling` is how the model writes calls; `bare` asks for a forced call as plain JSON instead."""
        spelling, tagger = spelling or FALLBACK_SPELLING, Tagger(self._control_tokens)
        request = self._with_history(tagger.tag(request), spelling)
        return tagger.untag(self._with_tools(request, spelling, bare))

    def _with_tools(self, request: Request, spelling: CallDialect, bare: bool) -> str:
        if not request.tools:
            return self._render(request, spelling)
        if self._teaches(spelling) and not bare:
            try:
                return self._render(request, spelling)
            except TemplateFailure:
                pass  # Templates that walk through schemas break on many a valid one.
        description = describe_tools(request.tools, request.tool_choice, None if bare else spelling)
        messages = with_instruction(request.messages, description)
        return self._render(request.replace(messages=messages, tools=()), spelling)

    def _teaches(self, spelling: CallDialect) -> bool:
        """Whether the model can call tools with no more than what the template says of them."""
        foreign = spelling == FALLBACK_SPELLING and spelling.opener.split()[0] not in self.template.source
        return self.habits.lists_tools and not foreign

    def _with_history(self, request: Request, spelling: CallDialect) -> Request:
        messages = conform_ids(match_results(request.messages), spelling)
        if self.habits.short_ids:
            messages = conform_ids(messages, CALLS["mistral"])
        if not self.habits.renders_calls:
            messages = calls_as_text(messages, spelling)
        messages = results_as_text(messages, only_strays=self.habits.renders_results)
        return request.replace(messages=tuple(messages))

    def _render(self, request: Request, spelling: CallDialect) -> str:
        text = (self._continued if request.continue_final_message else self._text)(request, spelling)
        bos = self.template.bos_token
        while bos and text.startswith(bos * 2):
            text = text.removeprefix(bos)
        return text

    def _text(self, request: Request, spelling: CallDialect) -> str:
        messages = fit_conversation(request.messages, self.habits)
        prose = DroppedProse(spelling) if self.habits.prose == "dropped" else None
        fitted = request.replace(messages=tuple(prose.take(messages) if prose else messages))
        text = self.template.render(template_variables(fitted, self.habits))
        return prose.put_back(text) if prose else text

    def _continued(self, request: Request, spelling: CallDialect) -> str:
        """Mark the end of the last message, and cut the prompt there."""
        *earlier, last = request.messages
        end = random_tag()
        marked = last.replace(content=last.text + end)
        text, found, _ = self._text(request.replace(messages=(*earlier, marked)), spelling).partition(end)
        if not found:
            message = "continue_final_message: the chat template leaves the last message out"
            raise RequestError(message, param="continue_final_message")
        return text


def leaves_reasoning_open(prompt: Prompt, frame: ReasoningDialect | None) -> bool:
    return bool(frame and frame.open.strip() and prompt.text.rstrip().endswith(frame.open.strip()))


def at_answer(prompt: Prompt, frame: ReasoningDialect) -> Prompt:
    """Extend a prompt so that the model's next token belongs to its answer."""
    closing = frame.close + frame.restart if leaves_reasoning_open(prompt, frame) else ""
    opening = "" if prompt.text.endswith(frame.content_open) else frame.content_open
    return prompt.replace(text=prompt.text + closing + opening)
