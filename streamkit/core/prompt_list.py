"""A request to continue several prompts."""

import msgspec

from streamkit.core.request import Prompt, Request


class PromptList(Request, frozen=True, kw_only=True):
    """Each prompt gets `n` choices: choice `i` of prompt `p` is numbered `p * n + i`."""

    prompts: tuple[Prompt, ...]
    echo: bool = False
    """Whether each choice starts with its prompt."""

    def requests(self) -> list[Request]:
        """A plain request for each prompt."""
        fields = msgspec.structs.asdict(self)
        shared = Request(**{name: fields[name] for name in Request.__struct_fields__})
        if len(self.prompts) == 1:
            return [shared.replace(prompt=self.prompts[0])]
        return [shared.replace(prompt=prompt, id=f"{self.id}-p{p}") for p, prompt in enumerate(self.prompts)]
