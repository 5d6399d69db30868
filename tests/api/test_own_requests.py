"""An app's own request is taken in whole, and sent as it is."""

import csv
import json
import pickle
import sys

import pytest
from openai import OpenAI
from support.shapes import REFUND, SHAPES, TRACK, TRACKED, call, calling, said, system, user
from support.team import TASK, read_rows, write_rows

from holdgate import Project
from holdgate.artifact.version import Text
from holdgate.errors import HoldgateError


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


SUPPORT = {
    "model": "small",
    "temperature": 0,
    "messages": [
        system("You help customers of {{shop}}.{% if shop == 'Acme' %} Be brief.{% endif %} Never promise."),
        user("{{message}}"),
    ],
    "tools": [TRACK, REFUND],
}


def support_rows(count=12):
    return [{"shop": "Acme", "message": said(n), "calls": TRACKED if n % 3 else []} for n in range(count)]


@pytest.fixture
def support(empty):
    empty.provider.answer = lambda _: calling(call("track", order="A7"))
    add(empty, SUPPORT, support_rows())
    empty("baseline", TASK)
    return empty


def edit(team, old, new):
    path = team.folder / "prompt.yaml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def rules_broken_by(team, change):
    candidate = json.loads(team.served().content.data)
    change(candidate)
    (team.root / "candidate.json").write_text(json.dumps(candidate))
    verdict = team("gate", TASK, "--candidate", "candidate.json", expect=1)
    assert not team.provider.requests
    return set(verdict["rules"])


def test_what_cannot_be_graded_is_refused_by_its_key(empty):
    say = SUPPORT["messages"][1]
    for key, change in {
        "`n`": {"n": 2},
        "`temperature`": {"temperature": "0.5"},
        "`top_p`": {"top_p": float("nan")},
        "`model`": {"model": "{{model}}"},
        "`tools[1].type`": {"tools": [TRACK, {"type": "web_search"}]},
        "`tools[0]`": {"tools": [TRACK["function"]]},
        "two tools are named track": {"tools": [TRACK, TRACK]},
        "`tool_choice`": {"tool_choice": {"type": "function", "function": {"name": "other"}}},
        "`web_search_options`": {"web_search_options": {}},
        "`modalities`": {"modalities": ["text", "audio"]},
        "`functions`": {"functions": [TRACK["function"]]},
        "`api_base`": {"api_base": empty.provider.address},
        "`api_key`": {"api_key": "x"},
        "`extra_headers`": {"extra_headers": {"X": "y"}},
        "`extra_body.model`": {"extra_body": {"model": "other"}},
        "`extra_body.provider.base_url`": {"extra_body": {"provider": {"base_url": empty.provider.address}}},
        "`extra_body`": {"extra_body": "{{shop}}"},
        "`response_format`": {"response_format": {"type": "json_schema"}},
        "`messages`": {"messages": []},
        "`messages[1]`": {"messages": [say, {"role": "assistant", "content": "{"}]},
        "`messages[0].role`": {"messages": [{"role": "{{shop}}", "content": "x"}, say]},
        "`messages[0].content`: not a valid template": {"messages": [system("{% for x in shop %}"), say]},
        "cannot `include`": {"messages": [system("{% include 'holdgate.yaml' %}"), say]},
        "OutOfFuel": {
            "messages": [user("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"), say]
        },
        "looks like a key": {"messages": [system("Use sk-" + "a1B2" * 10), say]},
        "no variable": {"messages": [user("Hello")]},
        "no field 'city'": {"messages": [system("{{city}}"), say]},
        "its label calls 'track'": {"tools": [REFUND]},
    }.items():
        assert key in add(empty, SUPPORT | change, support_rows(), command=empty.refusal)

    rows = [row | {"tools": [TRACK, {"type": "mcp"}]} for row in support_rows()]
    message = add(empty, SUPPORT | {"tools": "{{tools}}"}, rows, command=empty.refusal)
    assert "line 1" in message and "`tools[1].type`" in message


def test_the_model_picks_its_entry_and_keeps_the_apps_spelling(empty):
    project = Project(empty.root, progress=False)
    empty.configure(models={"other": {"model": "anthropic/claude-x", "params": {"top_p": 0.5}}})
    for name, model in {"a": "gpt-4.1-mini", "b": "openai/small", "c": "claude-x", "d": "openai/gpt-4.1-mini"}.items():
        task = project.add(name, support_rows(), request=SUPPORT | {"model": model, "stream": True, "top_k": 3})
        task.baseline()
        request = empty.client(cache=False).get(name).request(shop="A", message="B")
        assert request.pop("extra_body") == {"top_k": 3}
        assert request == SUPPORT | {"model": model, "stream": True, "messages": request["messages"]}
    policy = project.config.policy
    assert [task.model for task in policy.tasks.values()] == ["gpt-4.1-mini", "default", "other", "gpt-4.1-mini"]
    assert policy.models["gpt-4.1-mini"].model == "openai/gpt-4.1-mini"

    project.task("b").evaluate()
    assert {(body["model"], "stream" in body) for body in empty.provider.requests} == {("small", False)}
    for model in ("llama-3", "gpt-oss-20b"):
        assert f"model: openai/{model}" in add(empty, SUPPORT | {"model": model}, support_rows(), command=empty.refusal)
    unknown = SUPPORT | {"model": "claude-x", "mock_response": "x"}
    assert "`mock_response`" in add(empty, unknown, support_rows(), command=empty.refusal)


