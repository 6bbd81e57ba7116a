"""What is free on nodes that jobs share, now and as those jobs reach their limits."""

from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from mesowatt_core.resources import Resources
from mesowatt_framework.policies.slurm.needs import Amounts
from mesowatt_framework.state.host import Host

Step = tuple[float, int, int, int]
"""A time, and the amounts that are free from then on."""


class SharedNodes:
    def __init__(self, count: int, steps_of: Callable[[Host], list[Step]]) -> None:
        self.changed: dict[Host, None] = {}  # those whose jobs have changed; the caller adds them
        self._steps_of = steps_of
        self._free = np.zeros((3, count))
        self._steps = np.full((4, 1, count), inf)  # times, then each amount; by step and node
        self._fitting: dict[Amounts, int] = {}
        self._ready: dict[Amounts, Any] = {}

    def set_free(self, index: int, free: Resources) -> bool:
        """Returns whether it has more than before."""
        known = self._free
        grew = bool(free.cpus > known[0, index])
        known[0, index], known[1, index], known[2, index] = free.cpus, free.mem, sum(free.gpus)
        self._fitting.clear()
        return grew

    def fitting(self, need: Amounts) -> int:
        """It is right only for the nodes that have part of their CPUs free."""
        if (mask := self._fitting.get(need)) is None:
            cpus, mem, gpus = need
            fits = (self._free[0] >= cpus) & (self._free[1] >= mem)
            mask = self._fitting[need] = _mask(fits & (self._free[2] >= gpus) if gpus else fits)
        return mask

    def fitting_by(self, need: Amounts) -> Callable[[float], int]:
        """The shared nodes with that much free by a time."""
        if self.changed:
            self._catch_up()
        if (ready := self._ready.get(need)) is None:
            times, cpus, mem, gpus = self._steps
            fits = (cpus >= need[0]) & (mem >= need[1])
            if need[2]:
                fits &= gpus >= need[2]
            ready = self._ready[need] = np.where(fits, times, inf).min(0)
        return lambda time_us: _mask(ready <= time_us)

    def _catch_up(self) -> None:
        for host in self.changed:
            steps = self._steps_of(host)
            if (more := len(steps) - self._steps.shape[1]) > 0:
                self._steps = np.pad(self._steps, ((0, 0), (0, more), (0, 0)), constant_values=inf)
            self._steps[0, :, host.index] = inf
            if steps:
                self._steps[:, : len(steps), host.index].T[:] = steps
        self.changed.clear()
        self._ready.clear()


def _mask(flags: Any) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
