"""What an agent sees. It knows estimates and the past: no job's true run time, and nothing of later arrivals."""

from collections.abc import Sequence
from math import log1p

import numpy as np
from numpy.typing import NDArray

from mesowatt_core.jobs import equal_parts
from mesowatt_core.units import SECOND_US
from mesowatt_framework.api.view import View
from mesowatt_framework.state.queue import Entry, estimate_us

Observation = NDArray[np.float32]
Mask = NDArray[np.bool_]

JOB_COLUMNS = ("present", "fits", "wait", "estimate", "cpus", "mem", "gpus", "watts")
CLUSTER_COLUMNS = (
    "present",
    "may_wait",
    "next_end",
    "waiting",
    "free_cpus",
    "draw",
    "carbon",
    "carbon_ahead",
)

_LOG_SECONDS = log1p(30 * 86_400)  # times are logarithms, which reach 1 at this
_LOG_JOBS = log1p(10_000)
_AHEAD_US = 6 * 3600 * SECOND_US
_DIRTIEST = 1000  # grams for a kWh


class Observer:
    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._version = -1
        self._sizes: dict[Entry, tuple[float, ...]] = {}

    def observe(self, view: View, entries: Sequence[Entry], allowed: Sequence[bool]) -> Observation:
        """A row for each slot and one for the cluster, with every value from 0 to 1."""
        if view.pool.version != self._version:
            self._measure(view)
        now_us, sizes, values = view.now_us, self._sizes, list[float]()
        for entry, fits in zip(entries, allowed, strict=False):
            values += (1, fits, _scaled(now_us - entry.job.submit_us))
            values += sizes.get(entry) or self._size_of(entry)
        ends = [job.launched_us + estimate_us(job.entry.job) for job in view.running.values()]
        carbon = view.tariffs.get("carbon")
        observation = np.zeros((self._slots + 1) * len(JOB_COLUMNS), np.float32)
        observation[: len(values)] = values
        observation[-len(CLUSTER_COLUMNS) :] = (
            1,
            allowed[-1],
            _scaled(max(0, min(ends, default=0) - now_us)),
            min(1, log1p(view.queue.size) / _LOG_JOBS),
            min(1, view.pool.free_cpus / self._cpus),
            min(1, (view.draw or 0) / self._peak),
            _share(carbon.at(now_us) / _DIRTIEST) if carbon else 0,
            _share(carbon.mean(now_us, now_us + _AHEAD_US) / _DIRTIEST) if carbon else 0,
        )
        return observation.reshape(self._slots + 1, -1)

    def _measure(self, view: View) -> None:
        specs = [host.spec for host in view.pool]
        self._version, self._sizes = view.pool.version, {}
        self._cpus = sum(host.total.cpus for host in view.pool) or 1
        self._mem = sum(host.total.mem for host in view.pool) or 1
        self._gpus = sum(sum(host.total.gpus) for host in view.pool) or 1
        self._peak = sum(spec.peak_watts or 0 for spec in specs) or 1

    def _size_of(self, entry: Entry) -> tuple[float, ...]:
        job = entry.job
        parts = equal_parts(job)
        shares = (
            sum(part.cpus * part.units for part in parts) / self._cpus,
            sum(part.mem * part.units for part in parts) / self._mem,
            sum(part.gpus * part.units for part in parts) * job.gpu_share / self._gpus,
            (job.watts or 0) * job.units / self._peak,
        )
        size = self._sizes[entry] = (_scaled(estimate_us(job)), *map(_share, shares))
        return size


def _scaled(span_us: float) -> float:
    share = log1p(span_us / SECOND_US) / _LOG_SECONDS
    return share if share < 1 else 1


def _share(value: float) -> float:
    return 0 if value < 0 else value if value < 1 else 1
