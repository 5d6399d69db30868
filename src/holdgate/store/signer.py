"""The user's private key. It lives in their config folder or the environment, never in a project."""

import base64
import getpass
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from holdgate import files
from holdgate.errors import InputError
from holdgate.store.trust import ROLES, Trust, TrustedKey, encode_public_key, key_id

VARIABLE = "HOLDGATE_SIGNING_KEY"
_PREFIX = "holdgate-secret-key-1:"


def key_file() -> Path:
    return files.config_folder() / "signing.key"


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container user with no name
        return "owner"


@dataclass(frozen=True)
class Signer:
    key: Ed25519PrivateKey

    @property
    def public(self) -> str:
        return encode_public_key(self.key.public_key())

    @property
    def secret(self) -> str:
        return _PREFIX + base64.b64encode(self.key.private_bytes_raw()).decode()

    @classmethod
    def make(cls) -> Self:
        return cls(Ed25519PrivateKey.generate())

    @classmethod
    def find(cls) -> Self | None:
        text, where = os.environ.get(VARIABLE), VARIABLE
        if not text:
            if not key_file().exists():
                return None
            text, where = files.read_text(key_file()), str(key_file())
        return cls.of(text, where)

    @classmethod
    def of(cls, text: str, where: object) -> Self:
        try:
            secret = base64.b64decode(text.strip().removeprefix(_PREFIX), validate=True)
            return cls(Ed25519PrivateKey.from_private_bytes(secret))
        except ValueError:
            raise InputError(f"{where} does not hold a signing key; one starts with {_PREFIX}") from None

    @classmethod
    def find_or_make(cls) -> Self:
        while (signer := cls.find()) is None:
            with suppress(FileExistsError):
                files.write(key_file(), f"{cls.make().secret}\n".encode(), mode=0o600, replace=False)
        return signer


def trusted_signer(trust_file: Path, *roles: str) -> Signer:
    """The user's key, if it has these roles. While nobody is listed, the first key lists itself."""
    trust = Trust.read(trust_file)
    if not trust.keys:
        first = Signer.find_or_make()
        files.write(trust_file, trust.adding(TrustedKey(user_name(), first.public, [*ROLES])).data)
        return first
    signer = Signer.find()
    if signer is None:
        raise InputError(
            f"No signing key: {key_file()} does not exist and {VARIABLE} is not set. "
            f"Restore your key, or run `holdgate keys add` and have the change to {trust_file.name} reviewed."
        )
    listed = trust.find(key_id(signer.public))
    if listed is None:
        raise InputError(
            f"Your key is not listed in {trust_file.name}. Run `holdgate keys add` and have the change reviewed."
        )
    if listed.revoked is not None:
        raise InputError(f"Your key ({listed.name}) is revoked. Delete {key_file()} and run `holdgate keys add`.")
    if lacking := [role for role in roles if role not in listed.roles]:
        raise InputError(f"Your key ({listed.name}) lacks the {lacking[0]} role in {trust_file.name}.")
    return signer
