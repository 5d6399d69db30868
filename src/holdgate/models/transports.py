"""The ways a request reaches a provider. Each makes one try and raises ProviderError if it fails."""

import importlib.util
import io
import json
import math
import os
import time
import urllib.request
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache, wraps
from types import ModuleType
from typing import Any, Protocol
from urllib.parse import urlsplit

import aiohttp
from aiohttp.http import HttpProcessingError

from holdgate.artifact.calls import Api
from holdgate.artifact.native.requests import native_body
from holdgate.errors import InputError, MissingKeyError
from holdgate.models import messages, responses
from holdgate.models.chunks import DONE
from holdgate.models.embedded.known import KNOWN
from holdgate.models.embedded.tools import for_llama
from holdgate.models.keys import ANTHROPIC, OPENAI, Destination
from holdgate.models.media import check_images, image_urls
from holdgate.models.reply import ProviderError
from holdgate.models.verbatim import Verbatim
from holdgate.project.policy import ModelPolicy

MAX_REPLY_BYTES = 16 * 2**20
_ANTHROPIC_VERSION = "2026-10-21"  # as its client sends, since the version decides how a body is read


class Transport(Protocol):
    async def send(self, request: dict[str, Any]) -> Any:
        """Take the OpenAI client's keyword arguments, and return a chat completion as plain data."""

    def stream(self, request: dict[str, Any]) -> AsyncGenerator[bytes]:
        """The data of each of the reply's events, ending with DONE."""


