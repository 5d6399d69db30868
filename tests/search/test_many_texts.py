"""Compile on tasks with many texts: descriptions of tools and fields, and a function's prompts."""

import base64
import json
import random
import sys
from pathlib import Path

import pytest
import yaml
from support import routing
from support.many_texts import (
    CUES,
    SYSTEM,
    VAGUE,
    ConfusedTools,
    TwoPrompts,
    VagueField,
    changed_texts,
    current_text,
    described,
)
from support.team import TASK

from holdgate.artifact.template import tags_in
from holdgate.artifact.version import Text
from holdgate.search.names import description_of
from holdgate.search.repair import repaired


def start(team, world, **compile_policy):
    world.start(team).configure_task(compile={"max_demos": 0, "max_calls": 400, **compile_policy})
    return team


def questions(provider):
    last = (each["messages"][-1]["content"] for each in provider.requests)
    return [each for each in last if isinstance(each, str) and each.startswith("I provided an assistant")]


def with_demos(provider):
    return [each["messages"] for each in provider.requests if len(each["messages"]) > 2]


def test_two_confused_tools_are_mended_together_and_the_others_left_alone(empty, provider):
    team = start(empty, ConfusedTools(count=320))
    compiled = team("compile", TASK)
    assert changed_texts(team, compiled) == {
        f"tool:{name}": f"Only to {name}: {' '.join(CUES[name])}" for name in ("refund", "exchange")
    }
    assert team("gate", TASK)["verdict"] == "pass"

    first = next(each for each in questions(provider) if current_text(each) == VAGUE["refund"])
    assert "the description of the tool `refund`" in first
    assert f"the tool `exchange`: {VAGUE['exchange']}" in first
    assert "the argument `order` of the tool `refund`" in first
    assert "Keep it short" in first


def test_one_field_of_a_nested_schema_is_mended(empty, provider):
    team = start(empty, VagueField(count=160))
    assert changed_texts(team, team("compile", TASK)).keys() == {"field:items.quantity"}
    assert team("gate", TASK)["verdict"] == "pass"
    assert all(current_text(each).startswith("How many.") for each in questions(provider))
    assert "the field `items.sku` of the answer: The article's code." in questions(provider)[0]


def test_failures_by_chance_change_no_text(empty, provider):
    team = start(empty, VagueField(noise=0.1, count=200), max_calls=600)
    assert changed_texts(team, team("compile", TASK)).keys() == {"field:items.quantity"}
    assert "Who orders.\\n." in json.dumps(provider.requests)  # it was suspected, and cleared


@pytest.mark.parametrize("weak", [("spot",), ("spot", "decide")])
def test_the_prompts_at_fault_in_a_function_are_found(empty, provider, weak):
    team = start(empty, TwoPrompts(count=120, weak=weak), max_demos=4, max_calls=500)
    assert changed_texts(team, team("compile", TASK)).keys() == set(weak)
    assert team("gate", TASK)["verdict"] == "pass"
    first = next(each for each in questions(provider) if current_text(each).startswith("Decide"))
    assert first.index("## Another step of the program: spot") < first.index("## This step of the program")


class SystemAtFault(VagueField):
    """The failures name a field, but only the system text can mend them. Its rewrite loses the variable."""

    rewrite = "Be brief.\nCount pieces."

    def reply(self, request, text, slips):
        if "Count pieces." in request["messages"][0]["content"]:
            return json.dumps({"reasoning": "Counted.", **self.order(text, text)})
        return super().reply(request, text, slips)

    def mend(self, text, question):
        return self.rewrite if text == SYSTEM else None


def test_the_system_text_has_its_turn_when_a_description_does_not_pay_and_keeps_its_variable(empty, provider):
    team = start(empty, SystemAtFault(count=120), max_calls=250)
    assert changed_texts(team, team("compile", TASK)) == {"prompt": f"{SYSTEM}\nCount pieces."}
    assert current_text(questions(provider)[0]) == "How many."
    assert "It holds: {{shop}}" in questions(provider)[-1]


