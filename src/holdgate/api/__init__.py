"""Everything that a user can do. `Project` and `Task` have a method for each command, and each calls one module here.

A method imports its module only when it is called, so that light commands start quickly.
"""

from holdgate.api.project import Project
from holdgate.api.task import Task

__all__ = ["Project", "Task"]