class OpenAICompatible:
    def __init__(self, session: aiohttp.ClientSession, address: str, key: str | None) -> None:
        self._session, self._address = session, address
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        parts = urlsplit(address)
        direct = parts.hostname in ("127.0.0.1", "localhost", "::1") or urllib.request.proxy_bypass(parts.netloc)
        self._proxy = None if direct else urllib.request.getproxies().get(parts.scheme)

    async def send(self, request: dict[str, Any]) -> Any:
        async with self._posting(request) as response:
            data = await _read(response)
        if isinstance(request, Verbatim):
            return data
        try:
            return json.loads(data)
        except (ValueError, RecursionError):
            raise ProviderError("answered with broken JSON") from None

    async def stream(self, request: dict[str, Any]) -> AsyncGenerator[bytes]:
        async with self._posting(request | {"stream": True}) as response:
            async for line in response.content:
                if line.startswith(b"data:") and (chunk := line[5:].strip()):
                    yield chunk
                    if chunk == DONE:
                        return
        raise ProviderError("ended its stream before the reply was whole")

    def _addressed(self, request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """The path to post to, and the body."""
        body = dict(request)
        body.update(body.pop("extra_body", {}))  # as the OpenAI client does
        return "/chat/completions", body

    @asynccontextmanager
    async def _posting(self, request: dict[str, Any]) -> AsyncIterator[aiohttp.ClientResponse]:
        path, body = (request.path, request.body) if isinstance(request, Verbatim) else self._addressed(request)
        data = json.dumps(body).encode()
        try:
            # A redirect would carry rows to an address that policy never named.
            async with self._session.post(
                self._address + path,
                data=data if len(data) < 2**20 else io.BytesIO(data),
                headers=self._headers,
                proxy=self._proxy,
                allow_redirects=False,
                read_bufsize=MAX_REPLY_BYTES // 2,  # a line may be twice this, and one event can hold a whole reply
            ) as response:
                if response.status != 200:
                    raise _http_error(
                        response.status, (await _read(response)).decode(errors="replace"), response.headers
                    )
                yield response
        except (aiohttp.ClientError, HttpProcessingError) as error:
            raise ProviderError(f"could not be reached ({type(error).__name__})", str(error)) from None


class Native(OpenAICompatible):
    """Posts the body that an app's SDK would, and reads the reply as a chat completion."""

    def __init__(self, session: aiohttp.ClientSession, api: Api, model: ModelPolicy, key: str | None) -> None:
        self._api, self._name = api, model.model
        if api == "responses":
            super().__init__(session, model.api_base or OPENAI, key)
            return
        # Anthropic's client is given the address without /v1, and people write it either way.
        root = (model.api_base or ANTHROPIC).removesuffix("/v1/messages").removesuffix("/v1")
        super().__init__(session, f"{root}/v1", key)
        # Its clients have sent the key in either header, and a proxy may know only one.
        self._headers |= {"anthropic-version": _ANTHROPIC_VERSION} | ({"x-api-key": key} if key else {})

    async def send(self, request: dict[str, Any]) -> Any:
        reply = await super().send(request)
        if isinstance(request, Verbatim):
            return reply
        with self._reading(reply):
            return messages.as_completion(reply) if self._api == "messages" else responses.as_completion(reply)

    async def stream(self, request: dict[str, Any]) -> AsyncGenerator[bytes]:
        kind = messages.MessageChunks if self._api == "messages" else responses.ResponseChunks
        chunks = kind(with_usage="stream_options" in request)
        async with aclosing(super().stream(request)) as events:
            async for event in events:
                with self._reading(event):
                    made = list(chunks.of(json.loads(event)))
                for chunk in made:
                    yield chunk
                if DONE in made:
                    return

    def _addressed(self, request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        streaming = {"stream": True} if request.get("stream") else {}
        return f"/{self._api}", native_body(self._api, self._name, request) | streaming

    @contextmanager
    def _reading(self, reply: object) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
            raise ProviderError(f"answered with something that is not a reply from /{self._api}", str(reply)) from None


class Embedded(OpenAICompatible):
    """llama.cpp drops without a word what a model cannot take, so that is refused here."""

    def __init__(self, session: aiohttp.ClientSession, address: str, key: str | None, model: ModelPolicy) -> None:
        super().__init__(session, address, key)
        self._model, self._properties = model, f"{address.removesuffix('/v1')}/props"

    @asynccontextmanager
    async def _posting(self, request: dict[str, Any]) -> AsyncIterator[aiohttp.ClientResponse]:
        check_images(self._model, image_urls(request))
        if (request.body if isinstance(request, Verbatim) else request).get("tools"):
            if self._model.model not in KNOWN and not await self._takes_tools():
                raise InputError(
                    f"The chat template of {self._model.model} has no place for `tools`, so it would never see "
                    "them. Choose a model that has one."
                )
            request = self._with_tools_shown(request)
        async with super()._posting(request) as response:
            yield response

    def _with_tools_shown(self, request: dict[str, Any]) -> dict[str, Any]:
        has_smollm_template = self._model.model in KNOWN
        if not isinstance(request, Verbatim):
            return for_llama(request, has_smollm_template=has_smollm_template)
        if request.path == "/chat/completions":
            return Verbatim(request.endpoint, request.path, self._with_tools_shown(request.body))
        if has_smollm_template:
            raise InputError(f"{self._model.model} is shown `tools` only in chat completions. Choose another model.")
        return request

    async def _takes_tools(self) -> bool:
        try:
            async with self._session.get(self._properties, headers=self._headers, raise_for_status=True) as response:
                return bool((await response.json())["chat_template_caps"]["supports_tools"])
        except aiohttp.ClientError as error:
            raise ProviderError(f"could not be reached ({type(error).__name__})", str(error)) from None


async def _read(response: aiohttp.ClientResponse) -> bytearray:
    data = bytearray()
    while chunk := await response.content.readany():
        data += chunk
        if len(data) > MAX_REPLY_BYTES:
            raise ProviderError(f"sent a reply of over {MAX_REPLY_BYTES:,} bytes", status=200)
    return data


class LiteLLM:
    def __init__(self, model: ModelPolicy, destination: Destination) -> None:
        self._litellm, self._model, self._destination = _import_litellm(), model, destination
        key = "unused" if destination.is_keyless else destination.key  # given none, litellm looks for one
        self._options = {"api_base": model.api_base, "api_key": key, "timeout": model.timeout}
        self._options |= {"num_retries": 0, "max_retries": 0}  # the gateway retries and counts; litellm must not
        provider = model.model.partition("/")[0]
        if provider == "aiohttp_openai":  # the one provider whose requests would get past `_guard`
            raise InputError(f"Write {model.model!r} with the prefix openai/, which holdgate sends by aiohttp.")
        if provider not in self._litellm.provider_list and model.model not in self._litellm.model_cost:
            raise InputError(f"litellm knows no provider for {model.model!r}. Write it as PROVIDER/MODEL.")
        needs = self._litellm.validate_environment(model.model, api_key=key, api_base=model.api_base)
        missing = [name for name in needs["missing_keys"] if name.endswith("_API_KEY")]
        if missing and not needs["keys_in_environment"] and not model.api_base:
            raise MissingKeyError(f"The model {model.model} needs a key. Set {' or '.join(missing)}.")

    async def send(self, request: dict[str, Any]) -> Any:
        check_images(self._model, image_urls(request))
        with _calling(self._destination):
            return (await self._litellm.acompletion(**request, **self._options)).model_dump()

    async def stream(self, request: dict[str, Any]) -> AsyncGenerator[bytes]:
        check_images(self._model, image_urls(request))
        with _calling(self._destination):
            async for chunk in await self._litellm.acompletion(**request, **self._options, stream=True):
                yield chunk.model_dump_json(exclude_none=True).encode()
        yield DONE


@dataclass
class _Call:
    destination: Destination
    refusal: InputError | None = None  # kept here, since litellm turns every error into one of its own


_call: ContextVar[_Call | None] = ContextVar("call", default=None)


@contextmanager
def _calling(destination: Destination) -> Iterator[None]:
    _call.set(call := _Call(destination))
    try:
        yield
    except Exception as error:  # litellm's errors share no base class of its own
        headers = getattr(error, "litellm_response_headers", None) or {}
        raise call.refusal or _http_error(getattr(error, "status_code", 400), str(error), headers) from None
    finally:
        _call.set(None)


def _guard(send: Callable[..., Any]) -> Callable[..., Any]:
    """litellm makes its own HTTP clients, with no setting that all obey. Calls that are not ours are left alone."""

    @wraps(send)
    def guarded(client: Any, request: Any, **options: Any) -> Any:
        if call := _call.get():
            options["follow_redirects"] = False
            try:
                call.destination.check(str(request.url), request.headers)
            except InputError as error:
                call.refusal = error
                raise
        return send(client, request, **options)

    return guarded


@cache
def _import_litellm() -> ModuleType:
    # Left alone, litellm downloads these at import and reads any .env file that it finds.
    for name in (
        "MODEL_COST_MAP",
        "ANTHROPIC_BETA_HEADERS",
        "AUTOROUTER_PRESETS",
        "BLOG_POSTS",
        "POLICY_TEMPLATES",
    ):
        os.environ[f"LITELLM_LOCAL_{name}"] = "True"
    os.environ["LITELLM_MODE"] = "PRODUCTION"
    warnings.filterwarnings("ignore", module="pydantic")  # about litellm's own types, and no user can act on them
    import litellm

    litellm.suppress_debug_info = litellm.disable_hf_tokenizer_download = True
    for name in filter(importlib.util.find_spec, ("httpx", "httpx2")):
        http = importlib.import_module(name)
        for client in (http.Client, http.AsyncClient):
            client.send = _guard(client.send)
    return litellm


def _http_error(status: int, detail: str, headers: Mapping[str, str]) -> ProviderError:
    return ProviderError(f"answered with HTTP {status}", detail, status, _seconds(headers.get("retry-after", "")))


def _seconds(retry_after: str) -> float | None:
    with suppress(ValueError):
        return seconds if math.isfinite(seconds := float(retry_after)) else None
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return None
