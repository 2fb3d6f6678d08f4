import json

import pytest
from pydantic import BaseModel

from streamkit import BackendError, CallArguments, CallEnd, CallStart
from streamkit import operators as op
from streamkit.operators.extract import Parsed, Partial
from streamkit.testing import check_contract, synthetic


class City(BaseModel):
    name: str
    size: int


def values(events, kind):
    return [event.value for event in events if isinstance(event, kind)]


def call(index, name, arguments):
    return [CallStart(index, f"id{index}", name), CallArguments(index, arguments), CallEnd(index)]


async def test_partial_objects_grow_into_a_validated_one():
    stream = synthetic('{"name": "Os', 'lo", "si', 'ze": 7', "}")
    events = await op.extract(City).collect(stream)
    assert values(events, Partial) == [{"name": "Os"}, {"name": "Oslo"}, {"name": "Oslo", "size": 7}]
    assert values(events, Parsed) == [City(name="Oslo", size=7)]
    await check_contract(op.extract(City), stream, ignore=[Partial])


async def test_each_call_of_the_tool_gives_an_object():
    stream = synthetic(
        *call(0, "add", '{"name":"A","size":1}'),
        *call(1, "other", "{}"),
        *call(2, "add", '{"name":"B","size":2}'),
    )
    stage = op.extract(City, tool="add")
    assert values(await stage.collect(stream), Parsed) == [City(name="A", size=1), City(name="B", size=2)]
    await check_contract(stage, stream, ignore=[Partial])


@pytest.mark.parametrize(
    ("stream", "tool", "message"),
    [
        (synthetic('{"name": "A", "size": "big"}'), None, "not a valid City: size"),
        (synthetic("Sorry."), None, "Invalid JSON"),
        (synthetic('{"name": "A', finish="length"), None, r"ended \(length\)"),
        (synthetic(*call(0, "add", '{"na')[:2], finish="length"), "add", r"ended \(length\)"),
        (synthetic("No."), "add", "did not call 'add'"),
    ],
)
async def test_output_that_gives_no_object_is_an_error(stream, tool, message):
    with pytest.raises(BackendError, match=message):
        await op.extract(City, tool).collect(stream)


async def test_a_long_document_is_parsed_a_bounded_number_of_times():
    text = json.dumps({"name": "x" * 200_000, "size": 1})
    events = await op.extract(City).collect(synthetic(*(text[at : at + 8] for at in range(0, len(text), 8))))
    assert sum(len(value.get("name", "")) for value in values(events, Partial)) < 20 * len(text)
    assert len(values(events, Parsed)[0].name) == 200_000
