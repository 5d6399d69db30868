"""The second way to pass: within the margin, and a fifth cheaper."""

import json
import math
import re
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from support import routing
from support.pricing import priced
from support.provider import completion
from support.team import TASK, write_rows

from holdgate import Project
from holdgate.execute.programs import _sum
from holdgate.models import catalog
from holdgate.models.reply import Reply, read_completion
from holdgate.project.policy import Price
from holdgate.report.files import last_result
from holdgate.report.tradeoff import Tradeoff
from holdgate.results.cheaper import Offer

ONE_LESS = routing.prompt_knowing(11)


@pytest.fixture
def team(empty):
    priced(empty, default=10, small=5, tiny=1)
    empty.add(routing.rows(240), prompt=routing.FULL_PROMPT)
    empty("baseline", TASK)
    empty.configure_task(gate={"margin": 0.1})
    return empty


def on(team, model, instructions=routing.FULL_PROMPT):
    team.configure_task(model=model)
    return team.propose(instructions)


def small_replies(team, reply):
    """`reply` makes the small model's response from the request and its right answer."""
    team.provider.answer = lambda request: (
        reply(request, routing.answer(request)) if request["model"] == "small" else routing.answer(request)
    )


def test_a_tie_at_half_the_price_passes_and_is_no_gain(team):
    on(team, "small")
    verdict = team("gate", TASK)
    assert (verdict["goal"], verdict["margin"], verdict["proved_over"]) == ("cheaper", 0.1, None)
    assert verdict["saving_a_million"] == pytest.approx(105 * (10 - 5))
    priced(team, small=9)
    assert "policy has changed" in team.error("promote", TASK)
    priced(team, small=5)
    team("promote", TASK)
    promotion = team("log", TASK)["entries"][-1]
    assert (promotion["goal"], promotion["margin"], promotion["renews"]) == ("cheaper", 0.1, False)
    on(team, "tiny")
    assert team("gate", TASK)["attempt"] == 2


@pytest.mark.parametrize(("limit", "reads_all"), [(16, False), (4000, True)])
def test_rows_are_read_for_their_cost_only_while_a_long_reply_could_undo_the_saving(team, limit, reads_all):
    team.configure(models={"small": {"params": {"max_tokens": limit}}})
    team.configure_task(gate={"margin": 0.2})
    on(team, "small")
    verdict = team("gate", TASK)
    assert (verdict["goal"], verdict["rows_used"] == 96) == ("cheaper", reads_all)


def test_watch_allows_a_cheaper_version_its_margin(team):
    """It comes to lose one row in twelve, which would roll back a version that had passed as better."""
    on(team, "small")
    team("gate", TASK)
    team("promote", TASK)
    small_replies(team, lambda request, text: "unsure" if has(request, "money") else text)
    team("outcomes", TASK, "--data", write_rows(team.root.parent / "later.jsonl", routing.rows(360, seed=3)))
    watched = team("watch", TASK)
    assert watched["state"] == "holding" and watched["served"]["gain"] < -0.05


def test_a_programs_cost_is_unknown_if_any_call_lacks_usage():
    price, counted = Price(input=1, output=1), Reply("a", input_tokens=900, output_tokens=100)
    costs = [catalog.listed(price, _sum(calls)) for calls in ([counted, counted], [counted, Reply("b")], [])]
    assert costs == [0.002, math.inf, 0]


def test_a_tie_needs_consent_and_a_whole_fifth(team):
    priced(team, small=8.1)
    on(team, "small")
    assert "not a fifth cheaper" in team("gate", TASK, expect=1)["reason"]
    team.configure(models={"small": {"price": None}})
    assert "has no `price`" in team("gate", TASK, expect=1)["reason"]
    priced(team, small=8)
    team.configure_task(gate={"margin": None})
    assert team("gate", TASK, expect=1)["verdict"] == "hold"
    team.configure_task(gate={"margin": 0.1, "min_gain": 0.05})
    assert team("gate", TASK)["goal"] == "cheaper"


def test_a_cheaper_candidate_that_is_better_too_is_a_gain(team):
    team.provider.answer = lambda request: (
        "unsure"
        if "money" in request["messages"][-1]["content"] and request["model"] == "default"
        else routing.answer(request)
    )
    on(team, "small")
    assert team("gate", TASK)["goal"] == "better"
    team("promote", TASK)
    promotion = team("log", TASK)["entries"][-1]
    assert (promotion["margin"], promotion["renews"]) == (None, True)


def has(request, topic):
    return routing.topic_of(request["messages"][-1]["content"]) == topic


