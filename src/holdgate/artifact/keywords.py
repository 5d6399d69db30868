"""A request as keyword arguments for the app's own client."""

from holdgate.artifact.format import Document
from holdgate.artifact.gradable import CLIENT_KEYWORDS


def is_name_of(name: str, model: str) -> bool:
    """With or without a provider's prefix."""
    return name in (model, model.partition("/")[2]) or name == f"openai/{model}"


def for_the_openai_client(arguments: Document) -> Document:
    """What it has no keyword for goes in `extra_body`."""
    known = {name: value for name, value in arguments.items() if name in CLIENT_KEYWORDS}
    others = {name: value for name, value in arguments.items() if name not in CLIENT_KEYWORDS}
    return known | {"extra_body": others | known.get("extra_body", {})} if others else known
