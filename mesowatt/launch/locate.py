"""How the master of a live run is found: through its run folder, or by its address."""

import errno
import json
import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from mesowatt.atomic import replacing
from mesowatt.launch.own_credentials import own_credentials, own_folder
from mesowatt.run_files import LIVE, LIVE_FILES
from mesowatt_core.errors import InputError
from mesowatt_protos.access import DEFAULT_ADDRESS, FILES, Address, Credentials

MASTER_FILE = "master.json"
PIDS_FILE = "pids.json"
BROKER_FILE = "broker.json"


def locate(
    run: Path | None = None, master: str | None = None, credentials: str | None = None, insecure: bool = False
) -> tuple[Address, Credentials]:
    """From a run folder, or else from the flags --master, --credentials and --insecure."""
    if run is None:
        address = Address.parse(master or DEFAULT_ADDRESS).from_here
        return address, credentials_for(address, credentials, insecure)
    if not run.is_dir():
        raise InputError(f"{run}: no such run folder")
    if not (run / LIVE / MASTER_FILE).is_file():
        raise InputError(f"{run}: no run is live there; `mesowatt analyze` sums up one that has ended")
    posted = json.loads((run / LIVE / MASTER_FILE).read_bytes())
    found = credentials_in(run, credentials or posted["credentials"], posted.get("insecure", False))
    return Address.parse(posted["address"]).from_here, found


def credentials_for(
    address: Address, folder: str | None, insecure: bool, with_key: bool = False
) -> Credentials:
    """From the flags. The user's own are never sent without TLS."""
    found = Credentials.read(Path(folder), with_key) if folder else Credentials()
    found.require_for(address, insecure)
    return found if folder or insecure else own_credentials(with_key)


def credentials_in(run: Path, folder: str | None, insecure: bool, with_key: bool = False) -> Credentials:
    """Those in the folder that the user named, or else the run's own, or else the user's."""
    if folder or (run / LIVE / FILES["token"]).exists():
        return Credentials.read(Path(folder or run / LIVE), with_key)
    return Credentials() if insecure else own_credentials(with_key)


def post_master(
    run: Path, address: Address, credentials: str | None, insecure: bool, http: Address | None = None
) -> None:
    """Say that this process is the run's master."""
    posted = {
        "address": str(address),
        "http": http and str(http),
        "credentials": credentials,
        "insecure": insecure,
        "pid": os.getpid(),
        "created": psutil.Process().create_time(),
    }
    post(run, MASTER_FILE, posted)


def last_address(run: Path) -> Address | None:
    """Where the run's master last listened. Raises if it is still alive: a trace has one writer."""
    if not (run / LIVE / MASTER_FILE).is_file():
        return None
    posted = json.loads((run / LIVE / MASTER_FILE).read_bytes())
    try:
        process = psutil.Process(posted["pid"])
        alive = (
            abs(process.create_time() - posted["created"]) < 1 and process.status() != psutil.STATUS_ZOMBIE
        )
    except psutil.Error:
        alive = False
    if alive:
        raise InputError(f"{run}: a master (process {posted['pid']}) is still running there")
    return Address.parse(posted["address"])


def last_http_address(run: Path) -> Address | None:
    """A restarted master keeps its port, even if that was picked for it."""
    path = run / LIVE / MASTER_FILE
    posted = json.loads(path.read_bytes()).get("http") if path.is_file() else None
    return Address.parse(posted) if posted else None


def credentials_folder(run: Path, folder: str | None) -> Path:
    """Where `credentials_in` finds them."""
    return Path(folder or run / LIVE) if folder or (run / LIVE / FILES["token"]).exists() else own_folder()


def check_free(address: Address, run: Path | None) -> None:
    """Before a run folder is made or replaced: no master may be at work in it, nor on the port."""
    if run:
        last_address(run)
    listen_on(address, "--listen").close()


def listen_on(address: Address, flag: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        return socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        cause = (
            "the port is in use" if error.errno == errno.EADDRINUSE else "it is no address of this machine"
        )
        cause = "no permission" if isinstance(error, PermissionError) else cause
        raise InputError(f"cannot listen on {address}: {cause}; choose another with {flag}") from None


def clear(run: Path) -> None:
    with suppress(OSError):
        for name in LIVE_FILES:
            (run / LIVE / name).unlink(missing_ok=True)
        (run / LIVE).rmdir()


def post(run: Path, name: str, content: object) -> None:
    """In one move, so that a reader never sees half of it."""
    path = run / LIVE / name
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=2) + "\n", "utf-8")
