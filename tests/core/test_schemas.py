import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from anyio.to_thread import run_sync

from streamkit.core import validation
from streamkit.core.schemas import MAX_DEPTH, detached, matches, too_deep, violation


def test_a_violation_names_the_place_and_keyword_but_not_the_value():
    schema = {"properties": {"port": {"maxLength": 3}}}
    assert violation(schema, {"port": "Uig"}) is None
    assert violation(schema, {"port": "secret"}) == "$.port fails 'maxLength': 3"


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "dependencies": {"a": ["b"]}}, {}, {"a": 1}),
        ({"pattern": r"^\p{L}+$"}, "på", "p1"),
        ({"patternProperties": {r"^\p{Lu}": {"type": "integer"}}}, {"Å": 1, "b": ""}, {"Å": ""}),
        ({"patternProperties": {"^x": {}}, "additionalProperties": False}, {"x1": 1}, {"y": 1}),
        ({"properties": {"a": False}}, {}, {"a": 1}),
    ],
)
def test_old_drafts_and_patterns(schema, good, bad):
    assert violation(schema, good) is None
    assert "fails" in violation(schema, bad)


async def test_a_remote_reference_is_not_fetched():
    asked = []

    async def answer(request):
        asked.append(request)
        return web.json_response({})

    app = web.Application()
    app.router.add_get("/schema", answer)
    async with TestServer(app) as server:
        reason = await run_sync(violation, {"$ref": str(server.make_url("/schema"))}, 1)
    assert "cannot be applied" in reason
    assert not asked


def test_endless_checks_give_up(monkeypatch):
    monkeypatch.setattr(validation, "_CHECK_SECONDS", 0.05)
    monkeypatch.setattr(validation, "_PATTERN_SECONDS", 0.05)
    doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}}
    assert "too long" in violation({"$defs": doubling, "$ref": "#/$defs/0"}, 1)
    assert violation({"pattern": "^(a|a)+$"}, "a" * 60 + "!")
    assert violation({"$ref": "#"}, 1)
    assert violation(
        {"unevaluatedProperties": False, "patternProperties": {"^(a|a)+$": {}}}, {"a" * 60 + "!": 1}
    )


def test_patterns_count_towards_evaluated_keys():
    patterns = {r"^\p{Lu}": {"type": "integer"}, "^É": {"minimum": 1}}
    schema = {"items": {"allOf": [{"patternProperties": patterns}], "unevaluatedProperties": False}}
    assert violation(schema, [{"É.": 1}]) is None
    assert "'type'" in violation(schema, [{"É.": 1.5}])
    assert "'minimum'" in violation(schema, [{"É.": 0}])
    assert "'unevaluatedProperties'" in violation(schema, [{"É.": 1}, {"é": 1}])


def test_a_detached_part_takes_what_it_refers_to():
    root = {
        "properties": {"tree": {"$ref": "#/definitions/a~1b"}, "$ref": {"const": {"$ref": "#"}}},
        "definitions": {"a/b": {"type": "array", "items": {"$ref": "#"}}, "unused": {}},
    }
    part = detached(root, root["properties"]["tree"], "t")
    assert sorted(part["$defs"]) == ["t0", "t1"]
    assert violation(part, [{"tree": [], "$ref": {"$ref": "#"}}]) is None
    assert violation(part, [{"tree": 1}])


def test_depth():
    schema = {}
    for _ in range(MAX_DEPTH - 1):
        schema = {"items": schema}
    assert not too_deep(schema)
    assert too_deep({"items": schema})


def test_a_regex_must_match_the_whole():
    assert matches(r"\d+", "12")
    assert not matches(r"\d+", "12 ")


def test_jsonschema_is_imported_only_for_a_check():
    program = "import sys, streamkit.operators; sys.exit('jsonschema' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
