"""Fetches an embedding model, and makes sure that it is the one that a version was graded with."""

import hashlib
import os
import re
from pathlib import Path

from holdgate.errors import IntegrityError, UnavailableError

CONFIG, TOKENIZER, WEIGHTS = FILES = ("config.json", "tokenizer.json", "model.safetensors")
_PIN = re.compile(r"([\w.-]+/[\w.-]+)@([0-9a-f]{40}) sha256:([0-9a-f]{64})")


def pin(model: str) -> str:
    """From a name on Hugging Face, with or without `@revision`, to what a version holds."""
    name, _, revision = model.partition("@")
    folder = _download(name, revision or None)
    return f"{name}@{folder.name} sha256:{_digest_of(folder)}"


def fetch(pinned: str) -> Path:
    if not (parts := _PIN.fullmatch(pinned)):
        raise IntegrityError(f"Expected an embedding model as `OWNER/NAME@COMMIT sha256:DIGEST`, found {pinned!r}.")
    folder = _download(parts[1], parts[2])
    if _digest_of(folder) != parts[3]:
        raise IntegrityError(f"The files in {folder} are not the ones that the version pins. Delete them, and retry.")
    return folder


def _download(name: str, revision: str | None) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_UPDATE_CHECK", "1")
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(name, file, revision=revision, token=False) for file in FILES]
    except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
        raise UnavailableError(f"Could not download {', '.join(FILES)} of {name} from Hugging Face: {error}") from None
    return Path(paths[0]).parent


def _digest_of(folder: Path) -> str:
    whole = hashlib.sha256()
    for name in FILES:
        with (folder / name).open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()
