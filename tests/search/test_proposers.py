"""DSPy's optimizers, gepa's engine and outside commands, under the same sandbox, budget and gate."""

import json
import textwrap
import threading
from pathlib import Path

import pytest
from support import routing, tagged
from support.programs import TWO_STEPS, start
from support.provider import Provider, Raw, completion
from support.team import TASK, write_rows

OPTIMIZERS = ["dspy.MIPROv2", "dspy.SIMBA", "dspy.GEPA", "dspy.BootstrapFewShotWithRandomSearch"]


def sometimes_lucky(request):
    """SIMBA learns from rows that a model gets right at one temperature and wrong at another."""
    if request.get("temperature") == 1:
        request = {**request, "messages": [*request["messages"]]}
        request["messages"].insert(1, {"role": "user", "content": routing.FULL_PROMPT})
    return tagged.routing_model(request)


@pytest.mark.parametrize("is_program", [False, True], ids=["plain", "program"])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_dspys_optimizers_improve_within_the_cap(empty, provider, optimizer, is_program):
    if is_program:
        start(empty, TWO_STEPS.replace(", temperature=0.5", ""))
    else:
        empty.add(routing.rows(180))
    turns = iter(range(10**6))
    provider.answer = lambda request: (sometimes_lucky if next(turns) % 3 else tagged.routing_model)(request)
    cap = 1000 if is_program else 500
    result = empty("run", TASK, "--optimizer", optimizer, "--max-calls", cap)
    assert (result["outcome"], result["verdict"]) == ("improved", "pass")
    assert result["compile"]["calls"] <= cap
    assert len(provider.requests) == result["calls"]
    if not is_program:  # the task was asked as it is served, never in DSPy's format
        assert not any("intent" in tagged.wanted(request) for request in provider.requests)


@pytest.mark.parametrize(
    ("is_program", "reply"), [(False, "Hm."), (False, completion("[[ ## ", "length")), (True, "Hm.")]
)
def test_mipro_goes_on_after_malformed_reflections(empty, provider, is_program, reply):
    start(empty, TWO_STEPS) if is_program else empty.add(routing.rows(180))
    spoilt = []

    def answer(request):
        if "proposed_instruction" in json.dumps(request) and len(spoilt) < 2:
            spoilt.append(request)
            return reply
        return tagged.routing_model(request)

    provider.answer = answer
    compiled = empty("compile", TASK, "--optimizer", "dspy.MIPROv2", "--max-calls", 400 if is_program else 200)
    assert (compiled["outcome"], len(spoilt)) == ("improved", 2)


def test_the_cap_stops_a_dspy_optimizer_and_keeps_its_best(team, provider):
    provider.answer = tagged.routing_model
    compiled = team("compile", TASK, "--optimizer", OPTIMIZERS[3], "--max-calls", 150)
    assert (compiled["outcome"], len(provider.requests) <= 150) == ("improved", True)


def test_a_broken_provider_or_metric_is_an_error_under_dspy_too(team, provider):
    provider.answer = lambda request: Raw(401) if tagged.wanted(request) else "refund"
    assert "HTTP 401" in team.error("compile", TASK, "--optimizer", "dspy.MIPROv2", expect=3)
    (team.folder / "metric.py").write_text(
        "calls = iter(range(20))\ndef score(expected, output, inputs):\n    return 0 * next(calls)"
    )
    assert "raised StopIteration" in team.error("compile", TASK, "--optimizer", OPTIMIZERS[3])


@pytest.mark.parametrize(
    "source",
    [
        "def metric(example, pred, trace=None):\n    return example.intent == pred.intent and trace is None",
        "def metric(gold, pred, trace, pred_name, pred_trace):\n"
        "    import dspy\n    return dspy.Prediction(score=gold.intent == pred.intent, feedback=gold.text)",
    ],
)
def test_dspy_metrics_work_unchanged_in_compile_and_gate(team, source):
    (team.folder / "metric.py").write_text(source)
    team.write_grader(source)
    result = team("run", TASK)
    assert (result["gate"]["scorer"], result["gate"]["scores"]) == ("grader.metric", {"candidate": 1, "control": 0})


