"""The body of a Completions request, and what it means."""

from typing import Any

import msgspec

from streamkit.core.errors import RequestError
from streamkit.core.prompt_list import PromptList
from streamkit.core.request import Prompt
from streamkit.protocols.openai import GenerationBody

DEFAULT_MAX_TOKENS = 16
MAX_COMPLETIONS = 2048


class CompletionsBody(GenerationBody):
    prompt: Any
    echo: bool = False
    logprobs: int | None = None
    suffix: str = ""
    best_of: int | None = None

    def neutral(self) -> PromptList:
        if self.suffix:
            advice = "to fill in the middle, write the model's own markers in the prompt"
            raise RequestError(f"suffix is not supported: {advice}", param="suffix")
        if self.best_of not in (None, 1, self.n):
            raise RequestError("best_of is not supported: ask for n choices with logprobs", param="best_of")
        request = self.request("completions", logprobs=self.logprobs)
        return PromptList(
            prompts=_prompts(self.prompt, self.n), echo=self.echo, **msgspec.structs.asdict(request)
        )


def _prompts(given: Any, n: int) -> tuple[Prompt, ...]:
    """pydantic would describe every wrong item in each of four readings, and there may be millions."""
    several = isinstance(given, list) and given and type(given[0]) is not int
    if several and len(given) * max(n, 1) > MAX_COMPLETIONS:
        raise RequestError(f"the number of prompts times n must be at most {MAX_COMPLETIONS}", param="prompt")
    return tuple(map(_prompt, given if several else [given]))


def _prompt(given: Any) -> Prompt:
    if isinstance(given, str):
        return Prompt(given)
    if (
        isinstance(given, list)
        and given
        and all(type(token) is int and 0 <= token < 2**31 for token in given)
    ):
        return Prompt(token_ids=tuple(given))
    raise RequestError("prompt must be a string, a list of token ids, or a list of either", param="prompt")
