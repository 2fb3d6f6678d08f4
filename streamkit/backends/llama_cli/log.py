"""Reads a program's log, where the model cannot write."""

import re

from streamkit.core.errors import ContextLengthError, RequestError
from streamkit.core.events import Event, Usage

# What precedes these has changed often: `llama_print_timings:`, `llama_perf_context_print:`,
# `common_perf_print:` after a timestamp, and in the chat program nothing.
_PROMPT = re.compile(r"prompt eval time\s*=\s*[\d.,]+ ms /\s*(\d+) tokens")
_EVAL = re.compile(r"(?<!prompt )eval time\s*=\s*(\d+(?:[.,]\d+)?) ms /\s*(\d+) (runs|tokens)")
_TOO_LONG = re.compile(
    r"(?:prompt is too long|request) \((\d+) tokens(?:, max |\) exceeds the available context size \()(\d+)"
)
_BAD_CONSTRAINT = re.compile(
    r"error parsing grammar.*|failed to parse grammar|JSON schema conversion failed.*\n?.*"
    r"|error while handling argument \"--json-schema-file\".*"
)
_FAILURE = re.compile(r"send_error: .*|failed to eval")


class Timings(Event, frozen=True):
    """The program's own figures. The first token comes with the prompt, so it may not be counted here."""

    eval_tokens: int
    eval_ms: float

    @property
    def tokens_per_sec(self) -> float:
        return 1000 * self.eval_tokens / self.eval_ms if self.eval_ms else 0.0


def read_footer(log: str) -> tuple[Timings, Usage] | None:
    if not (found := _EVAL.findall(log)):
        return None
    milliseconds, count, unit = found[-1]
    timings = Timings(int(count), float(milliseconds.replace(",", ".")))
    # With no run at all, the footer still says one, of no length.
    written = timings.eval_tokens + (unit == "runs" and timings.eval_ms > 0)
    return timings, Usage(int([0, *_PROMPT.findall(log)][-1]), written)


def refusal(log: str) -> RequestError | None:
    """A fault of the request. After a bad grammar the programs go on without one, and exit with 0."""
    if match := _TOO_LONG.search(log):
        return ContextLengthError(int(match[1]), int(match[2]))
    if match := _BAD_CONSTRAINT.search(log):
        return RequestError(
            f"llama.cpp cannot enforce this: {match[0][:300].strip()}", param="response_format"
        )
    return None


def failure(log: str) -> str | None:
    return match[0] if (match := _FAILURE.search(log)) else None
