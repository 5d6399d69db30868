"""What the workflows install: holdgate, with only the extras that a project needs."""

import json
import os
import re
from collections.abc import Iterable
from importlib.metadata import distribution

from holdgate import files
from holdgate.artifact.calls import is_openai_compatible
from holdgate.project.layout import ProjectConfig
from holdgate.project.policy import Policy

FILE = ".github/holdgate-requirements.txt"
_HEADING = "# What the workflows install. Add what your grader, metric and programs import.\n"
# The line that installs holdgate, by its name, a wheel or `.`; or the commented one that waits for an address.
_LINE = re.compile(
    r"(?<![^\r\n])(?P<name>(?:# (?=holdgate\[.*HOST/PATH))?holdgate(?![\w-])|[^\s#]*holdgate[^\s\[]*\.whl|\.(?=\[))"
    r"(?:\[(?P<extras>[^\]]*)\])?(?P<rest>[^\r\n]*)"
)
_IMPORTED = {"dspy": "dspy", "litellm": "litellm", "mlflow": "mlflow", "pyarrow": "parquet"}
# As `sandbox.scoring` tells a DSPy metric, which needs dspy though it may not import it.
_DSPY_METRIC = re.compile(r"def \w+\((?!\s*expected\b)([^)]*\btrace\b|\s*(example|gold)\b)")


def extras_of(policy: Policy) -> set[str]:
    models, tasks = policy.models.values(), policy.tasks.values()
    needs = {
        "cli": True,
        "cloud": "://" in policy.store and not policy.store.startswith(("git+", "http")),
        "dspy": any(task.program or task.compile.optimizer.startswith(("dspy.", "gepa.")) for task in tasks),
        "embeddings": any(task.compile.embedding_model for task in tasks),
        "litellm": any(not (model.api or is_openai_compatible(model.model, model.api_base)) for model in models),
        "local": any(model.is_embedded for model in models),
        "mlflow": policy.mlflow.enabled and "mlflow" in policy.model_fields_set,
        "ray": policy.executor == "ray",
    }
    return {extra for extra, is_needed in needs.items() if is_needed}


def for_new_project(policy: Policy) -> str:
    """This very commit if holdgate was installed from git. Never the bare name: it is not on a package index."""
    name = f"holdgate[{_listed(extras_of(policy))}]"
    if origin := installed_from():
        return f"{_HEADING}{name} @ {origin}\n"
    return f"{_HEADING}# Fill this in and uncomment it:\n# {name} @ git+https://HOST/PATH/holdgate@COMMIT\n"


def installed_from() -> str | None:
    origin = json.loads(distribution("holdgate").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and origin["url"].startswith(("https://", "ssh://")):
        return f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
    return None


def names_holdgate(text: str) -> bool:
    return any(not each["name"].startswith("#") for each in _LINE.finditer(text))


def brought_up_to_date(text: str, project: ProjectConfig, given: Iterable[str]) -> str:
    """With the extras needed now in place of those `given` before, and at this very commit if that is known."""
    origin, is_named, needed, given = installed_from(), names_holdgate(text), needed_by(project), set(given)

    def line(found: re.Match[str]) -> str:
        extras = _listed(needed | (_extras_in(found) - given))
        if origin and found["name"] == "# holdgate" and not is_named:
            return f"holdgate[{extras}] @ {origin}"
        # A team's own fork or mirror may not have this commit, so only the same address moves.
        pinned = rf"{re.escape(origin.rpartition('@')[0])}@[^\s#;]+" if origin else None
        rest = re.sub(pinned, lambda _: str(origin), found["rest"]) if pinned else found["rest"]
        return f"{found['name']}[{extras}]{rest}"

    if not _LINE.search(text):
        return text if _has_any(text) else text + _LINE.sub(line, for_new_project(project.policy))
    had_everything = any("all" in _extras_in(each) & given for each in _LINE.finditer(text))
    text = _LINE.sub(line, text)
    if had_everything and _imports("openai", _code_of(project)) and not re.search(r"(?m)^openai\b", text):
        return text.rstrip("\n") + "\nopenai\n"  # which `all` brought with it
    return text


def for_this_job(text: str, project: ProjectConfig) -> list[str]:
    """The file's own line with every extra that is needed, since policy may have changed since it was written."""
    is_tracked = project.policy.mlflow.enabled and os.environ.get("MLFLOW_TRACKING_URI")
    needed = needed_by(project) | ({"mlflow"} if is_tracked else set())
    lines = (each for each in _LINE.finditer(text) if not each["name"].startswith("#"))
    return [f"{each['name']}[{_listed(needed | _extras_in(each))}]{each['rest']}" for each in lines]


def needed_by(project: ProjectConfig) -> set[str]:
    """By its policy, and by what its code imports."""
    code = _code_of(project)
    imported = {extra for package, extra in _IMPORTED.items() if _imports(package, code)}
    return extras_of(project.policy) | imported | ({"dspy"} if _DSPY_METRIC.search(code) else set())


def _code_of(project: ProjectConfig) -> str:
    paths = (path for folder in (project.grader, project.root / "compile") for path in folder.rglob("*.py"))
    return "\n".join(files.read_bytes(path).decode("utf-8-sig", "replace") for path in paths)


def _imports(package: str, code: str) -> bool:
    return bool(re.search(rf"(?m)^\s*(from|import( [\w., ]+,)?) +{package}\b", code))


def _extras_in(line: re.Match[str]) -> set[str]:
    return set(re.findall(r"[\w-]+", line["extras"] or ""))


def _has_any(text: str) -> bool:
    return bool(re.search(r"(?m)^\s*[^\s#]", text))


def _listed(extras: Iterable[str]) -> str:
    return ",".join(sorted(extras))
