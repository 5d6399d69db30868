"""Every failure that holdgate reports on purpose. A hold or a reject is a result, not an error."""

import sys


class HoldgateError(Exception):
    """`code` is stable for programs to match on; `exit_code` is what the command line returns."""

    code = "error"
    exit_code = 2


class InputError(HoldgateError):
    """A file, setting or argument that cannot be used."""

    code = "bad_input"


class MissingKeyError(InputError):
    """A model's key is not in the environment."""

    code = "missing_key"


class IntegrityError(HoldgateError):
    """Something signed or locked is not what it was, or nobody trusted signed it."""

    code = "integrity"


class NewerFormatError(IntegrityError):
    """Something in the store is soundly signed, and this release cannot follow it."""

    code = "upgrade"

    def __init__(self, what: str, problem: str = "was written by a newer holdgate. Upgrade this one.") -> None:
        super().__init__(f"{what} {problem}")


class ParseError(HoldgateError):
    """A model's reply does not hold the task's outputs."""

    code = "unparseable_reply"


class ScorerError(HoldgateError):
    """A scorer crashed or returned something that is not a score."""

    code = "scorer"


class NotPassedError(HoldgateError):
    """A promotion was asked for a candidate that the gate held or rejected."""

    code = "not_passed"
    exit_code = 1


class UnavailableError(HoldgateError):
    """A provider, the sandbox or the store could not do its part, so nothing was decided."""

    code = "unavailable"
    exit_code = 3


class ConflictError(UnavailableError):
    """Another writer extended the log first."""

    code = "conflict"


_EXTRAS = {
    "cloud": ("obstore",),
    "dspy": ("dspy", "gepa", "optuna"),
    "embeddings": ("safetensors", "tokenizers"),
    "local": ("gguf", "huggingface_hub", "xllamacpp"),
    "mlflow": ("mlflow",),
    "parquet": ("pyarrow",),
    "ray": ("ray",),
    "serve": ("prometheus_client", "uvloop"),
}


def missing_extra(error: ModuleNotFoundError) -> InputError:
    package = str(error.name).partition(".")[0]
    if package in ("fcntl", "resource", "nono_py") and sys.platform == "win32":
        return InputError("On Windows, holdgate has its client and `serve`. Run the other commands under WSL.")
    if package == "litellm":
        return InputError(
            "This model is reached through litellm, which comes with the `litellm` extra: in a checkout of holdgate, "
            'pip install ".[litellm]". Anthropic\'s models need none, with `api: messages` in holdgate.yaml.'
        )
    extra = next((name for name, packages in _EXTRAS.items() if package in packages), "cli")
    return InputError(
        f"This needs {package}, which comes with the `{extra}` extra. Install holdgate again with that: "
        f'in a checkout of it, pip install ".[{extra}]"'
    )
