"""`keys`: who may gate, publish and approve."""

from collections.abc import Sequence
from dataclasses import replace

from holdgate import files
from holdgate.errors import InputError
from holdgate.project.layout import ProjectConfig
from holdgate.results.setup import Key, Keys
from holdgate.store.log import Log
from holdgate.store.signer import Signer, user_name
from holdgate.store.trust import ROLES, Trust, TrustedKey, decode_public_key, encode_public_key, key_id


def listing(project: ProjectConfig) -> Keys:
    signer, listed = Signer.find(), Trust.read(project.trust_file).keys
    keys = [Key(key.name, key.id, key.roles, key.revoked is not None, key.public) for key in listed]
    return Keys(keys, signer.public if signer else None)


def add(project: ProjectConfig, public: str | None, name: str | None, roles: Sequence[str]) -> None:
    """List a key: the user's own, made now if need be, unless another is given."""
    trust = Trust.read(project.trust_file)
    if not roles or not set(roles) <= set(ROLES):
        raise InputError(f"--roles takes one or more of {', '.join(ROLES)}.")
    public = encode_public_key(decode_public_key(public)) if public else Signer.find_or_make().public
    listed = trust.find(key_id(public))
    if listed and (listed.revoked is not None or not set(roles) >= set(listed.roles)):
        # Entries that the key has signed would stop verifying.
        raise InputError(f"That key is listed as {listed.name!r} already. To narrow or renew it, use a new key.")
    name = name or (listed.name if listed else user_name())
    files.write(project.trust_file, trust.adding(TrustedKey(name, public, list(roles))).data)


def revoke(project: ProjectConfig, which: str) -> None:
    """The key signs nothing more, and what it has signed so far still verifies."""
    trust, store = Trust.read(project.trust_file), project.store
    found = [key for key in trust.keys if which in (key.id, key.name, key.public) and key.revoked is None]
    if len(found) != 1:
        raise InputError(f"{len(found)} keys in use match {which!r}. Give one id from `holdgate keys list`.")
    heads = {
        task: next(Log(store, task, trust).newest_first(), None) for task in store.names("") or project.policy.tasks
    }
    revoked = replace(found[0], revoked={task: head.digest for task, head in heads.items() if head})
    files.write(project.trust_file, trust.adding(revoked).data)
