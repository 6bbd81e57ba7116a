"""Results by user, account and QOS.

A log may have thousands of owners, so each has only a few whole numbers, whose sums are exact in any order.
"""

from collections import defaultdict
from collections.abc import Collection
from math import fsum

from msgspec import Struct
from msgspec.structs import astuple

from mesowatt.analysis.fold.common import Figures, ratio

GROUPINGS = ("user", "account", "qos")
MOST_GROUPS = 50  # of each grouping in the summary; the views have them all


class Owner(Struct, gc=False):
    """The totals of some jobs."""

    jobs: int = 0
    finished: int = 0
    asked_cpu_s: float = 0.0  # only to order them by
    cpu_us: int = 0
    waits: int = 0
    wait_us: int = 0
    slowdowns: int = 0
    slowdown_billionths: int = 0
    deadlines: int = 0
    deadlines_missed: int = 0
    preemptions: int = 0
    compared: int = 0  # the jobs that have both a wait and a recorded one, and their two sums
    compared_us: int = 0
    recorded_us: int = 0
    max_wait_us: int = 0

    def add_wait(self, wait_us: int, recorded: float | None, jobs: int) -> None:
        self.waits += jobs
        self.wait_us += wait_us * jobs
        if wait_us > self.max_wait_us:
            self.max_wait_us = wait_us
        if recorded is not None:
            self.compared += jobs
            self.compared_us += wait_us * jobs
            self.recorded_us += round(recorded * 1e6) * jobs

    def mean_slowdown(self) -> float | None:
        return ratio(self.slowdown_billionths, self.slowdowns * 10**9)

    def figures(self, all_cpu_us: int) -> Figures:
        return {
            "jobs": self.jobs,
            "finished": self.finished,
            "cpu_hours": self.cpu_us / 3.6e9,
            "cpu_share": ratio(self.cpu_us, all_cpu_us),
            "mean_wait_s": ratio(self.wait_us, self.waits * 10**6),
            "max_wait_s": self.max_wait_us / 1e6 if self.waits else None,
            "mean_bounded_slowdown": self.mean_slowdown(),
            "deadlines_missed": self.deadlines_missed,
            "preemptions": self.preemptions,
            "recorded_mean_wait_s": ratio(self.recorded_us, self.compared * 10**6),
            "wait_error_s": ratio(self.compared_us - self.recorded_us, self.compared * 10**6),
        }


Owners = dict[tuple[str, str, str], Owner]  # by user, account and QOS


def owner_figures(owners: Owners) -> Figures:
    everyone = _together(owners.values())
    by = {f"by_{name}": _grouped(owners, at, everyone) for at, name in enumerate(GROUPINGS)}
    among = by["by_user"] or by["by_account"]
    return {
        "deadlines": everyone.deadlines,
        "deadlines_missed": everyone.deadlines_missed,
        "preemptions": everyone.preemptions,
        "fairness": among and among["fairness"],
        **by,
    }


def _grouped(owners: Owners, at: int, everyone: Owner) -> Figures | None:
    members = defaultdict(list)
    for key, owner in owners.items():
        members[key[at]].append(owner)
    if not any(members):
        return None
    groups = {name: _together(some) for name, some in members.items()}
    # By what they asked for, so that every run of a workload lists the same ones.
    names = sorted(groups, key=lambda name: (-groups[name].asked_cpu_s, name))
    others = [groups[name] for name in names[MOST_GROUPS:]]
    error_us = sum(abs(each.compared_us - each.recorded_us) for each in groups.values())
    return {
        "count": len(groups),
        "fairness": _jain([mean for each in groups.values() if (mean := each.mean_slowdown())]),
        "wait_error": ratio(error_us, everyone.recorded_us),
        "groups": {name: groups[name].figures(everyone.cpu_us) for name in names[:MOST_GROUPS]},
        "others": _together(others).figures(everyone.cpu_us) if others else None,
    }


def _together(owners: Collection[Owner]) -> Owner:
    total = Owner(*map(sum, zip(*map(astuple, owners), strict=True)))
    total.max_wait_us = max((each.max_wait_us for each in owners), default=0)
    return total


def _jain(values: list[float]) -> float | None:
    """Jain's index: 1 if all are equal, and 1/n if one of n has everything."""
    if len(values) < 2:
        return None
    return fsum(values) ** 2 / (len(values) * fsum(value * value for value in values))
