"""The arguments for one run. What a client wrote goes in files, where other users cannot see it."""

from pathlib import Path

import msgspec

from streamkit.backends.patterns import as_gbnf, plain_format, schema_of
from streamkit.core.constraint import Json
from streamkit.core.request import Request
from streamkit.protocols.calling.options import sampling_fields

TURN = "streamkit-turn"
"""The chat program's one message. Its echo is the last thing printed before the answer."""

_ALWAYS = (
    "--no-display-prompt",
    "--simple-io",
    "--no-escape",
    "--special",
    "--no-warmup",
    "--no-context-shift",
)
_AS_RAW_AS_CHAT_GETS = ("--single-turn", "--jinja", "--reasoning-format", "none")
_SAMPLING_FLAGS = {
    "temperature": "--temp",
    "top_p": "--top-p",
    "top_k": "--top-k",
    "min_p": "--min-p",
    "presence_penalty": "--presence-penalty",
    "frequency_penalty": "--frequency-penalty",
    "repetition_penalty": "--repeat-penalty",
}


def write_arguments(request: Request, prompt: str, folder: Path, *, chats: bool) -> list[str]:
    """`chats` is for the `llama-cli` that only chats: a template that adds nothing makes it continue text."""

    def file(name: str, content: str) -> str:
        (folder / name).write_bytes(content.encode(errors="replace"))
        return str(folder / name)

    prompt_file = file("prompt.txt", prompt + "\n")  # The programs drop one last newline.
    if chats:
        template = file("template.jinja", "{{ messages[0].content }}")
        arguments = ["--system-prompt-file", prompt_file, "--prompt", TURN, "--chat-template-file", template]
        arguments += [*_AS_RAW_AS_CHAT_GETS, "--verbosity", "3"]  # Its token counts are only in the log.
    else:
        arguments = ["-f", prompt_file, "-no-cnv"]
    arguments += [
        *_ALWAYS,
        "-n",
        str(-1 if request.max_tokens is None else min(request.max_tokens, 2**31 - 1)),
    ]
    match plain_format(request):
        case Json() as pattern:
            schema_text = msgspec.json.encode(schema_of(pattern)).decode()
            arguments += ["--json-schema-file", file("schema.json", schema_text)]
        case None:
            pass
        case pattern:
            arguments += ["--grammar-file", file("grammar.gbnf", as_gbnf(pattern))]
    return arguments + _sampling(request)


def _sampling(request: Request) -> list[str]:
    arguments: list[str] = []
    for name, value in sampling_fields(request).items():
        if name == "seed":
            arguments += ["--seed", str(value % (2**32 - 1))]  # The highest seed means a random one.
        elif name == "logit_bias":
            for token, bias in value.items():
                arguments += ["--logit-bias", f"{token}{bias:+f}"]
        else:
            arguments += [_SAMPLING_FLAGS[name], str(round(value, 9))]  # Less would not fit a float32.
    return arguments
