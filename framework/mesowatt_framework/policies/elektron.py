"""Elektron's placement policies, as they were meant to work."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import cycle
from statistics import median
from typing import ClassVar

from mesowatt_core.jobs import JobSpec
from mesowatt_core.units import MILLI
from mesowatt_framework.api.offer_policy import Offer, OfferPolicy, by_watts
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View


@register("first-fit")
@dataclass(kw_only=True, eq=False)
class FirstFit(OfferPolicy):
    """One task an offer: the first that fits, in workload order."""

    monotone = _fills_in_order = True
    sorted_watts: bool = False  # lightest first, not in workload order

    def prepare(self, view: View) -> None:
        self.order = view.queue.ordered(by_watts if self.sorted_watts else None)

    def consider(self, offer: Offer) -> None:
        offer.spread(self.order)


@register("bin-pack", "bin-packing")
class BinPack(OfferPolicy):
    """Fill each offer, lightest tasks first."""

    monotone = _fills_in_order = True

    def prepare(self, view: View) -> None:
        self.lightest = view.queue.ordered(by_watts)

    def consider(self, offer: Offer) -> None:
        offer.pack(self.lightest)


class _FromBothEnds(OfferPolicy):
    monotone = True

    def prepare(self, view: View) -> None:
        self.lightest = view.queue.ordered(by_watts)
        self.heaviest = view.queue.ordered(by_watts, reverse=True)


@register("max-min")
class MaxMin(_FromBothEnds):
    """Fill each offer with the heaviest and the lightest task that fit, by turns."""

    _fills_in_order = True

    def consider(self, offer: Offer) -> None:
        for order in cycle([self.heaviest, self.lightest]):
            if not offer.spread(order):
                return


@register("max-greedy-mins", "max-greedymins")
class MaxGreedyMins(_FromBothEnds):
    """Put the heaviest task that fits on each offer, then fill it, lightest first."""

    _fills_in_order = True

    def consider(self, offer: Offer) -> None:
        offer.spread(self.heaviest)
        offer.pack(self.lightest)


class _BySize(OfferPolicy):
    """Large kinds go to agents of class A or B, and small kinds to C or D."""

    monotone = True
    STRONG: ClassVar = ("A", "B")
    WEAK: ClassVar = ("C", "D")

    def prepare(self, view: View) -> None:
        self.least_large = least_of_upper_group([score(entry.job) for entry in view.queue.entries])
        self.large = view.queue.ordered(by_watts, where=lambda job: score(job) >= self.least_large)
        self.small = view.queue.ordered(by_watts, where=lambda job: score(job) < self.least_large)

    def why_unplaced(self, job: JobSpec, view: View) -> str:
        size, classes = ("large", self.STRONG) if score(job) >= self.least_large else ("small", self.WEAK)
        hosts = [host for host in view.pool if host.spec.power_class in classes]
        lack = "none of those has room for it" if hosts else "the cluster has none"
        if hosts and (job.group or job.parts):
            lack = "parts that start together are offered only their first fit, which is elsewhere"
        watts = float(score(job)) / MILLI
        return (
            f"it is a {size} kind ({watts:g} W), which goes to class {' or '.join(classes)} only, and {lack}"
        )


@register("top-heavy")
class TopHeavy(_BySize):
    """Spread large tasks over classes A and B; pack small ones onto C and D."""

    def consider(self, offer: Offer) -> None:
        if offer.host.spec.power_class in self.STRONG:
            offer.spread(self.large)
        elif offer.host.spec.power_class in self.WEAK:
            offer.pack(self.small)


@register("bottom-heavy")
class BottomHeavy(_BySize):
    """Pack large tasks onto classes A and B; spread small ones over C and D."""

    def consider(self, offer: Offer) -> None:
        if offer.host.spec.power_class in self.STRONG:
            offer.pack(self.large)
        elif offer.host.spec.power_class in self.WEAK:
            offer.spread(self.small)


def score(job: JobSpec) -> float:
    """How hungry a kind is, in milliwatts: a whole number or a half."""
    return median(job.class_to_watts.values()) if job.class_to_watts else by_watts(job)


def least_of_upper_group(scores: list[float]) -> float:
    """Where exact 2-means cuts the scores; the lowest cut on a tie. Without a cut, all are in the upper group."""
    doubled = sorted(round(2 * each) for each in scores)
    total, below, best, cut = sum(doubled), 0, Fraction(-1), 0
    for size in range(1, len(doubled)):
        below += doubled[size - 1]
        if doubled[size] > doubled[size - 1]:
            # The squared distances are least where this is greatest, since the sum of squares is fixed.
            between = Fraction(below**2, size) + Fraction((total - below) ** 2, len(doubled) - size)
            if between > best:
                best, cut = between, size
    return doubled[cut] / 2 if doubled else 0
