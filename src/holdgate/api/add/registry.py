"""A prompt from MLflow's registry, named as MLflow names it: prompts:/NAME/VERSION or prompts:/NAME@ALIAS."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from holdgate.api.add.inferred import on_a_model
from holdgate.api.add.source import Source
from holdgate.artifact.template import tags_in
from holdgate.data.exports.calls import settings_in
from holdgate.errors import InputError
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig
from holdgate.report.tracking import PATIENCE, helper_environment

_SCHEME = "prompts:/"


def with_prompt(project: ProjectConfig, source: Source, progress: Progress) -> Source:
    """A text with no variable is a plain prompt. Any other is a request, with the settings that were registered."""
    if isinstance(source.prompt, Mapping):
        texts = {name: _text(project, each) if _is_named(each) else each for name, each in source.prompt.items()}
        return replace(source, prompt=texts)
    if not _is_named(source.prompt) or source.request is not None or source.program or source.from_dspy:
        return source
    found = _load(project, str(source.prompt))
    progress.note(f"Took version {found['version']} of {found['name']} from MLflow's registry.")
    template, config = found["template"], found["model_config"] or {}
    settings = settings_in(config | (config.get("extra_params") or {}) | {"model": config.get("model_name")})
    if schema := found["response_format"]:
        described = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        settings["response_format"] = schema if schema.get("type") in ("json_schema", "json_object") else described
    if isinstance(template, str) and not tags_in(template):
        template = [{"role": "system", "content": template}]
    messages = [{"role": "user", "content": template}] if isinstance(template, str) else template
    if not any(tags_in(str(turn["content"])) for turn in messages):
        if not settings and [turn["role"] for turn in messages] == ["system"]:
            return replace(source, prompt=str(messages[0]["content"]))
        if len(source.inputs) != 1:
            raise InputError(f"{source.prompt} has no variable. Name the column of the user's message with --inputs.")
        messages = [*messages, {"role": "user", "content": f"{{{{{source.inputs[0]}}}}}"}]
    body = on_a_model(settings | {"messages": messages}, project.policy.models, progress)
    return replace(source, prompt=None, request=body)


def _is_named(given: object) -> bool:
    return isinstance(given, str | Path) and str(given).startswith(_SCHEME)


def _text(project: ProjectConfig, address: object) -> str:
    if not isinstance(template := _load(project, str(address))["template"], str):
        raise InputError(f"{address} is a list of messages, and each of a function's prompts is one text.")
    return template


def _load(project: ProjectConfig, address: str) -> dict[str, Any]:
    own = project.root / "mlflow.db"
    store = os.environ.get("MLFLOW_REGISTRY_URI") or os.environ.get("MLFLOW_TRACKING_URI")
    if not store and not own.exists():
        raise InputError(f"{address}: set MLFLOW_TRACKING_URI to the registry that has it.")
    command = [sys.executable, "-I", "-m", "holdgate.api.add.registry_helper"]
    question = json.dumps([store or f"sqlite:///{own}", address])
    try:
        done = subprocess.run(
            command, input=question, env=helper_environment(), capture_output=True, text=True, timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"{address}: MLflow gave no answer within {PATIENCE} s. Check MLFLOW_TRACKING_URI.") from None
    found: dict[str, Any] = json.loads(done.stdout.splitlines()[-1]) if done.stdout else {"error": "it did not load"}
    if "error" in found:
        raise InputError(
            f"{address}: MLflow could not give it: {found['error']}. Expected prompts:/NAME/VERSION or "
            "prompts:/NAME@ALIAS, in the registry at MLFLOW_TRACKING_URI."
        )
    return found
