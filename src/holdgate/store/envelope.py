"""Ed25519 signatures in a DSSE envelope (github.com/secure-systems-lab/dsse)."""

import base64
import json
from functools import lru_cache

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from holdgate import files
from holdgate.errors import IntegrityError
from holdgate.store.trust import Trust, TrustedKey, decode_public_key, encode_public_key, key_id

PAYLOAD_TYPE = "application/vnd.holdgate.entry+json"


class UnlistedKeyError(IntegrityError):
    """Nothing in the entry is believed. `previous` is only what it claims to follow."""

    def __init__(self, where: str, identifier: object, previous: object) -> None:
        super().__init__(
            f"{where} is signed by {str(identifier)[:40]}, which holdgate.pub does not list. "
            "If that is a teammate's new key, get the holdgate.pub that has it."
        )
        self.previous = previous


def _signed_bytes(payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def _envelope(payload: bytes, identifier: str, signature: bytes) -> bytes:
    return files.json_bytes(
        {
            "payloadType": PAYLOAD_TYPE,
            "payload": base64.b64encode(payload).decode(),
            "signatures": [{"keyid": identifier, "sig": base64.b64encode(signature).decode()}],
        }
    )


def seal(payload: bytes, key: Ed25519PrivateKey) -> bytes:
    return _envelope(payload, key_id(encode_public_key(key.public_key())), key.sign(_signed_bytes(payload)))


@lru_cache(maxsize=2**15)  # a command reads the log at each of its steps
def _proven(public: str, payload: bytes, signature: bytes) -> str:
    """The digest of the envelope. Raises unless the signature is sound."""
    decode_public_key(public).verify(signature, _signed_bytes(payload))
    return files.digest(_envelope(payload, key_id(public), signature))


def unseal(data: bytes, trust: Trust, where: str) -> tuple[bytes, TrustedKey]:
    """The payload, and the listed key that signed it."""
    try:
        envelope = json.loads(data)
        payload = base64.b64decode(envelope["payload"])
        [signed] = envelope["signatures"]
        key = trust.find(signed["keyid"])
        if key is None:
            raise UnlistedKeyError(where, signed["keyid"], json.loads(payload)["previous"])
        signature = base64.b64decode(signed["sig"])
        if _proven(key.public, payload, signature) != files.digest(data):  # the chain needs one spelling for each entry
            raise InvalidSignature
    except (ValueError, KeyError, TypeError, RecursionError, InvalidSignature):
        raise IntegrityError(f"{where} was changed after it was signed. Restore it from git.") from None
    return payload, key