@pytest.mark.parametrize("rewrite", [f"{SYSTEM}\nCount pieces. {{{{text}}}}", "Acme is your shop. Count pieces."])
def test_a_rewrite_that_cannot_be_repaired_is_never_run(empty, provider, rewrite):
    world = SystemAtFault(count=120)
    world.rewrite = rewrite
    team = start(empty, world, max_calls=120)
    assert team("compile", TASK)["outcome"] == "plateau"
    assert SYSTEM in map(current_text, questions(provider))
    assert "Count pieces." not in json.dumps(provider.requests)


LOOP = "Rules:\n{% for rule in rules %}\n- {{ rule }}\n{% endfor %}"


@pytest.mark.parametrize(
    ("original", "proposal", "right"),
    [
        (SYSTEM, "Serve {{ shop }} well.", "Serve {{shop}} well."),
        (SYSTEM, "Serve {shop} well.", "Serve {{shop}} well."),
        (SYSTEM, "Be kind.\nYou help customers of Acme.", "Be kind.\nYou help customers of {{shop}}."),
        (SYSTEM, "Serve Acme well.", "Serve Acme well."),
        (SYSTEM, 'Serve {{shop}}, as in {"a": {"b": 1}}.', 'Serve {{shop}}, as in {"a": {"b": 1}}.'),
        ("Be brief.\nToday is {{day}}.", "Be kind.", "Be kind.\nToday is {{day}}."),
        (LOOP, "{%for rule in rules%}* {{rule}}{%endfor%}", "{% for rule in rules %}* {{ rule }}{% endfor %}"),
        (LOOP, "{% for rule in rules %}{% endfor %}", "{% for rule in rules %}{% endfor %}"),
        ("{% if vip %}Be generous.{% endif %}", "Be very generous.", "Be very generous."),
    ],
)
def test_only_what_is_safe_is_repaired(original, proposal, right):
    assert repaired(proposal, original, tags_in, [{"shop": "Acme"}]) == right


@pytest.mark.parametrize(
    ("fault", "names", "right"),
    [
        ("field:items.colour", ["field:items", "field:items.sku"], "field:items"),
        ("field:shipping.city", ["field:billing", "field:billing.city"], "field:billing.city"),
        ("field:order.items.sku", ["field:sku", "field:items", "field:items.sku"], "field:items.sku"),
        ("field:total", ["tool:record", "tool:record.total"], "tool:record.total"),
        ("tool:track.note", ["tool:track", "tool:refund", "tool:refund.note"], "tool:track"),
        ("tool:math.sum", ["tool:math.mean", "tool:math.mean.sum"], ""),
    ],
)
def test_a_fault_leads_to_the_text_that_describes_it(fault, names, right):
    assert description_of(fault, dict.fromkeys(["prompt", *names], Text(""))) == right


def test_invariants_go_to_the_system_text_or_stay_in_their_description(empty):
    world = VagueField(count=120)
    world.mend = lambda text, question: "pairs dozen score"
    team = start(empty, world, max_calls=200)
    prompt = team.folder / "prompt.yaml"
    prompt.write_text(json.dumps(yaml.safe_load(prompt.read_text()) | {"invariants": ["Never guess.", "How many."]}))
    changed = changed_texts(team, team("compile", TASK))
    assert changed["prompt"] == f"{SYSTEM}\nNever guess."
    assert changed["field:items.quantity"] == "pairs dozen score How many."


class NestedReasoning(VagueField):
    """The only unscored field is inside a list."""

    def request(self):
        request = super().request()
        schema = request["response_format"]["json_schema"]["schema"]
        del schema["properties"]["reasoning"]
        schema["required"].remove("reasoning")
        item = schema["properties"]["items"]["items"]
        item["properties"]["reasoning"] = described("string", "Think first.")
        item["required"].append("reasoning")
        return request

    def reply(self, request, text, slips):
        order = json.loads(super().reply(request, text, slips))
        order["items"][0]["reasoning"] = order.pop("reasoning")
        return json.dumps(order)