def test_a_candidate_may_change_only_its_texts_and_demos(support):
    def reworded(old, new):
        return lambda candidate: candidate.update(instructions=candidate["instructions"].replace(old, new))

    def described(text):
        return lambda candidate: candidate["body"]["tools"][0]["function"].update(description=text)

    def with_demo(**demo):
        return lambda candidate: candidate.update(demos=[{"shop": "Other", "calls": [], **demo}])

    edit(support, "invariants: []", "invariants: [Never promise.]")
    heldout, train = (read_rows(path)[0]["message"] for path in (support.cases, support.folder / "train.jsonl"))
    for rule, change in [
        ("request", lambda candidate: candidate["body"].update(temperature=1)),
        ("request", lambda candidate: candidate["body"]["tools"].pop()),
        ("request", lambda candidate: candidate["body"]["messages"].insert(1, user("Answer well."))),
        ("request", lambda candidate: candidate["body"]["tools"][0]["function"]["parameters"].update(required=[])),
        ("request", lambda candidate: candidate["tags"].append("{{ 7 * 7 }}")),
        ("variables", reworded("{{shop}}", "Acme")),
        ("variables", reworded("Never", "{{message}} Never")),
        ("variables", reworded("Never", "{{shop}} Never")),
        ("variables", reworded("Never", "{% set shop = 1 %} Never")),
        ("variables", described("For {{shop}}.")),
        ("invariants", reworded("Be brief.{% endif %} Never promise.", "Never promise.{% endif %}")),
        ("invariants", lambda each: (reworded("Never promise.", "")(each), described("Never promise.")(each))),
        ("pasted-row", described(train)),
        ("secret", described("sk-" + "a1B2" * 10)),
        ("heldout-row", described(heldout)),
        ("heldout-row", with_demo(message=heldout)),
        ("heldout-row", with_demo(message="Hello", **{"(reply)": heldout})),
    ]:
        assert rule in rules_broken_by(support, change)


def test_neither_tuned_words_nor_values_are_read_as_template(support):
    version, words = support.served().content, "{{ 7 * 7 }} {% raw %} {# {{message}} {"
    texts = {name: Text(f"{words}{text.instructions}{words}") for name, text in version.texts.items()}
    request = version.with_texts(texts).request({"shop": words, "message": words})
    assert request["messages"] == [system(f"{words}You help customers of {words}. Never promise.{words}"), user(words)]
    assert request["tools"][0]["function"]["description"] == f"{words}Find a parcel.{words}"

    prompt = support.served()
    prompt.request(shop="A", message="B")["tools"][0]["function"].clear()
    assert pickle.loads(pickle.dumps(prompt)).request(shop="A", message="B")["tools"] == SUPPORT["tools"]


def test_people_edit_it_and_a_running_app_takes_only_new_descriptions(support):
    client = support.client(cache=False)
    assert client.get(TASK).version == 1
    edit(support, "  tools:\n", "  tools:\n  # The courier's.\n")
    written = (support.folder / "prompt.yaml").read_text()

    edit(support, "Its number", "As on the receipt")
    edit(support, "temperature: 0", "temperature: 1")
    diff = support("diff", TASK)["diff"]
    assert "+tool:track.order: As on the receipt" in diff and "+request.temperature: 1" in diff
    support("promote", TASK, "--candidate", "prompt", "--override", "--reason", "Clearer")
    client.refresh()
    assert "As on the receipt" in json.dumps(client.get(TASK).request(shop="A", message="B")["tools"])

    edit(support, "description:\n            type: string", "description:\n            type: integer")
    support("promote", TASK, "--candidate", "prompt", "--override", "--reason", "Another type")
    assert support.served().version == 3
    client.refresh()
    assert client.get(TASK).version == 2

    support("rollback", TASK, "--to", "1")
    assert support("pull", TASK)["backup"] is None
    assert (support.folder / "prompt.yaml").read_text() == written
    edit(support, "temperature: 0", "temperature: 2")
    assert support("pull", TASK)["backup"]
    assert support("plan", TASK)


