"""`mesowatt demo`."""

import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from mesowatt import example
from mesowatt.cli.options import ForceOption, OutOption
from mesowatt.options import Options
from mesowatt_core.errors import InputError


def demo(
    out: OutOption = None,
    force: ForceOption = False,
    policy: Annotated[str, typer.Option("--policy", "-p", metavar="SPEC", help="The policy.")] = "top-heavy",
    speed: Annotated[float, typer.Option(metavar="X", help="Seconds of the run per real second.")] = 25,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Do not show the run in a browser.")
    ] = False,
) -> None:
    """Run the example on real processes, watch it in a browser, and write its report."""
    from mesowatt.explorer import browser
    from mesowatt.explorer.server import Server
    from mesowatt_protos.access import Address

    servers: list[Server] = []
    with ExitStack() as stack:

        def watch(folder: Path) -> None:
            if not no_browser and sys.stdout.isatty() and browser.has_display():
                servers.append(server := Server([folder], Address("127.0.0.1", 0)))
                stack.enter_context(browser.serving(server))
                print(f"Watch it at {server.url}", flush=True)
                browser.open_page(server)

        _run(out, force, policy, speed, watch)
        for server in servers:
            print("The page works until you leave it, or press Ctrl-C here.")
            browser.wait_while_open(server)


def _run(out: Path | None, force: bool, policy: str, speed: float, watch: Callable[[Path], None]) -> None:
    from mesowatt.cli.tables import print_summary
    from mesowatt.experiment.run_folder import mask_of
    from mesowatt.launch.options import LiveOptions
    from mesowatt.launch.run import run_live
    from mesowatt.report import write_report
    from mesowatt.run_files import REPORT, is_report

    if out and (out / REPORT).exists() and not is_report(out / REPORT):
        raise InputError(f"{out} has its own {REPORT}, which Mesowatt did not write; choose another --out")
    options, live = Options(policy=policy), LiveOptions(speed=speed)
    run = run_live(example.WORKLOAD, example.CLUSTER, options, live, out, force, on_folder=watch)
    print_summary(run)
    report = run.folder / REPORT
    report.touch(0o666 & ~mask_of(run.folder))  # it keeps these permissions
    try:
        write_report([run], report)
    finally:
        if not report.stat().st_size:
            report.unlink()
    print(f"\nTo explore the run: mesowatt view {shlex.quote(str(run.folder))}")
    print(f"Its report is {report}. For files of your own to edit: mesowatt init my-lab")
