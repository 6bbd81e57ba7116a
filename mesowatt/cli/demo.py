"""`mesowatt demo`."""

from typing import Annotated

import typer

from mesowatt import example
from mesowatt.cli.options import ForceOption, OutOption
from mesowatt.options import Options


def demo(
    out: OutOption = None,
    force: ForceOption = False,
    policy: Annotated[str, typer.Option("--policy", "-p", metavar="SPEC", help="The policy.")] = "top-heavy",
    speed: Annotated[float, typer.Option(metavar="X", help="Seconds of the run per real second.")] = 25,
) -> None:
    """Run the example on real processes, and write its report."""
    from mesowatt.cli.tables import print_summary
    from mesowatt.launch.options import LiveOptions
    from mesowatt.launch.run import run_live
    from mesowatt.report import write_report

    run = run_live(
        example.WORKLOAD, example.CLUSTER, Options(policy=policy), LiveOptions(speed=speed), out, force
    )
    print_summary(run)
    report = run.folder / "report.html"
    write_report([run], report)
    print(f"\nOpen {report} in a browser. For files of your own to edit: mesowatt init my-lab")
