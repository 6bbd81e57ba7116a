"""`mesowatt view`."""

from pathlib import Path
from typing import Annotated

import typer

from mesowatt.terminal import show, warn
from mesowatt_core.errors import InputError


def view(
    runs: Annotated[
        list[Path],
        typer.Argument(metavar="RUN...", help="Run folders, trace files or the folders of studies."),
    ],
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve, on loopback. Port 0 picks a free one.")
    ] = "127.0.0.1:0",
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Allow --listen off loopback, although nothing is encrypted.")
    ] = False,
) -> None:
    """Explore runs in a browser, whether stored or in progress, and serve /metrics for Prometheus."""
    from mesowatt.explorer import browser, catalogue
    from mesowatt.explorer.server import Server
    from mesowatt_protos.access import Address

    address = Address.parse(listen)
    if not (address.is_loopback or insecure):
        port = address.port or 8400
        raise InputError(
            f"--listen {address}: off loopback the token and the runs would travel unencrypted. Give --listen "
            f"127.0.0.1:{port} and run `ssh -L {port}:127.0.0.1:{port} THIS-HOST` on your machine, or add --insecure"
        )
    for path in runs:
        catalogue.check(path)
    server = Server(runs, address)
    if not address.is_loopback:
        warn(
            f"{server.address} is open to the network without encryption, so the token and the runs can be "
            "overheard; an SSH tunnel to the default address avoids that"
        )
    print(server.url, flush=True)
    show("Whoever has this address can read these runs. Ctrl-C ends the server.")
    if not no_browser and browser.has_display():
        browser.open_page(server)
    server.serve_until_signal()
