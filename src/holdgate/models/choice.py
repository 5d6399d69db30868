"""Which entry of `models` a version runs on. Endpoints and keys come only from policy."""

from holdgate import files
from holdgate.artifact.calls import Api
from holdgate.artifact.version import Version
from holdgate.errors import InputError
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import ModelPolicy


def endpoint_digest(model: ModelPolicy) -> str:
    return files.digest_of([model.model.partition("/")[0], model.api_base])


def model_for_candidate(task: TaskConfig, candidate: Version) -> ModelPolicy:
    """A candidate may come from anywhere, so its parameters too must be ones that people listed."""
    for model in (task.named_model, *task.project.policy.models.values()):
        if model.runs(candidate):
            return model
    raise InputError(
        f"The candidate names the model {candidate.model!r}, which holdgate.yaml does not list with those params "
        "and that `api`."
    )


def model_for_published(task: TaskConfig, version: Version, endpoint: str) -> ModelPolicy:
    """A published version keeps its own model and API, also after policy has moved on to another one.

    It then runs at the endpoint it was published on, if policy still lists that. Any other endpoint
    might ignore the name and answer with a different model.
    """
    # Entries for one model may differ in their params, and so in their price.
    entries = sorted([task.named_model, *task.project.policy.models.values()], key=lambda each: not each.runs(version))
    models = _speaking(version.api, entries)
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


def _speaking(api: Api | None, entries: list[ModelPolicy]) -> list[ModelPolicy]:
    """Those that have this API, and then the others with it, unless it would take their key to another provider."""
    others = ((each, each.model_copy(update={"api": api})) for each in entries if each.api != api)
    moved = [new for old, new in others if api is None or old.api_base or new.provider == old.provider]
    return [*(each for each in entries if each.api == api), *moved]
