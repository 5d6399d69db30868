"""What nested answers and tool calls score, from the cell and the reply to the number."""

import json
import random
import time
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdgate.artifact.outputs import Output, parse_reply
from holdgate.data.rows import Fields
from holdgate.data.table import Record
from holdgate.errors import InputError, ParseError
from holdgate.scorers.builtin import field_accuracy
from holdgate.scorers.structure import faults


def row_of(output, cell):
    return Fields(["text"], {"order": output}).rows([Record("row 1", {"text": "hello", "order": cell})])[0]


def scored(label, found, kind="object", schema=None):
    output = Output(kind, json_schema=schema)
    answer = row_of(output, label).answered(parse_reply({"order": output}, json.dumps(found)))
    return field_accuracy(answer.expected, answer.output, {"order": kind}, {"order": schema})


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def any_of(*values):
    return {"any-of": list(values)}


A, B = {"sku": "A", "qty": 1}, {"sku": "B", "qty": 2}


@pytest.mark.parametrize(
    ("label", "found", "value"),
    [
        ({"items": [A, B]}, {"items": [B, {"qty": 1.0, "sku": "a"}]}, 1),
        ({"items": [A, B]}, {"items": [B, A | {"qty": 3}]}, 0.75),
        ([A, B], [A], 0.5),
        ([A], [A, A], 0.5),
        ([A, A], [A], 0.5),
        (A, A | {"colour": "red"}, 2 / 3),
        (A | {"note": None}, A | {"colour": None}, 1),
        (A | {"note": None}, A | {"note": "fragile"}, 2 / 3),
        ({"a": 1, "b": None, "c": None}, {}, 0),
        ({"a": 1}, {"a": True}, 0),
        ({"a": 0}, {}, 0),
        ({"a": "9.50"}, {"a": 9.5}, 1),
        ({"a": "3.10"}, {"a": "3.1"}, 0),
        ({"a": "007"}, {"a": 7}, 0),
        ({}, {"a": False}, 0),
        ({"a": []}, {"a": {}}, 0),
        ({"a": [1]}, {"a": "[1]"}, 0),
        ({"id": 2**60}, {"id": 2**60 + 1}, 0),
        (["x", "y"], ["y", "x"], 1),
        ([3, 4], [4, 3], 0),
        ({"steps": [A, B]}, {"steps": [B, A]}, 0),
        ([[1, 2], [3, 4]], [[3, 4], [1, 2]], 0),
        ([1, 2, 3, 4], [2, 3, 4], 0.75),
        ({"any-order": [3, 4]}, [4, 3], 1),
        ({"in-order": ["x", "y"]}, ["y", "x"], 0),
        ({"in-order": ["x", any_of("y", None), "z"]}, ["x", "z"], 1),
        ({"unit": any_of("C", "celsius", None)}, {"unit": "Celsius"}, 1),
        ({"unit": any_of("C", None)}, {}, 1),
        ({"unit": any_of("C", "celsius")}, {}, 0),
        ({"unit": any_of("C", "K")}, {"unit": any_of("C", "K")}, 0),
        ({"unit": "C"}, {"unit": any_of("C", "K")}, 0),
        ([any_of("x", "y"), "x"], ["x", "y"], 1),
        ([any_of(A, None), A], [A], 1),
        (any_of(A, B), B, 1),
    ],
)
def test_an_object_scores(label, found, value):
    assert scored(label, found).value == pytest.approx(value)


TRACK, REFUND = call("track", order="A7"), call("refund", order="A7", amount=5)
OPENAI = [{"id": "1", "type": "function", "function": {"name": "track", "arguments": '{"order": "A7"}'}}]
BFCL = [{"area": {"side": [5], "round": ["", 2], "note": [""], "range": [{"min": [1, 2], "max": ["", 9]}]}}]


@pytest.mark.parametrize(
    ("label", "found", "value"),
    [
        ([TRACK, REFUND], [REFUND, TRACK], 1),
        ([TRACK], [call("Track", order="A7")], 0),
        ([TRACK], [call("track", order="B1")], 0.5),
        ([TRACK], [call("track", order="A7", fast=True)], 0.75),
        ([TRACK], [call("track", order="A7", fast=None)], 1),
        ([TRACK], [TRACK, TRACK], 0.5),
        ([TRACK], [], 0),
        ([], [], 1),
        ([], [TRACK], 0),
        ([any_of(TRACK, REFUND)], [REFUND], 1),
        ([TRACK, any_of(REFUND, None)], [TRACK], 1),
        (any_of([TRACK], []), [], 1),
        ({"in-order": [TRACK, REFUND]}, [REFUND, TRACK], 0),
        (json.dumps(OPENAI), [TRACK], 1),
        ({"role": "assistant", "content": None, "tool_calls": OPENAI}, [TRACK], 1),
        ([{"name": "track", "args": {"order": "A7"}, "id": "1"}], [TRACK], 1),
        (BFCL, [call("area", side=5.0, range={"min": 2})], 1),
        (BFCL, [call("area", side=5, round=2, range={"min": 1, "max": 9})], 1),
        (BFCL, [call("area", side=5, round=3, note="x", range={"min": 1})], 0.75),
    ],
)
def test_calls_score(label, found, value):
    assert scored(label, found, "calls").value == pytest.approx(value)
    row = row_of(Output("calls"), label)
    assert scored(label, row.demo["order"], "calls").value == 1
    assert row_of(Output("calls"), row.expected["order"]).expected == row.expected


