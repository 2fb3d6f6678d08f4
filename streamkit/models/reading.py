"""Reads a model's chat template and dialect, from its settings and from what its backend knows."""

from pathlib import Path

from streamkit.backends.settings import ModelSettings
from streamkit.core.backend import Profile
from streamkit.core.dialect import Dialect
from streamkit.core.errors import ConfigError
from streamkit.dialects import table
from streamkit.dialects.detection.detect import detect
from streamkit.dialects.templates.jinja import ChatTemplate
from streamkit.dialects.templates.prompter import Prompter

UNINTELLIGIBLE = (
    "the tool calls of its chat template cannot be understood; "
    "set tool_parser to a dialect's name or to a table that declares one"
)
_JINJA_SUFFIXES = (".jinja", ".jinja2", ".j2", ".txt", ".tmpl")


def read_prompter(settings: ModelSettings, profile: Profile) -> Prompter | None:
    source, bos, eos = profile.chat_template, profile.bos_token, profile.eos_token
    if settings.chat_template is not None:
        source, its_bos, its_eos = _read_template(settings.chat_template, settings.folder)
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


def _read_template(source: str, folder: Path) -> tuple[str, str, str]:
    path = folder / Path(source).expanduser()
    if path.suffix.lower() in _JINJA_SUFFIXES or (path.is_file() and path.suffix.lower() != ".gguf"):
        try:
            return path.read_text(encoding="utf-8-sig"), "", ""
        except (OSError, UnicodeDecodeError) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise ConfigError(f"cannot read the chat template {path}: {reason}") from None
    from streamkit.weights.templates import read_chat_template

    return read_chat_template(source, folder)
