"""A promptfoo config's first prompt and provider, as a request."""

import re
from typing import Any

from holdgate.api.add.promptfoo.config import FILE, STRUCTURED, TEXT, Config, NotCarried, brief, listed, text_of
from holdgate.artifact.format import Document
from holdgate.artifact.inputs import is_message
from holdgate.artifact.outputs import json_in
from holdgate.data.exports.calls import SETTINGS, settings_in
from holdgate.errors import InputError
from holdgate.project.strict_yaml import typed

_POINTER = re.compile(r"[\w+-]+://\S+|exec:.*|[^\s{]+\.\w{1,4}(:\w+)?")
_PROVIDER = re.compile(r"(?!exec:|file:|https?:|wss?:|python:|golang:|webhook:)\w+:((chat|messages|responses):)?(.+)")


def request_of(config: Config) -> Document:
    given = config.data.get("prompts", "{{prompt}}")
    first, *others = list(given) if isinstance(given, dict) else listed(given) or ["{{prompt}}"]
    for each in others:
        config.left[f"the prompt {brief(_raw(each))!r}: a task has one, and it is the first"] += 1
    try:
        messages = _messages(config, _raw(first))
    except NotCarried as cause:
        raise InputError(
            f"{config.path}: its first prompt, {brief(_raw(first))}, cannot be taken: {cause}. "
            "Give the prompt with --request or --prompt, and the tests are taken all the same."
        ) from None
    own = _settings(config, first.get("config")) if isinstance(first, dict) else {}
    return _provider(config) | own | {"messages": messages}


def _raw(prompt: Any) -> Any:
    return prompt.get("raw", prompt.get("id")) if isinstance(prompt, dict) else prompt


def _messages(config: Config, prompt: Any) -> list[Any]:
    if isinstance(prompt, str) and _POINTER.fullmatch(prompt):
        path, *others = config.files(prompt, (*TEXT, *STRUCTURED))
        if path.suffix.lower() in STRUCTURED:
            prompt, more = config.value(f"{FILE}{path.relative_to(config.path.absolute().parent.resolve())}"), []
        else:
            prompt, *more = re.split(r"(?m)^---$", text_of(path)) if path.suffix.lower() == ".txt" else [text_of(path)]
            prompt = prompt.strip()
        for each in [*(other.name for other in others), *more]:
            config.left[f"the prompt {brief(each)!r}: a task has one, and it is the first"] += 1
    turns = json_in(prompt) if isinstance(prompt, str) else typed(prompt)
    if isinstance(turns, list) and turns and all(map(is_message, turns)):
        return turns
    if not isinstance(prompt, str) or re.match(r'\s*\[\s*\{[\s\S]*"role"', prompt):
        raise NotCarried("expected a text, or a list of messages that is JSON before it is filled in")
    return [{"role": "user", "content": str(prompt)}]


def _provider(config: Config) -> Document:
    first, *others = listed(config.data.get("providers", config.data.get("targets"))) or [None]
    for each in others:
        config.left[f"the provider {brief(_name_and_options(each)[0])}: a task has one, and it is the first"] += 1
    try:
        name, options = _name_and_options(config.value(first))
        if name is None:
            return {}
        if not (found := _PROVIDER.fullmatch(str(name))):
            raise NotCarried("holdgate calls only the models in holdgate.yaml")
    except NotCarried as cause:
        config.left[f"the provider {brief(_name_and_options(first)[0])}: {cause}"] += 1
        return {}
    return _settings(config, options.get("config")) | {"model": found[3]}


def _name_and_options(provider: Any) -> tuple[Any, dict[str, Any]]:
    if not isinstance(provider, dict):
        return provider, {}
    name, options = (provider["id"], provider) if "id" in provider else next(iter(provider.items()), (None, {}))
    return name, options if isinstance(options, dict) else {}


def _settings(config: Config, given: Any) -> Document:
    found = {}
    for key, value in given.items() if isinstance(given, dict) else ():
        try:
            if key not in SETTINGS:
                raise NotCarried("a request takes only what shapes the answer. Endpoints and keys go in holdgate.yaml")
            found[key] = typed(config.value(value))
        except NotCarried as cause:
            config.left[f"the provider's setting {brief(key)}: {cause}"] += 1
    return settings_in(found)
