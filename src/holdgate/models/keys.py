"""Where a call and a key may go.

A call goes to the `api_base` in policy, or else to the provider's own address: never where a variable or a redirect
points. A key goes to its own provider, or where `api_key_env` sends it.
"""

import os
import re
from collections.abc import MutableMapping
from urllib.parse import urlsplit

from holdgate.errors import InputError, MissingKeyError
from holdgate.project.policy import ModelPolicy

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"
# litellm falls back on these two keys for other providers that speak the same protocol.
_HOMES = {"OPENAI_API_KEY": "api.openai.com", "ANTHROPIC_API_KEY": "api.anthropic.com"}
# An `api_base` under its provider's domain is still that provider. A cloud gives each customer such an address.
_DOMAINS = {
    "openai": ("api.openai.com",),
    "anthropic": ("api.anthropic.com",),
    "azure": ("openai.azure.com", "cognitiveservices.azure.com", "ai.azure.com"),
    "vertex": ("googleapis.com",),
    "bedrock": ("amazonaws.com",),
    "databricks": ("databricks.com", "azuredatabricks.net"),
}
_ADDRESS_NAME = re.compile(r"_(BASE|URL|ENDPOINT)$|^DATABRICKS_HOST$")
_SIGN_IN = re.compile(r"/(oauth|token)$")  # where a provider exchanges its key for a token
_SECRET_NAME = re.compile(r"_(KEY|TOKEN|SECRET|PASSWORD)$")
_SECRET_HEADER = re.compile(r"key|token|secret|auth", re.IGNORECASE)


def secrets() -> dict[str, str]:
    """By variable. A very short value would be found in any text."""
    values = {name: value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    return {name: value for name, value in values.items() if len(value) > 7}


class Destination:
    """One model's address and key. Making one checks what can be known before any call."""

    def __init__(self, model: ModelPolicy) -> None:
        self._model = model
        provider = model.provider
        self._is_elsewhere = bool(model.api_base) and not _belongs_to(provider, model.api_base or "")
        self._addresses = {
            name: _host(value)
            for name, value in os.environ.items()
            if _ADDRESS_NAME.search(name) and _host(value) not in ("", *_HOMES.values())
        }
        if not model.api_base and not model.is_embedded:
            for name in (f"{provider.upper()}_BASE_URL", f"{provider.upper()}_API_BASE"):
                if name in self._addresses:
                    raise self._redirected_by(name)
        is_home = (provider == "openai" or model.api) and not self._is_elsewhere  # litellm finds the others' keys
        self.key = self._read_key(model.api_key_env or (f"{provider.upper()}_API_KEY" if is_home else None))
        self.is_keyless = self._is_elsewhere and self.key is None
        self._other_secrets = {name: value for name, value in secrets().items() if value != self.key}

    def check(self, url: str, headers: MutableMapping[str, str]) -> None:
        """The last word on a request that litellm built, as each of its providers reads variables of its own."""
        host = _host(url)
        is_named = host == _host(self._model.api_base or "")
        for name, address in self._addresses.items():
            if address == host and not is_named:
                raise self._redirected_by(name)
        if not is_named and self._strays_to(host, url):
            raise InputError(
                f"litellm would send {self._model.model} to {host}, which holdgate.yaml does not name. "
                "Write it as openai/MODEL, with an `api_base`."
            )
        if is_named and self.is_keyless:
            for header in [each for each in headers if _SECRET_HEADER.search(each)]:
                del headers[header]
        sent = " ".join([urlsplit(url).query, *headers.values()])
        carried = [name for name, value in self._other_secrets.items() if value in sent]
        # Teams often put one key under both OPENAI_API_KEY and the name that its provider reads.
        is_own = any(name.startswith(self._model.model[:4].upper()) for name in carried if name not in _HOMES)
        borrowed = [] if is_own else [name for name in carried if _HOMES.get(name, host) != host]
        if stray := (carried if is_named and self._is_elsewhere else borrowed):
            raise MissingKeyError(
                f"The model {self._model.model} would send {stray[0]} to {host}, which it is not meant for. "
                "Name the variable that holds this model's key in `api_key_env`."
            )

    def _strays_to(self, host: str, url: str) -> bool:
        """Some of litellm's providers ignore `api_base`, and some that have no address take OpenAI's."""
        if self._is_elsewhere:
            return not _SIGN_IN.search(urlsplit(url).path)
        provider, has_prefix, _ = self._model.model.partition("/")
        return host == _host(OPENAI) and bool(has_prefix) and "openai" not in provider

    def _read_key(self, variable: str | None) -> str | None:
        if variable is None:
            return None
        key = os.environ.get(variable, "").strip()
        if not key or not key.isprintable():
            raise MissingKeyError(f"The model {self._model.model} needs a key. Set {variable} to it, on one line.")
        return key

    def _redirected_by(self, variable: str) -> InputError:
        return InputError(
            f"{variable} names an address for {self._model.model}, and addresses come only from holdgate.yaml. "
            f"Give the model an `api_base` there, with `api_key_env`, or unset {variable}."
        )


def _host(address: str) -> str:
    """With any port but the usual one. Empty for what is no address."""
    address = address.strip()
    try:
        host = urlsplit(address if "://" in address else f"//{address}").netloc
    except ValueError:
        return ""
    return re.sub(r"^.*@|:(80|443)$", "", host.lower())


def _belongs_to(provider: str, address: str) -> bool:
    domains = _DOMAINS.get(provider.partition("_")[0], ())
    return address.startswith("https://") and any(f".{_host(address)}".endswith(f".{each}") for each in domains)
