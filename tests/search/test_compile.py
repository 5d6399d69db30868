import json
import re
from pathlib import Path

import pytest
from support import routing
from support.provider import Raw
from support.team import TASK, read_rows, write_rows


def candidate_of(compiled):
    return json.loads(Path(compiled["candidate"]).read_text())


def test_gepa_climbs_on_the_metrics_feedback(team):
    team.configure_task(compile={"max_demos": 0})
    (team.folder / "metric.py").write_text(
        "from holdgate import Score\n"
        "def score(expected, output, inputs):\n"
        "    return Score(output == expected, feedback='a hint from the project')"
    )
    team.provider.answer = lambda request: routing.answer(request).replace("unsure", "refund")
    compiled = team("compile", TASK)
    assert (compiled["outcome"], compiled["score"]) == ("improved", 1)
    assert compiled["calls"] == len(team.provider.requests)
    assert "parcel means delivery" in candidate_of(compiled)["instructions"]
    assert (
        "a hint from the project"
        in next(filter(routing.is_reflection, team.provider.requests))["messages"][0]["content"]
    )


def test_demos_come_from_training_rows_and_nothing_heldout_is_sent(team):
    team.provider.answer = lambda request: "No idea." if routing.is_reflection(request) else routing.answer(request)
    candidate = candidate_of(team("compile", TASK))
    assert candidate["instructions"] == routing.FIRST_PROMPT
    assert 8 <= len(candidate["demos"]) <= 16
    assert all(demo in read_rows(team.folder / "train.jsonl") for demo in candidate["demos"])
    sent = json.dumps(team.provider.requests)
    assert not any(row["text"] in sent for row in read_rows(team.cases))


@pytest.mark.parametrize("optimizer", ["gepa", "gepa.optimize"])
def test_scores_of_train_and_dev_rows_are_never_mixed(team, optimizer):
    """Every training row is answered rightly and no dev row is, at the same positions in their files."""
    train = {row["text"]: row["intent"] for row in read_rows(team.folder / "train.jsonl")}
    write_rows(team.folder / "dev.jsonl", read_rows(team.folder / "dev.jsonl")[:12])
    team.provider.answer = lambda request: train.get(request["messages"][-1]["content"], "unsure")
    compiled = team("compile", TASK, "--optimizer", optimizer)
    assert (compiled["outcome"], compiled["score"], compiled["start_score"]) == ("plateau", 0, 0)


@pytest.mark.parametrize("optimizer", ["gepa", "gepa.optimize"])
def test_invariants_survive_a_reflection_that_drops_them(team, optimizer):
    team.configure_task(compile={"max_demos": 0})
    team.write_prompt("Route the message.\nNever guess.", invariants=["Never guess."])
    team.provider.answer = lambda request: routing.answer(request).replace("Never guess.\n", "")
    compiled = team("compile", TASK, "--optimizer", optimizer)
    assert compiled["outcome"] == "improved"
    assert "Never guess." in candidate_of(compiled)["instructions"]


def test_it_starts_from_the_served_version_until_a_person_edits_the_prompt(team):
    assert team("run", TASK)["version"] == 2
    assert team("compile", TASK)["started_from"] == "version 2"
    team("pull", TASK)
    team("rollback", TASK)
    assert team("compile", TASK)["started_from"] == "version 1"
    team.write_prompt("A person's new idea.")
    assert team("compile", TASK)["started_from"] == "prompt.yaml"


def test_the_reflection_model_is_its_own_and_answer_limits_do_not_cut_it_off(team, provider):
    team.configure(models={"default": {"params": {"max_tokens": 5, "temperature": 0}}})
    team.configure_task(compile={"max_demos": 0})
    team("compile", TASK)
    assert {(routing.is_reflection(each), each.get("max_tokens")) for each in provider.requests} == {
        (True, 4096),
        (False, 5),
    }
    provider.requests.clear()
    team.configure(models={"reflection": {"model": "openai/large", "api_base": provider.address}})
    team("compile", TASK)
    assert {each["model"] for each in provider.requests if routing.is_reflection(each)} == {"large"}


def test_a_401_on_every_reflection_is_an_error_and_not_a_plateau(team, provider):
    team.configure_task(compile={"max_demos": 0})
    provider.answer = lambda request: Raw(401, "Bad key") if routing.is_reflection(request) else routing.answer(request)
    assert re.search("HTTP 401.*: Bad key", team.error("compile", TASK, expect=3))


def test_a_provider_that_refuses_everything_is_an_error(team, provider):
    provider.answer = lambda request: Raw(400, "context length exceeded")
    assert "each time that it was asked: context length exceeded" in team.error("compile", TASK, expect=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--max-calls", 3], "at least 16"),
        (["--max-calls", 0], "--max-calls should be"),
        (["--optimizer", "x"], "'gepa'"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_before_any_call(team, options, message):
    for command in ("compile", "run"):
        assert message in team.refusal(command, TASK, *options)


def test_a_very_long_row_is_never_a_demo(empty, provider):
    empty.add([{**row, "text": f"{row['text']} {row['text'][:7] * 3000}"} for row in routing.rows(60)])
    empty("compile", TASK, "--max-calls", 100)
    assert {len(request["messages"]) for request in provider.requests} == {1, 2}


def test_a_reflection_is_asked_in_gepas_own_words(team, provider):
    from gepa.strategies.instruction_proposal import InstructionProposalSignature as Gepa

    team.configure_task(compile={"max_demos": 0})
    (team.folder / "metric.py").write_text(
        "from holdgate import Score\ndef score(expected, output, inputs):\n    return Score(0, feedback='Not {so}.')"
    )
    provider.answer = lambda request: "refund"
    team("compile", TASK, "--max-calls", 200)
    question = next(filter(routing.is_reflection, provider.requests))["messages"][0]["content"]
    examples = [
        {"Inputs": {"text": text}, "Generated Outputs": "refund", "Feedback": "Not {so}."}
        for text in re.findall(r"### text\n(.*)", question)
    ]
    theirs = Gepa.prompt_renderer({"current_instruction_doc": routing.FIRST_PROMPT, "dataset_with_feedback": examples})
    opening, _, closing = theirs.rpartition("\n\n")
    assert len(examples) == 5
    assert question.startswith(opening)
    assert question.endswith(closing)


def test_the_default_search_loads_neither_gepa_nor_dspy(team):
    (team.folder / "metric.py").write_text(
        "import sys\n"
        "def score(expected, output, inputs):\n"
        "    assert not {'gepa', 'dspy'} & sys.modules.keys()\n"
        "    return output == expected"
    )
    assert team("compile", TASK, "--max-calls", 200)["outcome"] == "improved"
