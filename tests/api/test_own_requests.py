"""An app's own request is taken in whole, and sent as it is."""

import json

import pytest
from openai import OpenAI
from support.shapes import SHAPES
from support.team import TASK, read_rows, write_rows


def add(team, request, rows, *options, command=None):
    (team.root.parent / "request.json").write_text(json.dumps(request))
    data = ["--data", write_rows(team.root.parent / "data.jsonl", rows)] if rows else []
    return (command or team)("add", TASK, "--request", "../request.json", *data, *options)


def in_any_order(bodies):
    """Only the order of a body's own keys is free: within a schema, it matters to the model."""
    return sorted({json.dumps(dict(sorted(body.items()))) for body in bodies})


@pytest.mark.parametrize("name", SHAPES)
def test_the_app_the_gate_and_the_client_send_the_same_body(empty, provider, name):
    shape, sdk = SHAPES[name], OpenAI(base_url=provider.address, api_key="unused", max_retries=0)
    provider.answer = lambda _: shape.reply
    add(empty, shape.request, shape.rows())
    empty("baseline", TASK)
    prompt = empty.served()
    heldout = [{name: row[name] for name in shape.inputs(0)} for row in read_rows(empty.cases)]

    for inputs in heldout:
        sdk.chat.completions.create(model="small", **shape.app(**inputs))
    apps, provider.requests[:] = in_any_order(provider.requests), []
    assert len(apps) == len(heldout)

    for inputs in heldout:
        message = sdk.chat.completions.create(**prompt.request(**inputs)).choices[0].message
        assert prompt.parse(message) == prompt.parse(message.model_dump()) == shape.label
    assert in_any_order(provider.requests) == apps

    provider.requests.clear()
    empty.configure_task(gate={"stop_early": False})
    candidate = json.loads(prompt.content.data)
    candidate["instructions"] += "Think hard."
    (empty.root / "candidate.json").write_text(json.dumps(candidate))
    empty("gate", TASK, "--candidate", "candidate.json", expect=1)
    assert in_any_order(body for body in provider.requests if "Think hard." not in json.dumps(body)) == apps

    assert empty("eval", TASK)["score"] == 1
    exported = empty("export", TASK)
    assert exported.pop("extra_body", {}) | exported == shape.request
