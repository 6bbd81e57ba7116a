"""`mesowatt status`."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mesowatt.cli.options import JsonOption, flags_for
from mesowatt.launch.options import ContactOptions
from mesowatt.terminal import warn
from mesowatt_core.errors import InputError, MesowattError

if TYPE_CHECKING:
    from mesowatt_core.messages.status import Status

PATIENCE_S = 5.0  # with a master that is starting, or starting again
RETRY_S = 0.2


@flags_for("contact", ContactOptions, without=("wait", "reconnect_for"))
def status(
    run: Annotated[Path | None, typer.Argument(metavar="[RUN]", help="The folder of a live run.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date until the run ends.")] = False,
    interval: Annotated[float, typer.Option(metavar="S", help="Wall seconds between updates.")] = 1.0,
    json: JsonOption = False,
    *,
    contact: ContactOptions,
) -> None:
    """Show a live master's agents, offers, tasks, power and caps."""
    from mesowatt.cli.status_view import show

    if run and contact.master:
        raise InputError("give a run folder or --master ADDRESS, not both")
    if not 0.05 <= interval <= 3600:
        raise InputError(f"--interval: must be from 0.05 to 3600 seconds, not {interval:g}")
    with suppress(KeyboardInterrupt):
        show(_follow(run, contact, interval) if watch else [_fetch(run, contact)], json, watch)


def _fetch(run: Path | None, contact: ContactOptions) -> "Status":
    import asyncio

    from mesowatt.launch.locate import locate
    from mesowatt_protos.status import fetch_status

    return asyncio.run(fetch_status(*locate(run, contact.master, contact.credentials, contact.insecure)))


def _follow(run: Path | None, contact: ContactOptions, interval_s: float) -> Iterator["Status"]:
    seen, give_up_at_s = False, time.monotonic() + PATIENCE_S
    while True:
        try:
            latest = _fetch(run, contact)
        except MesowattError:
            ended = run is not None and (run / "summary.json").exists()
            if not ended and time.monotonic() < give_up_at_s:
                time.sleep(RETRY_S)
                continue
            if not seen:
                raise
            warn("the run has ended" if ended else "the master has gone", label="note")
            return
        yield latest
        if latest.phase == "ended":
            return
        time.sleep(interval_s)
        seen, give_up_at_s = True, time.monotonic() + PATIENCE_S
