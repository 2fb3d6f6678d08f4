"""The stages for custom pipelines, named in a file and reached through a real client."""

import openai
import pytest
from pydantic import BaseModel

from streamkit import BackendError, ConfigError, Request
from streamkit.operators.extract import Parsed
from streamkit.pipelines import prebuilt
from streamkit.testing import scripted_model, serving

HERE = "tests.operators.test_in_toml"
HI = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
seen = []


class Number(BaseModel):
    value: int


def note(item):
    seen.append(item)


def length(choice):
    return len(choice.text)


def double(value: int) -> int:
    return 2 * value


@pytest.fixture
def config(tmp_path):
    def write(stages):
        path = tmp_path / "streamkit.toml"
        path.write_text(f"[endpoints.chat]\nstages = [{stages}]")
        return path

    return write


async def test_every_stage_takes_its_options_from_a_file(config):
    path = config(f"""
        {{ use = "run_tools", functions = ["{HERE}:double"], stages = [
            {{ use = "retry", stages = ["@generation"] }},
        ] }},
        {{ use = "timeout", first_token = 60, idle = 5 }},
        {{ use = "redact", pattern = '7', replacement = "8" }},
        {{ use = "guard", pattern = "poison" }},
        {{ use = "best_of", score = "{HERE}:length" }},
        "vote",
        "sentences",
        {{ use = "extract", schema = "{HERE}:Number" }},
        {{ use = "tap", function = "{HERE}:note" }},
        "report",
    """)
    events = await prebuilt(scripted_model('{"value": 7}', '{"value": 17}'), config=path).collect(
        Request.user("Hi", n=2)
    )
    assert [event.value.value for event in events if isinstance(event, Parsed)] == [18]


async def test_a_fallback_names_another_served_model(config):
    path = config(
        '{ use = "fallback", stages = ["@generation"], to = [{ use = "@generation", model = "spare" }] }'
    )
    models = scripted_model(BackendError("down")), scripted_model("Hello", name="spare")
    async with (
        serving(*models, config=path) as url,
        openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="-") as client,
    ):
        assert (await client.chat.completions.create(**HI)).choices[0].message.content == "Hello"


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ('"@generation", { use = "redact", pattern = "(" }', "stage 'redact': bad pattern"),
        ('"@generation", { use = "timeout", idle = -1 }', "idle: Input should be greater than 0"),
        ('"sentences", "@generation"', "takes Event"),
    ],
)
def test_mistakes_are_found_before_any_request(config, stages, message):
    with pytest.raises(ConfigError, match=message):
        prebuilt(scripted_model(), config=config(stages))
