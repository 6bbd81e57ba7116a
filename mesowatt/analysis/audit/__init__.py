"""Replays a trace and stops at the first broken invariant.

It keeps its own books, from the lines alone, so that a fault in the master's cannot hide here too.
"""

from pathlib import Path

from mesowatt.analysis.audit.invariants import Broken
from mesowatt.analysis.audit.jobs import JobAudit
from mesowatt.analysis.audit.power import PowerAudit
from mesowatt.analysis.trace import Trace
from mesowatt_core import events
from mesowatt_core.errors import MesowattError

_CLOCK_ERROR_S = 0.05  # of wall time, between the clocks of a live run


def audit(path: Path) -> None:
    lines = Trace(path).events()
    line, started = next(lines)
    assert isinstance(started, events.RunStarted)
    slack = _CLOCK_ERROR_S * (started.speed or 1) if started.mode == "live" else 0
    books, power = JobAudit(slack), PowerAudit(started.budget_watts, slack)
    try:
        for line, event in lines:
            books.see(event)
            if type(event) in PowerAudit.EVENTS:
                power.see(event, line)
        power.finish()
        books.finish()
    except Broken as broken:
        raise MesowattError(f"{path}, line {broken.line or line}: {broken}") from None
