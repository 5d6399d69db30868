"""Which search `compile` and `run` make: for a better prompt, or for a cheaper one."""

from typing import Protocol

from holdgate.api.options import Cheaper
from holdgate.data.table import Table
from holdgate.errors import InputError
from holdgate.execute.session import Session
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy
from holdgate.results.changes import Compiled
from holdgate.search.compile import Compilation


class Search(Protocol):
    def run(self) -> Compiled: ...


def search_for(
    task: TaskConfig, options: CompilePolicy, cheaper: Cheaper, traffic: Table | None, session: Session
) -> Search:
    """It has checked all that it can, and has called and written nothing."""
    if cheaper is False or cheaper is None:
        if traffic is not None:
            raise InputError("Here --traffic goes with --cheaper. To gate on traffic, run `holdgate gate --traffic`.")
        return Compilation(task, options, session)
    from holdgate.cheaper.search import CheaperSearch

    names = [] if cheaper is True else cheaper.split(",") if isinstance(cheaper, str) else cheaper
    return CheaperSearch(task, options, names, traffic, session)
