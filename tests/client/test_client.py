import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from openai import OpenAI
from support import routing
from support.team import TASK, read_rows, until

from holdgate import InputError, IntegrityError, files

AWKWARD = ["{{name}}", "{{text}}", "{# a", "{% if %}", "{row.label}", "\\1 $x", " é\u2028\t"]


def test_gate_and_app_send_identical_bodies_and_parse_alike(empty, provider):
    rows = [{**row, "text": f"{row['text']} {AWKWARD[n % 7]}", "count": n} for n, row in enumerate(routing.rows(60))]
    empty.configure(
        models={"default": {"constrain": "schema", "params": {"temperature": 0, "extra_body": {"top_k": 1}}}}
    )
    empty.add(rows, outputs="intent,count")
    empty.configure_task(gate={"stop_early": False})
    empty("baseline", TASK)
    by_text = {row["text"]: row for row in rows}

    def answer(request):
        row = by_text[request["messages"][-1]["content"]]  # so each input arrived unchanged
        good = "Careful" in request["messages"][0]["content"]
        return f'```json\n{{"intent": "{row["intent"].upper()}", "count": "{row["count"]}"}}\n```' if good else "{"

    provider.answer = answer
    empty.propose("Careful.", demos=[read_rows(empty.folder / "train.jsonl")[0]])
    assert empty("gate", TASK)["scores"] == {"candidate": 1, "control": 0}
    empty("promote", TASK)
    graded = [request for request in provider.requests if "Careful" in request["messages"][0]["content"]]
    assert all(any(text in each["messages"][-1]["content"] for each in graded) for text in AWKWARD)

    prompt, row = empty.client().get(TASK), by_text[graded[0]["messages"][-1]["content"]]
    reply = OpenAI(base_url=provider.address, api_key="none").chat.completions.create(
        **prompt.request(text=row["text"])
    )
    assert provider.requests[-1] == graded[0]
    assert (graded[0]["top_k"], graded[0]["response_format"]["type"]) == (1, "json_schema")
    assert prompt.parse(reply.choices[0].message.content) == {"intent": row["intent"], "count": row["count"]}


def test_it_follows_promotions_and_rollbacks_and_writes_nothing_to_the_store(team):
    client = team.client(refresh_seconds=0.01)
    first = client.get(TASK)
    assert (first.version, first.model, first.params) == (1, "openai/small", {})
    team.ship(routing.FULL_PROMPT)
    until(lambda: client.get(TASK).version == 2)
    team("rollback", TASK)
    before = team.files()
    until(lambda: client.get(TASK).version == 1)
    assert client.get(TASK) == first
    assert team.files() == before


def test_the_last_good_version_survives_a_restart(team):
    team.ship(routing.FULL_PROMPT)
    team.client().get(TASK)
    (team.root / f"artifacts/{TASK}/log/000004.json").unlink()
    assert team.client().get(TASK).version == 2
    shutil.rmtree(team.root / "artifacts")
    client = team.client()
    assert client.get(TASK).version == 2
    assert isinstance(client.status(TASK).error, IntegrityError)


def test_an_edited_last_good_copy_is_not_served(team):
    team.client().get(TASK)
    [copy] = (files.cache_folder() / "served").iterdir()
    copy.write_text(copy.read_text().replace("Route", "Drop"))
    shutil.rmtree(team.root / "artifacts")
    with pytest.raises(InputError, match="Nothing is served"):
        team.client().get(TASK)


def test_a_task_name_cannot_leave_the_store(team):
    with pytest.raises(InputError, match="not a task name"):
        team.client().get("../artifacts/route")


def test_serving_loads_nothing_heavy(team):
    code = (
        "import sys; before = set(sys.modules); from holdgate import Client;"
        "Client('artifacts', public_key='holdgate.pub').get('route').request(text='x');"
        "print(*sorted({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=team.root, text=True).split()
    assert [name for name in loaded if not name.startswith("_")] == ["cryptography", "holdgate"]


def test_a_half_written_version_leaves_the_old_one_serving(team):
    client = team.client(refresh_seconds=60)
    client.get(TASK)
    path = team.root / f"artifacts/{TASK}/versions/{team.ship(routing.FULL_PROMPT)['digest']}.json"
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    client.refresh()
    assert (client.get(TASK).version, client.status(TASK).error.code) == (1, "integrity")
    path.write_bytes(whole)
    client.refresh()
    assert (client.get(TASK).version, client.status(TASK).error) == (2, None)


def test_a_rollback_and_then_an_outage(team):
    team.ship(routing.FULL_PROMPT)
    client = team.client()
    assert client.get(TASK).version == 2
    team("rollback", TASK)
    until(lambda: client.get(TASK).version == 1)
    shutil.rmtree(team.root / "artifacts")
    until(lambda: client.status(TASK).error)
    assert (client.get(TASK).version, client.status(TASK).age > 1) == (1, True)
    assert team.client().status(TASK).age > 1  # also across a restart


def test_get_never_waits_for_the_store(team, monkeypatch):
    client, entered, release = team.client(refresh_seconds=0.01), threading.Event(), threading.Event()
    client.get(TASK)
    monkeypatch.setattr(client._store, "refresh", lambda: entered.set() or release.wait(60))
    assert entered.wait(30)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: client.get(TASK).version, range(200), timeout=30)) == {1}
    release.set()


def test_a_pinned_version_stays(team):
    client = team.client()
    assert client.get(TASK, version=1).version == 1
    team.ship(routing.FULL_PROMPT)
    client.refresh()
    assert [client.get(TASK, version=1).version, client.get(TASK).version, team.client().get(TASK, 1).version] == [
        1,
        2,
        1,
    ]
    with pytest.raises(InputError, match="no version 3"):
        client.get(TASK, version=3)


def test_a_version_with_other_fields_is_never_hot_loaded(team):
    client = team.client()
    client.get(TASK)
    team.configure_task(inputs=["text", "channel"])
    team("baseline", TASK, "--replace", "--reason", "new input")
    client.refresh()
    assert client.get(TASK).version == 1
    assert "other fields" in str(client.status(TASK).error)
    assert team.client().get(TASK).version == 2  # a restart is a deployment


def test_a_dropped_client_leaves_no_thread(team):
    before = set(threading.enumerate())
    team.client(refresh_seconds=0.01).get(TASK)
    until(lambda: set(threading.enumerate()) <= before)
