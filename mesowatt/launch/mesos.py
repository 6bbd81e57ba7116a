"""The Mesos API within the master's process. Only a run with --http imports this, and with it aiohttp."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mesowatt.atomic import replacing
from mesowatt.launch import locate
from mesowatt.launch.http import HttpPlan
from mesowatt.launch.plans import MasterPlan
from mesowatt.run_files import LIVE
from mesowatt_core.machine import Note
from mesowatt_master.live.driver import MasterDriver
from mesowatt_master.live.http_access import Access
from mesowatt_master.live.mesos_http import MesosServer
from mesowatt_master.mesos.records import Setup
from mesowatt_protos.access import FILES, Address, Credentials


class MesosFront:
    """It takes its port at once. A client that comes before it opens waits there, and so finds all the agents."""

    def __init__(self, run: Path, plan: MasterPlan, http: HttpPlan) -> None:
        self._http = http
        earlier = locate.last_http_address(run)
        self._socket = locate.listen_on(earlier or http.address, "--http")
        self.bound = Address(http.address.host, self._socket.getsockname()[1])
        known_as = http.as_clients_know_it(self.bound)
        self.setup = Setup(plan.run_id, known_as.host, known_as.port, http.kept_names)
        self._folder = locate.credentials_folder(run, plan.credentials)
        self._certificate = run / LIVE / "http.crt"
        self._server: MesosServer | None = None

    async def open(
        self, driver: MasterDriver, credentials: Credentials, log: Callable[[list[Note]], None]
    ) -> None:
        http = self._http
        tls = self._identity(credentials) if http.uses_tls else None
        access = Access("" if http.insecure else credentials.token, tls, http.names())
        trusted = self._certificate if self._certificate.exists() else self._folder / FILES["certificate"]
        self._server = MesosServer(driver, access, log)
        if not http.early:
            await driver.started.wait()
        await self._server.open(self._socket)
        with suppress(OSError):
            print(http.how_to_connect(self.bound, self._folder / FILES["token"], trusted), flush=True)

    def _identity(self, credentials: Credentials) -> Credentials:
        """HTTP clients check the name that they dialled, which credentials made before this run may lack."""
        if not self._certificate.exists():  # a restarted master keeps the one that its clients trust
            certificate = credentials.certificate_for(self._http.names())
            if certificate == credentials.certificate:
                return credentials
            with replacing(self._certificate) as draft:
                draft.write_text(certificate + "\n", "ascii")
        return replace(credentials, certificate=self._certificate.read_text("ascii").strip())

    async def close(self) -> None:
        if self._server:
            await self._server.close()
        self._socket.close()
