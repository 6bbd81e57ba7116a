"""The summary of a run, as one pass over its trace's events. docs/reference/results.md defines each figure.

A simulation feeds the events as it makes them, and `analyze` as it reads them. Each subject has a module,
which names the events that it needs in `handlers` and gives its figures once the last has been fed.
A task or a job is forgotten when it has ended. Nothing here loads DuckDB or numpy.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from mesowatt.analysis.fold.allocation import Allocation
from mesowatt.analysis.fold.caveats import Caveats
from mesowatt.analysis.fold.common import Handler, Handlers, ratio, significant
from mesowatt.analysis.fold.cost import cost_figures
from mesowatt.analysis.fold.facts import Facts
from mesowatt.analysis.fold.hosts import Hosts
from mesowatt.analysis.fold.jobs import Jobs
from mesowatt.analysis.fold.lone import LoneJobs
from mesowatt.analysis.fold.losses import Losses
from mesowatt.analysis.fold.owners import owner_figures
from mesowatt.analysis.fold.power import Power
from mesowatt.analysis.fold.tasks import Tasks
from mesowatt_core import events

_TIME = attrgetter("t")


class Fold:
    def __init__(self) -> None:
        self._facts, self._hosts = Facts(), Hosts()
        self._power, self._allocation = Power(self._hosts), Allocation(self._facts, self._hosts)
        self._caveats = Caveats(self._facts, self._hosts, self._power, self._allocation)
        self._losses = Losses(self._power)
        self._jobs = Jobs(self._caveats.note_failure, self._losses)
        self._tasks = Tasks(self._facts, self._hosts, self._jobs)
        self._about_hosts = set(self._hosts.handlers())
        self._handlers: Handlers = {}
        for subject in (
            *(self._facts, self._hosts, self._jobs, self._tasks),
            *(self._power, self._allocation, self._caveats, self._losses),
        ):
            for kind, handler in subject.handlers().items():
                earlier = self._handlers.get(kind)
                self._handlers[kind] = _both(earlier, handler) if earlier else handler
        self._lone = LoneJobs(self._jobs, self._handlers)

    def feed(self, batch: Sequence[events.Event]) -> None:
        """The next events, best some hundreds at a time. How they are cut into batches changes nothing."""
        self._handle(self._lone.sift(batch, self._power.unread))
        self._power.catch_up()
        self._facts.last_t = float(max(self._facts.last_t, max(map(_TIME, batch), default=0)))
        self._jobs.compact()
        self._power.compact()

    def _handle(self, lines: Iterable[events.Event]) -> None:
        handlers, about_hosts = self._handlers, self._about_hosts
        for line in lines:
            if (kind := type(line)) in about_hosts:
                self._power.catch_up()
            handlers[kind](line)

    def finish(self, remarks: Sequence[str] = ()) -> dict[str, Any]:
        """The contents of summary.json. Call it once. `remarks` on the trace's file lead the warnings."""
        facts, hosts, jobs, end = self._facts, self._hosts, self._jobs, self._facts.last_t
        self._handle(self._lone.release())
        hosts.finish(end)
        self._tasks.finish(end)
        jobs.finish(end, facts.ended == "complete", facts.imported)
        registered, everything = facts.all(events.FrameworkRegistered), jobs.total()
        whole = everything.figures()
        frameworks = {
            each.framework: {"policy": each.policy, **jobs.tallies[each.framework].figures()}
            for each in registered
        }
        span = everything.span()
        if facts.imported:  # Elektron's logs do not say when a task ends
            span = (0.0, end)
            for figures in (whole, *frameworks.values()):
                figures["jobs"] |= {state: None for state in figures["jobs"] if state != "submitted"}
                figures |= {"makespan_s": end if self._power.reported else None, "cpu_seconds": None}
        tariffs = facts.all(events.Tariff)
        power = self._power.figures(span, tariffs)
        summary: dict[str, Any] = whole | {
            "utilization": ratio(whole["cpu_seconds"], whole["makespan_s"] and hosts.cpu_seconds(span)),
            **power,
            "tariffs": {each.name: each.message for each in tariffs},
            "budget_watts": facts.started.budget_watts,
            **cost_figures(facts, hosts),
            **self._allocation.figures(self._tasks.unreleased()),
            "plan": facts.plan(span[0], whole["makespan_s"]),
            "frameworks": frameworks,
            **everything.delay_figures(),
            **facts.capper_figures(),
            "mode": facts.started.mode,
            "ended": facts.ended,
            **self._losses.figures(power["energy_j"] is not None),
            **owner_figures(jobs.owners),
        }
        if facts.imported:
            summary |= dict.fromkeys(("lost_cpu_seconds", "lost_energy_j", "preemptions"))
        summary = {name: significant(value) for name, value in summary.items()}
        summary["warnings"] = [*remarks, *self._caveats.about(summary, everything, span)]
        return summary


def _both(first: Handler, second: Handler) -> Handler:
    def handle(event: events.Event) -> None:
        first(event)
        second(event)

    return handle
