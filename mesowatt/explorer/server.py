"""The HTTP server. It only reads, and all its work is on one event loop, so nothing needs a lock."""

import asyncio
import math
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
from aiohttp import web

from mesowatt.explorer import instant, jobs, metrics
from mesowatt.explorer.access import HEADERS, Guard
from mesowatt.explorer.catalogue import POLL_S, Catalogue
from mesowatt.explorer.panels import panels
from mesowatt.explorer.questions import Questions
from mesowatt.explorer.run import Watched
from mesowatt.explorer.timeline import Window, timeline
from mesowatt.launch.locate import listen_on
from mesowatt_core.errors import InputError
from mesowatt_protos.access import Address

_TYPES = {"js": "text/javascript", "css": "text/css", "html": "text/html", "svg": "image/svg+xml"}
_LONGEST_SCRAPE_S = 8  # Prometheus waits for 10
_encode = msgspec.json.Encoder(enc_hook=lambda value: value.tolist()).encode  # NaN becomes null


class Server:
    """It listens from the start, so its address can be given out before `serve` is awaited."""

    def __init__(self, paths: Sequence[Path], listen: Address) -> None:
        self._catalogue = Catalogue(paths)
        self._socket = listen_on(listen, "--listen")
        self.address = Address(listen.host, self._socket.getsockname()[1])
        self.last_request_s: float | None = None  # of a page, on the monotonic clock
        self._guard = Guard(self.address)
        self._questions = Questions()
        assets = resources.files(__package__) / "assets"
        self._assets = {
            file.name: file
            for folder in (assets, assets / "vendor")
            for file in folder.iterdir()
            if file.name.rpartition(".")[2] in _TYPES
        }

    @property
    def url(self) -> str:
        shown = Address(socket.gethostname(), self.address.port) if self.address.is_wildcard else self.address
        return f"http://{shown}/?{urlencode({'token': self._guard.token})}"

    @property
    def url_for_one_use(self) -> str:
        return f"http://{self.address.from_here}/?once={self._guard.once}"

    async def serve(self, stop: asyncio.Event) -> None:
        app = web.Application(middlewares=[self._guarded])
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/", self._page)
        app.router.add_get("/assets/{name}", self._asset)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/api/{question}", self._api)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
        await runner.setup()
        try:
            await web.SockSite(runner, self._socket).start()
            for name in self._catalogue.first_shown:
                self._catalogue.run(name)
            await stop.wait()
        finally:
            self._catalogue.close()
            await runner.cleanup()
            await self._questions.close()

    def serve_until_signal(self) -> None:
        async def main() -> None:
            stop = asyncio.Event()
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                with suppress(AttributeError, NotImplementedError):  # Windows has only KeyboardInterrupt
                    if signal.getsignal(number := getattr(signal, name)) != signal.SIG_IGN:
                        asyncio.get_running_loop().add_signal_handler(number, stop.set)
            await self.serve(stop)

        with suppress(KeyboardInterrupt):
            asyncio.run(main())

    @web.middleware
    async def _guarded(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        self._guard.check_origin(request)
        if request.path != "/" and not request.path.startswith("/assets/"):  # those are the same for everyone
            self._guard.check_token(request)
        return await handler(request)

    async def _page(self, request: web.Request) -> web.Response:
        if self._guard.is_first_use(request):
            raise web.HTTPSeeOther(f"/?{urlencode({'token': self._guard.token})}")
        page = self._file("index.html")
        self._guard.admit_to_page(request, page)
        return page

    async def _asset(self, request: web.Request) -> web.Response:
        if (name := request.match_info["name"]) not in self._assets:
            raise web.HTTPNotFound
        return self._file(name)

    def _file(self, name: str) -> web.Response:
        kind = _TYPES[name.rpartition(".")[2]]
        return web.Response(body=self._assets[name].read_bytes(), content_type=kind, charset="utf-8")

    async def _metrics(self, request: web.Request) -> web.Response:
        runs, deadline = self._catalogue.named_runs(), time.monotonic() + _LONGEST_SCRAPE_S
        while not all(run.caught_up for run in runs.values()):
            if time.monotonic() > deadline:
                raise web.HTTPServiceUnavailable(text="The trace is still being read.\n")
            await asyncio.sleep(POLL_S / 5)
        return web.Response(
            body=metrics.exposition(runs).encode(), headers={"Content-Type": metrics.CONTENT_TYPE}
        )

    async def _api(self, request: web.Request) -> web.Response:
        """A question that has no answer, such as one on a job that only the other run has, is no fault of HTTP."""
        self.last_request_s = time.monotonic()
        try:
            answer = await self._answer(request.match_info["question"], _Query(request))
        except InputError as error:
            answer = {"error": str(error)}
        return web.Response(body=_encode(answer), content_type="application/json")

    async def _answer(self, question: str, query: "_Query") -> Any:
        if question == "runs":
            return self._catalogue.listing()
        run = self._catalogue.run(query.text("run"))
        match question:
            case "progress":
                return run.progress()
            case "facts":
                return run.facts()
            case "frame":
                return _frame(run, query)
            case "jobs":
                during = (query.number("from"), query.number("to")) if query.text("to") else None
                page = query.count("page", 0, 10**9)
                return jobs.listing(run, query.text("search"), query.text("sort") or "submit", page, during)
            case "job":
                return jobs.detail(run, jobs.find(run, query.text("framework"), query.text("job")))
            case "draw":
                return instant.who_drew(run, query.instant(run), query.text("scope"))
            case "map":
                return instant.agent_map(run, query.instant(run))
            case "why":
                job = {name: query.text(name) for name in ("job", "framework")}
                return await self._questions.ask(traces=[str(run.trace)], **job)
            case "prepare" if len(run.work.jobs):
                first = jobs.describe(run, 0)
                job = {name: first[name] for name in ("job", "framework")}
                return await self._questions.ask(traces=[str(run.trace)], **job)
            case "waits":
                return await self._questions.ask(traces=[str(run.trace)])
            case "diff":
                other = self._catalogue.run(query.text("other"))
                return await self._questions.ask(traces=[str(run.trace), str(other.trace)])
        raise web.HTTPNotFound


class _Query:
    def __init__(self, request: web.Request) -> None:
        self._query = request.query

    def text(self, name: str) -> str:
        return self._query.get(name, "")

    def number(self, name: str, default: float = 0.0) -> float:
        with suppress(ValueError):
            if math.isfinite(value := float(self.text(name) or default)) and abs(value) < 1e15:
                return value
        raise web.HTTPBadRequest(text=f"{name} must be a number\n")

    def count(self, name: str, least: int, most: int, default: int = 0) -> int:
        return max(least, min(most, int(self.number(name, default))))

    def instant(self, run: Watched) -> float:
        return min(self.number("t", run.now), run.now)


def _frame(run: Watched, query: _Query) -> dict[str, Any]:
    """All the charts for a stretch of time, which is the whole run unless one is given."""
    facts = run.facts()
    start = query.number("from", facts["start"])
    end = max(query.number("to", facts["end"]), start + max(1e-3, abs(start) * 1e-11))
    columns = query.count("columns", 10, 4000, 1000)
    agents = (query.count("first", 0, 10**9), query.count("stop", 1, 10**9, 10**9))
    window = Window(start, end, *agents, columns // 2, query.count("rows", 1, 1000, 200))
    return {
        "facts": facts,
        "panels": panels(run, start, end, columns, query.text("scope")),
        "timeline": timeline(run, window, query.text("colour"), query.text("search").strip()),
    }


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