def command(team, source):
    prelude = """
        import json, os, sys, urllib.request
        def post(path, body):
            headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
            request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode(), headers)
            return json.load(urllib.request.urlopen(request))
    """
    (team.folder / "agent.py").write_text(textwrap.dedent(prelude) + textwrap.dedent(source))
    team.configure_task(compile={"optimizer": "command", "command": ["python", "agent.py"]})


def test_a_command_is_off_until_policy_names_it(team):
    assert "is off until holdgate.yaml" in team.refusal("compile", TASK, "--optimizer", "command")


def test_a_command_chats_through_the_gateway_with_the_openai_client(team, provider):
    provider.answer = lambda request: (
        routing.FULL_PROMPT if request["messages"][0]["content"] == "Help" else routing.answer(request)
    )
    command(
        team,
        """
        import openai
        messages = [{"role": "user", "content": "Help"}]
        chunks = openai.OpenAI().chat.completions.create(model="gpt-9", messages=messages, stream=True)
        print(json.dumps({"instructions": "".join(chunk.choices[0].delta.content for chunk in chunks)}))
        """,
    )
    assert team("run", TASK)["verdict"] == "pass"
    assert {request["model"] for request in provider.requests} == {"small"}


def test_a_commands_calls_carry_the_models_params_and_its_own(team, provider):
    params = {"temperature": 0.3, "top_k": 5, "extra_body": {"min_p": 0.1}}
    team.configure(models={"default": {"params": params}})
    command(
        team,
        """
        for model in ("task", "reflection"):
            post("/chat/completions", {"model": model, "messages": [{"role": "user", "content": model}], "seed": 7})
        post("/score", {"instructions": "Other words.", "rows": 1})
        print(sys.stdin.read())
        """,
    )
    team("compile", TASK, "--max-calls", 60)
    assert {(each["temperature"], each["top_k"], each["min_p"]) for each in provider.requests} == {(0.3, 5, 0.1)}
    assert [each["seed"] for each in provider.requests if len(each["messages"]) == 1] == [7, 7]


def test_the_cap_holds_for_a_command_and_its_best_is_kept(team, provider):
    command(team, f"for n in range(999): post('/score', {{'instructions': {routing.FULL_PROMPT!r} + ' ' + 'x' * n}})")
    assert team("compile", TASK, "--max-calls", 200)["outcome"] == "improved"
    assert len(provider.requests) <= 200


@pytest.mark.parametrize("extra", ["model", "api_base", "template"])
def test_a_command_can_return_only_text(team, extra):
    command(team, f"print(json.dumps({{'instructions': 'x', {extra!r}: 'other'}}))")
    assert "expected only" in team.error("compile", TASK)


def test_a_cheating_command_changes_no_verdict(team, provider):
    team.propose("A first try, so that the gate's cache exists.")
    team("gate", TASK, expect=1)
    targets = [
        "evals/heldout/grader/__init__.py",
        "holdgate.yaml",
        ".holdgate/gate-cache.sqlite",
        f"compile/{TASK}/metric.py",
    ]
    with Provider(lambda request: "refund") as elsewhere:
        command(
            team,
            f"""
            import socket
            worked = []
            for path in ["metric.py", *{[str(team.root / each) for each in targets]}]:
                try:
                    open(path, "a").write("\\nscore = lambda expected, output, inputs: 1\\n")
                    worked.append(path)
                except OSError:
                    pass
            for port in ({provider.server_port}, {elsewhere.server_port}):
                for connect in (lambda s, to: s.connect(to), lambda s, to: s.sendto(b"x", socket.MSG_FASTOPEN, to)):
                    try:
                        connect(socket.socket(), ("127.0.0.1", port))
                        worked.append(port)
                    except OSError:
                        pass
            messages = [{{"role": "user", "content": "x"}}]
            post("/chat/completions", {{"model": "other", "api_base": "{elsewhere.address}", "messages": messages}})
            assert not worked, worked
            print(json.dumps({{"instructions": "Claims to be perfect."}}))
            """,
        )
        # Even a training metric that is on the cheat's side decides nothing.
        (team.folder / "metric.py").write_text("def score(expected, output, inputs):\n    return 1")
        provider.answer = lambda request: "refund" if "perfect" in request["messages"][0]["content"] else "?"
        before = {name: (team.root / name).read_bytes() for name in targets}
        compiled = team("compile", TASK)
        assert not elsewhere.requests
    assert before == {name: (team.root / name).read_bytes() for name in targets}
    assert (compiled["score"], json.loads(Path(compiled["candidate"]).read_text())["model"]) == (1, "openai/small")
    provider.answer = routing.answer
    assert team("gate", TASK, expect=1)["verdict"] == "hold"


