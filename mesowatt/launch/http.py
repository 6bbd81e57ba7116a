"""Where a master serves the Mesos API, and how clients are told of it."""

import socket
from pathlib import Path

import msgspec
import psutil

from mesowatt.launch import locate
from mesowatt_core.errors import InputError
from mesowatt_protos.access import Address, Credentials


class HttpPlan(msgspec.Struct, kw_only=True):
    listen: str
    insecure: bool = False  # no token and no TLS, and so only emulated agents
    advertise: str | None = None
    kept_names: tuple[str, ...] = ()  # of the run's own frameworks
    early: bool = False  # it answers before the clock starts, since the start may wait for its clients

    @property
    def address(self) -> Address:
        return Address.parse(self.listen)

    @property
    def uses_tls(self) -> bool:
        return not (self.insecure or self.address.is_loopback)

    def check(self, grpc: Address, credentials: Credentials) -> None:
        """Before a run folder is made."""
        if self.address.port == grpc.port != 0:
            raise InputError(f"--http and --listen both have port {grpc.port}; give one of them another")
        credentials.require_for(self.address, self.insecure)
        locate.listen_on(self.address, "--http").close()

    def as_clients_know_it(self, bound: Address) -> Address:
        if self.advertise and not bound.is_loopback:
            return Address(self.advertise.strip("[]"), bound.port)
        return Address(socket.gethostname(), bound.port) if bound.is_wildcard else bound

    def names(self) -> list[str]:
        """All by which a client may reach it, for the certificate and the Host header."""
        names = [self.address.host, *filter(None, [(self.advertise or "").strip("[]")])]
        if self.address.is_wildcard:
            found = [each for addresses in psutil.net_if_addrs().values() for each in addresses]
            names += ["localhost", socket.gethostname()]
            names += [
                a.address.partition("%")[0] for a in found if a.family in (socket.AF_INET, socket.AF_INET6)
            ]
        return names

    def how_to_connect(self, bound: Address, token: Path, certificate: Path) -> str:
        url = f"{'https' if self.uses_tls else 'http'}://{self.as_clients_know_it(bound)}"
        lines = [f"Mesos master at {url}"]
        if not self.insecure:
            lines.append(f"  authenticate with any principal, and the secret in {token}")
        if self.uses_tls:
            lines.append(f"  trust the certificate {certificate}")
        return "\n".join(lines)
