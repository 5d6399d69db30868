"""What a later release may store must not stop this one."""

import json

import pytest
from support import routing
from support.team import TASK

from holdgate import IntegrityError, files


def publish(team, **changes):
    """The served version with these changes, as version 2."""
    served = team.served()
    data = files.json_bytes(json.loads(served.content.data) | changes)
    (team.root / f"artifacts/{TASK}/versions/{files.digest(data)}.json").write_bytes(data)
    team.forge("baseline", {"version": 2, "over": 1, "digest": files.digest(data), "endpoint": served.endpoint})


def test_an_unknown_entry_that_serves_nothing_is_passed_over(team):
    client = team.client()
    client.get(TASK)
    team.forge("labels-wanted", {"count": 3, "version": 1, "digest": client.get(TASK).digest})
    client.refresh()
    assert (client.status(TASK).error, team.served().version) == (None, 1)
    assert "labels-wanted" in team.text("log", TASK)
    team.ship(routing.FULL_PROMPT)
    client.refresh()
    assert (client.get(TASK).version, team("verify")["ok"]) == (2, True)


def test_an_unknown_key_in_a_known_entry_is_kept(team):
    team.propose("Another idea.")
    team("gate", TASK, expect=1)
    first = team("log", TASK)["entries"][1]
    team.forge("attempt", first | {"attempt": 2, "traffic": "abc"})
    team.propose("A third.")
    assert team("gate", TASK, expect=1)["attempt"] == 3
    assert team("log", TASK)["entries"][3]["traffic"] == "abc"


def test_an_entry_that_must_be_understood_stops_writers_and_no_app(team):
    team.forge("future-attempt", {"attempt": 7}, must_understand=True)
    team.write_prompt(routing.FULL_PROMPT)
    assert "Upgrade" in team.refusal("gate", TASK, "--candidate", "prompt")
    assert team.client().status(TASK).error is None


@pytest.mark.parametrize(
    "change",
    [
        lambda team: publish(team, format=99),
        lambda team: publish(team, retriever={"k": 8}),
        lambda team: publish(team, outputs={"intent": {"type": "tree", "values": [], "optional": False}}),
        lambda team: team.forge("canary", {"version": 2, "digest": team.served().digest, "share": 0.1}, serves=True),
    ],
    ids=["format", "key", "type", "way of serving"],
)
def test_a_client_keeps_the_last_version_that_it_can_render_and_says_to_upgrade(team, change, caplog):
    running = team.client()
    first = running.get(TASK)
    change(team)
    for client in (running, team.client(cache=False)):
        client.refresh()
        client.refresh()
        assert (client.get(TASK), client.status(TASK).error.code) == (first, "upgrade")
    assert caplog.text.count("Upgrade this one") == 2
    with pytest.raises(IntegrityError, match="Upgrade"):
        running.get(TASK, version=2)
    team.forge("rollback", {"version": 1, "digest": first.digest, "endpoint": first.endpoint})
    running.refresh()
    assert running.status(TASK).error is None
