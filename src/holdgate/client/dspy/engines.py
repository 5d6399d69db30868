"""An app's line to the provider. It sends the body that the gate would, where DSPy would write its own."""

import asyncio
import importlib.util
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dspy import lm15
from dspy.clients.backend_selection import NATIVE_CLIENT_KEYS
from dspy.clients.engines.litellm_engine import AsyncLiteLLMEngine, LiteLLMEngine
from dspy.clients.engines.lm15_engine import AsyncLM15Engine, LM15Engine, timeouts_for
from dspy.clients.lm15_boundary import request_kwargs

from holdgate.artifact.calls import is_openai_compatible, with_chosen
from holdgate.artifact.version import Version
from holdgate.errors import InputError

Body = dict[str, Any]
_DOWNLOADS = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")


class Shared:
    """Copies of a program or of its model go on using the same engine."""

    def __deepcopy__(self, memo: object) -> Any:
        return self


def chosen_in(request: Any) -> Body:
    """The messages and settings that a program chose for one call."""
    chosen: Body = request_kwargs(request, "chat")
    if request.config.top_k is not None and not request.model.startswith("openai/"):
        chosen["top_k"] = request.config.top_k  # OpenAI's format has no place for it
    return chosen


def engines_for(version: Version, client: dict[str, Any]) -> dict[str, Any]:
    """`dspy.LM`'s two engines. `client` holds the address, key and the like."""
    for name in _DOWNLOADS:  # or DSPy and litellm fetch lists that may differ from those the gate used
        os.environ.setdefault(f"LITELLM_LOCAL_{name}", "True")
    address = client.get("api_base") or client.get("base_url")
    settings, is_direct = version.settings, is_openai_compatible(version.model, address)

    def body(request: Any) -> Body:
        whole = with_chosen(settings, chosen_in(request))
        extra = whole.pop("extra_body", {}) if is_direct else {}
        return whole | extra

    if is_direct and client.keys() <= NATIVE_CLIENT_KEYS:
        address = address or os.getenv("OPENAI_API_BASE") or os.getenv("OPENAI_BASE_URL")
        config = lm15.RouterConfig(
            api_keys={"openai-chat": client["api_key"]} if "api_key" in client else None,
            base_urls={"openai-chat": address} if address else None,
            timeouts=timeouts_for(client.get("timeout")),
        )
        return {"engine": _Direct(body, config), "async_engine": _AsyncDirect(body, config)}
    if importlib.util.find_spec("litellm") is None:
        raise InputError(f'Sending {version.model} what was graded takes litellm. Run: pip install "dspy[litellm]"')

    def arguments(request: Any) -> Body:
        whole = body(request)
        if not is_direct:
            return whole
        # litellm respells or refuses some settings, but none under `extra_body`.
        return {"model": f"openai/{whole.pop('model')}", "messages": whole.pop("messages"), "extra_body": whole}

    return {"engine": _LiteLLM(arguments, client), "async_engine": _AsyncLiteLLM(arguments, client)}


class _GivenBody(Shared):
    def __init__(self, body: Callable[[Any], Body], config: Any) -> None:
        super().__init__(config)  # type: ignore[call-arg]
        self._body = body

    def _target(self, request: Any, *, streaming: bool = False) -> tuple[Any, Any]:
        """Extensions overwrite whatever DSPy would have put into a body, the messages included."""
        body = self._body(request)
        blank = lm15.Request(model=f"openai/{body['model']}", messages=(lm15.Message.user("."),))
        provider, routed = super()._target(blank, streaming=streaming)  # type: ignore[misc]
        return provider, replace(routed, config=lm15.Config(extensions=body))


class _Direct(_GivenBody, LM15Engine):  # type: ignore[misc]
    pass


class _DirectOnOneLoop(_GivenBody, AsyncLM15Engine):  # type: ignore[misc]
    pass


class _AsyncDirect(Shared):
    def __init__(self, body: Callable[[Any], Body], config: Any) -> None:
        self._body, self._config = body, config
        self._engines: dict[asyncio.AbstractEventLoop, Any] = {}

    def _engine(self) -> Any:
        """Connections belong to one event loop."""
        loop = asyncio.get_running_loop()
        if (engine := self._engines.get(loop)) is None:
            engine = _DirectOnOneLoop(self._body, self._config)
            living = {each: its for each, its in self._engines.items() if not each.is_closed()}
            self._engines = living | {loop: engine}
        return engine

    async def complete(self, request: Any) -> Any:
        return await self._engine().complete(request)

    def stream(self, request: Any) -> Any:
        return self._engine().stream(request)


class _GivenArguments(Shared):
    def __init__(self, arguments: Callable[[Any], Body], client: dict[str, Any]) -> None:
        super().__init__(**client)
        self._given, self._client = arguments, client

    def _arguments(self, request: Any, *, streaming: bool = False) -> Body:
        stream = {"stream": True, "stream_options": {"include_usage": True}} if streaming else {}
        return self._given(request) | self._client | stream | {"num_retries": 0}  # DSPy does the retrying


class _LiteLLM(_GivenArguments, LiteLLMEngine):  # type: ignore[misc]
    pass


class _AsyncLiteLLM(_GivenArguments, AsyncLiteLLMEngine):  # type: ignore[misc]
    pass
