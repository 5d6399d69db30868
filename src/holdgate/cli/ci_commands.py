"""The steps of `holdgate ci`."""

from argparse import Namespace

from holdgate.ci import github, proposing
from holdgate.ci.changes import Change
from holdgate.ci.setup import setup
from holdgate.ci.steps import Steps, next_step
from holdgate.cli.output import Output, Terminal
from holdgate.project.layout import ProjectConfig
from holdgate.report import markdown


def run(project: ProjectConfig, arguments: Namespace) -> Output:
    match arguments.step:
        case "setup":
            done = setup(project, arguments.backup)
            steps = (f"{number:2}. {step}" for number, step in enumerate(done["to_do"], 1))
            return Output(
                done, "\n".join(["The held-out rows are sealed, and the store and keys are made. Now:", *steps])
            )
        case "protect":
            Change(project, arguments.base).refuse_mixing()
            return Output({"ok": True}, "No prompt is changed together with what judges it.")
        case "preview":
            return _preview(Change(project, arguments.base), arguments)
    told = getattr(Steps(project, Terminal()), arguments.step)()
    return Output(vars(told), told.text, told.exit_code)


def _preview(change: Change, arguments: Namespace) -> Output:
    """A hold on dev rows is no failure: they are few, and the held-out gate decides."""
    summaries = proposing.preview(change, arguments.out, Terminal())
    for summary in summaries:
        github.add_to_job_summary(markdown.section(summary, next_step(summary)))
    exit_code = max(({"reject": 1, "invalid": 3}.get(each.verdict.verdict, 0) for each in summaries), default=0)
    lines = [each.in_one_line for each in summaries]
    data = {"tasks": [each.model_dump(exclude={"changed_rows"}) for each in summaries]}
    return Output(data, "\n".join(lines) or "No served prompt changes.", exit_code)
