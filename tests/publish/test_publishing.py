import base64
import json
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey
from support import routing
from support.team import TASK, read_rows, write_rows

from holdgate import IntegrityError
from holdgate.errors import ConflictError
from holdgate.project.layout import ProjectConfig
from holdgate.store.events import Rollback
from holdgate.store.signer import key_file


def history(team):
    return ProjectConfig.read(team.root).task(TASK).history()


def entry(team, position):
    return team.root / f"artifacts/{TASK}/log/{position:06}.json"


def test_an_independent_library_verifies_an_entry(team):
    [key] = team("keys", "list")["keys"]
    public = base64.b64decode(key["public"].removeprefix("ed25519:")).hex()
    envelope = Envelope.from_dict(json.loads(entry(team, 1).read_text()))
    assert key["id"] in envelope.verify([SSlibKey(key["id"], "ed25519", "ed25519", {"public": public})], 1)
    assert json.loads(envelope.payload)["body"]["ungated"] is True


def test_the_private_key_is_private(team):
    assert stat.S_IMODE(key_file().stat().st_mode) == 0o600
    secret = key_file().read_bytes().strip().rpartition(b":")[2]
    assert not any(secret in data for data in team.files().values())
    assert secret.decode() not in team.refusal("keys", "add", key_file().read_text().strip())


def test_a_missing_key_is_refused_and_the_environment_can_supply_it(team, monkeypatch):
    team.propose(routing.FULL_PROMPT)
    secret = key_file().read_text()
    key_file().unlink()
    for command in ("gate", "run"):
        assert "No signing key" in team.refusal(command, TASK)
    assert not key_file().exists()
    monkeypatch.setenv("HOLDGATE_SIGNING_KEY", secret)
    assert team("gate", TASK)["verdict"] == "pass"


def test_baseline_needs_a_reason_once_something_is_served(team):
    assert "--replace --reason" in team.refusal("baseline", TASK)
    assert "--replace --reason" in team.refusal("baseline", TASK, "--replace")
    assert team("baseline", TASK, "--replace", "--reason", "retired")["version"] == 2
    assert "ungated, retired" in team.text("log", TASK)


def test_promote_needs_a_pass_for_exactly_these_bytes(team):
    candidate = team.propose(routing.FULL_PROMPT)
    assert "No signed pass" in team.refusal("promote", TASK)
    team("gate", TASK)
    passed = candidate.read_bytes()
    candidate.write_bytes(passed.replace(b"Route", b"Rout"))
    assert "No signed pass" in team.refusal("promote", TASK)
    candidate.write_bytes(passed)
    digest = team("promote", TASK)["digest"]
    assert (team.root / f"artifacts/{TASK}/versions/{digest}.json").read_bytes() == passed
    assert team("promote", TASK)["changed"] is False


def test_a_held_candidate_is_not_promoted(team):
    team.propose("Another way to say nothing.")
    assert team("gate", TASK, expect=1)["verdict"] == "hold"
    assert "verdict on this candidate is hold" in team.error("promote", TASK, expect=1)
    assert team.served().version == 1


def test_a_pass_lapses_when_its_control_is_replaced(team):
    first = team.propose(routing.prompt_knowing(8))
    team("gate", TASK)
    team.ship(routing.FULL_PROMPT)
    assert "served version has changed" in team.refusal("promote", TASK, "--candidate", first)


@pytest.mark.parametrize("what", ["policy", "grader"])
def test_a_pass_lapses_when_its_rules_change(team, what):
    team.propose(routing.FULL_PROMPT)
    team("gate", TASK)
    team.configure_task(gate={"alpha": 0.01}) if what == "policy" else team.write_grader("# stricter")
    assert f"The {what} has changed" in team.refusal("promote", TASK)


def test_a_pass_from_a_release_that_graded_otherwise_must_be_earned_again(team, monkeypatch):
    team.propose(routing.FULL_PROMPT)
    with monkeypatch.context() as earlier:
        earlier.setattr("holdgate.gate.digests.GRADING_RULES", 1)
        team("gate", TASK)
    assert "how holdgate grades" in team.refusal("promote", TASK)
    assert (team("gate", TASK)["attempt"], team("promote", TASK)["version"]) == (2, 2)


def test_rollback_is_a_new_entry_and_uses_up_the_pass(team):
    assert "nothing to roll back to" in team.refusal("rollback", TASK)
    team.ship(routing.prompt_knowing(6))
    team.ship(routing.FULL_PROMPT)
    before = team.files()
    assert team("rollback", TASK)["version"] == 2
    assert "rollback route --to 3" in team.error("promote", TASK, expect=1)
    assert [team("rollback", TASK)["version"], team("rollback", TASK, "--to", 3)["version"]] == [1, 3]
    assert "no version 4" in team.refusal("rollback", TASK, "--to", 4)
    assert all(path.read_bytes() == data for path, data in before.items() if "artifacts" in path.parts)
    assert team("verify")["tasks"] == [{"task": TASK, "entries": 10, "versions": 3}]


