"""Runs the real server."""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager

import openai

from support.team import TASK


class Server:
    def __init__(self, process):
        self.process, self.address = process, process.stderr.readline().split()[-1]

    def __call__(self, path, body=None, **headers):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        request = urllib.request.Request(self.address + path, data, {"Content-Type": "application/json", **headers})
        try:
            response = urllib.request.urlopen(request, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            self.headers, text = response.headers, response.read().decode()
        return response.status, json.loads(text) if "json" in response.headers.get("Content-Type", "") else text

    def chat(self, *messages, **options):
        client = openai.OpenAI(base_url=f"{self.address}/v1", api_key="none", max_retries=0)
        turns = [{"role": role, "content": content} for role, content in messages]
        return client.chat.completions.with_raw_response.create(model=TASK, messages=turns, **options)


@contextmanager
def serving(team, **environment):
    command = [sys.executable, "-m", "holdgate", "serve", "--port", "0"]
    with subprocess.Popen(
        command, cwd=team.root, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate()[1]
