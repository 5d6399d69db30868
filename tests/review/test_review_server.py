"""The review server, asked as a browser and as other programs on this machine might ask it."""

import http.client
import json
import signal
import socket
import threading
from urllib.parse import urlsplit

import pytest
from support import routing
from support.browser import reviewing
from support.team import TASK, read_rows, until

from holdgate import Project
from holdgate.review.diff import side_by_side

API = f"/api/tasks/{TASK}"


class Asker:
    def __init__(self, url):
        self.parts = urlsplit(url)
        self.token = self.parts.query.removeprefix("token=")

    def raw(self, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.parts.port, timeout=60)
        connection.request("GET" if body is None else "POST", path, body, headers)
        with connection.getresponse() as response:
            self.headers, text = response.headers, response.read().decode()
        connection.close()
        return response.status, text

    def __call__(self, path, body=None, expect=200, **headers):
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        status, text = self.raw(path, data, Authorization=f"Bearer {self.token}", **headers)
        assert status == expect, text
        return json.loads(text) if status == 200 else text

    def ended(self):
        until(lambda: self(f"{API}/job")["state"] != "running")
        return self(f"{API}/job")


@pytest.fixture
def ask(team):
    with Project(team.root, progress=False).review(port=0) as review:
        yield Asker(review.url)


def test_only_the_token_opens_data_and_only_from_the_page_itself(ask):
    for path in ("/", "/?token=wrong", "/main.js", "/api/project", f"{API}/queue", "/nowhere/at/all"):
        assert ask.raw(path)[0] == 401
    assert ask.raw(f"{API}/evaluate", '{"which": "1"}')[0] == 401
    assert ask.raw(f"/?token={ask.token}")[0] == 200
    assert "default-src 'none'" in ask.headers["Content-Security-Policy"]
    assert (ask.headers["Referrer-Policy"], ask.headers["Cache-Control"]) == ("no-referrer", "no-store")
    cookie = ask.headers["Set-Cookie"].partition(";")[0]
    assert ask.token not in cookie
    assert ask.raw("/main.js", Cookie=cookie)[0] == 200
    assert ask.raw("/api/project", Cookie=cookie)[0] == ask.raw(f"/api/project?token={ask.token}")[0] == 401
    ask("/api/project", expect=403, Host=f"127.0.0.1.example.com:{ask.parts.port}")
    for origin in ("https://example.com", "null", "http://127.0.0.1:1"):
        ask(f"{API}/evaluate", {"which": "1"}, expect=403, Origin=origin)
    assert ask("/api/project", Host="localhost:9000", Origin="http://localhost:9000")["tasks"] == [TASK]
    assert ask(f"{API}/job") is None


def test_reading_calls_no_model_and_nothing_shows_a_heldout_row(team, ask):
    team.ship(routing.FULL_PROMPT)
    calls, paths = len(team.provider.requests), ["", "/queue", "/history", "/diff?which=1,2", "/evaluation?which=1,2"]
    seen = [ask(API + path) for path in paths]
    assert len(team.provider.requests) == calls
    for side in ("dev", "train"):
        ask(f"{API}/evaluate", {"which": "1,2", "on": side})
        assert ask.ended()["state"] == "done"
        seen += [ask(f"{API}/rows?which=1,2&on={side}&start={start}") for start in (0, 50)]
    shown = json.dumps(seen)
    assert all(row["text"] in shown for row in read_rows(team.folder / "train.jsonl"))
    assert not any(row["text"] in shown for row in read_rows(team.cases))
    assert "on: Input should be 'dev' or 'train'" in ask(f"{API}/evaluate", {"which": "1", "on": "heldout"}, 400)
    assert "each a number, candidate or prompt" in ask(f"{API}/diff?which={team.cases}", expect=400)
    assert "training or dev row's picture" in ask(f"{API}/picture?name={team.cases}", expect=400)


def test_bad_requests_are_told_what_is_wrong_and_change_nothing(team, ask):
    before = team.files()
    assert "has no task 'other'" in ask("/api/tasks/other/queue", expect=400)
    assert "Invalid JSON" in ask(f"{API}/give", b"{", 400)
    assert "was: Field required" in ask(f"{API}/give", {"id": "x", "given": "skip"}, 400)
    assert "waits for a label" in ask(f"{API}/give", {"id": "x", "given": "skip", "was": None}, 409)
    assert "candidate: String should match" in ask(f"{API}/promote", {"candidate": "../prompt"}, 400)
    assert "no longer kept" in ask(f"{API}/rows?which=1", expect=400)
    assert team.files() == before


def test_a_fix_never_writes_over_one_that_was_not_seen_and_an_edit_outdates_a_run(team, ask):
    ask(f"{API}/evaluate", {"which": "prompt"})
    ask.ended()
    listed = ask(f"{API}/rows?which=prompt&label=refund")["rows"][0]
    team("correct", TASK, listed["row"]["id"], "account")
    fix = {"row": listed["row"]["id"], "label": {"intent": "delivery"}, "was": listed["label"]}
    assert "changed elsewhere" in ask(f"{API}/correct", fix, 400)
    page = ask(f"{API}/rows?which=prompt&search={listed['row']['inputs']['text'].split()[0].upper()}")
    assert ([each["label"] for each in page["rows"]], page["fixed"]) == ([{"intent": "account"}], 1)
    assert ask(f"{API}/evaluation?which=prompt")["summary"]
    team.write_prompt(routing.FULL_PROMPT)
    assert ask(f"{API}/evaluation?which=prompt")["summary"] is None


def test_a_run_can_be_stopped_and_a_second_click_starts_no_other(team, ask):
    release = threading.Event()
    team.provider.answer = lambda _: release.wait(60) and "refund"
    ask(f"{API}/evaluate", {"which": "1", "view": "rows"})
    until(lambda: team.provider.requests)
    assert ask(f"{API}/evaluate", {"which": "prompt", "view": "compare"})["view"] == "rows"
    ask(f"{API}/job/stop", {})
    assert ask.ended()["state"] == "stopped"
    release.set()
    assert len(team.provider.requests) < len(read_rows(team.folder / "dev.jsonl"))


def test_the_command_prints_its_address_and_ends_on_an_interrupt(team):
    assert "has no task 'other'" in team.error("review", "other")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in team.error("review", "--port", taken.getsockname()[1])
    with reviewing(team) as (process, url):
        assert url.startswith("http://127.0.0.1:")
        assert Asker(url)("/api/project")["first"] == TASK
        process.send_signal(signal.SIGINT)
        assert (process.communicate(), process.returncode) == (("", ""), 0)


def test_a_diff_pairs_lines_and_marks_the_words_that_changed():
    same, edited, added = side_by_side(["Hi.", "Be kind to them."], ["Hi.", "Be brief to them.", "<b>"])
    assert (same.changed, added.old, added.new) == (False, None, [("<b>", False)])
    assert edited.old == [("Be ", False), ("kind ", True), ("to them.", False)]
    assert edited.new == [("Be ", False), ("brief ", True), ("to them.", False)]
