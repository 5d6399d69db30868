"""A person who tries again, by every route that the commands allow."""

import shutil

import pytest
from support import chance
from support.team import TASK, write_rows

ROWS = chance.rows(750)


@pytest.fixture
def team(empty):
    empty.provider.answer = chance.answer
    empty.add(ROWS, prompt=chance.prompt(60))
    empty("baseline", TASK)
    assert attempt(empty, 55) == 1
    return empty


def attempt(team, skill, expect=1, task=TASK):
    team.ideas = getattr(team, "ideas", 0) + 1
    (team.root / "compile" / task / "prompt.yaml").write_text(f"instructions: {chance.prompt(skill, team.ideas)}")
    return team("gate", task, "--candidate", "prompt", expect=expect)["attempt"]


def standing(team):
    return team("status", TASK)["tasks"][0]["attempts"]


@pytest.mark.parametrize("words", [("promote", TASK, "--override"), ("baseline", TASK, "--replace")])
def test_publishing_without_a_pass_renews_nothing(team, words):
    team(*words, "--reason", "Again")
    assert (standing(team), team("plan", TASK)["attempt"], attempt(team, 50)) == (1, 2, 2)


def test_a_pass_within_a_margin_renews_nothing(team):
    team.configure_task(gate={"goal": "no-worse", "margin": 0.2})
    assert attempt(team, 65, expect=0) == 2
    team("promote", TASK)
    team.configure_task(gate={"goal": "better", "margin": None})
    assert (standing(team), attempt(team, 50)) == (2, 3)


@pytest.mark.parametrize(("skill", "next_attempt"), [(58, 3), (95, 1)])
def test_only_a_gain_over_the_last_proved_version_renews(team, skill, next_attempt):
    team.write_prompt(chance.prompt(10))
    team("baseline", TASK, "--replace", "--reason", "An easy one to beat")
    assert attempt(team, skill, expect=0) == 2
    team("promote", TASK)
    assert (standing(team), attempt(team, 50)) == (next_attempt - 1, next_attempt)


def test_proving_the_same_gain_again_after_a_rollback_renews_nothing(team):
    attempt(team, 90, expect=0)
    team("promote", TASK)
    assert attempt(team, 80) == 1
    team("rollback", TASK)
    assert attempt(team, 89, expect=0) == 3
    team("promote", TASK)
    assert attempt(team, 80) == 4


@pytest.mark.parametrize(("seed", "column"), [(0, "intent"), (5, "topic")])
def test_the_same_rows_under_another_name_go_on_counting(team, seed, column):
    policy = team.policy_file.read_text()
    team.policy_file.write_text(policy[: policy.index("tasks:")])
    shutil.rmtree(team.root / ".holdgate")
    data = write_rows(team.root.parent / "again.jsonl", [{"text": row["text"], column: row["intent"]} for row in ROWS])
    team(
        "add",
        "again",
        "--data",
        data,
        "--inputs",
        "text",
        "--outputs",
        column,
        "--prompt",
        "../prompt.txt",
        "--seed",
        seed,
    )
    team("baseline", "again")
    assert attempt(team, 50, task="again") == 2
    assert team("status", "again")["tasks"][0].items() >= {"attempts": 2, "uses_left": 48}.items()


def test_another_question_about_the_same_inputs_has_a_count_of_its_own(team):
    rows = [row | {"intent": "yes" if chance.luck(row["text"]) < 0.5 else "no"} for row in ROWS]
    data = write_rows(team.root.parent / "other.jsonl", rows)
    team("add", "other", "--data", data, "--inputs", "text", "--outputs", "intent", "--prompt", "../prompt.txt")
    team("baseline", "other")
    assert attempt(team, 50, task="other") == 1


def test_non_passes_give_little_to_climb_on(team):
    seen = set()
    for _ in range(16):
        if attempt(team, 58) > 3:
            verdict = team("gate", TASK, expect=1)
            seen.add((verdict["rows_used"], verdict["more_rows"]))
    assert len({rows for rows, _ in seen}) <= 3
    assert len({more for _, more in seen if more}) <= 2


def test_an_override_does_not_take_a_candidate_that_came_after_the_gate(team):
    gated = team.propose(chance.prompt(50))
    team("gate", TASK, "--candidate", gated, expect=1)
    team.propose(chance.prompt(5))
    assert gated.name in team.refusal("promote", TASK, "--override", "--reason", "Asked for")
    team("promote", TASK, "--override", "--reason", "Asked for", "--candidate", gated)
    assert team.served_instructions() == chance.prompt(50)
