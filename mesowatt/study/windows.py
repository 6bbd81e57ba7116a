"""Cuts a log into windows of equal length, each of which also runs the jobs of a warm-up before it."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from mesowatt.study.scenarios import Scenario
from mesowatt_core.errors import InputError
from mesowatt_core.jobs import Workload
from mesowatt_core.units import SECOND_US, micros


class Window(NamedTuple):
    number: int = 0  # from 1, if the log is cut
    options: dict[str, Any] = {}  # those that select its jobs
    counted_from: float | None = None
    arrivals: tuple[int, int] = (0, 0)  # the first and last job that count, by order of arrival in the file


def cut(scenario: Scenario, as_read: Sequence[Workload], selected: Sequence[Workload]) -> list[Window]:
    """Of the jobs that the options select. Lengths are in the log's own seconds, before `arrival_scale`."""
    options, count, warmup_us = scenario.options, scenario.windows, micros(scenario.warmup)
    names = [{job.name for job in each.jobs} for each in selected]
    arrivals = sorted(
        (
            (job.submit_us, job.name in kept)
            for each, kept in zip(as_read, names, strict=True)
            for job in each.jobs
        ),
        key=lambda arrival: arrival[0],
    )
    places = [at for at, (_, kept) in enumerate(arrivals) if kept] or list(range(len(arrivals)))
    if not count and not warmup_us:
        return [Window(arrivals=(places[0], places[-1]))]
    if options.fill is not None or (count and options.until is not None):
        raise InputError("windows and a warm-up cannot go with fill, nor windows with until")
    if warmup_us and not options.arrival_scale:
        raise InputError("with arrival_scale = 0 all jobs arrive at once, so there can be no warm-up")
    times = [arrivals[at][0] for at in places]
    start, end = times[0] + warmup_us, times[-1] + 1
    if start >= end:
        span = f"{(times[-1] - times[0]) / SECOND_US:,.15g} s"
        raise InputError(
            f"warmup: {scenario.warmup:,.15g} s leaves no job, since they all arrive within {span}"
        )
    if count and count > 1 and len(as_read) > 1:
        raise InputError("windows take one workload, not several frameworks")
    edges = [start + (end - start) * at // (count or 1) for at in range((count or 1) + 1)]
    windows = []
    for number, (low, high) in enumerate(pairwise(edges), 1):
        warm, first, after = (bisect_left(times, edge) for edge in (low - warmup_us, low, high))
        if first == after:
            continue  # no job arrives in it
        counted_from = round(low * options.arrival_scale) / SECOND_US if warmup_us else None
        window = Window(0, {}, counted_from, (places[first], places[after - 1]))
        if count and count > 1:
            jobs = f"{places[warm] + 1}:{places[after - 1] + 1}"
            window = window._replace(number=number, options={"window": None, "jobs": jobs})
        windows.append(window)
    if count and len(windows) < min(count, 2):
        raise InputError(f"windows: the jobs all arrive in one of the {count:,}, so there is nothing to cut")
    return windows
