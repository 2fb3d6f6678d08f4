"""Errors that name their cause and suggest an HTTP status.

StreamkitError
├── ConfigError           set-up is wrong: a file, a model, an option
├── RequestError          the caller is at fault, or a stage refuses them (400 unless told)
│   └── ContextLengthError
└── BackendError          generation failed (500 unless told)
    └── OverloadedError   a queue is full (503)
"""


class StreamkitError(Exception):
    """An error whose message is fit to show to the caller."""

    status = 500

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        code: str | None = None,
        param: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.status = status or self.status
        self.code = code
        self.param = param
        self.retry_after = retry_after


class ConfigError(StreamkitError):
    pass


class RequestError(StreamkitError):
    status = 400


class ContextLengthError(RequestError):
    def __init__(self, tokens: int, limit: int) -> None:
        # Anthropic clients recognise this wording and shorten the conversation.
        message = f"prompt is too long: {tokens} tokens > {limit} maximum"
        super().__init__(message, code="context_length_exceeded", param="messages")


class BackendError(StreamkitError):
    pass


class OverloadedError(BackendError):
    status = 503


def unfinished(choice: int) -> BackendError:
    return BackendError(f"the stream ended before choice {choice} had finished", status=502)
