"""The calls and routes that scale.py times, on the project in the working folder."""

import http.client
import json
import subprocess
import sys
import time
from functools import partial
from urllib.parse import urlsplit

from stopwatch import milliseconds, seconds_for

from holdgate import Client, Outcomes, Project


def client_calls(name, task, text):
    client, outcomes = Client("artifacts", "holdgate.pub"), Outcomes("recorded")
    prompt = client.get(task)
    return {
        f"{name}: get, request and parse": milliseconds(
            lambda: client.get(task).request(text=text) and prompt.parse("marker-1")
        ),
        f"{name}: refresh": milliseconds(client.refresh),
        f"{name}: record an outcome": milliseconds(lambda: outcomes.record(prompt, text=text)),
    }


def ask(connection, path, body=None, **headers):
    data = body and json.dumps(body)
    connection.request("POST" if body else "GET", path, data, {"Content-Type": "application/json", **headers})
    response = connection.getresponse()
    answer = response.read()
    assert response.status == 200, (path, answer)
    return answer


def server_routes(text):
    """The server's own processor time."""
    body, times = {"model": "intent", "inputs": {"text": text}}, {}
    routes = dict.fromkeys(["/v1/tasks/intent", "/v1/models", "/metrics"])
    routes |= dict.fromkeys(["/v1/tasks/intent/render", "/v1/tasks/intent/run", "/v1/chat/completions"], body)
    with subprocess.Popen([sys.executable, "-m", "holdgate", "serve", "--port", "0"], stderr=subprocess.PIPE) as server:
        try:
            connection = http.client.HTTPConnection("127.0.0.1", int(server.stderr.readline().rpartition(b":")[2]))
            spent = partial(time.clock_gettime, ~server.pid << 3 | 2)  # as Linux's clock_getcpuclockid
            times["serve: start"] = f"{spent():.2f} s"
            for path, sent in routes.items():
                times[f"serve: {'POST' if sent else 'GET'} {path}"] = milliseconds(
                    partial(ask, connection, path, sent), spent
                )
        finally:
            server.terminate()
    return times


def review_routes(row, label):
    """With the asker's share, since both are in this process. Each is asked once, as when the page opens."""
    times = {}
    with Project(progress=False).review("intent", port=0) as page:
        address = urlsplit(page.url)
        connection = http.client.HTTPConnection(address.netloc)

        def timed(path, body=None):
            seconds = seconds_for(partial(answer, path, body))
            times[f"review: {'POST' if body else 'GET'} {path.partition('?')[0] or '/'}"] = f"{1000 * seconds:.1f} ms"

        def answer(path, body=None):
            token = address.query.removeprefix("token=")
            return json.loads(ask(connection, f"/api/tasks/intent{path}", body, Authorization=f"Bearer {token}"))

        for path in ("", "/queue", "/history", "/diff?which=1,prompt", "/evaluation?which=1"):
            timed(path)
        timed("/give", {"id": row, "given": label, "was": None})
        answer("/evaluate", {"which": "1", "view": "rows"})
        while (job := answer("/job"))["state"] == "running":
            time.sleep(0.1)
        assert job["state"] == "done", job
        timed("/rows?which=1&search=marker")
        wrong = answer("/rows?which=1")["rows"][0]
        timed("/correct", {"row": wrong["row"]["id"], "label": {"intent": "marker-3"}, "was": wrong["label"]})
    return times
