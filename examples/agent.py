"""A tool-using agent: `python agent.py [MODEL]`."""

import asyncio
import sys
from typing import Literal

from streamkit import Request, Sampling, Text, ToolChoice, ToolResult, open_model
from streamkit import operators as op
from streamkit.pipelines import prebuilt


def high_tide(port: Literal["Oban", "Brest"]) -> str:
    """When the next high tide is."""
    return {"Oban": "06:10", "Brest": "14:45"}[port]


async def main(source="HuggingFaceTB/SmolLM2-135M-Instruct"):
    request = Request.user(
        "When is high tide in Oban?",
        tool_choice=ToolChoice("required"),  # For the first round: a tiny model would not think of it.
        parallel_tool_calls=False,
        max_tokens=120,
        sampling=Sampling(temperature=0),
    )
    async with open_model(source) as model:
        async with op.run_tools(prebuilt(model), [high_tide], max_rounds=3).stream(request) as events:
            async for event in events:
                if isinstance(event, ToolResult):
                    print(f"{event.call.name}({event.call.arguments}) -> {event.text}")
                elif isinstance(event, Text):
                    print(event.text, end="", flush=True)
    print()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
