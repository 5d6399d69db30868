"""A Python function as a program, from `add` to an app, against a simulated provider."""

import asyncio
import importlib.util
import json
import re
import sys
import textwrap

import pytest
import yaml
from support import routing
from support.responding import called, events, response, said
from support.team import TASK, read_rows, write_rows

from holdgate import Project
from holdgate.errors import InputError

PLAN, REPLY = "You work for {shop}.\nRestate the message.\n", routing.FIRST_PROMPT
TWO_STEPS = """
from concurrent.futures import ThreadPoolExecutor
from openai import OpenAI
from shop import NAME

client, pool = OpenAI(), ThreadPoolExecutor(4)

def ask(system, text):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    return client.chat.completions.create(model="small", messages=messages, user="u1").choices[0].message.content

def answer(prompts, text):
    plan = pool.submit(ask, prompts["plan"].format(shop=NAME), text).result()
    return {"intent": ask(prompts["reply"], plan)}

def other(prompts, text): ...
"""


def add(team, source, rows=24, expect=0, **prompts):
    folder = team.root.parent
    (folder / "app.py").write_text(textwrap.dedent(source))
    (folder / "shop.py").write_text("NAME = 'Acme'\n")
    for name, text in prompts.items():
        (folder / f"{name}.txt").write_text(text)
    data = write_rows(folder / "data.jsonl", routing.rows(rows) if isinstance(rows, int) else rows)
    named = [word for name in prompts for word in ("--prompt", f"{name}=../{name}.txt")]
    words = ["--program", "../app.py:answer", *named, "--data", data, "--outputs", "intent"]
    added = team("add", TASK, *words, expect=expect)
    if not expect:
        team("baseline", TASK)
    return added


def write_prompts(team, **prompts):
    (team.folder / "prompt.yaml").write_text(yaml.safe_dump({"prompts": prompts}))


