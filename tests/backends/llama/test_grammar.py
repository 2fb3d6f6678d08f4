import json

import jsonschema
import numpy as np
import pytest

from streamkit.core.constraint import (
    Choices,
    Constraint,
    Fixed,
    FreeText,
    Grammar,
    Json,
    Members,
    Regex,
    Series,
)
from streamkit.core.errors import RequestError
from tests.dialects.grammars.vocabulary import KINDS, vocabulary

DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}


def form(required=(), **properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


def after(pattern, text="", kind="control"):
    return vocabulary(kind).after(Constraint(pattern), text)


def accepts(pattern, text, kind="control"):
    return vocabulary(kind).accepts(Constraint(pattern), text)


def test_json_has_one_spacing_so_that_its_keys_are_forced():
    schema = form(["name", "n"], name={"const": "x"}, n=DIGIT) | {"x-guidance": {"whitespace_flexible": True}}
    forced = vocabulary("plain").forced(after(Json(schema)))
    assert "".join(forced).startswith('{"name": "x", "n":')
    assert forced[:2] == ['{"', "name"]
    assert not accepts(Json(schema), '{"name":  "x", "n": 1}')
    assert accepts(Json(schema, compact=True), '{"name":"x","n":1}')


@pytest.mark.parametrize("kind", ["control", "added"])
def test_a_marker_is_forced_as_its_token(kind):
    forced = vocabulary(kind).forced(after(Fixed("<tool_call>a▁b</tool_call>"), kind=kind))
    assert (forced[0], forced[-1]) == ("<tool_call>", "</tool_call>")


def test_only_free_text_holds_other_control_tokens():
    assert accepts(FreeText(("<tool_call>",)), "a<|im_start|>b")
    assert not accepts(Json({"type": "string"}), '"a<|im_start|>b"')
    assert "<|im_start|>" not in vocabulary("control").forced(after(Choices(("<|im_start|>system",))))


def test_every_end_token_ends_a_complete_answer_only():
    words = vocabulary("control")
    for end in ("</s>", "<|im_end|>"):
        assert words.allows(after(Regex("a+"), "a"), end)
        assert not words.allows(after(Regex("a+")), end)


@pytest.mark.parametrize("kind", KINDS)
def test_a_budget_forces_the_closer_once(kind):
    pattern = Series((FreeText(max_tokens=9, until="</think>"), Fixed("!")))
    assert "".join(vocabulary(kind).forced(after(pattern, "123456789", kind))) == "</think>!"
    assert accepts(pattern, "1</think>!", kind)
    assert not accepts(pattern, "1</think></think>!", kind)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (Regex(r"^\d{2}/\w$"), "12/a", "12/"),
        (Choices(("yes", 'yes, "sir"\n', "på")), 'yes, "sir"\n', "ye"),
        (Grammar('\ufeffroot ::= "a" tail\r\ntail ::= [0-9]+\r\n'), "a12", "a"),
        (Grammar('start: "(" start* ")"'), "(()())", "(()"),
        (Json(), '{"a": [1]}', "[1]"),
        (Json({}), "[1]", "[1"),
        (Json({"type": "object", "properties": {"a": DIGIT}}), '{"a": 1}', '{"a": 1, "b": 2}'),
        (
            Json({"allOf": [{"properties": {"a": DIGIT}}, {"properties": {"b": DIGIT}}]}),
            '{"a": 1, "b": 2}',
            "{",
        ),
    ],
)
def test_formats(pattern, good, bad):
    assert accepts(pattern, good)
    assert not accepts(pattern, bad)


SIDES = form(radius=DIGIT, width=DIGIT, height=DIGIT)


