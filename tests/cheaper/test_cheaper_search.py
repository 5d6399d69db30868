"""`--cheaper`: among models, by shortening, and from traffic."""

import json
from collections import Counter

import numpy as np
import pytest
from support import routing
from support.pricing import priced
from support.provider import completion
from support.team import TASK, read_rows, write_rows

from holdgate.artifact.chat import Chat
from holdgate.artifact.outputs import Output
from holdgate.cheaper.odds import Odds
from holdgate.cheaper.pieces import Pieces
from holdgate.stats.design import Design


def answer(request):
    """`default` knows every topic, `tiny` cannot learn, and the others learn what they are told or shown."""
    topic = routing.topic_of(request["messages"][-1]["content"])
    known = {"default": routing.TOPICS.get(topic), "tiny": "refund"}.get(request["model"])
    text = known if known and not routing.is_reflection(request) else routing.answer(request)
    return completion(text, tokens=(len(json.dumps(request["messages"])) // 4, 2))


@pytest.fixture
def team(empty):
    empty.provider.answer = answer
    priced(empty, default=100, medium=4, small=1, tiny=0.5)
    empty.add(routing.rows(400))
    empty.configure_task(gate={"margin": 0.1}, compile={"pick_demos": False})
    return empty


def test_it_moves_to_the_cheapest_model_that_can_learn_and_soon_leaves_the_rest(team):
    ran = team("run", TASK, "--cheaper", "medium,tiny,small", "--max-calls", 900)
    assert (ran["gate"]["goal"], team.served().model) == ("cheaper", "openai/small")
    frontier = {each["model"]: each for each in ran["compile"]["frontier"]}
    assert frontier["small"]["is_chosen"] and frontier["small"]["score"] == 1 > 0.6 > frontier["tiny"]["score"]
    assert frontier["small"]["cost"] == pytest.approx(ran["gate"]["cost_a_row"]["candidate"], rel=0.02)
    calls = Counter(request["model"] for request in team.provider.requests)
    assert calls["medium"] < 100 and calls["tiny"] < 300
    assert ran["compile"]["calls"] <= 900 and ran["calls"] == calls.total()


def test_what_it_needs_is_asked_for_before_any_call(team):
    def refusal(*words):
        return team.refusal("run", TASK, *words)

    assert "no 'smal'" in refusal("--cheaper", "smal")
    assert "at least" in refusal("--cheaper", "small", "--max-calls", 20)
    assert "goes with --cheaper" in refusal("--traffic", "any.csv")
    assert "one task" in team.refusal("run", "--all", "--cheaper")
    team.configure(models={"twin": {"model": "openai/small", "api_base": f"{team.provider.address}/twin"}})
    team.configure(models={"tiny": {"price": None}})
    assert "price of openai/tiny is unknown" in refusal("--cheaper", "small,tiny")
    assert "same model" in refusal("--cheaper", "twin")
    team.configure_task(gate={"margin": None})
    assert "`gate.margin`" in refusal("--cheaper")


def test_with_nothing_to_offer_no_attempt_is_spent(team):
    shown = team.text("run", TASK, "--cheaper", "tiny", "--optimizer", "none", expect=1)
    assert "Found nothing" in shown and team("status")["tasks"][0]["attempts"] == 0


def test_a_padded_prompt_loses_just_its_padding(team):
    rules = routing.FULL_PROMPT.split("\n")
    padded = [line for number, rule in enumerate(rules) for line in (rule, f"Mind rule {number}. Never forget it!")]
    team.write_prompt("\n".join([*padded, "Be kind."]), invariants=["Be kind."], demos=routing.rows(6, seed=1))
    team.configure_task(model="medium")
    team("baseline", TASK)
    compiled = team("compile", TASK, "--cheaper")
    candidate = json.loads((team.root / compiled["candidate"]).read_text())
    assert (candidate["instructions"], candidate["demos"]) == (f"{routing.FULL_PROMPT}\nBe kind.", [])
    assert compiled["score"] == compiled["start_score"] == 1


def test_no_variable_invariant_or_block_is_cut():
    kept = 'Do this. Greet {{name}} by\nname. Say no. Then stop.\n```\n{"a": 1}\nMore. Words.\n```'
    text = kept.replace("Do this.", "Do this. Be nice, e.g. Smile.").replace("\n```\n{", " Drop me.\n```\n{")
    version = Chat("t", "m", ["name"], {"a": Output("text")}, "{{name}}", text, invariants=["by\nname. Say no. Then"])
    pieces = Pieces(version, is_frozen=False)
    assert pieces.without([]) == version.texts
    block = kept[kept.index("```") :]
    assert [piece.length for piece in pieces.optional] == [len("Drop me.\n"), len("Be nice, e.g. Smile. "), len(block)]
    assert pieces.without(pieces.optional[:-1])["prompt"].instructions == kept
    assert not Pieces(version, is_frozen=True).optional


def test_fewer_held_out_rows_make_a_pass_less_likely():
    differences = np.array([0] * 190 + [1, -1] * 5)
    few, many = (Odds(Design(total, 0.025, "graded", -0.05)).chance(differences) for total in (60, 2000))
    assert few < 0.5 < 0.95 < many


def test_traffic_teaches_but_is_never_evidence(team):
    heldout, private = read_rows(team.cases), [{"text": f"money for jo{n}@example.org {n * 7919:b}"} for n in range(20)]
    path = write_rows(team.root.parent / "traffic.jsonl", [*heldout, *private, *routing.rows(60, seed=5)])
    team("compile", TASK, "--cheaper", "small", "--optimizer", "none", "--traffic", path)
    taught = read_rows(team.folder / "model-labelled.jsonl")
    assert {row["text"] for row in taught} == {row["text"] for row in routing.rows(60, seed=5)}
    assert {row["labelled_by"] for row in taught} == {"the model openai/default"}
    added = team("add", TASK, "--append", "--data", write_rows(path, routing.rows(60, seed=5)))["added"]
    assert added["heldout"] == 0


def test_from_traffic_alone_close_agreement_needs_no_label(team):
    """The small model differs on one row in a hundred."""
    for path in (team.folder / "train.jsonl", team.folder / "dev.jsonl", *team.cases.parent.iterdir()):
        path.unlink()
    rows = [{"text": row["text"]} for row in routing.rows(700, seed=7)]
    odd = {row["text"] for row in rows[::100]}
    team.provider.answer = lambda request: (
        completion("unsure")
        if request["model"] == "small" and request["messages"][-1]["content"] in odd
        else answer(request)
    )
    path = write_rows(team.root.parent / "traffic.jsonl", rows)
    team("baseline", TASK)
    assert team("compile", TASK, "--cheaper", "small", "--traffic", path, "--max-calls", 600)["model_labelled"] == 150
    team.provider.requests.clear()
    verdict = team("gate", TASK, "--traffic", path)
    assert (verdict["goal"], verdict["labels_used"], verdict["proved_over"]) == ("cheaper", 0, None)
    asked = {request["messages"][-1]["content"] for request in team.provider.requests}
    assert asked & odd and asked.isdisjoint(row["text"] for row in read_rows(team.folder / "model-labelled.jsonl"))
    team("promote", TASK)
    assert team.served().model == "openai/small"
