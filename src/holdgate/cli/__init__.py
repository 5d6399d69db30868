"""The command line. It parses the arguments, calls one method of the API, and shows the result."""

import atexit
import gc
import json
import os
import sys
from collections.abc import Sequence

from holdgate.cli.arguments import parser
from holdgate.errors import HoldgateError, UnavailableError, missing_extra
from holdgate.progress import printable

Outcome = tuple[object, str, int]  # what `--json` prints, what a person reads, and the exit code


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if argv is None and "serve" not in words:
        # The process is ours and will soon end. Searching its modules and rows for garbage is slow, and finds none.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    try:
        data, text, exit_code = _run([word for word in words if word != "--json"], "--json" in words)
    except HoldgateError as error:
        data, text, exit_code = _failure(error.code, str(error), error.exit_code)
    except KeyboardInterrupt:
        data, text, exit_code = _failure("interrupted", "interrupted. Run the same command again to resume.", 130)
    try:
        if "--json" in words and data is not None:
            print(json.dumps(data, default=str).replace("##", "#\\u0023"), flush=True)  # as in `printable`
        elif text:
            encoding = sys.stdout.encoding or "utf-8"  # a locale may not have every character of users' text
            print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return exit_code


def _run(words: list[str], as_json: bool) -> Outcome:
    options = vars(parser().parse_args(words))
    del options["json"], options["version"]
    try:
        from holdgate.cli import commands, review, views

        if options["command"] == "review":  # it prints as it starts, and has nothing to add when it ends
            review.review(options["task"], options["port"], as_json=as_json)
            return None, "", 0
        result = commands.call(**options)
    except ModuleNotFoundError as error:
        raise missing_extra(error) from None
    except OSError as error:
        raise UnavailableError(f"A file could not be used: {error}") from None
    except MemoryError:
        raise UnavailableError("There is not enough memory here for so much data. Use a sample of it.") from None
    if isinstance(result, dict):  # an exported request
        return result, json.dumps(result, indent=2), 0
    return result.to_dict(), views.words(result), views.exit_code(result)


def _failure(code: str, message: str, exit_code: int) -> Outcome:
    print(f"holdgate: {printable(message)}", file=sys.stderr)
    return {"error": {"code": code, "message": message}}, "", exit_code
