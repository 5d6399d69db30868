from support import routing
from support.team import TASK


def test_plan_calls_nothing_and_an_unknown_price_is_not_zero(team):
    plan = team("plan", TASK)
    assert (plan["cost"], plan["calls"], plan["gate"]["calls"], team.provider.requests) == (None, 1192, 192, [])
    assert 0.12 < plan["detectable_gain"] < 0.16
    assert "cost unknown" in team.text("plan", TASK)


def test_plan_bounds_a_run_and_knows_that_later_attempts_are_harder(team):
    team.configure(models={"default": {"price": {"input": 1, "output": 4}}})
    before = team("plan", TASK)
    team.propose("No better.")
    gated = team("gate", TASK, expect=1)
    assert 0 < gated["calls"] <= before["gate"]["calls"]
    assert 0.1 < before["cost"] < 1
    after = team("plan", TASK)
    assert (after["attempt"], after["uses_left"]) == (2, 49)
    assert after["detectable_gain"] > before["detectable_gain"]


def test_add_warns_when_the_split_could_hardly_ever_pass(empty):
    assert empty.add(routing.rows(50))["detectable_gain"] > 0.3
    assert "could hardly ever pass" in empty.stderr


def test_with_enough_rows_add_says_only_what_may_be_published(empty):
    assert empty.add(routing.rows(400), prompt=routing.FULL_PROMPT)["detectable_gain"] < 0.12
    [note] = empty.stderr.splitlines()
    assert note.startswith("A version may pick demos")


def test_add_says_when_a_prompt_names_no_label(empty):
    empty.add(routing.rows(400), prompt="Name the intent.")
    assert "The prompt names none of the labels of intent" in empty.stderr
    assert "--prompt takes a file" in empty.refusal("add", "other", "--prompt", "Name the intent.")


def test_calibrate_uses_the_tasks_own_scores(team):
    assert "--preview" in team.refusal("calibrate", TASK)
    team.propose(routing.prompt_knowing(2))
    team.configure_task(gate={"stop_early": False})
    team("gate", TASK)
    calls = len(team.provider.requests)
    result = team("calibrate", TASK, "--trials", 400)
    assert (result["recorded"], len(team.provider.requests)) == (96, calls)
    assert 0.08 < result["disagreement"] < 0.25
    once, twenty, *gains = result["rates"]
    assert max(once["gate"], twenty["gate"]) <= 0.05
    assert (once["any_higher_score"] > 0.35, twenty["any_higher_score"] > 0.95) == (True, True)
    assert [each["gain"] for each in gains] == [0.02, 0.05, 0.1]
    assert gains[0]["gate"] < gains[1]["gate"] < gains[2]["gate"]
    assert "ANY HIGHER SCORE" in team.text("calibrate", TASK, "--trials", 10)