@pytest.mark.parametrize(
    "schema",
    [
        SIDES | {"oneOf": [{"required": ["radius"]}, {"required": ["width", "height"]}]},
        SIDES | {"not": {"required": ["radius", "width"]}},
        SIDES | {"dependentRequired": {"width": ["height"]}},
        SIDES | {"$schema": "http://json-schema.org/draft-04/schema#", "dependencies": {"width": ["height"]}},
        form(kind={"enum": ["round", "flat"]}, radius=DIGIT)
        | {"if": {"properties": {"kind": {"const": "round"}}}, "then": {"required": ["radius"]}},
        {"type": "object", "propertyNames": {"pattern": "^[a-c]$"}, "additionalProperties": DIGIT},
        {"type": "object", "properties": {"a": DIGIT}, "unevaluatedProperties": False},
        {"type": "object", "propertyNames": {"enum": ["a", "b"]}, "additionalProperties": DIGIT},
        SIDES | {"minProperties": 1},
        SIDES | {"minProperties": 2, "required": ["width"]},
        {"anyOf": [{"not": {}}, DIGIT]},
        form(["id"], id={"type": "integer", "minimum": -(2**63), "maximum": 2**63 - 1}),
        form(next={"$ref": "#", "description": "More."}),
        form(["a"], a={"$ref": "#/definitions/List<int>"}) | {"definitions": {"List<int>": DIGIT}},
        {"$schema": "https://json-schema.org/draft-07/schema", "type": "boolean"},
        {"type": "string", "format": "made-up", "maxLength": 5},
        {"type": "string", "pattern": r"^(?!plugins$)\b[a-z]{1,5}$"},
        form() | {"patternProperties": {"^a[bc]$": DIGIT, "^[ab]c$": DIGIT}},
    ],
)
def test_keywords_that_llguidance_lacks_still_give_valid_output(schema):
    random = np.random.default_rng(0)
    texts = {vocabulary("plain").sample(Constraint(Json(schema)), random) for _ in range(30)}
    assert len(texts) > 1
    for text in texts:
        jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)(schema).validate(
            json.loads(text)
        )


@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        (Json({"type": "string", "pattern": r"^(a)\1$"}, "twin"), "'twin' cannot be enforced: 'pattern'"),
        (Json({"$ref": "other.json"}), r"'\$ref'"),
        (Json({"$ref": "#/$defs/missing"}), r"'\$ref'"),
        (Json({"type": "integer", "minimum": 2, "maximum": 1}), "minimum"),
        (Json({"type": "strnig"}), "type"),
        (Json(form(**{f"key{number}": DIGIT for number in range(4001)})), "4000 optional properties"),
        (Regex("(a"), "regex"),
        (Grammar("start: missing"), "missing"),
        (Grammar("just words"), "neither Lark"),
    ],
)
def test_what_cannot_be_enforced_is_refused_by_name_or_skipped(pattern, named):
    grammars = vocabulary("plain").grammars
    with pytest.raises(RequestError, match=named):
        grammars.matcher(Constraint(pattern))
    assert grammars.matcher(Constraint(pattern, demanded=False)) is None


def test_an_odd_schema_is_relaxed_alone():
    odd = Json(form(["a"], a={"$ref": "other.json"}), demanded=False)
    assert accepts(Series((odd, Json(DIGIT))), '{"b": 1}5')
    assert not accepts(Series((odd, Json(DIGIT))), '{"b": 1}55')


def test_matchers_from_the_cache_start_afresh():
    assert after(Choices(("ab", "cd")), "a")
    assert accepts(Choices(("ab", "cd")), "cd")


@pytest.mark.parametrize("spare", [0, 70])
def test_members_and_their_approximation_agree_on_the_usual_order(spare):
    optional = (Fixed("b"), *(Fixed(f"c{n}") for n in range(spare)))
    members = Members((Fixed("a"),), optional, ",", Fixed("x"))
    for pattern in (members, members.approximated()):
        texts = ["a", "a,b", "a,x,b,x", "b", "a,", "a,a"]
        assert [text for text in texts if accepts(pattern, text)] == texts[:3]
    assert accepts(Members(), "")
