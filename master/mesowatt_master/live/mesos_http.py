"""Serves the Mesos API over HTTP. It frames and refuses requests; `mesos.translator` decides what they mean."""

import asyncio
import json
import logging
import re
import socket
import traceback
import uuid
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from mesowatt_core.machine import Message, Note
from mesowatt_master.live.driver import MasterDriver
from mesowatt_master.live.http_access import Access, BoundedServer
from mesowatt_master.mesos import endpoints, schema
from mesowatt_master.mesos.frameworks import HEARTBEAT_S
from mesowatt_master.mesos.records import HEARTBEAT, ApiState, StreamEvent
from mesowatt_master.mesos.schema import Refusal
from mesowatt_master.mesos.translator import StreamClosed
from mesowatt_protos.access import Address

LARGEST_BODY = 4 << 20
MOST_UNREAD = 16 << 20  # bytes that may wait for a stream's client before more come
BODY_S = 30.0  # for a body to arrive
LAST_WORDS_S = 2.0  # for a client to read the end of its stream
_QUIET_S = (
    0.01  # then a heartbeat follows the last event, since some clients see a record only once the next begins
)

_JSON = "application/json"
_NO_SNIFFING = {"X-Content-Type-Options": "nosniff"}  # clients' text is never taken for a page or a script
_STREAM_ID = "Mesos-Stream-Id"
_PAGES: dict[str, Callable[[ApiState], object]] = {
    "/version": endpoints.version,
    "/state": endpoints.state,
    "/state.json": endpoints.state,
    "/slaves": endpoints.slaves,
    "/frameworks": endpoints.frameworks,
    "/metrics/snapshot": endpoints.metrics,
    "/weights": endpoints.weights,
}
_OPEN_TO_ALL = ("/health", "/version", "/redirect")  # as in Mesos; clients ask these without credentials
_encode = json.JSONEncoder(separators=(",", ":")).encode  # in ASCII, which clients that count characters need


def _record(event: StreamEvent) -> bytes:
    text = _encode(event.body).encode()
    return b"%d\n%b" % (len(text), text)


_HEARTBEAT = _record(HEARTBEAT)


class _Stream:
    """The records that wait for one subscription's client."""

    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        self._records: deque[bytes] = deque()
        self._size = 0
        self._ending = False
        self._news = asyncio.Event()

    def put(self, messages: Sequence[Message]) -> bool:
        """Returns whether the client is keeping up."""
        if self._size > MOST_UNREAD:
            self._records.clear()
            self._size = 0
            self._cut()
            return False
        for message in messages:
            if isinstance(message, StreamEvent):
                self._records.append(record := _record(message))
                self._size += len(record)
            else:
                self._ending = True
                asyncio.get_running_loop().call_later(LAST_WORDS_S, self._cut)
        self._news.set()
        return True

    async def write_to(self, response: web.StreamResponse) -> None:
        """Each record is one chunk, since some clients take a chunk for a record."""
        last = b""
        while True:
            while self._records:
                last = self._records.popleft()
                self._size -= len(last)
                await response.write(last)
            if self._ending:
                await response.write_eof()
                return
            self._news.clear()
            try:
                async with asyncio.timeout(HEARTBEAT_S if last == _HEARTBEAT else _QUIET_S):
                    await self._news.wait()
            except TimeoutError:
                await response.write(last := _HEARTBEAT)

    def _cut(self) -> None:
        if transport := self._request.transport:
            transport.abort()


