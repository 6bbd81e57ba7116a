"""Ranks that the intervals support."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

from mesowatt.study.statistics import Samples, differ, mean_of


def ranks(samples: Sequence[Samples], apart: Mapping[tuple[int, int], bool]) -> list[int]:
    """Of samples in rising order of their means, from 1.

    A rank begins only where each one above differs from each one below, so it never claims an order that
    the interval of some pair leaves open. `apart` settles that for some pairs, by their places in rising order.
    """
    estimates = [mean_of(each) for each in samples]
    means = [each.value for each in estimates]
    widest = max((each.margin or 0 for each in estimates), default=0)
    found: list[int] = []
    tied_until = -1
    reach = dict(sorted(pair for pair in apart if not apart[pair]))
    for at, (value, margin) in enumerate(estimates):
        found.append(found[-1] if at <= tied_until else at + 1)
        tied_until = max(tied_until, reach.get(at, -1))
        # The margin of a difference is at most the sum of the two, so those further off need no test.
        within = range(bisect_right(means, value + (margin or 0) + widest) - 1, max(at, tied_until), -1)
        unsettled = (other for other in within if (at, other) not in apart)
        tied_until = next(
            (other for other in unsettled if not differ(samples[at], samples[other])), tied_until
        )
    return found
