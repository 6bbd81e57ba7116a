"""Stretches of a log. Those that are held out share no job with the others."""

import numpy as np
from msgspec.structs import replace

from mesowatt.formats.dependencies import without_absent_parents
from mesowatt_core.errors import InputError
from mesowatt_core.jobs import Workload


class Episodes:
    def __init__(self, log: Workload, kept: set[str], size: int | None, holdout: float) -> None:
        """`kept` names the entries that the options `jobs` and `window` leave."""
        self._log = replace(log, dropped=(), skipped=(), sources=())
        self._by_arrival = sorted(range(len(log.jobs)), key=lambda index: log.jobs[index].submit_us)
        places = [place for place, index in enumerate(self._by_arrival) if log.jobs[index].name in kept]
        first, end, count = places[0], places[-1] + 1, len(places)
        self._size = size = min(size or count, count)
        unseen = min(max(size, round(count * holdout)), count - size) if holdout and count >= 2 * size else 0
        self._spans = {False: (first, end - unseen), True: (end - unseen, end)}

    def check(self, held_out: bool) -> None:
        first, end = self._spans[held_out]
        if first == end:
            raise InputError(
                "no jobs are held out: that needs a holdout above 0, and a log of two episodes or more"
            )

    def draw(self, random: np.random.Generator, held_out: bool) -> tuple[Workload, str]:
        """The jobs, and the value of the option `jobs` that keeps the same ones. They keep their times."""
        self.check(held_out)
        first, end = self._spans[held_out]
        start = int(random.integers(first, end - self._size + 1))
        jobs = [self._log.jobs[index] for index in sorted(self._by_arrival[start : start + self._size])]
        return replace(
            self._log, jobs=tuple(without_absent_parents(jobs)[0])
        ), f"{start + 1}:{start + self._size}"
