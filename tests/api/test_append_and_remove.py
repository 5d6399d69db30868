import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from support import dying, routing
from support.team import TASK, read_rows, write_rows

from holdgate import Project
from holdgate.heldout import sealing

ROWS, MORE = routing.rows(240), routing.rows(60, 1)


def sides(team, task=TASK):
    paths = {side: team.root / "compile" / task / f"{side}.jsonl" for side in ("train", "dev")}
    paths["heldout"] = team.root / "evals/heldout" / task / "cases.jsonl"
    return {row["text"]: side for side, path in paths.items() for row in read_rows(path)}


def data(team, rows):
    return "--data", write_rows(team.root.parent / "more.jsonl", rows)


def append(team, rows, *options):
    return team("add", TASK, "--append", *data(team, rows), *options)


def on(before, side):
    return next(row for row in ROWS if before[row["text"]] == side)


def test_the_same_file_with_more_rows_moves_none_and_forgets_no_attempt(team):
    before = sides(team)
    team.propose("Other words.")
    assert team("gate", TASK, expect=1)["attempt"] == 1
    assert "--append" in team.refusal("add", TASK, *data(team, ROWS + MORE))
    relabelled = [ROWS[0] | {"intent": "account"}, *ROWS[1:]]
    result = append(team, relabelled + MORE)
    assert (result["already_there"], result["labelled_otherwise"]) == (240, 1)
    assert result["added"] == pytest.approx({"heldout": 24, "train": 21, "dev": 15}, abs=2)
    assert sides(team).items() > before.items()
    assert team("gate", TASK, expect=1)["attempt"] == 2
    files = team.files()
    assert "gains no row" in team.text("add", TASK, "--append", *data(team, ROWS + MORE))
    assert team.files() == files


def test_relatives_follow_their_side_and_a_row_between_two_is_left_out(empty):
    empty.add([row | {"group": f"c{n}"} for n, row in enumerate(ROWS)])
    before = sides(empty)
    near = {side: on(before, side) | {"text": on(before, side)["text"] + " ok"} for side in ("heldout", "train", "dev")}
    group = {side: f"c{ROWS.index(on(before, side))}" for side in near}
    grouped = {side: row | {"group": group[side]} for side, row in zip(near, MORE, strict=False)}
    append(empty, [*near.values(), *grouped.values()])
    assert all(sides(empty)[row["text"]] == side for each in (near, grouped) for side, row in each.items())
    between = near["heldout"] | {"text": near["heldout"]["text"].upper(), "group": group["train"]}
    assert append(empty, [between])["left_out"] == 1
    seen = write_rows(empty.root.parent / "seen.jsonl", [between | {"text": near["dev"]["text"] + "!"}, MORE[9]])
    assert empty("add", TASK, "--append", "--heldout", seen)["added"] == {"heldout": 1, "train": 0, "dev": 0}


def test_rows_that_come_one_at_a_time_reach_every_side_and_retired_ones_none(empty):
    empty.add(ROWS[:30])
    retired = on(sides(empty), "heldout")
    empty("rotate", TASK, *data(empty, ROWS[30:42]))
    assert append(empty, [retired])["left_out"] == 1
    for row in MORE[:36:4]:
        append(empty, [row])
    assert {sides(empty)[row["text"]] for row in MORE[:36:4]} == {"heldout", "train", "dev"}


def test_a_new_label_is_listed_and_a_mistyped_one_refused(team):
    team.policy_file.write_text(team.policy_file.read_text().replace("refund]", "refund]  # money back"))
    assert "elsewhere 'refund'" in team.refusal("add", TASK, "--append", *data(team, [MORE[0] | {"intent": "refund."}]))
    assert append(team, [row | {"intent": "no"} for row in MORE[:9]])["new_labels"] == {"intent": ["no"]}
    assert "# money back" in team.policy_file.read_text()
    assert "no" in yaml.safe_load(team.policy_file.read_text())["tasks"][TASK]["outputs"]["intent"]["values"]
    team.propose(routing.FULL_PROMPT)
    assert team("gate", TASK)["verdict"] == "pass"


def test_a_label_that_the_requests_schema_forbids_is_refused(empty):
    schema = {"type": "object", "properties": {"intent": {"enum": ["refund", "delivery", "account"]}}}
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    request = {"model": "small", "messages": [{"role": "user", "content": "{{text}}"}], "response_format": form}
    Project(empty.root).add(TASK, ROWS[:30], request=request)
    assert "does not allow" in empty.refusal("add", TASK, "--append", *data(empty, [MORE[0] | {"intent": "other"}]))


