import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdgate import InputError, ParseError
from holdgate.artifact.chat import Chat
from holdgate.artifact.codec import load_version
from holdgate.artifact.outputs import Output, parse_reply, write_answer

INTENT = Output("enum", ("refund", "no", "1.10", "N.A."))
VERSION = Chat("t", "openai/m", ["a", "b"], {"intent": INTENT}, "A: {{a}} B: {{ b }}", "Use {{a}} {x}.")
SEVERAL = {"count": Output("number"), "urgent": Output("boolean"), "name": Output("text", optional=True)}


@given(st.text(), st.text())
def test_values_are_inserted_once_and_literally(a, b):
    a += "{{b}}\\1"
    assert VERSION.messages({"a": a, "b": b}) == [
        {"role": "system", "content": "Use {{a}} {x}."},
        {"role": "user", "content": f"A: {a} B: {b}"},
    ]


def test_demos_are_earlier_turns():
    version = replace(VERSION, demos=[{"a": "1", "b": "2", "intent": "no"}])
    turns = [(each["role"], each["content"]) for each in version.messages({"a": "3", "b": [4]})[1:]]
    assert turns == [("user", "A: 1 B: 2"), ("assistant", "no"), ("user", "A: 3 B: [4]")]


@pytest.mark.parametrize("inputs", [{"a": ""}, {"a": "", "b": "", "c": ""}])
def test_wrong_inputs_are_named(inputs):
    with pytest.raises(InputError, match=r"takes the inputs \['a', 'b'\]"):
        VERSION.messages(inputs)


def test_an_app_that_edits_a_request_changes_no_later_one():
    version = replace(VERSION, params={"stop": ["x"]})
    request = version.request({"a": "", "b": ""})
    expected = json.dumps(request)
    request["stop"].append("y")
    request["messages"][0]["content"] = "changed"
    assert json.dumps(version.request({"a": "", "b": ""})) == expected


@pytest.mark.parametrize(
    ("output", "reply", "value"),
    [
        (INTENT, " Refund.\n", "refund"),
        (INTENT, '"refund"', "refund"),
        (INTENT, "**no**", "no"),
        (INTENT, "1.10", "1.10"),
        (INTENT, "n.a.", "N.A."),
        (Output("number"), "-12.50", -12.5),
        (Output("number"), "`.5`", 0.5),
        (Output("number"), "12345678901234567891", 12345678901234567891),
        (Output("boolean"), "False.", False),
        (Output("list"), '```json\n["a", 1]\n```', ["a", 1]),
        (Output("text"), ' "As it is." ', '"As it is."'),
    ],
)
def test_bare_replies(output, reply, value):
    parsed = parse_reply({"out": output}, reply)["out"]
    assert (parsed, type(parsed)) == (value, type(value))


@pytest.mark.parametrize(
    ("outputs", "reply"),
    [
        ({"out": INTENT}, "not refund"),
        ({"out": INTENT}, "1.1"),
        ({"out": Output("text")}, "  "),
        ({"out": Output("text")}, None),
        ({"out": Output("number")}, "NaN"),
        ({"out": Output("number")}, "1e999"),
        ({"out": Output("number")}, "1,5"),
        ({"out": Output("list")}, "[" * 100_000),
        (SEVERAL, '{"count": 12, "urgent": true'),
        (SEVERAL, '{"count": 12}'),
        (SEVERAL, '{"count": true, "urgent": true}'),
        (SEVERAL, "[1]"),
    ],
    ids=range(12),
)
def test_unusable_replies(outputs, reply):
    with pytest.raises(ParseError):
        parse_reply(outputs, reply)


@given(
    st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    st.booleans(),
    st.none() | st.text().map(str.strip).filter(bool),
)
def test_a_written_answer_parses_back(count, urgent, name):
    values = {"count": count, "urgent": urgent, "name": name}
    assert parse_reply(SEVERAL, write_answer(SEVERAL, values)) == values


@given(st.text(), st.sampled_from([SEVERAL, *({"out": out} for out in [INTENT, Output("list"), *SEVERAL.values()])]))
def test_any_reply_gives_every_output_or_a_parse_error(reply, outputs):
    try:
        assert parse_reply(outputs, reply).keys() == outputs.keys()
    except ParseError as error:
        assert str(error)


def test_constraints():
    assert replace(VERSION, constraint="grammar").settings["extra_body"] == {
        "grammar": 'root ::= "refund" | "no" | "1.10" | "N.A."'
    }
    assert replace(VERSION, constraint="schema").settings == {"model": "m"}
    schema = replace(VERSION, outputs=SEVERAL, constraint="schema").settings["response_format"]["json_schema"]["schema"]
    assert schema["required"] == ["count", "urgent", "name"]
    assert schema["properties"]["name"] == {"anyOf": [{"type": "string"}, {"type": "null"}]}


def test_a_version_survives_its_file():
    assert load_version(VERSION.data, "file") == VERSION


@pytest.mark.parametrize(
    "change",
    [{"format": 2}, {"api_base": "x"}, {"instructions": 1}, {"demos": [{"a": ""}]}, {"outputs": []}, {"inputs": "ab"}],
)
def test_a_malformed_version_is_refused(change):
    with pytest.raises(InputError, match="file: not a holdgate candidate"):
        load_version(json.dumps(json.loads(VERSION.data) | change).encode(), "file")
