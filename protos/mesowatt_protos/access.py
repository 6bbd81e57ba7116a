"""Who may talk to a master: addresses, the token and the certificate."""

import ipaddress
import os
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mesowatt_core.errors import InputError

DEFAULT_PORT = 5050
DEFAULT_ADDRESS = f"127.0.0.1:{DEFAULT_PORT}"
SERVER_NAME = "mesowatt-master"  # peers trust one certificate under this name, whatever address they dial
FILES = {"token": "token", "certificate": "master.crt", "key": "master.key"}
RUN_KEY = "mesowatt-run"  # the metadata in which a master names its run
VALID_DAYS = 3650


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """From HOST, HOST:PORT, :PORT or [IPV6]:PORT."""
        host, colon, port = text.strip().rpartition(":")
        if not colon or port.endswith("]"):
            host, port = text.strip(), str(DEFAULT_PORT)
        if not colon and host.isdecimal():
            host, port = "", host
        bare = host.strip("[]")
        named = all(letter.isalnum() or letter in ".-_" for letter in host)
        if not (port.isdecimal() and int(port) < 2**16 and (named or (bare != host and ":" in bare))):
            raise InputError(
                f"{text!r} is no address: write HOST:PORT, such as {DEFAULT_ADDRESS} or [::1]:5050"
            )
        return cls(bare or "127.0.0.1", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    @property
    def from_here(self) -> "Address":
        """What to dial, on the machine that listens at this address."""
        return Address("127.0.0.1", self.port) if self.is_wildcard else self


@dataclass(frozen=True)
class Credentials:
    """With a certificate, streams use TLS. With a token, every call must carry it."""

    token: str = field(default="", repr=False)
    certificate: str = ""
    key: str = field(default="", repr=False)  # only the master has it

    @classmethod
    def read(cls, folder: Path, with_key: bool = False) -> "Credentials":
        paths = {part: folder / name for part, name in FILES.items() if with_key or part != "key"}
        found = {part: path.read_text("latin-1").strip() for part, path in paths.items() if path.is_file()}
        token = found.get("token", "")
        if not (token and token.isascii() and token.isprintable()):
            raise InputError(f"{paths['token']}: expected the master's token there, as one line of ASCII")
        if with_key and "certificate" in found and "key" not in found:
            raise InputError(f"{paths['key']}: no such file, and the master needs its certificate's key")
        return cls(**found)

    @classmethod
    def make(cls, tls: bool, hosts: Iterable[str] = ()) -> "Credentials":
        """The certificate also names `hosts`, for HTTP clients, which check the name that they dialled."""
        return cls(secrets.token_urlsafe(32), *(_self_signed(hosts) if tls else ()))

    def certificate_for(self, hosts: Iterable[str]) -> str:
        """Another with the same key, if this one was made here and lacks a name. The user's own is kept."""
        from cryptography import x509

        found = x509.load_pem_x509_certificate(self.certificate.encode())
        if found.issuer.rfc4514_string() != f"CN={SERVER_NAME}":
            return self.certificate
        lists = [
            each.value for each in found.extensions if isinstance(each.value, x509.SubjectAlternativeName)
        ]
        named = {str(name.value) for names in lists for name in names}
        return (
            self.certificate if named.issuperset(hosts := list(hosts)) else _self_signed(hosts, self.key)[0]
        )

    def write(self, folder: Path) -> None:
        """As files that only their owner can read."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for part, name in FILES.items():
            if text := getattr(self, part):
                with open(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                    print(text, file=file)

    def require_for(self, address: Address, insecure: bool) -> None:
        if not (address.is_loopback or insecure or (self.token and self.certificate)):
            raise InputError(
                f"{address} is not a loopback address, so it needs TLS and a token: "
                "give --credentials DIR, or --insecure for emulated agents on a network that you trust"
            )


def _self_signed(hosts: Iterable[str], old_key: str = "") -> tuple[str, str]:
    from datetime import UTC, datetime, timedelta

    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import (
        Encoding,
        NoEncryption,
        PrivateFormat,
        load_pem_private_key,
    )

    names: list[x509.GeneralName] = []
    for host in dict.fromkeys([SERVER_NAME, *filter(str.isascii, hosts)]):
        try:
            names.append(x509.IPAddress(ipaddress.ip_address(host)))
        except ValueError:
            names.append(x509.DNSName(host))
    key: Any = (
        load_pem_private_key(old_key.encode(), None) if old_key else ec.generate_private_key(ec.SECP256R1())
    )
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SERVER_NAME)])
    span = timedelta(days=VALID_DAYS)  # backwards too: the date on a testbed's node may be far out
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - span, now + span
        )
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
    )
    return (
        certificate.public_bytes(Encoding.PEM).decode().strip(),
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode().strip(),
    )
