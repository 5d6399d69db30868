"""Runs llama.cpp's server in a process of its own, which ends when its parent does."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from holdgate.errors import UnavailableError
from holdgate.models.embedded import weights
from holdgate.models.embedded.known import KNOWN

CONTEXT_TOKENS, MAX_REPLY_TOKENS = 8192, 512


@contextmanager
def running(
    model: str, root: Path = Path(), announce: Callable[[str], None] = lambda _: None
) -> Iterator[tuple[str, str]]:
    """Start a `local/` model, and give the address and key of its OpenAI-compatible endpoint."""
    if find_spec("xllamacpp") is None:
        raise ModuleNotFoundError(name="xllamacpp")
    if not weights.locate(model, root).exists():
        announce(f"Downloading and converting {model}. This happens once.")
    settings = {"path": str(weights.fetch(model, root)), "name": model, "key": secrets.token_hex(24)}
    command = [sys.executable, "-I", "-m", __name__]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env={}) as process,
    ):
        assert process.stdin and process.stdout
        try:
            process.stdin.write(json.dumps(settings).encode() + b"\n")
            process.stdin.flush()
            address = process.stdout.readline().decode().strip()
            if not address:
                log.seek(0)
                cause = " ".join(log.read().decode(errors="replace").splitlines()[-1:])
                raise UnavailableError(f"The embedded model {settings['path']} did not start: {cause}")
            yield f"{address}/v1", settings["key"]
        finally:
            process.kill()


def _serve() -> None:
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    import xllamacpp

    settings = json.loads(sys.stdin.readline())
    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.model_alias = {settings["name"]}
    if known := KNOWN.get(settings["name"]):
        params.chat_template = known.template
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [settings["key"]]
    params.ui = params.endpoint_slots = params.cors_credentials = False
    params.cors_origins, params.cors_origins_explicit = "http://127.0.0.1", True
    params.offline = True
    params.verbosity = 1
    params.n_ctx, params.n_predict = CONTEXT_TOKENS, MAX_REPLY_TOKENS
    params.sampling.temp = 0
    # Below this likeness the server swaps in a saved prefix, so switching prompts costs no re-reading.
    params.slot_prompt_similarity = 0.8
    params.cache_ram_mib = 2048
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(cores, 8)
    server = xllamacpp.Server(params)
    print(server.listening_address, file=parent, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    _serve()
