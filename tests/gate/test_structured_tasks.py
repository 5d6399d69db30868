"""Tasks whose answers are nested objects or tool calls, from `add` to the gate's report."""

import csv
import hashlib
import json

import yaml
from support.provider import completion
from support.team import TASK, write_rows


def words(number):
    return hashlib.sha256(str(number).encode()).hexdigest()[:24]


def order(number):
    items = [{"sku": f"S{number}", "qty": number}, {"sku": f"T{number}", "qty": 1000 + number}]
    gift = {"gift": {"to": f"P{number}"}} if number % 2 else {}
    return {"items": items, f"own-{number}": True, **gift}


def test_nested_answers_get_partial_credit_and_a_report_by_path(empty):
    orders = {words(number): order(number) for number in range(120)}

    def answer(request):
        right = orders.get(request["messages"][-1]["content"], order(0))
        first, second = right["items"]
        if "Count" in request["messages"][0]["content"]:
            return json.dumps(right | {"items": [second, first]})
        return json.dumps(right | {"items": [second | {"qty": first["qty"]}, first | {"qty": -1}]})

    empty.provider.answer = answer
    with (data := empty.root.parent / "orders.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "order"), *((text, json.dumps(each)) for text, each in orders.items())])
    added = empty("add", TASK, "--data", data, "--inputs", "text", "--outputs", "order")
    assert (added["outputs"], added["metric"]) == ({"order": {"type": "object"}}, "field_accuracy")
    instructions = yaml.safe_load((empty.folder / "prompt.yaml").read_text())["instructions"]
    assert '"items": [{"sku": text, "qty": number}]' in instructions and "own-" not in instructions
    empty("baseline", TASK)
    assert {round(row["score"], 2) for row in empty("eval", TASK)["rows"]} == {0.75, 0.83}
    assert "a right answer 1 and a wrong one 0" in empty.text("doctor", TASK)

    empty.propose("Count the items.")
    passed = empty("gate", TASK)
    sides = {name: (each["control"], each["candidate"]) for name, each in passed["slices"].items()}
    assert sides["field:order.items.qty"] == (0, 1)
    assert sides["field:order.items.sku"] == sides["field:order.gift.to"] == (1, 1)
    assert passed["slices"]["field:order.gift.to"]["rows"] < passed["slices"]["field:order.items"]["rows"]
    assert "own-" not in json.dumps(passed)
    for name in ("report.md", "report.html"):
        empty("report", TASK, "--out", name)
        report = (empty.root / name).read_text()
        assert "field:order.items.qty" in report and "own-" not in report


def test_tools_are_reported_one_by_one_and_none_may_be_lost(empty):
    def due(number):
        tool = ["refund", None, f"rare{number}", *["track"] * 7][number % 10]
        return [{"name": tool, "arguments": {"order": number}}] if tool else []

    labels = {words(number): due(number) for number in range(200)}

    def answer(request):
        system, calls = request["messages"][0]["content"], labels.get(request["messages"][-1]["content"], [])
        if "Careful" not in system:
            calls = [each | {"arguments": {"order": -1}} if each["name"] == "track" else each for each in calls]
        made = [
            {
                "id": "1",
                "type": "function",
                "function": {"name": each["name"], "arguments": json.dumps(each["arguments"])},
            }
            for each in calls
            if each["name"] not in system
        ]
        reply = completion(None if made else "Hello.", finish="tool_calls" if made else "stop")
        reply.body["choices"][0]["message"] |= {"tool_calls": made} if made else {}
        return reply

    empty.provider.answer = answer
    parameters = {"type": "object", "properties": {"order": {"type": "integer"}}}
    tools = [
        {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters}}
        for name in sorted({call["name"] for calls in labels.values() for call in calls})
    ]
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": "{{text}}"}]
    request = empty.root.parent / "request.json"
    request.write_text(json.dumps({"model": "small", "messages": messages, "tools": tools}))
    data = write_rows(request.with_name("rows.jsonl"), [{"text": text, "calls": each} for text, each in labels.items()])
    added = empty("add", TASK, "--request", request, "--data", data, "--outputs", "calls")
    assert (added["outputs"], added["metric"]) == ({"calls": {"type": "calls"}}, "field_accuracy")
    empty("baseline", TASK)
    assert "a right answer 1 and a wrong one 0" in empty.text("doctor", TASK)

    body = yaml.safe_load((empty.folder / "prompt.yaml").read_text())["request"]
    empty.propose("Careful, and never refund.", request=body)
    rejected = empty("gate", TASK, expect=1)
    assert "label calls: refund" in rejected["reason"] and rejected["rules"] == ["labels"]

    empty.propose("Careful.", request=body)
    slices = empty("gate", TASK)["slices"]
    sides = {name: (each["control"], each["candidate"]) for name, each in slices.items()}
    assert sides["tool:track"] == sides["tool:track.order"] == (0, 1)
    assert sides["calls: track"] == sides["calls: refund"] == sides["calls: (no call)"] == (1, 1)
    assert not [name for name in slices if "rare" in name]
