"""The lines about the run as a whole, which are few enough to be kept."""

from typing import Any, TypeVar

import msgspec

from mesowatt.analysis.fold.common import Figures, Handlers, ratio
from mesowatt_core import events

# A capper has sat a run out if it missed more than both of these.
_TOLERATED_MISSED_S, _TOLERATED_MISSED_SHARE = 5, 0.1
_KEPT = (
    *(events.RunStarted, events.RunEnded, events.RunWarning, events.Tariff, events.SavingsPlan),
    *(events.TargetClass, events.FrameworkRegistered, events.SamplesMissed, events.PolicyFigures),
    *(events.JobsSkipped, events.AgentUnreachable, events.AgentSetAside, events.MesosFramework),
    events.BudgetSet,
)

E = TypeVar("E", bound=events.Event)


class Facts:
    def __init__(self) -> None:
        self.last_t = 0.0
        self._kept: dict[type[events.Event], list[Any]] = {kind: [] for kind in _KEPT}

    def handlers(self) -> Handlers:
        return dict.fromkeys(_KEPT, self._keep)

    def _keep(self, event: events.Event) -> None:
        """Numbers that go into the summary unchanged are kept as a file gives them: a policy's 3 as 3.0."""
        if isinstance(event, events.RunStarted | events.PolicyFigures):
            event = msgspec.json.decode(msgspec.json.encode(event), type=type(event))
        self._kept[type(event)].append(event)

    def all(self, kind: type[E]) -> list[E]:
        return self._kept[kind]

    @property
    def started(self) -> events.RunStarted:
        return self.all(events.RunStarted)[0]

    @property
    def imported(self) -> bool:
        return self.started.mode == "elektron"

    @property
    def ended(self) -> str | None:
        ends = self.all(events.RunEnded)
        return ends[-1].reason if ends else None

    def capper_figures(self) -> Figures:
        missed = sum(each.seconds for each in self.all(events.SamplesMissed))
        tolerated = max(_TOLERATED_MISSED_S, _TOLERATED_MISSED_SHARE * self.last_t)
        # The last second is never counted, and of a short run the capper may have missed all the rest.
        sat_out = missed > tolerated or missed > max(1, self.last_t - 2)
        return {"capper_missed_s": missed, "capper_sat_out": sat_out}

    def plan(self, start: float | None, makespan: float | None) -> Figures | None:
        """A planner gives its bounds once, for the whole workload, and each batch's makespan from its own time."""
        reports = self.all(events.PolicyFigures)
        bound, strong = (
            max((each.figures[name] for each in reports if name in each.figures), default=None)
            for name in ("lower_bound", "strong_lower_bound")
        )
        if bound is None or start is None:
            return None
        batches = [each for each in reports if "makespan" in each.figures]
        return {
            "lower_bound_s": bound,
            "ratio": ratio(makespan, bound),
            "strong_lower_bound_s": strong,
            "strong_ratio": ratio(makespan, strong),
            "lambda_s": batches[0].figures.get("lambda") if len(batches) == 1 else None,
            "makespan_s": max((each.at - start + each.figures["makespan"] for each in batches), default=None),
        }