def load(team, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", team.provider.address)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.syspath_prepend(team.root.parent)
    monkeypatch.delitem(sys.modules, "shop", raising=False)
    spec = importlib.util.spec_from_file_location("app", team.root.parent / "app.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def two_steps(request):
    system, last = request["messages"][0]["content"], request["messages"][-1]["content"]
    if routing.is_reflection(request) and "Restate" in last.split("```")[1]:
        return "```\nYou work for Acme.\nRestate it.\n```"  # which drops the placeholder
    return last if "Restate" in system and not routing.is_reflection(request) else routing.answer(request)


def test_a_function_goes_from_add_to_an_app(empty, monkeypatch):
    team, requests = empty, empty.provider.requests
    team.provider.answer = two_steps
    team.configure(models={"default": {"params": {"temperature": 0.5}}})
    add(team, TWO_STEPS, 72, plan=PLAN, reply=REPLY)
    assert team("plan", TASK)["gate"]["calls"] > 0

    team("run", TASK, "--max-calls", 300)
    questions = [each["messages"][-1]["content"] for each in requests if routing.is_reflection(each)]
    shown = [each for each in questions if REPLY in each.split("```")[1]]
    assert "[the prompt `reply`]" in shown[0].split("## This step")[1].split("##")[0]
    assert "+parcel means delivery" in team.text("diff", TASK)
    team("pull", TASK)
    pulled = yaml.safe_load((team.folder / "prompt.yaml").read_text())["prompts"]
    assert pulled["plan"] == PLAN and "parcel means delivery" in pulled["reply"]

    row, app, graded = read_rows(team.cases)[0], load(team, monkeypatch), list(requests)
    served = team.served()
    assert served.apply(app.answer)(text=row["text"]) == {"intent": row["intent"]}
    assert len(requests) == len(graded) + 2 and all(each in graded for each in requests[-2:])

    with pytest.raises(InputError, match="another function"):
        served.apply(app.other)
    with pytest.raises(InputError, match="apply"):
        served.request(text="")
    (team.root.parent / "shop.py").write_text("NAME = 'Another'\n")
    with pytest.raises(InputError, match=r"shop\.py is not the code"):
        served.apply(app.answer)
    assert served.apply(app.answer, strict=False)(text=row["text"]) == {"intent": row["intent"]}

    team("compile", TASK, "--optimizer", "none")
    draft = json.loads(served.content.data)
    for plan in ("Restate the message.", PLAN + "Sign as {agent}."):
        (team.root / "draft.json").write_text(json.dumps(draft | {"prompts": pulled | {"plan": plan}}))
        assert team("gate", TASK, "--candidate", "draft.json", expect=1)["rules"] == ["variables"]
    assert "Python function" in team.error("compile", TASK, "--optimizer", "dspy.MIPROv2")


def test_streams_tools_and_two_models_in_async_code(empty, monkeypatch):
    team = empty
    source = """
        import asyncio, json, holdgate
        from openai import AsyncOpenAI

        client, turn = AsyncOpenAI(), asyncio.Semaphore(3)
        TOOL = {"type": "function", "function": {"name": "look_up", "parameters": {"type": "object"}}}

        @holdgate.recorded("orders.jsonl", ignore=["context"])
        async def look_up(context, order):
            return "live"

        async def answer(prompts, text):
            async with turn:
                messages = [{"role": "system", "content": prompts["plan"]}, {"role": "user", "content": text}]
                chunks = await client.chat.completions.create(
                    model="small", messages=messages, tools=[TOOL], stream=True
                )
                arguments = "".join([each.choices[0].delta.tool_calls[0].function.arguments async for each in chunks])
            state = await look_up(object(), **json.loads(arguments))
            events = await client.responses.create(
                model="large", instructions=prompts["reply"], input=f"{text} {state}", stream=True
            )
            return "".join([each.delta async for each in events if each.type == "response.output_text.delta"])
    """

    def answer(request):
        if "messages" in request:
            parts = [{"name": "look_up", "arguments": '{"order"'}, {"arguments": ': "A7"}'}]
            deltas = [{"tool_calls": [{"index": 0, "function": each}]} for each in parts]
            return events({"choices": [{"index": 0, "delta": each, "finish_reason": "tool_calls"}]} for each in deltas)
        knows = "means" in request["instructions"]
        return response(request, said(routing.TOPICS[routing.topic_of(request["input"])] if knows else "refund"))

    team.provider.answer = answer
    large = {"model": "openai/large", "api_base": team.provider.address, "price": {"input": 1000, "output": 0}}
    team.configure(models={"default": {"price": {"input": 0, "output": 0}}, "large": large})
    write_rows(team.root.parent / "orders.jsonl", [{"tool": "look_up", "arguments": {"order": "A7"}, "result": "kept"}])
    add(team, source, 60, plan="Plan.", reply=REPLY)

    first = team("eval", TASK)
    requests, paths, count = team.provider.requests, team.provider.paths, len(first["rows"])
    assert sorted(paths) == ["/v1/chat/completions"] * count + ["/v1/responses"] * count
    assert all(each["stream"] and "stream_options" not in each for each in requests)
    assert all(each["input"].endswith(" kept") for each in requests if "input" in each)
    assert first["cost"] == pytest.approx(0.1 * count) and first["input_tokens"] > 100 * count
    assert team("eval", TASK)["score"] == first["score"] and len(requests) == 2 * count + 2  # one to each model

    write_prompts(team, plan="Plan.", reply=routing.FULL_PROMPT)
    team.configure_task(gate={"max_cost": 0.09})  # which the task's own model would meet
    assert "cost a row" in team("gate", TASK, "--candidate", "prompt", expect=1)["reason"]
    served = team.served().apply(load(team, monkeypatch).answer)
    assert asyncio.run(served(text="my parcel")) == "refund" and requests[-1]["input"] == "my parcel live"


def test_calls_from_a_thread_that_serves_all_rows_are_charged_to_their_own(empty):
    source = """
        import json, os, queue, threading, httpx2

        jobs = queue.Queue()

        def work():
            while True:
                text, out = jobs.get()
                body = {"model": "small", "input": [{"role": "user", "content": text}]}
                out.put(httpx2.post(os.environ["OPENAI_BASE_URL"] + "/responses", json=body).json())

        threading.Thread(target=work, daemon=True).start()

        def answer(prompts, text):
            if "money" in text:
                loop(text)
            jobs.put((text, out := queue.Queue()))
            return out.get()["output"][0]["content"][0]["text"]

        def loop(text):
            while True:
                try:
                    httpx2.post(os.environ["OPENAI_BASE_URL"] + "/responses", json={"model": "small", "input": "money"})
                except Exception:
                    pass
    """
    empty.provider.answer = lambda each: response(
        each, said(routing.TOPICS[routing.topic_of(re.sub(r"\W", " ", json.dumps(each)))])
    )
    add(empty, source, 48, reply=REPLY)
    rows = read_rows(empty.folder / "train.jsonl")
    endless = sum("money" in row["text"] for row in rows)
    assert endless and empty("eval", TASK, "--on", "train")["score"] == pytest.approx(1 - endless / len(rows))


def image(url):
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]


@pytest.mark.parametrize(
    ("path", "body", "found"),
    [
        ("/chat/completions", {"model": "unlisted"}, "unlisted"),
        ("/chat/completions", {"model": "claude"}, "litellm"),
        ("/chat/completions", {"web_search_options": {}}, "hosted tool"),
        ("/chat/completions", {"plugins": [{"id": "web"}]}, "plugins"),
        ("/chat/completions", {"extra_body": {"model": "unlisted"}}, "extra_body"),
        ("/chat/completions", {"max_tokens": -1}, "max_tokens"),
        ("/chat/completions", {"messages": image("https://shop.example/a.png?q=1")}, "not in the row"),
        ("/chat/completions", {"messages": image("https://shop.ex")}, "not in the row"),
        ("/chat/completions", {"response_format": {"schema": {"$ref": "https://shop.example/s"}}}, "$ref"),
        ("/chat/completions", {"messages": image("https://shop.example/a.png"), "top_a": 1}, None),
        ("/chat/completions", {"messages": image("data:image/png;base64,AA"), "n": 2}, None),
        ("/responses", {"tools": [{"type": "web_search"}]}, "web_search"),
        ("/responses", {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]}, "mcp"),
        ("/responses", {"previous_response_id": "resp_1"}, "previous_response_id"),
        ("/responses", {"input": [{"id": "msg_1"}]}, "item_reference"),
        ("/responses", {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]}, "file_id"),
        ("/responses", {"input": [{"role": "user", "content": [{"file_url": "//shop.example"}]}]}, "file_url"),
        ("/responses", {"input": [called("fetch", url="https://shop.example/b")], "background": False}, None),
    ],
)
def test_what_the_gateway_admits(tmp_path, path, body, found):
    from holdgate.models.admission import admitted
    from holdgate.models.endpoint import Endpoints
    from holdgate.models.relay import RefusedError
    from holdgate.project.policy import ModelPolicy

    own = ModelPolicy(model="openai/small", api_base="http://127.0.0.1:1", params={"extra_body": {"top_a": 1}})
    endpoint = Endpoints(tmp_path, print, [own, ModelPolicy(model="anthropic/claude")]).get(own)
    body, row = {"model": "small", **body}, {"text": "See https://shop.example/a.png."}
    if found is None:
        assert admitted(endpoint, path, body, row).body == body
    else:
        with pytest.raises(RefusedError, match=re.escape(found)):
            admitted(endpoint, path, body, row)


