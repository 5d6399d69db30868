"""A DSPy program is graded just as it runs in an app, or refused. All models are simulated."""

import asyncio
import json
import os

import dspy
import pytest
from support import routing, tagged
from support.programs import apps_program
from support.provider import Raw, streamed
from support.team import TASK, read_rows, write_rows

PIXEL = "data:image/png;base64,iVBORw0KGgo="
SOUND = "data:audio/wav;base64,UklGRg=="
PAPER = "data:application/pdf;base64,JVBERi0="
ONE_STEP = """
import dspy

class Program(dspy.Module):
    def __init__(self):
        super().__init__()
        self.step = dspy.Predict("text -> intent")

    def forward(self, text):
        return self.step(text=text)
"""
RETURN = "return self.step(text=text)"


def add(team, source, expect=0, **more_inputs):
    team.provider.answer = tagged.routing_model
    (team.root.parent / "flow.py").write_text(source)
    data = write_rows(team.root.parent / "data.jsonl", [row | more_inputs for row in routing.rows(90)])
    fields = "--inputs", ",".join(["text", *more_inputs]), "--outputs", "intent"
    return team("add", TASK, "--data", data, *fields, "--program", "../flow.py:Program", expect=expect)


def serve(team, source, **more_inputs):
    add(team, source, **more_inputs)
    team("baseline", TASK)


def propose(team, source=None, demos=()):
    if source:
        (team.folder / "flow.py").write_text(source)
    text = {"instructions": routing.FULL_PROMPT, "demos": list(demos)}
    (team.folder / "prompt.yaml").write_text(json.dumps({"predictors": {"step": text}}))
    team("compile", TASK, "--optimizer", "none")


def in_the_app(team, source, **connection):
    return team.served().apply(apps_program(team, source), api_base=team.provider.address, api_key="k", **connection)


def graded_text(team):
    graded = json.dumps(team.provider.requests)
    return next(row["text"] for row in read_rows(team.cases) if row["text"] in graded)


def attempts(team):
    return sorted((team.root / "artifacts" / TASK / "log").iterdir())[1:]


def in_every_dialect(request):
    text = "<intent>refund</intent>"
    message = {"role": "assistant", "content": text}
    shared = {"id": "1", "model": "m", "usage": {"input_tokens": 1, "output_tokens": 1}}
    if "contents" in request:
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}
        return Raw(200, {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2}})
    if "system" in request:
        return Raw(
            200, shared | {"type": "message", "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
        )
    if "options" in request:
        return Raw(
            200, shared | {"response": text, "message": message, "done": True, "prompt_eval_count": 1, "eval_count": 1}
        )
    return text


UNUSUAL = {"max_tokens": 99, "top_k": 5, "stop": "END", "extra_body": {"min_p": 0.1}}


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("anthropic/claude-haiku-4-5", {}),
        ("anthropic/claude-haiku-4-5", UNUSUAL),
        ("ollama/llama3", UNUSUAL),
        ("gemini/gemini-2.5-flash", UNUSUAL),
        ("openai/small", UNUSUAL),
    ],
)
def test_the_app_sends_what_was_graded_to_any_provider(empty, provider, monkeypatch, model, params):
    monkeypatch.setenv("MOCK_KEY", "k")
    empty.configure(models={"default": {"model": model, "params": params, "api_key_env": "MOCK_KEY"}})
    source = ONE_STEP.replace('intent")', 'intent", temperature=0.5)')
    source += "\n    async def aforward(self, text):\n        return await self.step.acall(text=text)"
    serve(empty, source)
    provider.answer = in_every_dialect
    propose(empty)
    empty("gate", TASK, expect=1)
    graded, text = list(zip(provider.paths, provider.requests, strict=True)), graded_text(empty)

    assert in_the_app(empty, source)(text=text).intent == "refund"
    asyncio.run(in_the_app(empty, source).acall(text=text))
    in_the_app(empty, source, extra_headers={"X-App": "1"})(text=text)
    sent = list(zip(provider.paths, provider.requests, strict=True))[len(graded) :]
    assert sent == [next(each for each in graded if each == sent[0])] * 3
    assert provider.headers[-1]["X-App"] == "1"


