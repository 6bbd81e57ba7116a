"""What a reader must know before trusting a run's figures."""

from collections.abc import Iterator, Sequence

from mesowatt.analysis.fold.allocation import Allocation
from mesowatt.analysis.fold.common import Figures, Handlers, Span
from mesowatt.analysis.fold.cost import unpriced
from mesowatt.analysis.fold.facts import Facts
from mesowatt.analysis.fold.hosts import Hosts
from mesowatt.analysis.fold.power import Power
from mesowatt.analysis.fold.tally import Tally
from mesowatt.analysis.tariffs import PUE, covers
from mesowatt.terminal import MOST_NAMED, some
from mesowatt_core import events

_TOLERATED_DELAY = 0.05  # as a share of the mean wait, or of the mean run time
_NEGLIGIBLE_DELAY_S = 0.1
_CAP_ROUNDING_WATTS = 1  # RAPL rounds each package's limit down, to an eighth of a watt
_NEEDS_TARIFF = {
    "carbon": "emissions are",
    "electricity": "the energy cost is",
    PUE: "the facility's figures are",
}
_EARLY_ENDS = {"until": "was stopped by --until", "interrupted": "was interrupted", "error": "broke"}


class Reasons:
    """The jobs that came to one bad end, by reason. Past the first few reasons they are only counted."""

    def __init__(self, state: str) -> None:
        self._state = state
        self._jobs: dict[str, int] = {}
        self._names: dict[str, dict[str, None]] = {}
        self._others = 0

    def add(self, reason: str, name: str, jobs: int) -> None:
        if reason in self._jobs or len(self._jobs) < MOST_NAMED:
            self._jobs[reason] = self._jobs.get(reason, 0) + jobs
            self._names.setdefault(reason, {})[name] = None
        else:
            self._others += jobs

    def __iter__(self) -> Iterator[str]:
        for reason, jobs in self._jobs.items():
            names = some(list(self._names[reason]))
            yield f"{_count(jobs, 'job')} {self._state} ({names}): {reason or 'no reason was given'}"
        if self._others:
            others = _count(self._others, "more job")
            yield f"{others} {self._state} for other reasons; `export --format jobs` lists them"


