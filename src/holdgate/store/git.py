"""A store on a branch of a git remote. A fast-forward push is the compare-and-swap, so no server is needed."""

import io
import os
import random
import re
import signal
import subprocess
import tarfile
import tempfile
import time
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.errors import InputError, UnavailableError

DEFAULT_BRANCH = "holdgate-store"
_PUSH_TRIES, _PATIENCE = 30, 60
_AUTHOR = {f"GIT_{who}_{what}": "holdgate" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}

Config = Sequence[tuple[str, str]]


def git(folder: Path, *words: str, data: bytes = b"", config: Config = (), **environment: str) -> bytes:
    """Run git without ever prompting. In GitHub Actions the job's token is offered to its own repository alone."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")}
    if (token := os.environ.get("GITHUB_TOKEN")) and (host := os.environ.get("GITHUB_SERVER_URL")):
        header = f"Authorization: Basic {b64encode(f'x-access-token:{token}'.encode()).decode()}"
        own = [f"{host}/{os.environ.get('GITHUB_REPOSITORY')}{ending}" for ending in ("", ".git")]
        config = [*config, *((f"http.{url}.extraheader", value) for url in own for value in ("", header))]  # "" resets
    for number, (key, value) in enumerate(config, int(inherited.get("GIT_CONFIG_COUNT") or 0)):
        inherited |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        inherited["GIT_CONFIG_COUNT"] = str(number + 1)
    settings = _AUTHOR | inherited | {"GIT_TERMINAL_PROMPT": "0"} | environment
    pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    is_apart = not os.isatty(0)  # so that its helpers can be stopped with it; at a terminal, ssh may need that
    try:
        with subprocess.Popen(["git", "-C", folder, *words], env=settings, start_new_session=is_apart, **pipes) as run:
            try:
                output, errors = run.communicate(data, _PATIENCE)
            finally:
                if run.returncode is None:
                    (os.killpg if is_apart else os.kill)(run.pid, signal.SIGKILL)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"git {words[0]} did not finish ({type(error).__name__}).") from None
    if run.returncode:
        cause = without_password(" ".join(errors.decode(errors="replace").split()))
        raise UnavailableError(f"git {words[0]} failed: {cause[:300]}")
    return bytes(output)


def _access_settings(checkout: Path) -> Config:
    """How a checkout reaches its remotes, which the mirror must do too."""
    listed = os.fsdecode(git(checkout, "config", "--local", "--includes", "--null", "--list")).split("\0")
    pairs = (each.partition("\n") for each in listed if each.startswith(("credential.", "http.", "core.sshcommand")))
    return [(key, value if has_value else "true") for key, has_value, value in pairs]


def without_password(text: str) -> str:
    return re.sub(r"://[^/@\s]+@", "://", text)


class GitBranch:
    """`address` is git+REMOTE#BRANCH, where REMOTE is a URL, a path, or the name of a remote of the checkout."""

    def __init__(self, address: str, base: Path) -> None:
        remote, _, branch = address.removeprefix("git+").partition("#")
        self._branch = branch or DEFAULT_BRANCH
        if remote.startswith("-") or not re.fullmatch(r"\w[\w./-]*", self._branch):
            raise InputError(f"Expected a store such as git+origin#{DEFAULT_BRANCH}.")
        self._config: Config = ()
        if re.fullmatch(r"[\w-]+", remote):
            remote, self._config = git(base, "remote", "get-url", remote).decode().strip(), _access_settings(base)
        self._remote = remote if ":" in remote else str((base / remote).absolute())
        self._mirror = files.cache_folder() / "git" / files.digest_of(str(self))[:24]
        self._commit: str | None = None
        self._files: dict[str, bytes] | None = None

    def __str__(self) -> str:
        return f"git+{without_password(self._remote)}#{self._branch}"

    def refresh(self) -> None:
        if not self._mirror.exists():
            self._make_mirror()
        ref = f"refs/heads/{self._branch}"
        listed = self._git("ls-remote", "--", self._remote, ref).split()
        commit = listed[0].decode() if listed else None
        if self._files is not None and commit == self._commit:
            return
        found = {}
        if commit:
            # No ref is named, since processes that share the mirror would fight over it.
            self._git("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--", self._remote, ref)
            files.write(self._mirror / "refs" / "heads" / "seen", f"{commit}\n".encode())
            with tarfile.open(fileobj=io.BytesIO(self._git("-c", "core.autocrlf=false", "archive", commit))) as archive:
                found = {
                    member.name: file.read()
                    for member in archive
                    if member.isfile() and (file := archive.extractfile(member))
                }
        self._commit, self._files = commit, found

    def names(self, folder: str) -> list[str]:
        prefix = f"{folder}/" if folder else ""
        return list(
            {name.removeprefix(prefix).partition("/")[0] for name in self._contents() if name.startswith(prefix)}
        )

    def read(self, name: str) -> bytes | None:
        return self._contents().get(name)

    def create(self, name: str, data: bytes) -> bool:
        return self.create_all({name: data})

    def create_all(self, contents: dict[str, bytes]) -> bool:
        """In one commit; False if any of them exists."""
        for tries in range(1, _PUSH_TRIES + 1):
            if self._contents().keys() & contents.keys():
                return False
            parent, commit = self._commit, self._commit_of(contents)
            try:
                self._git("push", "--quiet", "--no-verify", "--", self._remote, f"{commit}:refs/heads/{self._branch}")
            except UnavailableError:
                time.sleep(random.uniform(0, 0.03 * tries))
                self.refresh()
                if self._commit == parent and tries >= 3:  # nobody else is writing, so the push itself is at fault
                    raise
                if self._commit and commit.encode() in self._git("rev-list", "-100", self._commit):
                    return True  # it arrived, though the answer did not
                continue
            self._commit, self._files = commit, self._contents() | contents
            return True
        raise UnavailableError(f"{self} is too busy to write to.")

    def _commit_of(self, contents: dict[str, bytes]) -> str:
        with tempfile.TemporaryDirectory() as scratch:
            index: dict[str, Any] = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self._git("read-tree", self._commit or "--empty", **index)
            blobs = {
                name: self._git("hash-object", "-w", "--stdin", data=data).decode().strip()
                for name, data in contents.items()
            }
            listing = "".join(f"100644 {blob}\t{name}\n" for name, blob in blobs.items())
            self._git("update-index", "--add", "--index-info", data=listing.encode(), **index)
            tree = self._git("write-tree", **index).decode().strip()
        # Without the nonce two writers could make the very same commit, and both pushes would succeed.
        message = f"Add {next(iter(contents))}\n\nNonce: {os.urandom(8).hex()}"
        parent = ["-p", self._commit] if self._commit else []
        return self._git("commit-tree", "--no-gpg-sign", tree, *parent, "-m", message).decode().strip()

    def _contents(self) -> dict[str, bytes]:
        if self._files is None:
            self.refresh()
        return self._files or {}

    def _make_mirror(self) -> None:
        try:
            self._mirror.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._mirror.parent) as scratch:
                git(Path(scratch), "init", "--quiet", "--bare", "mirror")
                Path(scratch, "mirror").rename(self._mirror)
        except OSError as error:
            if not self._mirror.exists():  # otherwise another process made it first
                raise UnavailableError(f"The git store needs a folder to work in: {error}") from None

    def _git(self, *words: str, data: bytes = b"", **environment: str) -> bytes:
        return git(self._mirror, *words, data=data, config=self._config, GIT_DIR=str(self._mirror), **environment)