def test_a_sealed_set_needs_its_key_and_stays_sealed(empty, monkeypatch):
    empty.configure(seal_to=sealing.public_key_of(key := sealing.new_key()))
    empty.add(ROWS)
    assert "are sealed" in empty.refusal("add", TASK, "--append", *data(empty, MORE))
    monkeypatch.setenv(sealing.VARIABLE, key)
    rows = append(empty, MORE)["rows"]
    empty("remove", TASK)
    plain = b"".join(empty.files().values())
    assert sum(row["text"].encode() in plain for row in ROWS + MORE) == rows["train"] + rows["dev"] < 200
    assert empty.add(ROWS + MORE)["rows"] == rows


@pytest.mark.parametrize("command", ["append", "remove"])
def test_a_kill_after_any_write_is_finished_by_the_same_command(empty, tmp_path, command):
    empty.add(ROWS[:30])
    more = MORE[:20] + [row | {"intent": "new"} for row in MORE[20:30]]
    words = ["remove", TASK] if command == "remove" else ["add", TASK, "--append", *data(empty, more)]
    start = shutil.copytree(empty.root, tmp_path / "start")
    empty(*words)
    finished = empty.files()
    for writes in range(1, 20):
        shutil.rmtree(empty.root)
        shutil.copytree(start, empty.root)
        if dying.run(empty.root, words, after_writes=writes)[0] == 0:
            break
        empty("verify")
        empty(*words)
        assert {path: each for path, each in empty.files().items() if path.suffix != ".tmp"} == finished
    assert 4 < writes < 19


def test_a_removed_task_keeps_its_history_and_its_name_renews_nothing(team):
    before = sides(team)
    team.propose("Other words.")
    team("gate", TASK, expect=1)
    team.policy_file.write_text(team.policy_file.read_text() + "# The end.\n")
    kept = team("remove", TASK)["kept_in"]
    assert (team("status")["tasks"], team.folder.exists(), team.served().version) == ([], False, 1)
    assert "Other words." in (team.root / kept / "compile/prompt.yaml").read_text()
    assert team.policy_file.read_text().endswith("# The end.\n")
    assert "no task" in team.refusal("remove", TASK)
    team.add([{"message": row["text"], **row} for row in ROWS + MORE], "--seed", 5, inputs="message")
    assert sides(team).items() > before.items()
    team("baseline", TASK, "--replace", "--reason", "again")
    team.propose("Yet other words.")
    assert team("gate", TASK, expect=1)["attempt"] == 2


def test_only_a_rotation_renews_a_task_that_was_added_again_with_other_rows(empty):
    def attempt(words):
        empty.write_prompt(words)
        return empty("gate", TASK, "--candidate", "prompt", expect=1)["attempt"]

    empty.add(ROWS[:30])
    empty("baseline", TASK)
    assert attempt("One.") == 1
    empty("remove", TASK)
    empty.add(ROWS[30:60])
    assert attempt("Two.") == 2
    empty("rotate", TASK, *data(empty, MORE))
    assert attempt("Three.") == 1


def test_rows_keep_their_sides_under_another_name(empty):
    empty.add(ROWS)
    Project(empty.root).add("again", ROWS + MORE, inputs="text", outputs="intent")
    assert sides(empty, "again").items() > sides(empty).items()


def test_writers_at_once_all_keep_their_change(empty):
    project, names = Project(empty.root), ["a", "b", "c", "d"]
    project.add("old", ROWS[:30], inputs="text", outputs="intent")
    with ThreadPoolExecutor(5) as pool:
        jobs = [pool.submit(project.add, name, ROWS[:30], inputs="text", outputs="intent") for name in names]
        for job in [*jobs, pool.submit(project.remove, "old")]:
            job.result()
    assert sorted(task.name for task in project.tasks) == names


@pytest.mark.parametrize(("column", "teams"), [("Group", 3), ("group", 3), ("GROUP", 20)])
def test_a_column_of_teams_is_asked_about_and_the_answer_kept(empty, column, teams):
    rows = [row | {column: f"team {n % teams}"} for n, row in enumerate(ROWS + MORE)]
    options = "add", TASK, *data(empty, rows[:240]), "--inputs", "text", "--outputs", "intent"
    assert "`--group none`" in empty.refusal(*options)
    assert empty(*options, "--group", "none")["rows"] == {"heldout": 96, "train": 84, "dev": 60}
    assert all(append(empty, rows)["added"].values())
    assert {row.group for row in Project(empty.root).task(TASK).config.visible_rows()} == {None}


def test_any_column_can_be_the_group(empty):
    rows = [row | {"Group": "team", "customer": {"id": n % 12}} for n, row in enumerate(ROWS)]
    empty.add(rows, "--group", "customer.id")
    found = sides(empty)
    assert len({(row["customer"]["id"], found[row["text"]]) for row in rows}) == 12
