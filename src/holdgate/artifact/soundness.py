"""What a chat version must meet. Each function raises ValueError with the cause."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from holdgate.artifact import body as bodies
from holdgate.artifact.bank import MAX_PICKS
from holdgate.artifact.gradable import check_body
from holdgate.artifact.inputs import SPLICED, read_input
from holdgate.artifact.template import tags_in

if TYPE_CHECKING:
    from holdgate.artifact.chat import Chat


def check_demo(version: "Chat", demo: object) -> None:
    names = {*version.inputs, *version.outputs}
    if not isinstance(demo, dict) or not (demo.keys() >= names if version.answers else demo.keys() == names):
        raise ValueError(f"each demo must have exactly the fields {sorted(names)}")
    for name, output in version.outputs.items():
        output.read(demo[name])
    for name, kind in version.input_types.items():
        read_input(kind, demo[name])
    if version.answers:
        version.answers.check(demo)


def check_as_written(version: "Chat") -> None:
    used = {name for _, template in version.templates for name in template.variables}
    if unused := [name for name in version.inputs if name not in used]:
        raise ValueError(f"the input {unused[0]} is never used; add {{{{{unused[0]}}}}}")
    if version.answers:
        version.answers.check_outputs()
    check_demos_can_be_shown(version)


def check_demos_can_be_shown(version: "Chat") -> None:
    if (version.demos or version.bank) and not version.takes_demos:
        raise ValueError("this request takes no demos, as its rows bring their own tools or have no turn of theirs")
    try:
        _ = version.turns.of_fixed_demos
        _once_for_a_bank(version, _show_bank)
    except (ValueError, TypeError) as error:
        raise ValueError(f"a demo cannot be shown: {error}") from None


def validate(version: "Chat") -> None:
    if version.body != {}:
        _validate_body(version)
    elif version.tags != [] or version.model_name != "":
        raise ValueError("only a version with a request has tags or a model_name")
    for demo in version.demos:
        check_demo(version, demo)
    if version.bank or version.picks:
        _validate_bank(version)


def _validate_bank(version: "Chat") -> None:
    if not version.bank or not version.bank.rows:
        raise ValueError("demos can be picked only from a bank with rows")
    if type(version.picks) is not int or not 1 <= version.picks <= MAX_PICKS:
        raise ValueError(f"a bank's picks must be a whole number from 1 to {MAX_PICKS}, not {version.picks!r}")
    _once_for_a_bank(version, _check_bank)


def _check_bank(version: "Chat") -> None:
    for number, row in enumerate(version.bank.rows if version.bank else (), 1):
        try:
            check_demo(version, row)
        except ValueError as error:
            raise ValueError(f"row {number} of the bank: {error}") from None


def _show_bank(version: "Chat") -> None:
    version.turns.showing(version.bank.rows if version.bank else ())


def _once_for_a_bank(version: "Chat", check: Callable[["Chat"], None]) -> None:
    """A search has thousands of versions checked that differ only in their words."""
    key = repr((check, version.inputs, version.input_types, version.outputs, version.template, version.params))
    if version.bank and (key := key + version.frame) not in version.bank.worked_out:
        check(version)
        version.bank.worked_out[key] = True


def _validate_body(version: "Chat") -> None:
    if (
        not isinstance(version.body, dict)
        or not isinstance(version.tags, list)
        or not isinstance(version.model_name, str)
    ):
        raise ValueError("body, tags or model_name is malformed")
    if version.template or version.params or version.constraint != "none":
        raise ValueError("a version with a request has no template, params or constraint beside it")
    if not all(isinstance(tag, str) and tags_in(tag) == [tag] for tag in version.tags):
        raise ValueError("tags is malformed")
    check_body(version.body, through_litellm=version.goes_through_litellm)
    if bodies.without_instructions(version.body)[0] != version.body:
        raise ValueError("the system text belongs in `instructions`")
    for path, template in version.templates:
        if unknown := [name for name in template.variables if name not in version.inputs]:
            raise ValueError(f"`{bodies.spelt(path)}`: {unknown[0]} is not one of the inputs {version.inputs}")
        if path[0] == "messages" and len(path) == 2 and version.input_types.get(template.whole or "") not in SPLICED:
            raise ValueError(f"`{bodies.spelt(path)}`: {template.whole} must have the input type `turns`")
