"""Who may see the page.

The token comes once in the address. The page then keeps it in the storage of its own origin, and sends it as
a bearer token. It is never a cookie, which browsers would send to every other server on the same host.
"""

import hmac
import os
import secrets

from aiohttp import web

from mesowatt_core.errors import InputError
from mesowatt_master.live.http_access import Access
from mesowatt_protos.access import Address

TOKEN_VARIABLE = "MESOWATT_VIEW_TOKEN"
_SHORTEST_TOKEN = 16
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, address: Address) -> None:
        self.token = os.environ.get(TOKEN_VARIABLE) or secrets.token_hex(24)
        if len(self.token) < _SHORTEST_TOKEN or not (self.token.isascii() and self.token.isprintable()):
            raise InputError(f"{TOKEN_VARIABLE} must be {_SHORTEST_TOKEN} or more ASCII characters")
        # Other users can read a browser's command line, so what goes there works only once.
        self.once = secrets.token_hex(24)
        self._hosts = Access("", None, [address.host])
        self._cookie = f"mw{address.port}"  # short, as a browser sends those of all ports
        self._pass = hmac.new(self.token.encode(), b"page", "sha256").hexdigest()[:16]

    def check_origin(self, request: web.Request) -> None:
        host = request.headers.get("Host", "")
        if not self._hosts.is_ours(host):
            raise web.HTTPForbidden(
                text="The Host header does not name this machine: use the printed address.\n"
            )
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Other pages may not call this server.\n")

    def check_token(self, request: web.Request) -> None:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        if not _same(bearer if scheme.lower() == "bearer" else request.query.get("token", ""), self.token):
            raise web.HTTPUnauthorized(
                text="This needs the token. Open the whole address that `mesowatt view` printed.\n",
                headers={"WWW-Authenticate": "Bearer"},
            )

    def is_first_use(self, request: web.Request) -> bool:
        if used := _same(request.query.get("once", ""), self.once):
            self.once = secrets.token_hex(24)
        return used

    def admit_to_page(self, request: web.Request, page: web.StreamResponse) -> None:
        """The cookie opens only the empty page, so that an address without the token can be reloaded."""
        if "token" in request.query or not _same(request.cookies.get(self._cookie, ""), self._pass):
            self.check_token(request)
        page.set_cookie(self._cookie, self._pass, httponly=True, samesite="Lax", max_age=30 * 86400)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
