"""Reads a version of any kind from its stored bytes."""

import json
from dataclasses import fields

from holdgate.artifact.chat import Chat
from holdgate.artifact.format import FORMAT, UNUSED, VERSION_KEYS, Document
from holdgate.artifact.outputs import Output
from holdgate.artifact.version import Version
from holdgate.errors import InputError


def load_version(data: bytes, where: object) -> Version:
    """A version that keeps these bytes, so that its digests are the same in every release."""
    version = load_draft(data, where)
    vars(version)["data"] = data
    return version


def load_draft(data: bytes, where: object) -> Version:
    """From a file that anyone may have edited. It is encoded anew, so nothing is published that no check has read."""
    try:
        document = json.loads(data)
        if (found := document.pop("format", None)) != FORMAT:
            raise ValueError(f"its format is {found}, and this release reads {FORMAT}")
        kind = _kind_of(document)
        own = {each.name for each in fields(kind)}
        if odd := (set(VERSION_KEYS) - document.keys()) | (document.keys() - own - UNUSED.keys()):
            raise ValueError(f"keys missing or unknown: {sorted(odd)}")
        if stray := sorted(key for key in UNUSED.keys() - own if document.pop(key) != UNUSED[key]):
            raise ValueError(f"a {kind.noun} has no {stray[0]}")
        document["outputs"] = {name: Output(**spec) for name, spec in document["outputs"].items()}
        version = kind.from_document(document)
        version.validate()
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{where}: not a holdgate candidate or version: {error}") from None
    return version


def _kind_of(document: Document) -> type[Version]:
    if "prompts" in document:
        from holdgate.artifact.function import Function

        return Function
    if document.get("program") is None:
        return Chat
    from holdgate.artifact.dspy import Dspy  # an app with plain prompts starts sooner without it

    return Dspy