class MesosServer:
    def __init__(self, driver: MasterDriver, access: Access, log: Callable[[list[Note]], None]) -> None:
        assert driver.translator
        self._driver, self._translator = driver, driver.translator
        self._access = access
        self._log = log
        self._streams: dict[str, _Stream] = {}
        quiet = logging.Logger("http")  # a malformed request is the client's business, and gets its 400
        quiet.disabled = True
        self._server = BoundedServer(
            self._handle, handler_cancellation=True, access_log=None, logger=quiet, auto_decompress=False
        )
        self._listener: asyncio.Server | None = None
        driver.to_stream = self._deliver

    async def open(self, listening: socket.socket) -> None:
        tls = self._access.tls
        self._listener = await asyncio.get_running_loop().create_server(
            self._server, sock=listening, ssl=tls, ssl_handshake_timeout=10 if tls else None, backlog=1024
        )

    async def close(self) -> None:
        if self._listener:
            self._listener.close()
        await asyncio.sleep(0)  # so that the streams' last records are written
        self._server.pre_shutdown()
        await self._server.shutdown(LAST_WORDS_S)

    def _deliver(self, stream_id: str, messages: Sequence[Message]) -> None:
        if (stream := self._streams.get(stream_id)) and not stream.put(messages):
            del self._streams[stream_id]
            reason = f"its client has left more than {MOST_UNREAD >> 20} MiB unread"
            self._log([Note("warning", "dropped a Mesos framework's stream", {"reason": reason})])

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await self._route(request)
        except Refusal as refusal:
            headers = _NO_SNIFFING | refusal.headers
            return web.Response(status=refusal.status, text=str(refusal), headers=headers)
        except Exception:
            self._log([Note("error", "a Mesos call broke", {"traceback": traceback.format_exc()})])
            return web.Response(status=500, text="This call broke; the master's log says how")

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.path.rstrip("/").removeprefix("/master")
        self._access.keep_out_browsers(request)
        if path not in _OPEN_TO_ALL:
            self._access.authenticate(request)
            self._server.note_use(request)
        api = self._translator.api
        if path == "/api/v1/scheduler":
            return await self._scheduler(request)
        if path == "/weights" and request.method == "PUT":
            weights = schema.read(await _body_of(request), list[schema.Weight])
            with self._driver.calling() as now_us:
                self._translator.set_weights(now_us, weights)
            return web.Response()
        if path not in _PAGES and path not in _OPEN_TO_ALL:
            raise Refusal(404, f"This master has /api/v1/scheduler, /health, {', '.join(_PAGES)}")
        if request.method not in ("GET", "HEAD"):
            raise Refusal(405, f"Expecting 'GET', but received {request.method}", {"Allow": "GET"})
        if path == "/health":
            return web.Response()
        if path == "/redirect":  # there is one master, and it is always the leader
            return web.Response(status=307, headers={"Location": f"//{Address(api.host, api.port)}"})
        self._driver.pump.step()
        body = _encode(_PAGES[path](api)).encode()
        return web.Response(body=body, content_type=_JSON, headers=_NO_SNIFFING)

    async def _scheduler(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method != "POST":
            raise Refusal(405, f"Expecting 'POST', but received {request.method}", {"Allow": "POST"})
        if "Content-Type" not in request.headers:
            raise Refusal(400, "Expecting 'Content-Type' to be present")
        if request.headers["Content-Type"].partition(";")[0].strip().lower() != _JSON:
            raise Refusal(415, f"Expecting 'Content-Type' of {_JSON}: protobuf bodies are not supported")
        call = schema.read_call(await _body_of(request))
        if call.type != "SUBSCRIBE":
            with self._driver.calling() as now_us:
                return web.Response(
                    status=self._translator.call(now_us, call, request.headers.get(_STREAM_ID))
                )
        if not _accepts_json(",".join(request.headers.getall("Accept", ["*/*"]))):
            raise Refusal(406, f"Expecting 'Accept' to allow {_JSON}: protobuf events are not supported")
        if _STREAM_ID in request.headers:
            raise Refusal(400, f"Subscribe calls should not include the '{_STREAM_ID}' header")
        if request.version != HttpVersion11:
            raise Refusal(400, "A subscription needs HTTP/1.1, since its events come in chunks")
        async with self._new_stream(request) as (stream_id, stream):
            with self._driver.calling() as now_us:
                self._translator.subscribe(now_us, call, stream_id)
            response = web.StreamResponse(headers={"Content-Type": _JSON, _STREAM_ID: stream_id})
            response.enable_chunked_encoding()
            response.force_close()
            with suppress(ConnectionError):
                await response.prepare(request)
                await stream.write_to(response)
            return response

    @asynccontextmanager
    async def _new_stream(self, request: web.BaseRequest) -> AsyncIterator[tuple[str, _Stream]]:
        stream_id = str(uuid.uuid4())
        self._streams[stream_id] = _Stream(request)
        self._server.note_use(request, streaming=True)
        try:
            yield stream_id, self._streams[stream_id]
        finally:
            self._streams.pop(stream_id, None)
            self._driver.pump.feed(stream_id, [StreamClosed()])


async def _body_of(request: web.BaseRequest) -> bytes:
    too_large = f"A body may have at most {LARGEST_BODY >> 20} MiB"
    if (request.content_length or 0) > LARGEST_BODY:
        raise Refusal(413, too_large)
    body = bytearray()
    try:
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        async with asyncio.timeout(None if request.content.is_eof() else BODY_S):
            async for piece in request.content.iter_any():
                body += piece
                if len(body) > LARGEST_BODY:
                    raise Refusal(413, too_large)
    except TimeoutError:
        raise Refusal(408, f"A body must arrive within {BODY_S:g} s") from None
    except (HttpProcessingError, web.RequestPayloadError, ConnectionError):
        raise Refusal(400, "The body is cut short, or its chunks are malformed") from None
    return bytes(body)


def _accepts_json(accept: str) -> bool:
    """The most specific entry decides."""
    entries = dict(each.lower().replace(" ", "").partition(";")[::2] for each in accept.split(","))
    found = next((entries[kind] for kind in (_JSON, "application/*", "*/*", "") if kind in entries), None)
    return found is not None and not re.search(r"(^|;)q=0(\.0*)?($|;)", found)