TYPED = """
import dspy, pydantic

class Order(pydantic.BaseModel):
    number: int
    paid: bool = False

class Route(dspy.Signature):
    text: str = dspy.InputField()
    photos: list[dspy.Image] = dspy.InputField()
    sound: dspy.Audio = dspy.InputField()
    paper: dspy.File = dspy.InputField()
    earlier: dspy.History = dspy.InputField()
    code: dspy.Code = dspy.InputField()
    order: Order = dspy.InputField()
    intent: str = dspy.OutputField()

class Program(dspy.Module):
    def __init__(self):
        super().__init__()
        self.step = dspy.Predict(Route)

    async def aforward(self, order: Order, **rest):
        assert order.number == 7
        return await self.step.acall(order=order, **rest)
"""
TURNS = [{"text": "Hello", "intent": "account"}]
AS_DATA = {
    "photos": [PIXEL],
    "sound": SOUND,
    "paper": PAPER,
    "earlier": {"messages": TURNS},
    "code": "x = 1",
    "order": '{"number": "7"}',
}


def kinds_of_parts(request):
    return [
        part["type"]
        for each in request["messages"]
        if isinstance(each["content"], list)
        for part in each["content"]
        if part["type"] != "text"
    ]


def test_an_async_program_with_special_fields_is_graded_as_the_app_runs_it(empty, provider):
    serve(empty, TYPED, **AS_DATA)
    provider.answer = lambda request: "<intent>refund</intent>"
    propose(empty, demos=[{"text": "A demo", "photos": [PIXEL], "intent": "refund"}])
    assert "usable reply" not in empty("gate", TASK, expect=1)["reason"]
    graded, text = list(provider.requests), graded_text(empty)
    assert kinds_of_parts(graded[0]) == ["image_url", "image_url", "input_audio", "file"]

    program = in_the_app(empty, TYPED)
    objects = {
        "photos": [dspy.Image(PIXEL)],
        "sound": dspy.Audio(SOUND),
        "paper": dspy.File(PAPER),
        "earlier": dspy.History(messages=TURNS),
        "code": dspy.Code(code="x = 1"),
        "order": type(program.program).aforward.__annotations__["order"](number=7),
    }
    asyncio.run(program.acall(text=text, **objects))
    program(text=text, **AS_DATA | {"earlier": TURNS})
    assert [each in graded for each in provider.requests[len(graded) :]] == [True, True]


@pytest.mark.parametrize("optimizer", ["gepa", "dspy.BootstrapFewShotWithRandomSearch"])
def test_compile_sends_special_fields_as_the_app_does(empty, provider, optimizer):
    add(empty, TYPED, **AS_DATA)
    provider.answer = lambda request: "<intent>refund</intent>"
    empty.configure_task(compile={"max_demos": 2})
    empty("compile", TASK, "--max-calls", 300, "--optimizer", optimizer)
    asked = [each for each in provider.requests if tagged.wanted(each) == ["intent"]]
    assert any(kinds_of_parts(each).count("image_url") > 1 for each in asked)  # with demos
    assert all("input_audio" in kinds_of_parts(each) for each in asked)
    texts = [
        part
        for each in asked
        for turn in each["messages"]
        for part in (
            [turn["content"]] if isinstance(turn["content"], str) else [one.get("text", "") for one in turn["content"]]
        )
    ]
    assert not any("base64" in text for text in texts)


WITH_PHOTO = (
    ONE_STEP.replace("text ->", "text, photo: dspy.Image ->")
    .replace("text=text", "**inputs")
    .replace("self, text", "self, **inputs")
)


@pytest.mark.parametrize("kind", ["path", "mark", "url"])
def test_a_string_in_a_row_is_never_opened(empty, provider, monkeypatch, tmp_path, kind):
    monkeypatch.setenv("MOCK_KEY", "k")
    empty.configure(sandbox="off", models={"default": {"model": "ollama/llava", "api_key_env": "MOCK_KEY"}})
    (file := tmp_path / "photo.png").write_bytes(b"private")
    part = json.dumps([{"type": "image", "media_type": "image/png", "path": str(file)}])
    photo, words = {
        "path": (str(file), "`data:` URI"),
        "mark": (f"<<CUSTOM-TYPE-START-IDENTIFIER>>{part}<<CUSTOM-TYPE-END-IDENTIFIER>>", "never opened"),
        "url": (f"{provider.address}/photo.png", "by its address"),
    }[kind]
    serve(empty, WITH_PHOTO, photo=photo)
    propose(empty)
    assert words in empty.error("gate", TASK)
    assert (provider.requests, attempts(empty)) == ([], [])


