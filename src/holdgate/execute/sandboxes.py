"""What a sandboxed child may and must not see, and where it runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from holdgate.errors import InputError
from holdgate.project.layout import ProjectConfig, TaskConfig
from holdgate.sandbox.cluster.link import cluster_hosts
from holdgate.sandbox.pool import Crew
from holdgate.sandbox.process import Rules, confined
from holdgate.store.signer import key_file


def readable_for_command(task: TaskConfig) -> list[str]:
    folders = [task.project.root / Path(each).expanduser() for each in task.policy.compile.readable]
    if missing := [folder for folder in folders if not folder.exists()]:
        raise InputError(f"compile.readable names {missing[0]}, which does not exist.")
    return [str(folder.resolve()) for folder in folders]


def sandbox_rules(project: ProjectConfig) -> Rules:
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
async def crew_of(project: ProjectConfig) -> AsyncIterator[Crew]:
    policy, rules = project.policy, sandbox_rules(project)
    if policy.executor == "local":
        yield Crew(rules, [confined] * (policy.workers or 1))
    else:
        async with cluster_hosts(policy.workers) as hosts:
            yield Crew(rules, hosts)
