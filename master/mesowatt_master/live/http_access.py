"""Who may call the Mesos API, and how many connections it keeps."""

import asyncio
import base64
import hmac
import ipaddress
import socket
import ssl
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from aiohttp import web

from mesowatt_master.mesos.schema import Refusal
from mesowatt_protos.access import FILES, SERVER_NAME, Credentials

MOST_CONNECTIONS = 512


class Access:
    """Without a token anyone may call. `names` are those, beside this machine's, by which clients know it."""

    def __init__(self, token: str, tls: Credentials | None, names: Iterable[str]) -> None:
        self.tls = _server_context(tls) if tls else None
        self._token = token.encode()
        self._names = {name.lower() for name in ("localhost", SERVER_NAME, socket.gethostname(), *names)}

    def keep_out_browsers(self, request: web.BaseRequest) -> None:
        """A page cannot hide these headers. A person may still type /state into the address bar."""
        if "Origin" in request.headers or request.headers.get("Sec-Fetch-Site", "none") != "none":
            raise Refusal(403, "Web pages may not call this master")
        # A page that points its own name at this address would pass for the same origin. TLS rules that out.
        if not (self.tls or self.is_ours(request.headers.get("Host", "localhost"))):
            raise Refusal(
                403, "The Host header does not name this master: use its address, or give its name in --http"
            )

    def authenticate(self, request: web.BaseRequest) -> None:
        """Any user name will do."""
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        try:
            secret = base64.b64decode(encoded).partition(b":")[2] if scheme.lower() == "basic" else b""
        except ValueError:
            secret = b""
        if self._token and not hmac.compare_digest(secret, self._token):
            text = "Use HTTP Basic authentication, with the run's token as the secret"
            raise Refusal(401, text, {"WWW-Authenticate": 'Basic realm="mesos"'})

    def is_ours(self, authority: str) -> bool:
        host = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
        try:
            ipaddress.ip_address(host)
        except ValueError:
            return host.lower().removesuffix(".") in self._names
        return True


class BoundedServer(web.Server):
    """Closes no connection for being idle, since some clients lose a call over that.

    When it is full, a new connection displaces the oldest that has never authenticated, or else the longest idle.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, keepalive_timeout=365 * 86400, **options)
        self._strangers: dict[web.RequestHandler, None] = {}
        self._known: dict[web.RequestHandler, None] = {}  # the longest idle first
        self._streaming: set[web.RequestHandler] = set()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        if len(self._strangers) + len(self._known) + len(self._streaming) >= MOST_CONNECTIONS:
            oldest = next(iter(self._strangers or self._known), handler)
            self._forget(oldest)
            if oldest.transport:
                oldest.transport.abort()
        self._strangers[handler] = None

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        self._forget(handler)
        super().connection_lost(handler, exc)

    def note_use(self, request: web.BaseRequest, streaming: bool = False) -> None:
        handler = request.protocol
        self._forget(handler)
        if handler.transport and streaming:
            self._streaming.add(handler)
        elif handler.transport:
            self._known[handler] = None

    def _forget(self, handler: web.RequestHandler) -> None:
        self._strangers.pop(handler, None)
        self._known.pop(handler, None)
        self._streaming.discard(handler)


def _server_context(credentials: Credentials) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:  # ssl reads only files
        Credentials("", credentials.certificate, credentials.key).write(Path(folder))
        context.load_cert_chain(Path(folder, FILES["certificate"]), Path(folder, FILES["key"]))
    return context
