"""A chat request in a native shape: as the body that the gateway posts, and as keywords for the provider's SDK."""

from holdgate.artifact.calls import Api
from holdgate.artifact.format import Document
from holdgate.artifact.native import messages, responses
from holdgate.artifact.native.parts import plain
from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Version
from holdgate.errors import InputError


def native_body(api: Api, model: str, request: Document) -> Document:
    """`model` is as policy names it, with any prefix."""
    try:
        return {"model": model.split("/", 1)[-1], **_translated(api, request)}
    except ValueError as error:
        raise InputError(f"For {model}, {error}.") from None


def check_parameters(api: Api, parameters: Document) -> None:
    """Raise ValueError if no request with them could be sent."""
    _translated(api, parameters | {"messages": [{"role": "user", "content": ""}]})


def _translated(api: Api, request: Document) -> Document:
    try:
        return messages.body_of(request) if api == "messages" else responses.body_of(request)
    except ValueError as error:
        problem = str(error)
    except KeyError as error:
        problem = f"a message, call or tool lacks {error}"
    except (TypeError, AttributeError, RecursionError):
        problem = "a message, call, tool or parameter is malformed"
    raise ValueError(f"the request does not fit `api: {api}`: {problem}")


def sdk_keywords(api: Api, version: Version, inputs: Values, written: Document) -> Document:
    """The graded body, but for any streaming and storing that people have `written`, which change no reply."""
    conversations = {
        name: [_as_turn(api, turn) for turn in turns]
        for name, turns in inputs.items()
        if version.input_types.get(name) in ("turns", "messages") and isinstance(turns, list | tuple)
    }
    body = native_body(api, version.model, version.request(inputs | conversations))
    known = messages.KEYWORDS if api == "messages" else responses.KEYWORDS
    keywords = {key: value for key, value in body.items() if key in known}
    if others := {key: value for key, value in body.items() if key not in known}:
        keywords["extra_body"] = others
    return keywords | {key: True for key in ("stream", "store") if written.get(key)}


def _as_turn(api: Api, given: object) -> object:
    """An app keeps its conversation as the SDK gave it, with objects for blocks and items."""
    turn = plain(given)
    if isinstance(turn, dict) and isinstance(turn.get("content"), list):
        turn = turn | {"content": [plain(part) for part in turn["content"]]}
    return responses.as_turn(turn) if api == "responses" else turn
