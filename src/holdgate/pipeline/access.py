"""What policy lets a run reach: which endpoint a version may use, what a child must not see, and where it runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from holdgate import files
from holdgate.artifact.version import Version
from holdgate.errors import InputError
from holdgate.project.layout import Project, Task
from holdgate.project.policy import ModelPolicy
from holdgate.sandbox.cluster.link import cluster_hosts
from holdgate.sandbox.pool import Crew
from holdgate.sandbox.process import Rules, confined
from holdgate.store.signer import key_file


def endpoint_digest(model: ModelPolicy) -> str:
    return files.digest_of([model.model.partition("/")[0], model.api_base])


def model_for_candidate(task: Task, candidate: Version) -> ModelPolicy:
    """A candidate may come from anywhere, so its parameters too must be ones that people listed."""
    for model in (task.model, *task.project.policy.models.values()):
        if (model.model, model.params) == (candidate.model, candidate.params):
            return model
    raise InputError(
        f"The candidate names the model {candidate.model!r}, which holdgate.yaml does not list with those params."
    )


def model_for_published(task: Task, version: Version, endpoint: str) -> ModelPolicy:
    """A published version keeps its own model, also after policy has moved on to another one.

    It then runs at the endpoint it was published on, if policy still lists that. Any other endpoint
    might ignore the name and answer with a different model.
    """
    models = [task.model, *task.project.policy.models.values()]
    same_endpoint = [each for each in models if endpoint_digest(each) == endpoint]
    for model in (*same_endpoint, *models):
        if model.model == version.model:
            return model
    if same_endpoint:
        return same_endpoint[0].model_copy(update={"model": version.model, "price": None})
    if version.model.startswith("local/"):
        return ModelPolicy(model=version.model)
    raise InputError(
        f"A published version of {task.name} runs on {version.model}, and holdgate.yaml no longer says "
        f"how to reach it. Keep an entry for it under `models`, by any name, or, if it is retired, run "
        f"`holdgate baseline {task.name} --replace --reason ...`."
    )


def readable_for_command(task: Task) -> list[str]:
    folders = [task.project.root / Path(each).expanduser() for each in task.policy.compile.readable]
    if missing := [folder for folder in folders if not folder.exists()]:
        raise InputError(f"compile.readable names {missing[0]}, which does not exist.")
    return [str(folder.resolve()) for folder in folders]


def sandbox_rules(project: Project) -> Rules:
    cases = [path for task in project.tasks() for path in (task.cases_file, task.lock_file)]
    secrets = [
        *cases,
        project.workspace / ".gitignore",
        project.root / ".git" / "HEAD",
        project.grader / "__init__.py",
        project.policy_file,
        key_file(),
    ]
    return Rules(
        project.policy.sandbox == "on",
        secrets,
        project.policy.scorer_timeout,
        int(project.policy.scorer_memory * 2**30),
    )


@asynccontextmanager
async def crew_of(project: Project) -> AsyncIterator[Crew]:
    policy, rules = project.policy, sandbox_rules(project)
    if policy.executor == "local":
        yield Crew(rules, [confined] * (policy.workers or 1))
    else:
        async with cluster_hosts(policy.workers) as hosts:
            yield Crew(rules, hosts)