def with_usage(text, **usage):
    response = completion(text)
    response.body["usage"] = usage
    return response


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda request, text: with_usage(text) if has(request, "money") else text, "reported no tokens"),
        (lambda _, text: with_usage(text, prompt_tokens=100, completion_tokens=5, total_tokens=300), "not a fifth"),
        (lambda request, text: completion(text, tokens=(100, 1500 if has(request, "money") else 5)), "not a fifth"),
        (
            lambda _, text: with_usage(
                text, prompt_tokens=200, completion_tokens=5, prompt_tokens_details={"cached_tokens": 200}
            ),
            "not a fifth",
        ),
        (
            lambda request, text: (
                completion("re", "length", tokens=(1, 1))
                if has(request, "money")
                else completion(text, tokens=(170, 5))
            ),
            "blank or cut off",
        ),
    ],
)
def test_a_saving_that_is_not_real_does_not_pass(team, reply, cause):
    team.configure(models={"small": {"price": {"cached_input": 0}}})
    team.configure_task(gate={"margin": 0.25})
    small_replies(team, reply)
    on(team, "small")
    assert cause in team("gate", TASK, expect=1)["reason"]


def test_reasoning_that_is_counted_apart_is_paid_for():
    usage = {"prompt_tokens": 9, "completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 70}}
    assert read_completion(with_usage("yes", **usage).body, 0).output_tokens == 75


def test_cheaper_steps_cannot_slide_and_a_retired_model_keeps_no_gain_out(empty):
    """Each topic is a twelfth of the rows, so one may be forgotten within the margin, and two may not."""
    priced(empty, default=10, small=5, tiny=1)
    empty.add(routing.rows(1500), prompt=routing.FULL_PROMPT)
    empty("baseline", TASK)
    empty.configure_task(model="small", gate={"margin": 0.14})
    assert empty.ship(ONE_LESS)["version"] == 2
    on(empty, "tiny", routing.prompt_knowing(10))
    assert "version 1" in empty("gate", TASK, expect=1)["reason"]
    empty.configure(models={"default": {"model": "openai/other"}})
    empty.configure(models={name: {"api_base": f"{empty.provider.address}/x"} for name in ("default", "small", "tiny")})
    on(empty, "tiny", ONE_LESS)
    assert "earlier version" in empty("gate", TASK, expect=1)["reason"]
    on(empty, "small")
    assert empty("gate", TASK)["goal"] == "better"


def test_no_saving_buys_a_label(team):
    team.configure_task(gate={"margin": 0.5})
    on(team, "tiny", routing.prompt_knowing(8))
    assert team("gate", TASK, expect=1)["rules"] == ["labels"]


def test_a_candidate_cannot_name_a_model_of_its_own(team):
    path = on(team, "small")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model": "openai/gpt-4.1-nano"}))
    assert "does not list" in team.refusal("gate", TASK, "--candidate", path)


def test_the_saving_is_drawn_wherever_a_verdict_is_shown(team):
    on(team, "small")
    saving = "$525 less: $525 in place of $1,050"
    shown = team.text("gate", TASK)
    assert saving in shown and re.search(r"\n +0 \| +C +S\n +\|", shown)
    team("report", TASK, "--out", "report.md")
    assert re.search(r"-10 \|\.+", (team.root / "report.md").read_text())
    offer = Offer("<b>", 0.5, 1e-4, -0.5, 0.1, 105, 24, 0)
    picture = ElementTree.fromstring(Tradeoff.of(last_result(Project(team.root).task(TASK).config), [offer]).svg())
    places = {text.text: float(circle.get("cx")) for circle, text in pairwise(picture) if circle.get("cx")}
    assert places["<b>"] < places["candidate"] < places["served"]


def test_a_task_stays_on_the_model_that_it_was_moved_to(team):
    team.configure(models={"small": {"api_base": f"{team.provider.address}/elsewhere"}})
    running = team.client(cache=False)
    running.get(TASK)
    on(team, "small")
    team.configure_task(model="default")
    team("gate", TASK)
    team("promote", TASK)
    running.refresh()
    assert running.get(TASK).version == 1 and "another provider or endpoint" in str(running.status(TASK).error)
    assert team.served().model == "openai/small"
    assert "restart" in team.text("status")

    def model_of_an_edit():
        return json.loads(team.propose("Route it.").read_text())["model"]

    assert team("pull", TASK)["backup"] is None
    assert not Project(team.root).task(TASK).is_edited()
    assert model_of_an_edit() == "openai/small"
    team.configure_task(model="tiny")
    assert model_of_an_edit() == "openai/tiny"
    team.configure_task(model="default")
    team("rollback", TASK)
    assert model_of_an_edit() == "openai/default"
    team("rollback", TASK, "--to", 2)
    assert model_of_an_edit() == "openai/small"