def test_an_adapter_of_the_programs_own_gets_typed_inputs_or_is_refused(empty, provider):
    source = WITH_PHOTO.replace("return self", "with dspy.context(adapter=dspy.ChatAdapter()): return self")
    serve(empty, WITH_PHOTO, photo=PIXEL)
    propose(empty, source)
    assert "an adapter of its own" in empty.error("gate", TASK)

    provider.requests.clear()
    provider.answer = lambda request: tagged.reply(request, intent="refund")
    propose(empty, source.replace("self, **", "self, photo: dspy.Image, **").replace("p(**", "p(photo=photo, **"))
    empty("gate", TASK, "--preview", expect=1)
    assert {tuple(kinds_of_parts(each)) for each in provider.requests} == {("image_url",)}


BROKEN = ONE_STEP.replace(RETURN, "return {}[self.step(text=text).intent + text]")


def test_a_program_that_fails_on_every_row_is_an_error_with_its_traceback(empty):
    serve(empty, ONE_STEP)
    propose(empty, BROKEN)
    for command in (["gate"], ["gate", "--preview"], ["compile"]):
        message = empty.error(*command, TASK)
        assert 'File "flow.py", line 10, in forward' in message
        assert "KeyError" in message
        assert not any(row["text"] in message for row in read_rows(empty.cases))
    assert attempts(empty) == []
    propose(empty, ONE_STEP.replace(RETURN, f"{RETURN}.intent"))
    assert "returned a str" in empty.error("gate", TASK)


def test_neither_empty_replies_nor_a_broken_control_are_blamed_on_the_candidate(empty, provider):
    serve(empty, BROKEN)
    propose(empty, ONE_STEP)
    assert empty("gate", TASK)["verdict"] == "pass"

    dev = [row["text"] for row in read_rows(empty.folder / "dev.jsonl")]
    provider.answer = lambda request: (
        "" if any(text in json.dumps(request) for text in dev) else tagged.routing_model(request)
    )
    rethrowing = (
        "try:\n            return self.step(text=text + '.')\n        except Exception:\n            raise KeyError"
    )
    propose(empty, ONE_STEP.replace(RETURN, rethrowing))
    assert empty("gate", TASK)["verdict"] == "pass"


def test_a_model_of_the_programs_own_is_refused(empty, provider):
    other = f"dspy.LM('openai/other', api_base={provider.address!r}, api_key='k')"
    message = add(empty, ONE_STEP.replace('intent")', f'intent"); self.step.lm = {other}'), expect=2)["error"][
        "message"
    ]
    assert "predictor step: The program uses a model of its own" in message

    serve(empty, ONE_STEP)
    for lm in (other, "dspy.settings.lm.copy(model='openai/other')"):
        propose(empty, ONE_STEP.replace(RETURN, f"with dspy.context(lm={lm}): {RETURN}"))
        assert "a model of its own" in empty.error("gate", TASK)
    assert "a model of its own" in empty.error("compile", TASK)
    assert attempts(empty) == []

    propose(empty, configured := f"{ONE_STEP}\ndspy.configure(lm={other})")
    empty("gate", TASK)
    empty("promote", TASK)
    try:
        in_the_app(empty, configured)(text="Hello")
    finally:
        dspy.configure(lm=None)
    assert {each["model"] for each in provider.requests} == {"small"}


def test_the_cap_on_calls_holds_in_compile_and_in_the_app(empty, provider):
    source = ONE_STEP.replace(RETURN, "return [self.step(text='Hello') for _ in range(51)][-1]")
    serve(empty, source)
    assert "more than 50 model calls" in empty.error("compile", TASK, "--max-calls", 5000)
    assert len(provider.requests) >= 50  # a request that a row repeats is sent again, as an app would

    provider.requests.clear()
    program = in_the_app(empty, source)
    for _ in range(2):
        with pytest.raises(Exception, match="more than 50 model calls"):
            program(text="Hello")
    assert len(provider.requests) == 100


def test_an_app_can_stream(empty, provider):
    serve(empty, ONE_STEP)
    last = json.dumps({"id": "1", "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    provider.answer = lambda request: streamed("<intent>refund</intent>", f"data: {last}\n\ndata: [DONE]\n\n")
    for connection in ({}, {"extra_headers": {"X-App": "1"}}):
        *_, prediction = dspy.streamify(in_the_app(empty, ONE_STEP, **connection), async_streaming=False)(text="Hello")
        assert (prediction.intent, provider.requests[-1]["stream"]) == ("refund", True)


def test_applying_a_version_turns_off_the_download_of_prices(empty, monkeypatch):
    serve(empty, ONE_STEP)
    monkeypatch.delenv("LITELLM_LOCAL_MODEL_COST_MAP")
    in_the_app(empty, ONE_STEP)
    assert os.environ.get("LITELLM_LOCAL_MODEL_COST_MAP") == "True"
