"""Who may ask the review server anything, and what a browser may do with its answers.

The address holds a token that lasts as long as the server. The page takes it out of the address bar, and sends it as a
header with each request for data, which no other site can do. A browser sends a cookie to every port of a host, so the
cookie holds only a hash of the token, and opens nothing but the page's own files, for a reload.
"""

import hashlib
import hmac
import re
import secrets
from dataclasses import dataclass, field

from aiohttp import web

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"  # so no text can ever be parsed as HTML
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, since a tunnel may have another
_LOCKED = "This page needs its key. Open the whole address that `holdgate review` printed when it last started."


@dataclass(frozen=True)
class Access:
    port: int
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/?token={self.token}"

    def admit(self, request: web.Request) -> None:
        host = request.headers.get("Host", "")
        if not _LOOPBACK.fullmatch(host):  # or a site could point a name of its own at loopback
            raise web.HTTPForbidden(text="The host must be 127.0.0.1 or localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Only the review page itself may ask.")
        if _same(request.headers.get("Authorization", ""), f"Bearer {self.token}"):
            return
        is_known = self._is_in_address(request) or _same(request.cookies.get(self._cookie, ""), self._hash)
        if not (is_known and request.match_info.route.name in ("page", "file")):
            raise web.HTTPUnauthorized(text=_LOCKED)

    def remember(self, request: web.Request, response: web.StreamResponse) -> None:
        if self._is_in_address(request):
            response.set_cookie(self._cookie, self._hash, httponly=True, samesite="Lax")

    def _is_in_address(self, request: web.Request) -> bool:
        return _same(request.query.get("token", ""), self.token)

    @property
    def _cookie(self) -> str:
        return f"holdgate-review-{self.port}"

    @property
    def _hash(self) -> str:
        return hashlib.sha256(self.token.encode()).hexdigest()


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
