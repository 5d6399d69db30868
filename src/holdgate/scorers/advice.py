"""What to do about an error that the sandbox caused in project code. The words never depend on a row."""

import json
import traceback
from importlib.metadata import distributions
from pathlib import Path

_NO_PROCESSES = (
    "The sandbox has no shared memory, which the pools, queues and locks of `multiprocessing` need. Use a loop or "
    "concurrent.futures.ThreadPoolExecutor; to use more cores, set `workers` in holdgate.yaml."
)
_NOT_INSTALLED = (
    "The sandbox imports only from this code's own folder and from site-packages. Install the package beside holdgate, "
    "or copy it into that folder."
)
_EDITABLE = (
    "The sandbox cannot read a package that is installed editable ({}), as its folder may hold held-out rows or keys. "
    "Install it without -e, or copy what you need next to this code."
)
_CONFINED = "The sandbox has no network, and reads only Python's folders and this code's own. Put data files there."


def advice_on(error: BaseException) -> str:
    """Nothing for an error that is the code's own."""
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, OSError | ImportError) and any(each.parent.name == "multiprocessing" for each in files):
        return _NO_PROCESSES
    is_import = isinstance(error, ModuleNotFoundError) or (
        isinstance(error, PermissionError) and any(each.name.startswith("<frozen importlib") for each in files[-1:])
    )
    if is_import:
        names = ", ".join(_editable())
        return f"{_NOT_INSTALLED} {_EDITABLE.format(names)}" if names else _NOT_INSTALLED
    return _CONFINED if isinstance(error, PermissionError) else ""


def _editable() -> list[str]:
    origins = {each.name: json.loads(each.read_text("direct_url.json") or "{}") for each in distributions()}
    return sorted(
        name for name, origin in origins.items() if origin.get("dir_info", {}).get("editable") and name != "holdgate"
    )