def test_of_many_writers_one_wins(team):
    def write(reader):
        try:
            return reader.append(Rollback.of(reader.served.body))
        except ConflictError:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert sum(map(bool, pool.map(write, [history(team) for _ in range(8)]))) == 1
    assert team("verify")["tasks"][0]["entries"] == 2


def edit_payload(team):
    envelope = json.loads(entry(team, 4).read_text())
    payload = base64.b64decode(envelope["payload"]).replace(b'"version": 2', b'"version": 3')
    entry(team, 4).write_text(json.dumps(envelope | {"payload": base64.b64encode(payload).decode()}, indent=2) + "\n")


def edit_version(team):
    path = team.root / f"artifacts/{TASK}/versions/{team.served().digest}.json"
    path.write_text(path.read_text().replace("Route", "Drop"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit_payload, "changed after it was signed"),
        (edit_version, "changed after it was published"),
        (lambda team: entry(team, 4).write_text(""), "changed after it was signed"),
        (lambda team: entry(team, 2).unlink(), "000002.json is missing"),
        (lambda team: entry(team, 4).unlink(), "no longer holds entry 4"),
        (lambda team: shutil.copy(entry(team, 1), entry(team, 5)), "belongs to another history"),
        (
            lambda team: (team.root / "holdgate.pub").write_text('{"format": 1, "project": "", "keys": []}'),
            "does not list",
        ),
        (lambda team: (team.root / "holdgate.pub").write_text("<<<<<<< HEAD"), "not a list of holdgate keys"),
    ],
)
def test_an_edited_store_is_refused_and_apps_keep_the_last_good_version(team, damage, message):
    team.ship(routing.FULL_PROMPT)
    client = team.client()
    client.get(TASK)
    damage(team)
    for command in ("verify", "status", "gate", "promote", "run"):
        assert message in team.refusal(command, TASK)
    client.refresh()
    assert client.get(TASK).version == 2


def test_a_key_without_the_role_cannot_change_what_is_served(team, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "ci"))
    team("keys", "add", "--name", "ci", "--roles", "gate")
    team.propose(routing.FULL_PROMPT)
    team("gate", TASK)
    assert "lacks the publish role" in team.refusal("promote", TASK)
    team.forge("rollback", history(team).served.body)
    with pytest.raises(IntegrityError, match="lacks the publish role"):
        team.served()


def test_verify_notices_a_promotion_without_a_pass(team):
    grounds = {"version": 2, "over": 1, "verdict": 1, "goal": "better", "margin": None}
    team.forge("promote", history(team).served.body | grounds)
    assert "promoted without a pass" in team.refusal("verify")


def test_a_revoked_key_keeps_its_past_and_has_no_future(team):
    served = history(team).served
    team("keys", "revoke", team("keys", "list")["keys"][0]["id"])
    assert team.served().version == 1
    assert "is revoked" in team.refusal("baseline", TASK, "--replace", "--reason", "x")
    assert "use a new key" in team.refusal("keys", "add")
    team.forge("rollback", served.body)
    with pytest.raises(IntegrityError, match="revoked"):
        team.served()


@pytest.mark.parametrize("command", ["gate", "run", "verify"])
def test_a_changed_heldout_set_or_grader_is_refused(team, command):
    team.propose(routing.FULL_PROMPT)
    write_rows(team.cases, read_rows(team.cases)[1:])
    assert "cases.jsonl has changed since it was frozen" in team.refusal(command, TASK)
    assert team("status")["tasks"][0]["heldout"] == "changed"
    team("freeze", TASK)
    (team.root / "evals/heldout/grader/extra.py").write_text("")
    assert "grader or the task's judge has changed since it was frozen" in team.refusal(command, TASK)


def test_a_heldout_row_in_training_is_refused(team):
    team.propose(routing.FULL_PROMPT)
    write_rows(team.folder / "dev.jsonl", [read_rows(team.cases)[0]])
    for command in ("freeze", "gate", "run"):
        assert "dev.jsonl, line 1: this row is also in the held-out set" in team.refusal(command, TASK)


def test_everything_survives_gits_line_end_conversion(team):
    team.ship(routing.FULL_PROMPT)
    for path, data in team.files().items():
        if ".holdgate" not in path.parts:
            path.write_bytes(data.replace(b"\n", b"\r\n"))
    assert team("verify")["ok"]
    assert team.served().version == 2


def test_promote_py_publishes_and_imports_no_project_file(team):
    team.propose(routing.FULL_PROMPT)
    team("gate", TASK)
    (team.root / "yaml.py").write_text("raise SystemExit('project code ran')")
    done = subprocess.run([sys.executable, "promote.py", TASK], cwd=team.root, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "now serves version 2" in done.stdout