def test_a_refusal_names_its_key_but_never_quotes_a_heldout_row(empty):
    team = empty
    source = """
        import json, os, httpx2

        def answer(prompts, text):
            path, model = "/chat/completions", "small"
            if prompts["reply"] == "embed":
                path = "/embeddings"
            if prompts["reply"] == "always" or prompts["reply"] == "secretly" and text.endswith("held"):
                model = text
            try:
                body = {"model": model, "messages": [{"role": "user", "content": text}]}
                httpx2.post(os.environ["OPENAI_BASE_URL"] + path, json=body)
            except Exception:
                pass
            return "refund"
    """
    add(team, source, reply=REPLY)
    write_rows(team.cases, [row | {"text": row["text"] + " held"} for row in routing.rows(30, seed=1)])
    team("freeze", TASK)

    def gate(prompt, code):
        write_prompts(team, reply=prompt)
        return json.dumps(team("gate", TASK, "--candidate", "prompt", expect=code)) + team.stderr

    assert "/responses" in gate("embed", 2)
    assert read_rows(team.folder / "dev.jsonl")[0]["text"] in gate("always", 2)
    assert not team.provider.requests
    secretly = gate("secretly", 3)
    assert "does not list" in secretly and " held" not in secretly.replace(" held-out", "")
    assert {each["model"] for each in team.provider.requests} == {"small"}


