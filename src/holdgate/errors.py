"""Every failure that holdgate reports on purpose. A hold or a reject is a result, not an error."""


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


def missing_extra(error: ModuleNotFoundError) -> InputError:
    extras = dict.fromkeys(["gguf", "huggingface_hub", "xllamacpp"], "local")
    extras |= {"obstore": "cloud", "ray": "ray", "prometheus_client": "serve", "uvloop": "serve"}
    extra = extras.get(str(error.name), "pipeline")
    return InputError(
        f"This needs {error.name}, which comes with the `{extra}` extra. "
        f'In a checkout of holdgate, run: pip install ".[{extra}]"'
    )
