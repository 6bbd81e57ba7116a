"""`mesowatt simulate`."""

import gc

from mesowatt.cli.options import ClusterOption, ForceOption, OutOption, WorkloadArgument, flags_for
from mesowatt.options import Options


@flags_for("options", Options)
def simulate(
    workload: WorkloadArgument,
    cluster: ClusterOption = None,
    out: OutOption = None,
    force: ForceOption = False,
    *,
    options: Options,
) -> None:
    """Run a workload in virtual time."""
    from mesowatt.cli.tables import print_summary
    from mesowatt.simulation.record import run_virtual

    gc.freeze()  # or else all that was imported is searched for garbage, after the run and again at exit
    print_summary(run_virtual(workload, cluster, options, out, force))
