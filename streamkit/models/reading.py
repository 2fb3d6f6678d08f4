"""Reads a model's chat template and dialect, from its settings and from what its backend knows."""

from streamkit.backends.settings import ModelSettings
from streamkit.core.backend import Profile
from streamkit.core.dialect import Dialect
from streamkit.dialects import table
from streamkit.dialects.detection.detect import detect
from streamkit.dialects.templates.jinja import ChatTemplate
from streamkit.dialects.templates.prompter import Prompter

UNINTELLIGIBLE = (
    "the tool calls of its chat template cannot be understood; "
    "set tool_parser to a dialect's name or to a table that declares one"
)


def read_prompter(settings: ModelSettings, profile: Profile) -> Prompter | None:
    source, bos, eos = profile.chat_template, profile.bos_token, profile.eos_token
    if named := settings.read_template():
        source, its_bos, its_eos = named
        bos, eos = bos or its_bos, eos or its_eos
    if source is None or not profile.generates:
        return None
    bos = bos if settings.bos_token is None else settings.bos_token
    eos = eos if settings.eos_token is None else settings.eos_token
    return Prompter(ChatTemplate(source, bos, eos), profile.control_tokens)


def choose_dialect(settings: ModelSettings, prompter: Prompter | None) -> Dialect:
    """What the settings name, and for "auto" what the template shows."""
    calls, reasoning = settings.tool_parser, settings.reasoning_parser
    wanted = prompter and "auto" in (calls, reasoning)
    found = detect(prompter.template, prompter.habits) if prompter and wanted else Dialect()
    return table.dialect(
        found.calls if calls == "auto" else calls, found.reasoning if reasoning == "auto" else reasoning
    )
