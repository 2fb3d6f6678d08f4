import sys

import pytest

from streamkit import BackendError, ConfigError, Request
from streamkit import operators as op
from streamkit.pipelines import load_endpoints, prebuilt
from streamkit.server import create_app
from streamkit.testing import scripted_model
from tests.support import HELLO

STAGES = """
from streamkit import Text, configurable, operator

@operator
async def shout(events):
    async for event in events:
        yield event.replace(text=event.text.upper()) if isinstance(event, Text) else event

@configurable
async def repeat(events, times: int):
    async for event in events:
        yield event.replace(text=event.text * times) if isinstance(event, Text) else event

def broken():
    raise KeyError("x")
"""
SHOUT = '[[insert]]\nstage = "my_stages:shout"\n'
NEW = '[endpoints.new]\nroute = "POST /new"\nprotocol = "chat"\nwhole = ["fold", "encode_whole"]\n'


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "my_stages.py").write_text(STAGES)

    def write(text, **options):
        (tmp_path / "my.toml").write_text(text, **options)
        return tmp_path / "my.toml"

    return write


async def texts(pipeline, n=1):
    return [choice.text for choice in (await (pipeline | op.fold()).result(Request.user("hi", n=n))).choices]


async def test_a_stage_is_inserted_inside_fan_out_with_its_options(config):
    path = config('[[insert]]\nstage = { use = "my_stages:repeat", times = 2 }\nafter = "tool_call_jail"')
    assert await texts(prebuilt(scripted_model("a"), config=path), n=2) == ["aa", "aa"]


async def test_an_insertion_can_be_for_one_model_or_one_route(config):
    scope = 'before = "stop_at"\nmodels = "loud"\nroutes = "/new"\n'
    path = config(SHOUT + scope + NEW + 'stages = ["@generation"]')
    assert await texts(prebuilt(scripted_model("a", name="loud"), "new", path)) == ["A"]
    assert await texts(prebuilt(scripted_model("a", name="loud"), "chat", path)) == ["a"]
    assert await texts(prebuilt(scripted_model("a", name="quiet"), "new", path)) == ["a"]


async def test_options_reach_a_stage_without_restating_the_pipeline(config):
    path = config('[options.stop_at]\nstrings = ["."]')
    assert await texts(prebuilt(scripted_model("a.b"), config=path)) == ["a"]


async def test_a_branch_can_use_another_model(config):
    fallback = (
        '{ use = "fallback", stages = ["@generation"], to = [{ use = "@generation", model = "spare" }] }'
    )
    chat = load_endpoints(config(f"[endpoints.chat]\nstages = [{fallback}]"))["chat"]
    wiring = chat.wire(scripted_model(BackendError("down")), [scripted_model("b", name="spare")])
    assert await texts(wiring.stages) == ["b"]


async def test_the_server_runs_what_the_file_says(config, serve_models, http):
    replaced = NEW.replace("/new", "/v1/chat/completions") + 'stages = ["@generation", "my_stages:shout"]\n'
    url = await serve_models(
        scripted_model("a"), config=config(replaced + "[endpoints.models]\nenabled = false")
    )
    reply = await http.post(f"{url}/v1/chat/completions", json={"messages": HELLO})
    assert (await reply.json())["choices"][0]["message"]["content"] == "A"
    assert (await http.get(f"{url}/v1/models")).status == 404


async def test_a_file_saved_on_windows_loads(config):
    path = config(SHOUT + '\n\nafter = "stop_at"\n', encoding="utf-8-sig", newline="\r\n")
    assert await texts(prebuilt(scripted_model("a"), config=path)) == ["A"]


async def test_an_entry_point_names_a_stage(config, tmp_path):
    (package := tmp_path / "plugin-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[streamkit.stages]\nshout = my_stages:shout\n")
    path = config('[[insert]]\nstage = "shout"\nafter = "stop_at"')
    assert await texts(prebuilt(scripted_model("a"), config=path)) == ["A"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[stages", "not valid TOML"),
        ("[modles.a]", "did you mean 'models'"),
        (SHOUT, "insert 1: give either `before` or `after`"),
        (SHOUT + 'after = "tool_jail"', "insert 1: unknown stage 'tool_jail'; did you mean 'tool_call_jail'"),
        (SHOUT + 'after = "stop_at"\nroutes = "/v1/chat"', "unknown route '/v1/chat'"),
        ('[[insert]]\nstage = "redcat"\nafter = "stop_at"', "did you mean 'redact'"),
        ('[[insert]]\nstage = "nowhere:x"\nafter = "stop_at"', "No module named 'nowhere'"),
        (
            '[[insert]]\nstage = "redact"\nafter = "stop_at"',
            "stage 'redact': the option 'pattern' is missing",
        ),
        ('[[insert]]\nstage = "sentences"\nbefore = "preprocess"', "takes Event, but Request arrives"),
        (
            '[[insert]]\nstage = "fold"\nafter = "fix_finish_reason"',
            "inside 'fan_out': the stages end in Answer",
        ),
        ("[options.fan_out]\nconcurency = 2", "stage 'fan_out': unknown option 'concurency'; did you mean"),
        ("[options.fan_out]\nconcurrency = 0", "concurrency: Input should be greater than 0"),
        ("[options.fanout]\nconcurrency = 2", "did you mean 'fan_out'"),
        ('[protocols.chat]\nreasoning_field = "x"', "reasoning_field: Input should be"),
        ('[stages]\nchoice = ["@choice"]', "contains itself"),
        ('[endpoints.chat]\nstreamed = ["encode"]', "must end in bytes"),
        ('[endpoints.chat]\nroute = "/x"', "must be a method and a path"),
        ('[endpoints.chat]\nroute = "POST /x/{"', "must be a method and a path"),
        ('[endpoints.chat]\nroute = "POST /x/{a:(}"', "has a bad parameter"),
        ('[endpoints.chat]\nroute = "GET /health"', "the server's own"),
        ('[endpoints.chat]\nwhole = ["encode_whole"]', "end in Event, but must end in Answer"),
        ('[endpoints.chat]\nprotocol = "streamkit.protocols.base:WireProtocol"', "abstract"),
        ('[stages]\ngenration = ["preprocess"]', "did you mean 'generation'"),
        ('[[insert]]\nstage = { use = "redact", pattern = "(" }\nafter = "stop_at"', "bad pattern"),
        ('[[insert]]\nstage = { use = "sentences", model = "m" }\nafter = "stop_at"', "uses no model"),
        ('[[insert]]\nstage = { use = "generate", model = [1] }\nafter = "stop_at"', "a model's name"),
        ('[[insert]]\nstage = "my_stages:broken"\nafter = "stop_at"', "KeyError: 'x'"),
        ('[[insert]]\nstage = "builtins:max"\nafter = "stop_at"', "no signature"),
    ],
)
def test_a_mistake_is_found_at_load_with_its_place(config, text, message):
    with pytest.raises(ConfigError, match=r"my\.toml") as raised:
        load_endpoints(config(text))
    assert message in raised.value.message


def test_an_insertion_for_a_misspelt_model_is_refused(config):
    endpoints = load_endpoints(config(SHOUT + 'after = "stop_at"\nmodels = "lod"'))
    with pytest.raises(ConfigError, match="did you mean 'loud'"):
        create_app([scripted_model(name="loud")], endpoints)
