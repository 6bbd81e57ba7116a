"""Replays a trace and stops at the first broken invariant.

It keeps its own books, from the lines alone, so that a fault in the master's cannot hide here too.
"""

from itertools import chain
from math import isclose
from pathlib import Path
from typing import Any

import msgspec

from mesowatt.analysis.audit.agreement import AgreementAudit
from mesowatt.analysis.audit.dependencies import DependencyAudit
from mesowatt.analysis.audit.gangs import GangAudit
from mesowatt.analysis.audit.invariants import Broken, Invariant
from mesowatt.analysis.audit.jobs import JobAudit
from mesowatt.analysis.audit.limits import LimitAudit
from mesowatt.analysis.audit.power import PowerAudit
from mesowatt.analysis.audit.requeues import RequeueAudit
from mesowatt.analysis.trace import Trace
from mesowatt_core import events
from mesowatt_core.errors import InputError, MesowattError

_CLOCK_ERROR_S = 0.05  # of wall time, between the clocks of a live run


class _Stored(msgspec.Struct):
    energy_j: float | None = None
    energy_estimated_j: float | None = None


def audit(path: Path) -> None:
    lines = Trace(path, any_start=True).events()
    line, started = next(lines)
    try:
        if not isinstance(started, events.RunStarted):
            raise Broken(Invariant.TIME, "the trace does not begin with run_started")
        slack = _CLOCK_ERROR_S * (started.speed or 1) if started.mode == "live" else 0
        books, power = JobAudit(slack), PowerAudit(started.budget_watts, slack)
        agreement, gangs = AgreementAudit(books.entry_of), GangAudit(books.entry_of, slack)
        life_cycle = (
            DependencyAudit(books.entry_of, slack),
            LimitAudit(books.entry_of),
            RequeueAudit(books.entry_of, slack),
        )
        sees = {kind: [each.see for each in life_cycle if kind in each.EVENTS] for kind in events.EVENT_TYPES}
        for line, event in chain([(1, started)], lines):
            books.see(event)
            gangs.see(event)
            for see in sees[type(event)]:
                see(event)
            agreement.see(event, line)
            if type(event) in PowerAudit.EVENTS:
                power.see(event, line)
        power.finish()
        books.finish()
        agreement.finish()
        if books.complete and started.mode == "virtual":  # a live run can end before an agent's last news
            power.check_idle(books.empty_hosts())
    except Broken as broken:
        raise MesowattError(f"{path}, line {broken.line or line}: {broken}") from None


def check_summary(file: Path, recomputed: dict[str, Any]) -> None:
    """The energy that the run wrote down when it ended must still be that of its trace."""
    try:
        stored = msgspec.json.decode(file.read_bytes(), type=_Stored)
    except msgspec.DecodeError as error:
        raise InputError(f"{file}: {error}") from None
    energy = recomputed["energy_j"] or 0
    if (
        stored.energy_estimated_j is None
    ):  # it is of a release that counted nothing for an agent that was away
        energy -= recomputed["energy_estimated_j"] or 0
    if stored.energy_j is not None and not isclose(stored.energy_j, energy, rel_tol=1e-9, abs_tol=1e-3):
        raise MesowattError(
            f"{file}: {Invariant.ENERGY}: it has {stored.energy_j:.12g} J, and the trace {energy:.12g} J"
        )
