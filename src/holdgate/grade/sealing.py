"""Held-out rows encrypted with age, so that having a checkout is not enough to read them."""

import os

from holdgate.errors import InputError, IntegrityError

VARIABLE = "HOLDGATE_HELDOUT_KEY"


def new_key() -> tuple[str, str]:
    """The secret key, and the public one that rows are sealed to."""
    from pyrage import x25519

    identity = x25519.Identity.generate()
    return str(identity), str(identity.to_public())


def seal(data: bytes, public_key: str) -> bytes:
    import pyrage

    try:
        return bytes(pyrage.encrypt(data, [pyrage.x25519.Recipient.from_str(public_key)], armored=True))
    except pyrage.RecipientError:
        raise InputError("`seal_to` in holdgate.yaml is not an age public key.") from None


def unseal(data: bytes, where: object, secret_key: str | None = None) -> bytes:
    import pyrage

    lines = os.environ.get(VARIABLE, "").splitlines()  # age-keygen writes comments above the key
    secret_key = secret_key or "".join(line.strip() for line in lines if not line.startswith("#"))
    if not secret_key:
        raise InputError(f"{where} is sealed, and {VARIABLE} is not set. Without it, use `gate --preview`.")
    try:
        return bytes(pyrage.decrypt(data, [pyrage.x25519.Identity.from_str(secret_key)]))
    except (pyrage.IdentityError, pyrage.DecryptError):
        raise IntegrityError(f"{where} cannot be opened with the key in {VARIABLE}.") from None