@pytest.mark.parametrize("world", [VagueField(count=120), NestedReasoning(count=120)])
def test_a_demos_reasoning_comes_from_a_reply_that_was_wholly_right(empty, provider, world):
    team = start(empty, world, max_demos=4, max_calls=150)
    team.configure_task(freedom="frozen")
    team("compile", TASK)
    assert with_demos(provider)
    for messages in with_demos(provider):
        for asked, answered in zip(messages[1:-1:2], messages[2::2], strict=True):
            assert f"I read {asked['content']}." in answered["content"]
            assert "single" in asked["content"]  # the one unit that the model gets right


def test_each_call_in_a_demo_has_its_answer_and_the_tools_are_balanced(empty, provider):
    team = start(empty, ConfusedTools(count=120), max_demos=8, pick_demos=False, max_calls=80)
    team("compile", TASK)
    messages = with_demos(provider)[0]
    calls = [(index, call) for index, each in enumerate(messages) for call in each.get("tool_calls", ())]
    assert sorted(call["function"]["name"] for _, call in calls) == sorted(CUES)
    assert all(messages[index + 1]["tool_call_id"] == call["id"] for index, call in calls)


class OwnTools(ConfusedTools):
    """Each row brings many tools, with the right one last, and a large image."""

    def request(self):
        request = super().request() | {"tools": "{{tools}}"}
        image = {"type": "image_url", "image_url": {"url": "{{photo}}"}}
        request["messages"][1]["content"] = [{"type": "text", "text": "{{text}}"}, image]
        return request

    def row(self, index, word, rng):
        spare = [{"type": "function", "function": {"name": f"spare{n}", "description": "x " * 200}} for n in range(12)]
        photo = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(index).randbytes(9000)).decode()
        own = {"tools": [*spare, *map(self.tool, CUES)], "photo": f"data:image/png;base64,{photo}"}
        return super().row(index, word, rng) | own


def test_rows_with_images_and_their_own_tools_give_short_reflections_and_no_demos(empty, provider):
    team = start(empty, OwnTools(count=120), max_demos=4, max_calls=100)
    team("compile", TASK)
    assert questions(provider)
    assert not with_demos(provider)
    for question in questions(provider):
        assert current_text(question).startswith(SYSTEM)
        assert (len(question) < 30_000, "base64" in question) == (True, False)
        assert VAGUE["exchange"] in question
    team.configure_task(freedom="frozen")
    assert "none can be picked" in team.refusal("compile", TASK)


def test_dozens_of_texts_need_no_more_calls_than_one(empty):
    team = start(empty, ConfusedTools(count=120))
    assert 0 < team("compile", TASK, "--max-calls", 16)["calls"] <= 16


@pytest.mark.parametrize("world", [VagueField(count=120), TwoPrompts(count=120)])
def test_other_optimizers_work_or_refuse_by_name(empty, world):
    team = start(empty, world)
    assert "dspy.MIPROv2 takes a plain prompt" in team.refusal("compile", TASK, "--optimizer", "dspy.MIPROv2")
    assert changed_texts(team, team("compile", TASK, "--optimizer", "gepa.optimize")).keys() == world.at_fault

    edit = (
        "texts['descriptions']['field:items.quantity'] = 'pairs dozen score'"
        if isinstance(world, VagueField)
        else f"texts['prompts']['spot'] += ' {' '.join(routing.TOPICS)}'"
    )
    script = f"import json, sys\ntexts = json.load(sys.stdin)\n{edit}\nprint(json.dumps(texts))"
    team.configure_task(compile={"optimizer": "command", "command": [str(Path(sys.executable)), "-c", script]})
    assert changed_texts(team, team("compile", TASK)).keys() == world.at_fault
