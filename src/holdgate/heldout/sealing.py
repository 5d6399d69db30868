"""Held-out rows encrypted with age, so that having a checkout is not enough to read them."""

import os

from holdgate.errors import InputError, IntegrityError

VARIABLE = "HOLDGATE_HELDOUT_KEY"


def new_key() -> str:
    from pyrage import x25519

    return str(x25519.Identity.generate())


def public_key_of(secret_key: str) -> str:
    from pyrage import x25519

    return str(x25519.Identity.from_str(secret_key).to_public())


def seal(data: bytes, public_key: str) -> bytes:
    import pyrage

    try:
        return bytes(pyrage.encrypt(data, [pyrage.x25519.Recipient.from_str(public_key)], armored=True))
    except pyrage.RecipientError:
        raise InputError("`seal_to` in holdgate.yaml is not an age public key.") from None


def has_a_key() -> bool:
    return bool(os.environ.get(VARIABLE, "").strip())


def unseal(data: bytes, where: object) -> bytes:
    import pyrage

    lines = os.environ.get(VARIABLE, "").splitlines()  # as in age's own files: keys and comments
    keys = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    if not keys:
        raise InputError(f"{where} is sealed, and {VARIABLE} is not set. Without it, use `gate --preview`.")
    try:
        return bytes(pyrage.decrypt(data, list(map(pyrage.x25519.Identity.from_str, keys))))
    except (pyrage.IdentityError, pyrage.DecryptError):
        raise IntegrityError(f"{where} cannot be opened with the key in {VARIABLE}.") from None
