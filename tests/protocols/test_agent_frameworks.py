"""Each framework finishes a run with a tool, given only the base URL."""

import pytest

from streamkit.testing import scripted_model
from tests.protocols.support import QUESTION, assert_history_came_back, call_text, tide_script

ANSWER = "High tide is at noon"
both_ways = pytest.mark.parametrize("stream", [False, True])


def tide(port: str) -> str:
    """Say when the tide is high."""
    return {"Oban": "noon"}[port]


@pytest.fixture
async def model(serve_models, monkeypatch):
    def script(request):
        typed = any(tool.name == "final_result" for tool in request.tools)
        if typed and request.messages[-1].role == "tool":
            return call_text("final_result", response=12)
        return tide_script(request)

    model = scripted_model(script)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{await serve_models(model)}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "-")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    return model


@both_ways
@pytest.mark.parametrize("name", ["openai:m", "openai-chat:m"])
@pytest.mark.parametrize("expected", [ANSWER, 12])
async def test_pydantic_ai(model, name, stream, expected):
    from pydantic_ai import Agent

    async def watch(_, events):
        async for _ in events:
            pass

    agent = Agent(name, tools=[tide], output_type=type(expected))
    result = await agent.run(QUESTION["content"], event_stream_handler=watch if stream else None)
    assert result.output == expected
    assert_history_came_back(model.backend.requests[1])


@both_ways
async def test_openai_agents(model, stream):
    import agents

    agents.set_tracing_disabled(True)
    agent = agents.Agent(name="pilot", model="m", tools=[agents.function_tool(tide)])
    if stream:
        result = agents.Runner.run_streamed(agent, QUESTION["content"])
        assert [event async for event in result.stream_events()]
    else:
        result = await agents.Runner.run(agent, QUESTION["content"])
    assert result.final_output == ANSWER
    assert_history_came_back(model.backend.requests[1])


@both_ways
@pytest.mark.parametrize("responses", [False, True])
async def test_langchain(model, stream, responses):
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model="m", streaming=stream, use_responses_api=responses).bind_tools([tide])
    turn = await chat.ainvoke([QUESTION])
    results = [await tool(tide).ainvoke(call) for call in turn.tool_calls]
    assert (await chat.ainvoke([QUESTION, turn, *results])).text == ANSWER
    request = model.backend.requests[1]
    assert_history_came_back(request, request.messages[1].reasoning)  # LangChain may drop it.