class Caveats:
    def __init__(self, facts: Facts, hosts: Hosts, power: Power, allocation: Allocation) -> None:
        self._facts, self._hosts, self._power, self._allocation = facts, hosts, power, allocation
        self._unplaced, self._failed = Reasons("unplaced"), Reasons("failed")
        self._capped_too_low: dict[str, None] = {}
        self._limited: dict[str, None] = {}

    def handlers(self) -> Handlers:
        return {
            events.JobsUnplaced: lambda event: self._unplaced.add(event.reason, event.name, event.count),
            events.CapApplied: self._capped,
        }

    def note_failure(self, event: events.JobEnded) -> None:
        self._failed.add(event.reason, event.job, 1)

    def _capped(self, event: events.CapApplied) -> None:
        if event.requested is not None and (host := self._hosts.get(event.host)):
            idle, above = host.spec.idle_watts, host.spec.watts
            if above is not None and event.requested < min(event.watts, round(idle + above, 3)):
                self._capped_too_low[event.host] = None
            if event.requested > event.watts + _CAP_ROUNDING_WATTS:
                self._limited[event.host] = None

    def about(self, summary: Figures, jobs: Tally, span: Span) -> Iterator[str]:
        yield from about_the_end(self._facts.all(events.RunEnded), self._facts.last_t)
        yield from (each.message for each in self._facts.all(events.RunWarning))
        yield from self._about_the_capper(summary)
        yield from self._about_delay(summary, jobs.run_times.mean())
        yield from self._about_jobs(summary)
        yield from self._about_agents(summary)
        yield from self._about_tariffs(summary, span)
        yield from self._about_cost(summary)

    def _about_the_capper(self, summary: Figures) -> Iterator[str]:
        if summary["capper_sat_out"]:
            yield (
                f"the capper missed {summary['capper_missed_s']:,} of {int(self._facts.last_t):,} seconds: the broker "
                "was away, an agent has another --broker or --broker-topic, or --speed is too high for this machine"
            )
        if names := some(list(self._capped_too_low)):
            yield f"caps were below the least that {names} can draw; the trace has those that were in force"
        if names := some(list(self._limited)):
            yield f"a lower power limit than the run asked for was set on {names}; the trace has those in force"
        if summary["budget_watts"] is not None and summary["power"] in ("measured", "mixed"):
            yield from self._about_overshoots(summary["budget_watts"])

    def _about_overshoots(self, highest: float) -> Iterator[str]:
        budgets = self._facts.all(events.BudgetSet)  # the cluster's comes first
        cluster = budgets[0] if budgets else events.BudgetSet(0, (0,), (highest,), 0)
        over = [
            f"the budget{each.rack and f' of {each.attribute} {each.rack}'} for {_seconds(seconds)}"
            for each, seconds in self._power.overshoots(cluster)
            if seconds
        ]
        if over:
            yield (
                f"the measured draw was above {some(over)}: RAPL does not cap DRAM, "
                "and no cap takes a processor or a GPU below its least draw"
            )

    def _about_delay(self, summary: Figures, run: float | None) -> Iterator[str]:
        """Each delay is part of a wait, and also holds up every job that comes later in the same place."""
        if not (delay := summary["mean_scheduling_delay_s"]):
            return
        wait = summary["mean_wait_s"] or 0
        if delay > max(_NEGLIGIBLE_DELAY_S, _TOLERATED_DELAY * wait) or (
            run is not None and delay > _TOLERATED_DELAY * run
        ):
            speed = self._facts.started.speed or 1
            yield (
                f"at --speed {speed:g}, the scheduling delay is {_seconds(delay)} a job, beside a mean wait of "
                f"{_seconds(wait)}{'' if run is None else f' and a mean run time of {_seconds(run)}'}, so waits are "
                f"longer than the policy makes them: {'lower the speed, or ' * (speed > 1)}use simulate"
            )

    def _about_jobs(self, summary: Figures) -> Iterator[str]:
        if names := some(
            list(dict.fromkeys(each.framework for each in self._facts.all(events.MesosFramework)))
        ):
            yield f"waits and slowdowns leave out {names}: a Mesos framework does not show its queue"
        for skipped in self._facts.all(events.JobsSkipped):
            lines = ", ".join(map(str, skipped.first_lines))
            yield (
                f"{_count(skipped.count, 'job')} skipped ({skipped.cpu_seconds / 3600:,.1f} core-hours"
                f"{lines and f'; first at line {lines}'}): {skipped.reason}"
            )
        yield from self._unplaced
        yield from self._failed
        if self._facts.started.fill and not (
            self._facts.all(events.TargetClass) or self._allocation.has_copies
        ):
            yield "fragmentation is approximate: its target workload lacks any jobs that --fill removed"
        if waiting := summary["jobs"]["waiting"]:
            yield f"{_count(waiting, 'job')} still waiting; the waits count their time so far"
        if (waiting or summary["jobs"]["running"]) and summary["mean_bounded_slowdown"] is not None:
            yield f"the bounded slowdown is that of the {_count(summary['jobs']['finished'], 'job')} that finished"

    def _about_agents(self, summary: Figures) -> Iterator[str]:
        if lost := list(dict.fromkeys(each.host for each in self._facts.all(events.AgentUnreachable))):
            yield f"{_count(len(lost), 'agent')} became unreachable: {some(lost)}"
        if aside := self._facts.all(events.AgentSetAside):
            hosts_by_cause: dict[str, list[str]] = {}
            for host, cause in {each.host: each.reason for each in aside}.items():
                hosts_by_cause.setdefault(cause, []).append(host)
            causes = list(hosts_by_cause.items())
            for cause, hosts in causes[:MOST_NAMED]:
                yield f"{_count(len(hosts), 'agent')} set aside, unable to start tasks ({some(hosts)}): {cause}"
            if rest := [host for _, hosts in causes[MOST_NAMED:] for host in hosts]:
                yield f"{_count(len(rest), 'more agent')} set aside for other reasons: {some(rest)}"
        if summary["energy_j"] is not None:
            if blind := self._power.unheard_s:
                joules, share = (
                    summary["energy_estimated_j"],
                    summary["energy_estimated_j"] / (summary["energy_j"] or 1),
                )
                yield (
                    f"{joules:,.0f} J ({share:.1%} of the energy) is estimated, "
                    f"because some agents were not heard for {_seconds(blind)} in all"
                )
        elif summary["power"] == "unknown" and self._power.reported:
            yield f"energy is unknown, because there are no power figures for {some(self._power.unmetered)}"

    def _about_tariffs(self, summary: Figures, span: Span) -> Iterator[str]:
        for tariff in self._facts.all(events.Tariff):
            start, end = span
            if not (figure := _NEEDS_TARIFF.get(tariff.name)):
                yield f"passed over the unknown tariff {tariff.name}"
            elif summary["energy_j"] is None or start is None or end is None:
                yield f"{figure} unknown, because the energy is"
            elif not covers(tariff, start, end):
                yield (
                    f"{figure} unknown: the {tariff.name} series does not cover the run "
                    f"from {_seconds(start)} to {_seconds(end)}"
                ) + (tariff.message and f" ({tariff.message})")

    def _about_cost(self, summary: Figures) -> Iterator[str]:
        if summary["cost_is"] == "unknown":
            names = some(unpriced(self._hosts))
            yield f"the cost is unknown, because only some agents have a price: give {names} one, or 0 if they are free"
        elif summary["cost"] is None and self._facts.all(events.SavingsPlan):
            yield "the cost is unknown, because savings plans are billed by the hours of use, and there were none"


def about_the_end(ends: Sequence[events.RunEnded], last_t: float) -> Iterator[str]:
    if not ends:
        yield f"the run has not ended, or its master crashed; the results go up to {_seconds(last_t)}"
    elif how := _EARLY_ENDS.get(ends[-1].reason):
        yield f"the run {how} at {_seconds(ends[-1].t)}" + (ends[-1].message and f": {ends[-1].message}")


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _seconds(seconds: float) -> str:
    return f"{round(seconds, 3):,.12g} s"
