"""Pre-emption by QOS or by partition: whom a job may stop, whom it picks, and when they go."""

from collections.abc import Hashable
from math import inf
from typing import NamedTuple

from mesowatt_core.jobs import equal_parts
from mesowatt_core.resources import Resources
from mesowatt_framework.policies.slurm.accounts import Qos
from mesowatt_framework.policies.slurm.requests import Request
from mesowatt_framework.policies.slurm.runner import Runner
from mesowatt_framework.policies.slurm.settings import Partition
from mesowatt_framework.policies.slurm.site import is_cut_short, submitted_us
from mesowatt_framework.state.host import Host, RunningJob
from mesowatt_framework.state.joint import arrange
from mesowatt_framework.state.queue import Entry

Rules = Qos | Partition
"""Whichever of a job's decides."""


class _Running(NamedTuple):
    order: tuple[float, ...]  # the lowest is picked first
    job: RunningJob
    mask: int
    rules: Rules
    exempt_until_us: float


class Preemption:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        runner.on_start = self._add
        self._settings = runner.site.settings
        self._by_qos = self._settings.preempt_by == "qos"
        self._running: dict[Rules, dict[RunningJob, _Running]] = {}
        self._masks: dict[Rules, int] = {}  # of the nodes where those run
        self._reach: dict[Hashable, tuple[int, int]] = {}
        self._doomed: dict[RunningJob, tuple[float, Entry]] = {}  # when it is to be stopped, and for whom
        self._vacant_us = 0  # when the last victim's nodes are handed over
        self.next_us = inf  # when a grace time or an exemption is over

    def _add(self, job: RunningJob, mask: int) -> None:
        spec, settings, partition = job.entry.job, self._settings, self._runner.partition_of(job)
        qos = self._runner.site.terms(spec).qos
        rules, level = (qos, qos.priority) if self._by_qos else (partition, partition.tier)
        first = -job.launched_us if settings.youngest_first else mask.bit_count()
        order = (level, first, submitted_us(spec), job.entry.index)
        self._running.setdefault(rules, {})[job] = _Running(
            order, job, mask, rules, job.launched_us + qos.exempt_us
        )
        if rules in self._masks:
            self._masks[rules] |= mask
        self._reach.clear()

    def remove(self, job: RunningJob) -> None:
        if self._doomed.pop(job, None):
            self._vacant_us = max(self._vacant_us, self._runner.site.handed_over_us(job))
        self._reach.clear()
        for rules, running in self._running.items():
            if running.pop(job, None):
                self._masks.pop(rules, None)

    def may_stop(self, request: Request, victim: Rules) -> bool:
        if victim.preempt_mode not in ("cancel", "requeue"):
            return False
        if isinstance(victim, Qos):
            return victim is not request.terms.qos and victim.name in request.terms.qos.preempts
        return victim.tier < request.partition.tier

    def reach(self, request: Request) -> int:
        """The nodes where a job runs that it may stop."""
        return self._prey(request)[0]

    def clearable(self, request: Request) -> int:
        """Those of them where no other job runs."""
        return self._prey(request)[1]

    def _prey(self, request: Request) -> tuple[int, int]:
        key = request.terms.qos if self._by_qos else request.partition
        if key not in self._reach:
            prey = [rules for rules in self._running if self.may_stop(request, rules)]
            reach = self._nodes_of(prey)
            others = self._nodes_of([rules for rules in self._running if rules not in prey]) if reach else 0
            self._reach[key] = (reach, reach & ~others)
        return self._reach[key]

    def _nodes_of(self, several: list[Rules]) -> int:
        mask = 0
        for rules in several:
            if rules not in self._masks:
                self._masks[rules] = 0
                for running in self._running[rules].values():
                    self._masks[rules] |= running.mask
            mask |= self._masks[rules]
        return mask

    def make_room(self, request: Request, allowed: int) -> int:
        """Stop what must go for the job to fit on those nodes. Returns its nodes, or 0 if it would not fit."""
        nodes, need, now_us = self._runner.nodes, request.need, self._runner.view.now_us
        allowed &= need.capable
        reach, usable = self.reach(request) & allowed, nodes.with_room(need) & allowed
        if not (reach and (reach | usable | nodes.completing & allowed).bit_count() >= need.least):
            return 0
        for host in nodes.hosts(nodes.completing & allowed):
            if request.parts or host.room(request.entry.job):
                usable |= 1 << host.index
        prey = [
            each
            for rules, running in self._running.items()
            if self.may_stop(request, rules)
            for each in running.values()
            if each.mask & allowed
        ]
        free: dict[Host, Resources] = {}
        gone: list[_Running] = []
        for each in sorted(prey, key=lambda each: (each.job not in self._doomed, each.order)):
            if each.job not in self._doomed and self._fits(request, usable, free):
                break
            if each.exempt_until_us > now_us:
                self.next_us = min(self.next_us, each.exempt_until_us)
                continue
            gone.append(each)
            usable |= allowed & self._free_up(each, free, request)
        if not (chosen := self._fits(request, usable, free)):
            return 0
        victims = [
            each
            for each in reversed(gone)
            if each.mask & chosen
            and each.job not in self._doomed
            and not self._spared(each, request, chosen, free)
        ]
        # A job that has just stopped some stops no more for a while. The end of a grace time is then a time limit.
        stops_some = not all(each.rules.grace_us for each in victims)
        for each in victims:
            stop_us = now_us + each.rules.grace_us
            if stops_some and each.rules.grace_us:
                stop_us = self._runner.next_limit_check_us(stop_us)
            self._doomed[each.job] = (stop_us, request.entry)
        self.stop_due()
        return chosen

    def _free_up(self, victim: _Running, free: dict[Host, Resources], request: Request) -> int:
        """Returns those of its nodes that then have room."""
        mask = 0
        for task, hosts in victim.job.runs:
            for host in hosts:
                free[host] = free.get(host, host.free) + task.resources
                if request.parts or host.room(request.entry.job, free[host]):
                    mask |= 1 << host.index
        return mask

    def _spared(self, victim: _Running, request: Request, chosen: int, free: dict[Host, Resources]) -> bool:
        """On a shared node, a later victim may leave enough by itself."""
        less = {host: free[host] - task.resources for task, hosts in victim.job.runs for host in hosts}
        if not all(amounts.cpus for host, amounts in less.items() if chosen >> host.index & 1):
            return False
        if spared := bool(self._fits(request, chosen, free | less)):
            free |= less
        return spared

    def _fits(self, request: Request, usable: int, free: dict[Host, Resources]) -> int:
        nodes = self._runner.nodes
        if usable.bit_count() < request.need.least:
            return 0
        hosts = nodes.in_order(usable, request.need.nodes)
        parts = request.parts or equal_parts(request.entry.job)
        plan = arrange(parts, lambda _: hosts, lambda host: free.get(host, host.free))
        return nodes.mask_of(list({share.host: None for share in plan or ()}))

    @property
    def is_under_way(self) -> bool:
        return bool(self._doomed) or self._vacant_us > self._runner.view.now_us

    def stop_due(self) -> None:
        """Also again, if the request went with a stream."""
        view, terms = self._runner.view, self._runner.site.terms
        if self.next_us <= view.now_us:
            self.next_us = inf
        for job, (stop_us, entry) in self._doomed.items():
            if stop_us > view.now_us:
                self.next_us = min(self.next_us, stop_us)
                continue
            if job.preempting:
                continue
            rules = terms(job.entry.job).qos if self._by_qos else self._runner.partition_of(job)
            wish = job.entry.job.labels.get("requeue", "yes" if self._settings.requeues else "no")
            if rules.preempt_mode == "requeue" and wish != "no" and not is_cut_short(job.entry.job):
                view.preempt(job, entry if entry.pending else None)
            else:
                self._runner.cancel(job, f"it was pre-empted for {entry.job.name}, and cancelled")