def test_a_burst_is_asked_again_and_a_changed_model_decides_nothing(empty):
    team, requests = empty, empty.provider.requests
    source = """
        import os, httpx2

        def answer(prompts, text):
            body = {"model": "small", "instructions": prompts["reply"], "input": text, "stream": True}
            body["prompt_cache_key"] = os.urandom(4).hex()
            reply = httpx2.post(os.environ["OPENAI_BASE_URL"] + "/responses", json=body).text
            return next((each for each in ("refund", "delivery", "account") if f'"{each}"' in reply), "")
    """

    def answer(request):
        if len(requests) == 3:
            return events([{"type": "response.output_text.delta", "delta": "refund"}])  # and no more
        if len(requests) == 4:
            return response(request, status="failed", error={"code": "server_error"})
        text = "" if 15 <= len(requests) < 30 else routing.TOPICS[routing.topic_of(request["input"])]
        return response(request, said(text))

    team.provider.answer = answer
    team.configure(models={"default": {"concurrency": 1}})
    add(team, source, 120, reply=REPLY)
    assert team("eval", TASK, "--on", "train")["score"] == 1

    team.provider.answer = lambda request: response(request, said("refund"), model=f"small-{len(requests)}")
    assert "changed during the run" in team.error("eval", TASK, expect=3)


def test_add_refuses_what_cannot_be_run(empty):
    def refusal(source, **prompts):
        return add(empty, source, expect=2, **prompts)["error"]["message"]

    assert "first parameter" in refusal("def answer(): ...", reply=REPLY)
    assert "question" in refusal("def answer(prompts, question): ...", reply=REPLY)
    assert "letters" in refusal("def answer(prompts, text): ...", **{"tool:a": REPLY})
    assert "empty" in refusal("def answer(prompts, text): ...", reply=" ")
    words = ["add", TASK, "--data", "../data.jsonl", "--inputs", "text", "--outputs", "intent"]
    twice = ["--prompt", "a=../reply.txt"] * 2
    assert "twice" in empty.refusal(*words, "--program", "../app.py:answer", *twice)
    assert "--program" in empty.refusal(*words, *twice)

    program = f"{empty.root.parent}/app.py:answer"
    with pytest.raises(InputError, match="no parameter for the input `intent`"):
        Project(empty.root).add(
            TASK, routing.rows(24), program=program, prompt={"a": "A."}, inputs=["text", "intent"], outputs="x"
        )
    Project(empty.root).add(TASK, routing.rows(24), program=program, prompt={"a": "A."}, outputs="intent")
    write_prompts(empty, a={"instructions": "A.", "demos": []})
    assert "prompts.a" in empty.error("baseline", TASK)


@pytest.mark.parametrize(
    ("sent", "held"),
    [
        ("Be kind.\nPlan for Acme: {'a': 1}", ["plan"]),
        ("  Be kind.\n  Write the\n  answer.", ["reply"]),
        ("Be kind.", ["tone"]),
        ("Nothing of the sort.", []),
    ],
)
def test_a_prompt_is_known_in_a_call_however_it_was_filled_in(sent, held):
    from holdgate.artifact.version import Text
    from holdgate.execute.function.steps import steps_of
    from holdgate.models.reply import Reply

    prompts = {
        "plan": "Be kind.\nPlan for {shop}: {{'a': 1}}",
        "reply": "Be kind.\nWrite the answer.",
        "tone": "Be kind.",
    }
    texts = {name: Text(text) for name, text in prompts.items()}
    assert list(steps_of(texts, [({"instructions": sent, "input": "Hello"}, Reply("Hi"))])) == held
