"""How the server follows a task that moves to another model."""

from functools import partial

from holdgate.client.client import Client
from holdgate.client.prompt import Prompt
from holdgate.errors import HoldgateError
from holdgate.models.choice import model_for_published
from holdgate.models.endpoint import Endpoints
from holdgate.project.layout import ProjectConfig, TaskConfig
from holdgate.project.policy import ModelPolicy


class PolicyClient(Client):
    """Unlike an app, it takes a version at another endpoint, if policy gives the address and the key is there."""

    def __init__(self, project: ProjectConfig, endpoints: Endpoints) -> None:
        super().__init__(project.policy.store, project.trust_file)
        self._can_reach = partial(_can_reach, project, endpoints)


def _can_reach(project: ProjectConfig, endpoints: Endpoints, prompt: Prompt) -> bool:
    try:
        endpoints.get(model_for_published(project.task(prompt.content.task), prompt.content, prompt.endpoint))
    except HoldgateError:
        return False
    return True


def model_at_start(task: TaskConfig) -> ModelPolicy:
    try:
        return task.model
    except HoldgateError:  # the server starts from its last good copy while the store is broken
        return task.named_model