def test_the_names_of_tunable_texts_follow_references(empty):
    shape = SHAPES["a schema as pydantic writes it"]
    add(empty, shape.request, shape.rows())
    empty("baseline", TASK)
    version = empty.served().content
    fields = [
        "reasoning",
        "intent",
        "items",
        "address",
        "items.sku",
        "items.count",
        "address.city",
        "address.description",
    ]
    assert set(version.texts) == {"prompt", *(f"field:{name}" for name in fields)}
    assert (version.outputs["intent"].values, list(version.outputs)) == (("buy", "return", "other"), list(shape.label))

    tuned = version.with_texts({name: Text(f"About {name}") for name in version.texts})
    schema = tuned.request({"email": ""})["response_format"]["json_schema"]["schema"]
    assert schema["$defs"]["Item"]["properties"]["count"]["description"] == "About field:items.count"
    assert schema["properties"]["address"] == {"$ref": "#/$defs/Address"}  # a strict schema allows nothing beside it
    assert (tuned.frame, tuned.interface) == (version.frame, version.interface)

    row = shape.rows()[0]
    assert version.demos_from(row) == {}
    demo = version.step({"email": row["email"]}, version.parse(shape.reply), shape.reply)
    shown = version.with_texts({**version.texts, "prompt": Text("Read.", [demo])}).messages({"email": "Next"})
    assert shown[1:] == [user(row["email"]), {"role": "assistant", "content": shape.reply}, user("Next")]
    edit(empty, "demos: []", f"demos: [{json.dumps(demo)}]")
    assert list(empty("export", TASK, "prompt")["messages"][2].values()) == ["assistant", shape.reply]
    edit(empty, " intent:", " wish:")
    assert "no property 'intent'" in empty.error("diff", TASK)
    edit(empty, json.dumps(demo), json.dumps(row))
    assert "lacks 'reasoning'" in empty.error("diff", TASK)


def test_each_call_in_a_demo_has_its_answer(support):
    demos = [{"shop": "A", "message": "Both", "calls": TRACKED * 2}, {"shop": "A", "message": "Hi", "calls": []}]
    edit(support, "demos: []", f"demos: {json.dumps(demos)}")
    turns = support("export", TASK, "prompt")["messages"]
    roles = ["system", "user", "assistant", "tool", "tool", "assistant", "user", "assistant", "user"]
    assert [turn["role"] for turn in turns] == roles
    assert [each["id"] for each in turns[2]["tool_calls"]] == [turn["tool_call_id"] for turn in turns[3:5]]
    assert turns[3]["tool_call_id"] != turns[4]["tool_call_id"]
    assert turns[2]["tool_calls"][0]["function"] == call("track", order="A7")["function"]


def test_a_spreadsheet_gives_a_template_its_lists_and_booleans(empty):
    shape = SHAPES["loops and conditions"]
    with (empty.root / "rows.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Question", "passages", "is_vip", "answer"])
        writer.writerows([row["question"], json.dumps(row["passages"]), row["is_vip"], "Soon"] for row in shape.rows())
    add(empty, shape.request, [], "--data", "rows.csv")
    empty("eval", TASK, "prompt")
    apps = [shape.app(**shape.inputs(number))["messages"] for number in range(12)]
    assert empty.provider.requests and all(body["messages"] in apps for body in empty.provider.requests)


def test_a_request_alone_is_served_and_gets_its_rows_later(empty):
    assert add(empty, SUPPORT, [])["outputs"] == {"calls": {"type": "calls"}}
    empty("baseline", TASK)
    assert empty.served().request(shop="Acme", message="Hi")["messages"][0]["content"].endswith("brief. Never promise.")
    assert empty("verify")["ok"] and empty("status") and empty("cycle") and empty("run", "--all")
    for command in ("compile", "eval", "run"):
        assert f"holdgate add {TASK} --data FILE" in empty.error(command, TASK)

    assert empty("plan", TASK)["rows"] == 0

    data = write_rows(empty.root / "rows.jsonl", support_rows())
    assert sum(empty("add", TASK, "--data", data)["rows"].values()) == 12
    assert empty("eval", TASK)["rows"]
    assert "already exists" in empty.refusal("add", TASK, "--data", data, "--inputs", "message", "--outputs", "calls")


def test_only_loops_and_conditions_need_the_template_library(support, monkeypatch):
    monkeypatch.setitem(sys.modules, "minijinja", None)
    with pytest.raises(HoldgateError, match=r"holdgate\[templates\]"):
        support.served()
    edit(support, "{% if shop == 'Acme' %} Be brief.{% endif %}", "")
    assert support("export", TASK, "prompt")["messages"][0] == system("You help customers of {{shop}}. Never promise.")
