"""holdgate.pub: whose signatures count, and for what."""

import base64
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from holdgate import files
from holdgate.errors import InputError

FORMAT = 1
ROLES = ("gate", "publish", "approve")
PREFIX = "ed25519:"


def decode_public_key(text: str) -> Ed25519PublicKey:
    try:
        return Ed25519PublicKey.from_public_bytes(base64.b64decode(text.removeprefix(PREFIX), validate=True))
    except ValueError:
        # The text is not repeated: it may be a private key, pasted by mistake.
        raise InputError(f"Expected a public key, {PREFIX}..., as `holdgate keys list` prints it.") from None


def encode_public_key(key: Ed25519PublicKey) -> str:
    return PREFIX + base64.b64encode(key.public_bytes_raw()).decode()


def key_id(public: str) -> str:
    return files.digest(public.encode())[:16]


@dataclass(frozen=True)
class TrustedKey:
    name: str
    public: str
    roles: list[str]
    # The digest of each task's newest entry at revocation. The key still vouches for that history.
    revoked: dict[str, str] | None = None

    @property
    def id(self) -> str:
        return key_id(self.public)


@dataclass(frozen=True)
class Trust:
    project: str = ""  # random, so that a project made anew in the same folder has a past of its own
    keys: list[TrustedKey] = field(default_factory=list)

    def find(self, identifier: str) -> TrustedKey | None:
        return next((key for key in self.keys if key.id == identifier), None)

    def adding(self, key: TrustedKey) -> "Trust":
        """This list with `key` in it, in place of an earlier listing of the same key."""
        others = [each for each in self.keys if each.id != key.id]
        return Trust(self.project or os.urandom(8).hex(), [*others, key])

    @property
    def data(self) -> bytes:
        return files.json_bytes({"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            document = json.loads(files.read_text(path))
            if document["format"] != FORMAT:
                raise ValueError(f"its format is {document['format']}, and this release reads {FORMAT}")
            keys = [TrustedKey(**key) for key in document["keys"]]
            for key in keys:
                decode_public_key(key.public)
                if not set(key.roles) <= set(ROLES) or not isinstance(key.revoked, dict | None):
                    raise ValueError(f"the roles or revocation of {key.name!r} are malformed")
            trust = cls(str(document["project"]), keys)
            _ = trust.data  # refuses NaN and half characters
            return trust
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{path}: not a list of holdgate keys ({error}). Restore it from git.") from None
