"""A stand-in for GitHub on loopback: a bare repository, the API calls that holdgate makes, and a workflow runner."""

import io
import json
import os
import re
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import yaml

from holdgate.store.git import git

TOKEN = "ghs_simulated"


class GitHub(ThreadingHTTPServer):
    def __init__(self, folder: Path):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.bare, self._clones = folder, folder / "origin.git", count()
        git(folder, "init", "--quiet", "--bare", "--initial-branch=main", "origin.git")
        self.pulls, self.comments, self.statuses, self.artifacts = {}, [], {}, []
        self.secrets, self.environment_secrets, self.faults = {}, {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def commit_of(self, ref):
        return git(self.bare, "rev-parse", ref).decode().strip()

    def clone(self, ref="main"):
        folder = self.folder / f"clone-{next(self._clones)}"
        git(self.folder, "clone", "--quiet", str(self.bare), str(folder))
        git(folder, "checkout", "--quiet", "--detach", self.commit_of(ref))
        return folder

    def register_pull(self, branch):
        number, head = len(self.pulls) + 1, self.commit_of(branch)
        git(self.bare, "update-ref", f"refs/pull/{number}/head", head)
        base = {"ref": "main", "sha": self.commit_of("main")}
        self.pulls[number] = {"number": number, "head": {"ref": branch, "sha": head}, "base": base, "merged_at": None}
        return self.pulls[number]

    def open_pull(self, changes, *, fork=False, meanwhile=lambda: None):
        """Push a branch with these files changed, and run what a push to a pull request runs."""
        clone, branch = self.clone(), f"change-{len(self.pulls)}"
        for name, text in changes.items():
            (clone / name).write_text(text)
        git(clone, "add", "--all")
        git(clone, "commit", "--quiet", "-m", branch)
        git(clone, "push", "--quiet", "origin", f"HEAD:refs/heads/{branch}")
        pull = self.register_pull(branch)
        meanwhile()
        return self.preview(pull, fork=fork)

    def preview(self, pull, *, fork=False):
        pull["head"]["repo"] = {"full_name": "someone/app" if fork else "team/app"}
        self.run("preview", {"pull_request": pull}, ref=pull["head"]["ref"], has_secrets=not fork)
        self.run("comment", {"workflow_run": {"head_sha": pull["head"]["sha"]}})
        return pull

    def ask_for_gate(self, pull, by="maintainer", words="/holdgate gate"):
        return self.run(
            "gate", {"issue": {"number": pull["number"]}, "comment": {"body": words, "user": {"login": by}}}
        )

    def merge(self, pull):
        clone = self.clone()
        git(clone, "merge", "--quiet", "--no-ff", "-X", "theirs", "-m", "Merge", pull["head"]["sha"])
        git(clone, "push", "--quiet", "origin", "HEAD:main")
        pull.update(merged_at="now", merge_commit_sha=self.commit_of("main"))
        return self.run("publish", {"commits": []})

    def comment_on(self, pull):
        [comment] = [
            each for each in self.comments if each["issue"] == pull["number"] and "[bot]" in each["user"]["login"]
        ]
        return comment["body"]

    def status_of(self, pull):
        return self.statuses[pull["head"]["sha"]]

    def run(self, workflow, event, *, ref="main", has_secrets=True):
        """Run a workflow's own `run:` lines in a fresh clone and home, and give the exit code of the last that ran."""
        clone = self.clone()
        if "pull_request" in event:
            git(clone, "merge", "--quiet", "--no-ff", "-m", "Merge", self.commit_of(ref))
        [job] = yaml.safe_load((clone / f".github/workflows/holdgate-{workflow}.yml").read_text())["jobs"].values()
        # An environment that is limited to the default branch gives nothing to any other.
        secrets = self.secrets | (self.environment_secrets if job.get("environment") and ref == "main" else {})
        contexts = {
            "github": {"token": TOKEN, "event": event},
            "secrets": secrets if has_secrets else {},
            "inputs": event.get("inputs", {}),
        }
        home = clone.with_name(f"{clone.name}-home")
        home.mkdir()
        (home / "event.json").write_text(json.dumps(event))
        runner = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(home),
            "GITHUB_API_URL": f"http://127.0.0.1:{self.server_port}",
            "GITHUB_REPOSITORY": "team/app",
            "GITHUB_SHA": self.commit_of(ref),
            "GITHUB_EVENT_PATH": str(home / "event.json"),
            "GITHUB_STEP_SUMMARY": str(home / "summary.md"),
        }
        code = 0
        for step in job["steps"]:
            if "upload-artifact" in step.get("uses", ""):
                self._upload(_expand(step["with"]["name"], contexts), clone / step["with"]["path"], self.commit_of(ref))
            elif "run" in step and step.get("id") != "install" and code == 0:
                variables = runner | {name: _expand(value, contexts) for name, value in step.get("env", {}).items()}
                done = subprocess.run(
                    ["bash", "-ec", step["run"]], cwd=clone, env=variables, capture_output=True, text=True
                )
                code, self.log = done.returncode, done.stdout + done.stderr
                assert "Traceback" not in self.log, self.log
        self.job_summary = (home / "summary.md").read_text() if (home / "summary.md").exists() else ""
        return code

    def _upload(self, name, folder, commit):
        if folder.exists():
            with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
                for path in folder.iterdir():
                    archive.write(path, path.name)
            self.artifacts.append(
                {
                    "id": len(self.artifacts),
                    "name": name,
                    "expired": False,
                    "workflow_run": {"head_sha": commit},
                    "zip": data.getvalue(),
                }
            )

    def answer(self, method, path, query, body):
        match method, path.split("/"):
            case "GET", [""]:
                return {"default_branch": "main"}
            case "GET", ["pulls"]:
                return [pull for pull in self.pulls.values() if not pull["merged_at"]]
            case "POST", ["pulls"]:
                return self.register_pull(body["head"])
            case "GET", ["pulls", number]:
                return self.pulls[int(number)]
            case "GET", ["commits", commit, "pulls"]:
                return [pull for pull in self.pulls.values() if pull.get("merge_commit_sha") == commit]
            case "GET", ["collaborators", login, "permission"]:
                return {"permission": "write" if login == "maintainer" else "read"}
            case "GET", ["issues", number, "comments"]:
                return [each for each in self.comments if each["issue"] == int(number)]
            case "POST", ["issues", number, "comments"]:
                self.comments.append(
                    {"id": len(self.comments), "issue": int(number), "user": {"login": "github-actions[bot]"}, **body}
                )
            case "PATCH", ["issues", "comments", number]:
                self.comments[int(number)].update(body)
            case "POST", ["statuses", commit]:
                self.statuses[commit] = body["state"]
            case "GET", ["actions", "artifacts"]:
                return {
                    "artifacts": [{**each, "zip": None} for each in self.artifacts if [each["name"]] == query["name"]]
                }
            case "GET", ["actions", "artifacts", number, "zip"]:
                return self.artifacts[int(number)]["zip"]
            case _:
                raise AssertionError(f"unexpected call: {method} {path}")
        return {}


def _expand(text, contexts):
    def value(found):
        node = contexts
        for key in found[1].split("."):
            node = node.get(key, {})
        return str(node or "")

    return re.sub(r"\$\{\{ (\S+) \}\}", value, text)


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        assert self.headers["Authorization"] == f"Bearer {TOKEN}"
        address, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = address.path.removeprefix("/repos/team/app").lstrip("/")
        if self.server.faults:
            status, answer = self.server.faults.pop(0)
        else:
            status, answer = (
                200,
                self.server.answer(self.command, path, parse_qs(address.query), body and json.loads(body)),
            )
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *_):
        pass
