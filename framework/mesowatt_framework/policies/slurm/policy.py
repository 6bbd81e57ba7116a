"""The policy `slurm`, which is made of these parts:

settings, accounts, site   the site's files, and the association, QOS and partitions of each job
priority, fair_tree        a `Priority`, which orders the queue
gates, limits              the `Gate`s that keep jobs out of it
controller                 the timers and the main scheduler
backfill, preemption       what the controller calls on
runner                     starts and kills jobs, over `requests` and `nodes`
caveats                    what is not modelled
"""

from collections.abc import Sequence
from importlib import import_module

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError
from mesowatt_core.jobs import JobSpec
from mesowatt_core.slurm import AccountRows, QosRows, SlurmConf
from mesowatt_core.units import SECOND_US, micros
from mesowatt_framework.api.gate import Gate
from mesowatt_framework.api.policy import QueuePolicy
from mesowatt_framework.api.registry import register
from mesowatt_framework.api.view import View
from mesowatt_framework.policies.slurm.controller import Controller
from mesowatt_framework.policies.slurm.gates import Limits, RequeueDelay
from mesowatt_framework.policies.slurm.priority import Multifactor
from mesowatt_framework.policies.slurm.site import Site

_LONGEST_S = 10**9


@register("slurm")
class Slurm(QueuePolicy):
    """Slurm, as the cluster's slurm.conf and the output of sacctmgr configure it."""

    accounts: AccountRows | None = None
    qos: QosRows | None = None
    conf: SlurmConf | None = None
    handover: float | None = None  # seconds from a job's end until its nodes can be used again
    kill_handover: float | None = None  # likewise for a job that is stopped
    uptime: float = 0.0  # seconds for which Slurm's timers have run when the first job arrives
    preempt: bool = False  # other queues' option, which is refused

    whole_pool = _keeps_order = True
    _default_priority = "multifactor"
    _default_placement = "consecutive"

    def __post_init__(self) -> None:
        if self.preempt:
            raise InputError(
                "it pre-empts as slurm.conf says, so leave out preempt and set slurm.PreemptType"
            )
        for name in ("handover", "kill_handover", "uptime"):
            if not 0 <= (getattr(self, name) or 0) <= _LONGEST_S:
                raise InputError(f"{name}={getattr(self, name):g}: must be from 0 to {_LONGEST_S:,} seconds")
        self.site = self._slurm_site = Site(self.conf, self.accounts, self.qos)
        self.preempts = self.site.settings.preempt_by != "none"
        # Most of the hand-over is the wait for a scheduler's turn, which is shorter if both have one each second.
        usual = 0.8 if self.site.settings.timers.backfill_interval_us == SECOND_US else 1
        handover, kill = (usual, 3) if self.handover is None else (self.handover, 3 * self.handover)
        self.site.handover_us, self.site.uptime_us = micros(handover), micros(self.uptime)
        self.site.kill_handover_us = micros(kill if self.kill_handover is None else self.kill_handover)

    def gates(self) -> list[Gate]:
        """A subclass may leave one out, or put its own in its place."""
        return [RequeueDelay(self.site), Limits(self.site)]

    def rehearse(self, agents: Sequence[AgentSpec], view: View) -> None:
        import_module("numpy")  # before a live run's clock starts

    def _attach_to(self, view: View) -> None:
        priority = self._sorted_by
        if isinstance(priority, Multifactor) and not (priority.accounts or priority.qos):
            priority.site = self.site
        self.site.attach(view)
        gates = self.gates()
        for gate in gates:
            view.add_gate(gate)
        self._limits = [gate for gate in gates if isinstance(gate, Limits)]
        priority_of = priority.priority if isinstance(priority, Multifactor) else None
        super()._attach_to(view)
        self._controller = Controller(self.site, view, self.placement, priority_of)

    def schedule(self, view: View) -> None:
        for limits in self._limits:
            limits.refuse_arrivals(view)
        self._controller.step()

    def why_unplaced(self, job: JobSpec, view: View) -> str:
        return self._controller.why_unplaced(job)
