"""Any command as the optimizer. It runs in the same sandbox, and its gateway address is served from there too."""

import json
import os
import secrets
import socket
import subprocess
import threading
from collections.abc import Callable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from holdgate.artifact.version import Texts
from holdgate.errors import HoldgateError, ScorerError
from holdgate.models.relay import Chosen
from holdgate.models.reply import completion_of
from holdgate.search.optimizers import FINALISTS
from holdgate.search.owner import OutOfBudget
from holdgate.search.state import SearchState

Json = dict[str, Any]
_DEFAULT_ROWS = 20


class CommandOptimizer:
    name = "command"

    def __init__(self, command: Sequence[str], state: SearchState, code: Path, listener: int) -> None:
        self._command, self._state, self._code, self._listener = command, state, code, listener
        self._evaluator = state.evaluator
        self._scoring = threading.Lock()
        self._fatal: HoldgateError | None = None

    def propose(self, train: list[int], dev: list[int]) -> list[Texts]:
        self._train = train
        with _Server(self._listener, {"/v1/chat/completions": self._chat, "/v1/score": self._score}) as server:
            environment = {"OPENAI_BASE_URL": server.address, "OPENAI_API_KEY": server.token}
            try:
                done = subprocess.run(
                    self._command,
                    input=json.dumps(self._state.base.editable).encode(),
                    capture_output=True,
                    cwd=self._code,
                    env=os.environ | environment,
                )
            except OSError as error:
                raise ScorerError(
                    f"The command {self._command[0]} could not start: {error.strerror}. See `compile.readable`."
                ) from None
        if self._fatal:
            raise self._fatal
        if done.returncode == 0:
            try:
                return [self._texts_in(json.loads(done.stdout))]
            except ValueError as error:
                raise ScorerError(f"The command did not print a candidate: {error}") from None
        if not server.hit_the_cap:
            last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ScorerError(f"The command ended with exit code {done.returncode}: {last_line}")
        scored = [each for each in self._state.candidates if each.parent and each.results]
        return [each.texts for each in sorted(scored, key=lambda each: -(each.mean(train) or 0))[:FINALISTS]]

    def _texts_in(self, document: Any) -> Texts:
        texts = self._state.base.texts_in(document)
        self._state.base.with_texts(texts).validate()
        return texts

    def _chat(self, request: Json) -> Json:
        role = "task" if request.get("model") == "task" else "reflection"
        [(reply, _)] = self._evaluator.owner.complete(
            role, [{name: request[name] for name in Chosen.model_fields if name in request}]
        )
        return completion_of(reply)

    def _score(self, request: Json) -> Json:
        rows = self._train[: int(request.pop("rows", _DEFAULT_ROWS))]
        texts, evaluator = self._texts_in(request), self._evaluator
        with self._scoring:
            candidate = self._state.add(texts, self._state.start, self.name) or self._state.find(texts)
            candidate.probed.update(rows)
            try:
                evaluator.run([(candidate, rows)])
            except HoldgateError as error:
                self._fatal = error
                raise ValueError(str(error)) from None
        results = [
            {"inputs": evaluator.rows[row].inputs, "expected": evaluator.rows[row].answered({}).expected}
            | {name: getattr(candidate.results[row], name) for name in ("reply", "score", "feedback")}
            for row in rows
        ]
        return {"score": candidate.mean(rows), "rows": results, "rows_left": evaluator.left}


class _Server(ThreadingHTTPServer):
    def __init__(self, listener: int, routes: dict[str, Callable[[Json], Json]]) -> None:
        super().__init__(("", 0), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = socket.socket(fileno=listener)
        self.address, self.token = f"http://127.0.0.1:{self.socket.getsockname()[1]}/v1", secrets.token_hex(16)
        self.routes, self.hit_the_cap = routes, False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        if not secrets.compare_digest(self.headers.get("Authorization", ""), f"Bearer {self.server.token}"):
            return self._respond(401, {"error": {"message": "Send OPENAI_API_KEY as a bearer token."}})
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = self.server.routes[self.path](request)
        except OutOfBudget:
            self.server.hit_the_cap = True
            return self._respond(402, {"error": {"message": "The budget is spent. Print your best candidate."}})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            return self._respond(400, {"error": {"message": str(error)}})
        if not request.get("stream"):
            return self._respond(200, answer)
        choice = answer["choices"][0]
        choice["delta"] = choice.pop("message")
        for index, call in enumerate(choice["delta"].get("tool_calls", ())):
            call["index"] = index
        return self._respond(200, f"data: {json.dumps(answer)}\n\ndata: [DONE]\n\n")

    def _respond(self, status: int, body: Json | str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if isinstance(body, str) else "application/json")
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())