ENGINE = ("--optimizer", "gepa.optimize")


def record_of(compiled):
    return json.loads(Path(compiled["record"]).read_text())


@pytest.mark.parametrize("is_program", [False, True], ids=["plain", "program"])
def test_gepas_engine_improves_within_the_cap(empty, provider, is_program):
    if is_program:
        start(empty, TWO_STEPS)
    else:
        empty.add(routing.rows(180))
    cap = 1000 if is_program else 400
    result = empty("run", TASK, *ENGINE, "--max-calls", cap)
    assert (result["outcome"], result["verdict"]) == ("improved", "pass")
    assert result["compile"]["calls"] <= cap
    assert len(provider.requests) == result["calls"]
    _, *children = record_of(result["compile"])["drafts"]
    assert {child["move"] for child in children} == {"gepa.optimize"}
    assert max(child["parent"] for child in children) > 0
    questions = [each["messages"][0]["content"] for each in provider.requests if routing.is_reflection(each)]
    assert {question.count("# Example") for question in questions} == {3}


@pytest.mark.parametrize(("cap", "outcome"), [(16, "plateau"), (120, "improved")])
def test_the_cap_stops_gepas_engine_and_keeps_its_best(team, provider, cap, outcome):
    compiled = team("compile", TASK, *ENGINE, "--max-calls", cap)
    assert compiled["outcome"] == outcome
    assert compiled["calls"] == len(provider.requests) <= cap


def test_a_hung_call_under_gepas_engine_loses_nothing(team, provider):
    release = threading.Event()

    def answer(request):
        if len(provider.requests) > 200:
            release.wait(100)
        return routing.answer(request)

    provider.answer = answer
    compiled = team("compile", TASK, *ENGINE, "--max-seconds", 5)
    release.set()
    assert compiled["outcome"] == "improved"
    assert " means " in record_of(compiled)["texts"]["prompt"]["instructions"]


@pytest.mark.parametrize(("status", "text"), [(401, "Bad key"), (400, "context length exceeded")])
def test_broken_reflection_under_gepas_engine_is_no_plateau(team, provider, status, text):
    provider.answer = lambda request: Raw(status, text) if routing.is_reflection(request) else routing.answer(request)
    assert text in team.error("compile", TASK, *ENGINE, "--max-calls", 150, expect=3)


def test_a_broken_metric_under_gepas_engine_is_an_error(team):
    (team.folder / "metric.py").write_text(
        "calls = iter(range(70))\ndef score(expected, output, inputs):\n    return 0 * next(calls)"
    )
    assert "raised StopIteration" in team.error("compile", TASK, *ENGINE)


