"""Typed extraction: watch an object grow, then get it validated."""

import asyncio
from typing import Literal

from pydantic import BaseModel, Field

from streamkit import Json, Parsed, Partial, Request, open_model
from streamkit import operators as op
from streamkit.pipelines import prebuilt


class Ticket(BaseModel, extra="forbid"):
    product: str = Field(max_length=30)
    problem: str = Field(max_length=60)
    urgency: Literal["low", "high"]


async def main():
    text = "Describe as JSON: my kettle leaks, and I need it tonight."
    request = Request.user(text, output=Json(Ticket.model_json_schema()))
    async with open_model("HuggingFaceTB/SmolLM2-135M-Instruct") as model:
        async with (prebuilt(model) | op.extract(Ticket)).stream(request) as events:
            async for event in events:
                if isinstance(event, Partial | Parsed):
                    print(repr(event.value))


if __name__ == "__main__":
    asyncio.run(main())
