"""The command line. A command parses its arguments, calls one function, and prints."""

import json
import os
import sys
from collections.abc import Sequence

from holdgate.cli.arguments import parser
from holdgate.cli.output import Output, printable
from holdgate.errors import HoldgateError, InputError, UnavailableError

_EXTRA_FOR = (
    dict.fromkeys(["gguf", "huggingface_hub", "safetensors", "xllamacpp"], "local")
    | {"obstore": "cloud", "ray": "ray"}
    | dict.fromkeys(["prometheus_client", "uvloop"], "serve")
)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        output = _run(words)
    except HoldgateError as error:
        output = Output.of(error)
        print(f"holdgate: {printable(str(error))}", file=sys.stderr)
    except KeyboardInterrupt:
        output = Output({"error": {"code": "interrupted", "message": "Interrupted."}}, exit_code=130)
        print("holdgate: interrupted. Run the same command again to resume.", file=sys.stderr)
    try:
        if "--json" in words:
            print(json.dumps(output.data, default=str).replace("##", "#\\u0023"), flush=True)  # as in `printable`
        else:
            output.show()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return output.exit_code


def _run(words: list[str]) -> Output:
    arguments = parser().parse_args([word for word in words if word != "--json"])
    try:
        from holdgate.cli import commands

        output: Output = getattr(commands, arguments.command)(arguments)
    except ModuleNotFoundError as error:
        extra = _EXTRA_FOR.get(str(error.name), "pipeline")
        raise InputError(
            f"This needs {error.name}, which comes with the `{extra}` extra. "
            f'In a checkout of holdgate, run: pip install ".[{extra}]"'
        ) from None
    except OSError as error:
        raise UnavailableError(f"A file could not be used: {error}") from None
    except MemoryError:
        raise UnavailableError("There is not enough memory here for so much data. Use a sample of it.") from None
    return output
