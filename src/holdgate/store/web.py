"""A read-only store on any static host. Signatures make it safe to read from a place that is not trusted."""

import http.client
import urllib.error
import urllib.request

from holdgate.errors import InputError, UnavailableError

MAX_FILE_BYTES, _PATIENCE = 64 * 2**20, 10
AGENT = {"User-Agent": "holdgate"}  # some CDNs answer 403 to urllib's own


class Web:
    def __init__(self, address: str) -> None:
        self._address = address.rstrip("/")

    def __str__(self) -> str:
        return self._address

    def refresh(self) -> None:
        pass

    def names(self, folder: str) -> None:
        return None

    def read(self, name: str) -> bytes | None:
        # A cache must not keep saying that the next entry is absent.
        request = urllib.request.Request(f"{self._address}/{name}", headers={"Cache-Control": "no-cache", **AGENT})
        try:
            with urllib.request.urlopen(request, timeout=_PATIENCE) as response:
                data = bytes(response.read(MAX_FILE_BYTES))
                if response.length:
                    raise UnavailableError(f"The store {self} sent only part of {name}.")
                return data
        except urllib.error.HTTPError as error:
            if error.code in (403, 404):  # a bucket that may not be listed says 403 for a missing file
                return None
            raise UnavailableError(f"The store {self} answered with HTTP {error.code}.") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise UnavailableError(f"The store {self} cannot be reached: {error}") from None

    def create(self, name: str, data: bytes) -> bool:
        raise InputError(f"{self} can only be read. Publish to the store that it mirrors.")
