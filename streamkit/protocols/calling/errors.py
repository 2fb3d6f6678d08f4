"""Makes one error of the many shapes in which upstreams report theirs."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from streamkit.core.errors import BackendError, RequestError, StreamkitError

MAX_MESSAGE_LENGTH = 2000

_TOO_LONG = re.compile(
    r"maximum context length|exceeds? the .{0,20}context|prompt is too long", re.IGNORECASE
)
_STATUS_OF_CODE = {
    "context_length_exceeded": 400,
    "invalid_prompt": 400,
    "invalid_request_error": 400,
    "rate_limit_exceeded": 429,
}


def upstream_error(
    report: Any, status: int | None = None, retry_after: float | None = None
) -> StreamkitError:
    """`report` is a body, as text or decoded. Within a stream it has no `status` but what it states."""
    fields = _fields(report)
    message = str(fields.get("message") or f"the upstream failed ({status or 'no reason given'})")
    code, param = (value if isinstance(value, str) else None for value in map(fields.get, ("code", "param")))
    if _TOO_LONG.search(message[:MAX_MESSAGE_LENGTH]):
        code = "context_length_exceeded"
    stated = (
        status,
        fields.get("code"),
        fields.get("status"),
        _STATUS_OF_CODE.get(str(code or fields.get("type"))),
    )
    status = next((value for value in stated if isinstance(value, int) and 400 <= value < 600), 502)
    # A time-out or a rate limit is no fault of the request, so another attempt may succeed.
    kind = RequestError if status < 500 and status not in (408, 429) else BackendError
    return kind(message[:MAX_MESSAGE_LENGTH], status=status, code=code, param=param, retry_after=retry_after)


def cannot_carry(option: str, reason: str) -> RequestError:
    return RequestError(f"{option} is not supported by this model: {reason}", param=option)


def _fields(report: Any) -> dict[str, Any]:
    if isinstance(report, str):
        with suppress(msgspec.DecodeError, RecursionError):
            return _fields(msgspec.json.decode(report, type=dict | list))
        return {"message": report.strip()}
    if isinstance(report, list) and report:
        return _fields(report[0])
    if not isinstance(report, dict):
        return {}
    inner = _fields(report.get("error") or report.get("detail"))
    if isinstance(report.get("error"), str) and report.get("message"):
        inner = {}  # There, `error` only names the kind.
    return {"message": report.get("msg"), **report, **inner}
