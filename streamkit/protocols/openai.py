"""What OpenAI's Chat Completions and Completions have in common."""

from typing import Any, Literal

import msgspec
from pydantic import AliasChoices, Field

from streamkit.core.constraint import Choices, Grammar, Json, OutputFormat, Regex
from streamkit.core.errors import RequestError
from streamkit.core.events import TokenLogprob, Usage
from streamkit.core.json_parts import check_parts
from streamkit.core.request import Origin, Request, Sampling
from streamkit.core.value import JsonObject
from streamkit.protocols.base import Body, Items

LEAST_LOGPROB = -9999.0  # JSON has no infinity; this is what OpenAI sends for it.


class JsonSchemaFormat(Body):
    name: str = "answer"
    json_schema: JsonObject | None = Field(None, alias="schema")
    strict: bool = False

    def output(self) -> Json:
        return Json(self.json_schema, self.name, self.strict)


class ResponseFormat(Body):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchemaFormat | None = None

    def output(self) -> Json | None:
        if self.type != "json_schema":
            return Json() if self.type == "json_object" else None
        if self.json_schema is None:
            raise RequestError("response_format.json_schema is missing", param="response_format")
        return self.json_schema.output()


class StreamOptions(Body):
    include_usage: bool = False


class SamplingBody(Body):
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = Field(
        None, validation_alias=AliasChoices("repetition_penalty", "repeat_penalty")
    )
    seed: int | None = None
    logit_bias: JsonObject | None = None

    def sampling(self) -> Sampling:
        options = {name: getattr(self, name) for name in SamplingBody.model_fields}
        try:
            options["logit_bias"] = {
                int(token): float(bias) for token, bias in (self.logit_bias or {}).items()
            } or None
        except (ValueError, TypeError, OverflowError):
            raise RequestError("logit_bias: must map token ids to numbers", param="logit_bias") from None
        return Sampling(**options)


class GenerationBody(SamplingBody):
    model: str = ""
    stream: bool = False
    stream_options: StreamOptions | None = None
    n: int = 1
    max_tokens: int | None = None
    stop: str | Items[str] = []
    response_format: ResponseFormat | None = None
    guided_json: JsonObject | str | None = None
    guided_regex: str | None = None
    guided_choice: Items[str] = []
    guided_grammar: str | None = None

    def request(self, protocol: str, **fields: Any) -> Request:
        """The shared options, with `fields` on top. The origin's state is the stream's options."""
        stops = [self.stop] if isinstance(self.stop, str) else self.stop
        shared: JsonObject = {
            "model": self.model,
            "n": self.n,
            "max_tokens": self.max_tokens,
            "stop": tuple(filter(None, stops)),
            "sampling": self.sampling(),
            "output": self._output(),
            "origin": Origin(protocol, self.model_extra or {}, self.stream_options),
        }
        return Request(**shared | fields)

    def _output(self) -> OutputFormat | None:
        asked: dict[str, OutputFormat | None] = {
            "response_format": self.response_format.output() if self.response_format else None,
            "guided_json": None if self.guided_json is None else Json(_schema(self.guided_json)),
            "guided_regex": None if self.guided_regex is None else Regex(self.guided_regex),
            "guided_choice": Choices(tuple(self.guided_choice)) if self.guided_choice else None,
            "guided_grammar": None if self.guided_grammar is None else Grammar(self.guided_grammar),
        }
        names = [name for name, output in asked.items() if output is not None]
        if len(names) > 1:
            raise RequestError(f"{' and '.join(names)} cannot be used together", param=names[-1])
        return asked[names[0]] if names else None


def _schema(schema: JsonObject | str) -> JsonObject:
    if not isinstance(schema, str):
        return schema
    check_parts([schema], "guided_json", param="guided_json")
    try:
        return msgspec.json.decode(schema, type=JsonObject)
    except (msgspec.DecodeError, RecursionError) as error:
        raise RequestError(f"guided_json: {error}", param="guided_json") from None


def wants_usage(request: Request) -> bool:
    options = request.origin.state
    return isinstance(options, StreamOptions) and options.include_usage


def write_usage(usage: Usage) -> JsonObject:
    written: JsonObject = {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
    if usage.reasoning_tokens:
        written["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return written


def write_logprob(token: TokenLogprob) -> JsonObject:
    return {**_logprob(token), "top_logprobs": [_logprob(other) for other in token.alternatives]}


def _logprob(token: TokenLogprob) -> JsonObject:
    logprob = token.logprob if token.logprob > LEAST_LOGPROB else LEAST_LOGPROB
    return {"token": token.token.decode(errors="replace"), "logprob": logprob, "bytes": list(token.token)}
