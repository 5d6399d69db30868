"""The few GitHub calls that the workflows need, configured by the variables that Actions sets."""

import http.client
import io
import json
import os
import time
import urllib.error
import urllib.request
import zipfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.errors import InputError, UnavailableError

MARK = "<!-- holdgate -->"
BOT = "github-actions[bot]"
MAX_ARTIFACT_BYTES = 32 * 2**20
RETRY_WAITS = (1, 4, 16)
_PAGE = 100

Json = dict[str, Any]


def variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise InputError(f"{name} is not set. This step is meant for GitHub Actions; docs/ci.md shows other systems.")
    return value


def event() -> Json:
    return dict(json.loads(files.read_text(Path(variable("GITHUB_EVENT_PATH")))))


def is_from_a_fork() -> bool:
    head = event().get("pull_request", {}).get("head", {}) if os.environ.get("GITHUB_EVENT_PATH") else {}
    return "repo" in head and (head["repo"] or {}).get("full_name") != variable("GITHUB_REPOSITORY")


def add_to_job_summary(markdown: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as summary:
            summary.write(f"{markdown}\n")


class GitHub:
    def __init__(self) -> None:
        self._repository = f"{variable('GITHUB_API_URL')}/repos/{variable('GITHUB_REPOSITORY')}"
        self._token = variable("GITHUB_TOKEN")

    def pull(self, number: int) -> Json:
        return dict(self._json("GET", f"pulls/{number}"))

    def open_pulls(self) -> list[Json]:
        return list(self._pages("pulls?state=open"))

    def default_branch(self) -> str:
        """Asked for, since a scheduled run's event does not always say."""
        return str(self._json("GET", "")["default_branch"])

    def pulls_of(self, commit: str) -> list[Json]:
        return list(self._pages(f"commits/{commit}/pulls?"))

    def open_pull(self, branch: str, base: str, title: str, body: str) -> Json:
        return dict(self._json("POST", "pulls", {"head": branch, "base": base, "title": title, "body": body}))

    def may_write(self, login: str) -> bool:
        return self._json("GET", f"collaborators/{login}/permission")["permission"] in ("admin", "write")

    def comment(self, pull: Json, markdown: str, *, keep: bool = False) -> None:
        """Keep one comment up to date; with `keep`, above what it said. A look-alike by anyone else is not it."""
        comments = self._pages(f"issues/{pull['number']}/comments?")
        mine = next((each for each in comments if each["user"]["login"] == BOT and each["body"].startswith(MARK)), None)
        earlier = mine["body"].removeprefix(MARK) if mine and keep else ""
        body = {"body": f"{MARK}\n{markdown}\n{earlier}"[:65_000]}
        if mine:
            self._json("PATCH", f"issues/comments/{mine['id']}", body)
        else:
            self._json("POST", f"issues/{pull['number']}/comments", body)

    def set_status(self, pull: Json, state: str, description: str) -> None:
        description = "".join(each for each in description if each <= "\uffff")  # GitHub turns down emoji here
        self._json(
            "POST",
            f"statuses/{pull['head']['sha']}",
            {"state": state, "context": "holdgate", "description": description[:140]},
        )

    def handed_on(self, commit: str) -> dict[str, bytes]:
        """The files that a commit's preview uploaded. They are read in memory, never unpacked."""
        listed = self._json("GET", f"actions/artifacts?name=holdgate-{commit}&per_page={_PAGE}")["artifacts"]
        # Any job can upload under any name; only one that ran on this commit speaks for it.
        ours = [each for each in listed if not each["expired"] and each["workflow_run"]["head_sha"] == commit]
        if not ours:
            return {}
        data = self._send("GET", f"actions/artifacts/{max(each['id'] for each in ours)}/zip")
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                if sum(each.file_size for each in archive.infolist()) > MAX_ARTIFACT_BYTES:
                    raise zipfile.BadZipFile
                return {name: archive.read(name) for name in archive.namelist()}
        except zipfile.BadZipFile:
            raise InputError(f"The preview's files are damaged, or over {MAX_ARTIFACT_BYTES:,} bytes.") from None

    def _pages(self, path: str) -> Iterator[Json]:
        for number in count(1):
            page = self._json("GET", f"{path}&per_page={_PAGE}&page={number}")
            yield from page
            if len(page) < _PAGE:
                return

    def _json(self, method: str, path: str, body: Json | None = None) -> Any:
        return json.loads(self._send(method, path, body))

    def _send(self, method: str, path: str, body: Json | None = None) -> bytes:
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self._repository}/{path}".rstrip("/"), data, headers, method=method)
        request.add_unredirected_header(
            "Authorization", f"Bearer {self._token}"
        )  # a download redirects to another host
        # A comment or pull request that arrived without its answer must not be made twice.
        waits = list(RETRY_WAITS) if method != "POST" or path.startswith("statuses/") else []
        while True:
            try:
                with urllib.request.urlopen(request, timeout=60) as response:
                    answer = bytes(response.read(MAX_ARTIFACT_BYTES + 1))
                    if response.length and len(answer) <= MAX_ARTIFACT_BYTES:
                        raise http.client.IncompleteRead(answer)
                    return answer
            except (OSError, http.client.HTTPException) as error:
                cause, asked, may_pass = str(error), "", True
                if isinstance(error, urllib.error.HTTPError):
                    cause += f": {error.read(300).decode(errors='replace')}"
                    asked = error.headers.get("Retry-After", "")
                    may_pass = error.code >= 500 or error.code == 429 or bool(asked)
                if not (may_pass and waits):
                    raise UnavailableError(f"GitHub did not take {method} {path.partition('?')[0]}: {cause}") from None
                time.sleep(max(waits.pop(0), min(int(asked), 60) if asked.isdecimal() else 0))
