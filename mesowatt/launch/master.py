"""The master's process. Its plan is kept in the run folder, so that the folder alone can restart it."""

import asyncio
from pathlib import Path

from mesowatt.experiment import run_folder
from mesowatt.launch import locate
from mesowatt.launch.plans import MasterPlan
from mesowatt.launch.process import open_log, reporting, run_loop, stop_when_asked
from mesowatt.launch.reports import Ended, Listening, Progress, reporting_failure, send_report
from mesowatt.logs import Log
from mesowatt_core.messages.common import Shutdown
from mesowatt_master.live.driver import MasterDriver
from mesowatt_protos.access import Address

PROGRESS_INTERVAL_S = 0.2


@reporting_failure()
def serve_supervised(run: Path) -> None:
    serve(run, supervised=True)


def serve(run: Path, supervised: bool = False) -> Shutdown:
    """Be the master of the run in this folder, from wherever its trace has got to."""
    plan = MasterPlan.load(run)
    address = locate.last_address(run) or Address.parse(plan.listen)
    log = open_log(run / run_folder.LOGS / "master.log", plan.log_level, supervised)
    outcome = run_loop(_serve(run, plan, address, log, supervised))
    locate.clear(run)
    return outcome


async def _serve(run: Path, plan: MasterPlan, address: Address, log: Log, supervised: bool) -> Shutdown:
    credentials = plan.read_credentials(run)
    reaper = None
    if plan.terms and plan.options:
        from mesowatt.launch.records import RecordReaper

        reaper = RecordReaper(run, plan.terms, plan.options)
    write = reporting(log.write) if supervised else log.write
    http = None
    if plan.http:
        from mesowatt.launch.mesos import MesosFront

        http = MesosFront(run, plan, plan.http)
    driver = MasterDriver(
        plan.config,
        run / run_folder.TRACE,
        write,
        plan.run_id,
        reaper,
        mesos=http.setup if http else None,
        emulated_only=bool(plan.http and plan.http.insecure),
    )
    stop_when_asked(driver.interrupt, supervised, on_warning=driver.warn)

    def on_listening(bound: Address) -> None:
        locate.post_master(run, bound, plan.credentials, plan.insecure, http.bound if http else None)
        if http:
            driver.pump.alongside(http.open(driver, credentials, write))
        config = plan.config
        log.logger.info(
            "listening",
            address=str(bound),
            agents=config.expected_agents,
            frameworks=config.expected_frameworks,
        )
        if supervised:
            send_report(Listening(str(bound)))
            driver.pump.alongside(_keep_reporting(driver))

    try:
        outcome = await driver.run(address, credentials, on_listening)
    finally:
        if http:
            await http.close()
    if supervised:
        send_report(Progress(driver.status(brief=True)))
        send_report(Ended(outcome))
    return outcome


async def _keep_reporting(driver: MasterDriver) -> None:
    await driver.started.wait()
    while True:
        send_report(Progress(driver.status(brief=True)))
        await asyncio.sleep(PROGRESS_INTERVAL_S)