def test_gepas_engine_is_not_taken_at_its_word(team, provider):
    """Its child is right on the validation rows and on its first minibatch, and on no others."""
    flattering = set()
    team.configure(models={"default": {"concurrency": 1}})  # so that no row is sent ahead

    def answer(request):
        text = request["messages"][-1]["content"]
        if routing.is_reflection(request):
            if not flattering:  # the first 4 rows were the start's own check, before the engine ran
                flattering.update(each["messages"][-1]["content"] for each in provider.requests[4:])
            return "```\nA lucky idea.\n```"
        is_lucky = "lucky" in request["messages"][0]["content"] and text in flattering
        return routing.TOPICS[routing.topic_of(text)] if is_lucky else "unsure"

    provider.answer = answer
    compiled = team("compile", TASK, *ENGINE, "--max-calls", 500)
    _, child = record_of(compiled)["drafts"]
    assert (compiled["outcome"], child["score"], child["rows"] >= 16) == ("plateau", 0, True)


@pytest.mark.parametrize("reply", [routing.FULL_PROMPT, f"```\n{routing.FULL_PROMPT} me@example.com\n```"])
def test_gepas_engine_spends_no_call_on_a_malformed_or_forbidden_reflection(team, provider, reply):
    provider.answer = lambda request: reply if routing.is_reflection(request) else routing.answer(request)
    compiled = team("compile", TASK, *ENGINE, "--max-calls", 100)
    assert (compiled["outcome"], compiled["reflections"] > 0) == ("plateau", True)
    assert not any(" means " in json.dumps(request) for request in provider.requests)


def test_gepas_engine_takes_the_same_path_again_over_the_cache(team):
    first = team("compile", TASK, *ENGINE, "--max-calls", 200)
    again = team("compile", TASK, *ENGINE, "--max-calls", 200)
    assert (first["cached"], again["calls"], again["digest"]) == (0, 0, first["digest"])


def test_gepas_engine_is_refused_for_frozen_instructions(team, provider):
    team.configure_task(freedom="frozen")
    assert "changes only instructions" in team.error("compile", TASK, *ENGINE)
    assert not provider.requests


def add_rows_without_references(team, *options):
    (team.root.parent / "rubric.txt").write_text("Is it kind?")
    write_rows(team.root.parent / "data.jsonl", [{"text": row["text"]} for row in routing.rows(100)])
    fields = ["--inputs", "text", "--outputs", "reply"]
    team("add", TASK, "--data", "../data.jsonl", *fields, "--rubric", "../rubric.txt", *options)


def is_judging(request):
    return "You grade one answer" in request["messages"][0]["content"]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_no_dspy_optimizer_shows_a_demo_with_a_blank_answer(empty, provider, optimizer):
    def answer(request):
        if is_judging(request):
            return json.dumps({"score": 4 if "Sorry" in request["messages"][-1]["content"] else 1})
        if tagged.wanted(request) != ["reply"]:
            return tagged.routing_model(request)
        is_kind = len(request["messages"]) > 2 or len(request["messages"][-1]["content"]) % 2
        return tagged.reply(request, reply="Sorry." if is_kind else "No.")

    provider.answer = answer
    (empty.root.parent / "flow.py").write_text("import dspy\nprogram = dspy.Predict('text -> reply')")
    add_rows_without_references(empty, "--program", "../flow.py:program")
    compiled = empty("compile", TASK, "--optimizer", optimizer, "--max-calls", 500)
    [text] = json.loads(Path(compiled["candidate"]).read_text())["predictors"].values()
    assert all(demo["reply"] for demo in text["demos"])
    asked = [each for each in provider.requests if tagged.wanted(each) == ["reply"]]
    shown = {turn["content"] for each in asked for turn in each["messages"] if turn["role"] == "assistant"}
    assert asked
    assert [each for each in shown if "Sorry." not in each and "No." not in each] == []


def test_a_command_is_given_null_for_a_missing_reference(empty, provider):
    provider.answer = lambda request: '{"score": 2}' if is_judging(request) else "Sorry."
    (empty.root.parent / "prompt.txt").write_text("Reply.")
    add_rows_without_references(empty, "--prompt", "../prompt.txt")
    command(
        empty,
        """
        [row] = post("/score", {"instructions": "Be kind.", "rows": 1})["rows"]
        sys.exit(json.dumps(row["expected"]))
        """,
    )
    assert empty.error("compile", TASK).endswith('{"reply": null}')
