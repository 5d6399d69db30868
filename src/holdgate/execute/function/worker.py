"""The runner's process for a function: inside the sandbox, with its code and inputs, and never a label."""

import asyncio
import inspect
import json
import os
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from holdgate.artifact.codec import load_version
from holdgate.artifact.outputs import Values, read_outputs
from holdgate.artifact.program import MAX_CALLS_A_ROW
from holdgate.artifact.version import Version
from holdgate.errors import ParseError, ScorerError
from holdgate.execute import inside
from holdgate.execute.function.calls import Switchboard, TooManyCallsError
from holdgate.execute.inside import Ran
from holdgate.sandbox.child import Channel
from holdgate.scorers.calling import blaming

_ENVIRONMENT = {
    "OPENAI_API_KEY": "held-by-the-gateway",
    # No tracing, update checks or downloads, any of which would count as reaching for the network.
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "DISABLE_AIOHTTP_TRANSPORT": "True",  # litellm then sends by httpx
}


def main(channel: Channel, code: Path) -> None:
    job = channel.receive()
    address = job.get("address", "https://api.openai.com/v1")
    os.environ.update(_ENVIRONMENT, OPENAI_BASE_URL=address)
    switchboard = Switchboard(channel, address)
    switchboard.connect()
    with blaming(f"Loading the function {job['entry']}"):
        function = inside.imported(job["entry"], code)
    parameters = _parameters_of(function, job["entry"])
    if "version" not in job:
        channel.send({"result": parameters})
        return
    runner = _Runner(function, load_version(job["version"].encode(), "the version"), code, switchboard)
    inside.breaches.clear()  # what failed at import, and was borne, changes no row
    inside.watch_the_network()
    channel.send({"result": {}})

    with ThreadPoolExecutor(job["threads"]) as pool:
        while True:
            batch, took_turns = channel.receive(), switchboard.has_stray_calls
            prompts = [{name: text["instructions"] for name, text in each.items()} for each in batch["texts"]]
            which, inputs = zip(*batch["rows"], strict=True)
            each_row: Callable[..., Iterator[Ran]] = map if took_turns else pool.map
            runs = each_row(runner.run, count(), [dict(prompts[each]) for each in which], inputs)
            rows = [ran.message(secret=batch["secret"]) for ran in runs]
            again = switchboard.has_stray_calls and not took_turns and len(rows) > 1
            channel.send({"result": {"rows": rows, "again": again}})


def _parameters_of(function: Any, entry: str) -> dict[str, Any]:
    parameters = [*inspect.signature(function).parameters.values()] if callable(function) else []
    if inspect.isclass(function) or not parameters or parameters[0].kind >= inspect.Parameter.KEYWORD_ONLY:
        raise ScorerError(f"{entry} is not a function whose first parameter takes the prompts.")
    rest = parameters[1:]
    named = [each for each in rest if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return {
        "required": [each.name for each in named if each.default is each.empty],
        "optional": [each.name for each in named if each.default is not each.empty],
        "takes_any": any(each.kind is each.VAR_KEYWORD for each in rest),
    }


class _Runner:
    def __init__(self, function: Callable[..., Any], version: Version, code: Path, switchboard: Switchboard) -> None:
        self._function, self._version, self._code, self._switchboard = function, version, code, switchboard
        # One loop for all rows, as in an app: a lock or a queue made at import belongs to the first that uses it.
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def run(self, number: int, prompts: dict[str, str], inputs: Values) -> Ran:
        inside.stop_at_a_breach()
        output, failure = None, None
        with self._switchboard.serving(number) as row:
            try:
                output = _outputs_in(self._whole(self._function(prompts, **inputs)), self._version)
            except BaseException as error:  # a function that fails on a row scores zero there, as it would in an app
                failure = error
        inside.stop_at_a_breach()
        if row.is_over_the_cap:  # whatever it then returned is not what an app would have got
            failure = TooManyCallsError(f"more than {MAX_CALLS_A_ROW} calls for one row")
        if failure is None:
            return Ran(output)
        is_the_models = row.had_a_bad_reply or isinstance(failure, ParseError)
        crash = "" if is_the_models else inside.traceback_of(failure, self._code, self._version.code)
        return Ran(None, f"{type(failure).__name__}: {failure}", crash=crash)

    def _whole(self, result: Any) -> Any:
        """What was returned, once it has been awaited or, if it is a stream of text, read to its end."""
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            result, error = asyncio.run_coroutine_threadsafe(_awaited(result), self._loop).result()
            if error:
                raise error
        return "".join(result) if isinstance(result, Generator) else result


async def _awaited(result: Any) -> tuple[Any, BaseException | None]:
    try:
        return "".join([part async for part in result]) if isinstance(result, AsyncGenerator) else await result, None
    except BaseException as error:  # SystemExit would stop the loop, and every other row with it
        return None, error


def _outputs_in(result: Any, version: Version) -> Values:
    answer, outputs = json.loads(to_json(result)), version.outputs
    if isinstance(answer, dict) and answer.keys() & outputs.keys():
        return read_outputs(outputs, answer)
    if len(outputs) == 1 and (not isinstance(answer, dict) or next(iter(outputs.values())).type == "object"):
        return read_outputs(outputs, dict.fromkeys(outputs, answer))
    found = f"the keys {list(answer)}" if isinstance(answer, dict) else f"a {type(result).__name__}"
    raise TypeError(f"expected a dict with {list(outputs)}, but the function returned {found}")
