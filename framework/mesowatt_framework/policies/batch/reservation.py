"""What is kept for a head, the first job that does not fit, and what later jobs may therefore use.

The head's shadow is the earliest time at which it fits, if every running job ends as estimated. A later job
may start if the head still fits at the shadow. A reservation is good until something ends or is offered.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mesowatt_core.jobs import JobSpec
from mesowatt_core.resources import NOTHING, Resources
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.batch.timeline import ends_us
from mesowatt_framework.state.host import Host, Slot, is_joint

Holding = tuple[Host, Resources, int]
"""What a task would hold on an agent, and until when."""
Change = tuple[Host, Resources, Resources]
"""From one amount on an agent to another."""


class Leeway(NamedTuple):
    """What the head leaves for later jobs, in a form that `WideIndex` can apply to many at once."""

    longest_us: int  # a job that lasts no longer may take anything
    losses: list[Change]  # for longer jobs: from what an agent has on offer to what the head does not need
    gains: list[Change]  # what they get back where the head can do without some of its units there
    spare_units: int  # on how many agents at most that can be


class Reservation(ABC):
    def __init__(self, view: View) -> None:
        self._view = view
        self.shadow_us = FOREVER_US  # for a head that never starts, which nothing can delay

    @abstractmethod
    def may_admit(self, job: JobSpec, fits: Callable[[JobSpec], bool]) -> bool:
        """False only if no job that needs at least as much can start. `fits` looks at the present offers."""

    @abstractmethod
    def claim(self, job: JobSpec, slots: Sequence[Slot], trial: bool = False) -> bool:
        """Whether the job may start there without delaying the head. If so it must, unless this is a trial."""

    def leeways(self) -> Iterable[Leeway]:
        """One for each head whose reservation can be put that way."""
        return ()

    def fill_around(self, job: JobSpec, hosts: Iterable[Host]) -> list[Slot] | None:
        """Give each agent in turn as many of the job's units as the head can spare. Check it with `claim`."""
        if is_joint(job):
            return None  # it has one plan
        slots, left = [], job.units
        spent: Counter[object] = Counter()
        for host in hosts:
            if host.room(job) and (slot := self.spare_slot(job, host, left, spent)):
                slots.append(slot)
                left -= slot.units
                if not left:
                    return slots
        return None

    def spare_slot(self, job: JobSpec, host: Host, most: int, spent: Counter[object]) -> Slot | None:
        """One step of `fill_around`. It may note in `spent` what the job's slots so far cost the head."""
        return slot_in(host.free, job, host, most)

    def _holdings(self, job: JobSpec, slots: Sequence[Slot]) -> list[Holding]:
        if (joint := self._view.pool.rules.joint) and is_joint(job):
            plan = joint.plan(job) or []
            hosts = [share.host for share in plan]
            return [
                (host, need, self._latest_ends_us(part, hosts)[at])
                for at, (part, host, _, need) in enumerate(plan)
            ]
        ends = self._latest_ends_us(job, [slot.host for slot in slots])
        return [
            (host, host.need(job, units, devices) if end_us > self.shadow_us else NOTHING, end_us)
            for (host, units, devices, _), end_us in zip(slots, ends, strict=True)
        ]

    def _latest_ends_us(self, job: JobSpec, hosts: list[Host]) -> list[int]:
        """When each task is expected to end, if every agent that may be asleep has to wake first."""
        waking_us = 0
        for host in hosts:
            if host.asleep or (host.spec.sleep_after_us is not None and not host.jobs):
                waking_us = max(waking_us, host.spec.wake_time_us)
        return ends_us(job, hosts, self._view.now_us + waking_us)


def slot_in(usable: Resources, job: JobSpec, host: Host, most: int) -> Slot | None:
    """As many units as fit in that part of the agent's offer, on GPUs of that part."""
    if not (units := min(host.room(job, usable), most)):
        return None
    held = host.need(job, units, free=usable).gpus
    devices = [device for device, amount in enumerate(held) for _ in range(amount // job.gpu_share)]
    return Slot(host, units, tuple(devices))