def test_what_the_schema_asks_for_and_the_label_lacks_is_not_scored():
    item = {"type": "object", "properties": {"sku": {}, "qty": {}, "reasoning": {}}}
    schema = {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/Item"}]}, "$defs": {"Item": item}}
    assert scored([A], [A | {"reasoning": "so"}], schema=schema).value == 1
    assert scored([A], [A | {"colour": "red"}], schema=schema).value < 1
    assert scored([A], [A, {"reasoning": "so"}], schema=schema).value == 0.5


def test_feedback_and_faults_name_the_path():
    label, found = {"items": [A, B]}, {"items": [B | {"qty": 3}, A]}
    assert scored(label, found).feedback == "order.items[0].qty should be 2, not 3."
    assert faults({"order": Output("object")}, {"order": label}, {"order": found}) == ["field:order.items.qty"]
    outputs = {"order": Output("calls")}
    assert faults(outputs, {"order": [TRACK]}, {"order": [REFUND]}) == ["tool:track", "tool:refund"]
    assert faults(outputs, {"order": [TRACK]}, {"order": [call("track", order="B")]}) == ["tool:track.order"]
    assert faults(outputs, {"order": [TRACK]}, {"order": [TRACK]}) == []


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        ("object", '{"sku": "A"'),
        ("object", "n/a"),
        ("object", {"unit": any_of()}),
        ("object", {"unit": {"any-of": ["C"], "other": 1}}),
        ("object", "[" * 200 + "]" * 200),
        ("calls", ["track"]),
        ("calls", [{"name": "track", "order": "A7"}]),
        ("calls", [{"name": "track", "arguments": '{"order": '}]),
    ],
)
def test_a_label_that_cannot_be_read_is_refused(kind, cell):
    with pytest.raises(InputError, match="row 1: order: expected"):
        row_of(Output(kind), cell)


def test_only_real_calls_count_where_the_request_has_tools():
    outputs = {"calls": Output("calls")}
    assert parse_reply(outputs, {"role": "assistant", "tool_calls": OPENAI}, has_tools=True) == {"calls": [TRACK]}
    assert parse_reply(outputs, json.dumps([TRACK]), has_tools=True) == {"calls": []}
    with pytest.raises(ParseError, match="arguments of track"):
        parse_reply(outputs, {"tool_calls": [{"function": {"name": "track", "arguments": "{"}}]}, has_tools=True)


ITEMS = st.lists(st.fixed_dictionaries(dict.fromkeys("abc", st.integers(0, 2))), min_size=1, max_size=4)


@given(ITEMS, ITEMS)
def test_no_other_pairing_earns_more(label, found):
    size = max(len(label), len(found))
    left, right = (each + [{}] * (size - len(each)) for each in (label, found))
    best = max(
        sum(len(one.items() & other.items()) for one, other in zip(left, order, strict=True))
        for order in permutations(right)
    )
    assert scored(label, found).value == pytest.approx(best / 3 / size)


def test_long_lists_are_scored_rightly_and_soon():
    label = [{"sku": f"S{n}", "tags": ["x", f"t{n}"], "unit": any_of("kg", None)} for n in range(2000)]
    found = random.Random(0).sample([{"tags": each["tags"][::-1], "sku": each["sku"]} for each in label], 2000)
    label[3]["sku"], label[4] = any_of("other", "S3"), any_of(label[4], None)
    started = time.process_time()
    assert scored(label, found).value == 1
    found[7]["sku"] = "wrong"
    assert scored(label, found).value == pytest.approx(1 - 0.5 / 2000)
    assert scored(label, [{"sku": str(n)} for n in range(2000)]).value == 0
    assert time.process_time() - started < 10


def nested(inner):
    lists = st.lists(inner, max_size=3)
    marked = st.tuples(st.sampled_from(["any-of", "in-order", "any-order"]), st.lists(inner, min_size=1, max_size=3))
    return lists | st.dictionaries(st.sampled_from(["a", "b", "steps"]), inner) | marked.map(lambda each: dict([each]))


VALUES = st.recursive(st.sampled_from([None, "", "x", "y", 0, 1, 2.5, True]), nested, max_leaves=8)


@given(VALUES, VALUES)
def test_a_label_accepts_its_own_demo_and_any_loss_is_explained(label, other):
    for kind, wrap in (("object", lambda value: {"v": value}), ("calls", lambda value: [call("tool", v=value)])):
        assert scored(wrap(label), row_of(Output(kind), wrap(label)).demo["order"], kind).value == 1
        score = scored(wrap(label), wrap(other), kind)
        assert 0 <= score.value <= 1 and (score.value == 1) == (score.feedback == "Correct.")
