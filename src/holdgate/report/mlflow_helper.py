"""The process that writes to MLflow. It reads its records from standard input."""

import json
import os
import re
import subprocess
import sys
import time
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException
from mlflow.tracking import MlflowClient
from pydantic import TypeAdapter

from holdgate.report.summary import Page
from holdgate.store.git import without_password

Record = dict[str, Any]


def _log_run(client: Any, run: Record, tags: dict[str, str], folder: str) -> None:
    title = f"{folder.rstrip('/')}/{run['task']}" if folder else run["task"]
    found = client.get_experiment_by_name(title)
    experiment = (
        found.experiment_id
        if found
        else client.create_experiment(title, tags={"mlflow.experimentKind": "custom_model_development"})
    )
    identifier = client.create_run(experiment, int(run["started"] * 1000), tags, run["name"]).info.run_id
    now = int(time.time() * 1000)
    metrics = [Metric(name, value, now, 0) for name, value in run["metrics"].items() if value is not None]
    metrics += [Metric(name, value, now, step) for name, points in run["series"].items() for step, value in points]
    client.log_batch(identifier, metrics[:900], [Param(name, str(value)) for name, value in run["params"].items()])
    for name, text in run["texts"].items():
        client.log_text(identifier, text, name)
    if run["page"]:
        from holdgate.report.page import render  # only a gate pays for loading matplotlib

        client.log_text(identifier, render(TypeAdapter(Page).validate_python(run["page"])), "report.html")
    for child in run["children"]:
        _log_run(client, child, tags | {"mlflow.parentRunId": identifier}, folder)
    client.set_terminated(identifier)


def _is_ours(client: Any, prompt: Any) -> bool:
    """Whether holdgate wrote its first version. The prompt's own tag still says so once that version is deleted."""
    if any(re.fullmatch(r"holdgate[._][0-9a-f]{16}", tag) and number == "1" for tag, number in prompt.tags.items()):
        return True
    first = client.load_prompt(prompt.name, 1, allow_missing=True)
    return first is not None and bool({"holdgate.digest", "holdgate_digest"} & first.tags.keys())


def _mirror(client: Any, served: Record, schema: str) -> None:
    """Apps may load any alias of a prompt that someone else made, its latest version too, so that is left alone."""
    # In Unity Catalog a name has three parts, and neither its last part nor a tag's key may hold a dot.
    plain, dot = (f"{schema}.{served['task']}", "_") if schema else (served["task"], ".")
    for name in (plain, f"{plain}{dot}holdgate"):
        prompt = client.get_prompt(name)
        if prompt is None or _is_ours(client, prompt):
            break
    else:
        raise MlflowException.invalid_parameter_value(f"{name} was not made by holdgate, so it is left alone")
    tag = f"holdgate{dot}{served['digest'][:16]}"
    number = prompt.tags.get(tag) if prompt else None
    if number is None:
        tags = {f"holdgate{dot}version": str(served["version"]), f"holdgate{dot}digest": served["digest"]}
        if served.get("request"):
            tags[f"holdgate{dot}request"] = served["request"][:100_000]  # the most that a tag may hold
        number = client.register_prompt(name, served["template"], f"holdgate version {served['version']}", tags).version
        client.set_prompt_tag(name, tag, str(number))
    client.set_prompt_alias(name, "production", int(number))


def _provenance() -> dict[str, str]:
    installed = filter(find_spec, ("holdgate", "gepa", "dspy", "litellm"))
    versions = {f"version.{name}": metadata.version(name) for name in installed}
    try:
        commit = subprocess.run(["git", "rev-parse", "--verify", "HEAD"], capture_output=True, text=True).stdout.strip()
    except OSError:
        commit = ""
    return versions | ({"mlflow.source.git.commit": commit} if commit else {})


def _main(root: Path, folder: str = "", schema: str = "") -> list[str]:
    """Gives what MLflow refused."""
    os.chdir(root)  # MLflow puts a local experiment's files under the working folder
    uri, tags = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{root / 'mlflow.db'}", _provenance()
    if uri.startswith("sqlite"):
        import mlflow.store.tracking.sqlalchemy_store  # noqa: F401 - the slow part, loaded while waiting

    records = json.load(sys.stdin)
    client = MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or None)  # on Databricks, Unity Catalog
    refusals = []
    for record in records:
        try:
            _mirror(client, record, schema) if "template" in record else _log_run(client, record, tags, folder)
        except MlflowException as error:
            if error.get_http_status_code() >= 500:
                raise
            refusals.append(f"{record.get('name', 'the prompt')}: {without_password(error.message)[:200]}")
    if refusals and uri.startswith("databricks") and not (folder and schema):
        refusals.append("on Databricks, set `mlflow: {experiments: /FOLDER, prompts: CATALOG.SCHEMA}` in holdgate.yaml")
    return refusals


if __name__ == "__main__":
    try:
        faults = _main(Path(sys.argv[1]), *sys.argv[2:])
    except Exception as error:
        faults = [type(error).__name__]  # its text could repeat a password in the tracking address
    print("; ".join(faults), flush=True)
    os._exit(bool(faults))
