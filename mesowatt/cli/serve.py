"""`mesowatt serve`."""

from pathlib import Path
from typing import Annotated

import typer

from mesowatt.cli.options import ForceOption, OutOption, flags_for
from mesowatt.launch.options import NOT_FOR_MASTER, LiveOptions
from mesowatt.options import Options
from mesowatt_protos.access import DEFAULT_ADDRESS


@flags_for("live", LiveOptions, without={"http", "outside"})
@flags_for("options", Options, without=NOT_FOR_MASTER | {"allocation_interval"})
def serve(
    cluster: Annotated[Path, typer.Option(metavar="FILE", help="The agents to start.")],
    http: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve the Mesos API. Port 0 picks a free one.")
    ] = DEFAULT_ADDRESS,
    allocation_interval: Annotated[
        float, typer.Option(metavar="S", help="Make offers this often; 0 makes them at each change.")
    ] = 1.0,
    out: OutOption = None,
    force: ForceOption = False,
    *,
    options: Options,
    live: LiveOptions,
) -> None:
    """Be a Mesos cluster for outside frameworks, until stopped."""
    from dataclasses import replace

    from mesowatt.cli.tables import print_summary
    from mesowatt.launch.run import serve_cluster
    from mesowatt.terminal import warn_once

    options, live = replace(options, allocation_interval=allocation_interval), replace(live, http=http)
    print_summary(serve_cluster(cluster, options, live, out, force, warn_once))
