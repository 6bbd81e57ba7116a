"""Jobs, the queue and the allocation, by the rules of analysis/sql/jobs.sql and hosts.sql."""

from functools import cached_property
from typing import Any

import numpy as np

from mesowatt.analysis.columns import Column, Steps, or_else, running_sums, whole
from mesowatt.explorer.hosts import Hosts
from mesowatt.explorer.work import KILLED, PREEMPTED, RUNNING, UNPLACED, WAITING, Work

RESOURCES = ("cpus", "mem", "gpus")


class Schedule:
    """As of `now`. Columns about attempts have a row for each task, of which each attempt's first counts."""

    def __init__(self, hosts: Hosts, work: Work, now: float) -> None:
        self._hosts, self._work, self.now = hosts, work, now

    @cached_property
    def task_states(self) -> Column:
        tasks, given_up = self._work.tasks, self._work.given_up
        evicted = np.isin(tasks["attempt"], given_up["attempt"][given_up["state"] == PREEMPTED])
        return np.where(evicted & (tasks["state"] == KILLED), PREEMPTED, tasks["state"]).astype(np.int8)

    @cached_property
    def stop(self) -> Column:
        """When each task ended, or else now."""
        return or_else(self._work.tasks["end"], self.now)

    @cached_property
    def _attempts(self) -> dict[str, Column]:
        """One further row, all NaN, is the attempt -1 of a job that has none."""
        tasks, given_up = self._work.tasks, self._work.given_up
        at = np.full(len(tasks) + 1, np.nan)
        at[given_up["attempt"]] = given_up["t"]
        start, end = np.append(tasks["start"], np.nan), np.append(tasks["end"], np.nan)
        later = np.flatnonzero(tasks["attempt"] != np.arange(len(tasks)))
        first = tasks["attempt"][later]
        unended = np.zeros(len(at), bool)
        unended[tasks["attempt"][np.isnan(tasks["end"])]] = True
        np.fmin.at(start, first, start[later])
        np.fmax.at(end, first, end[later])
        stop = np.where(unended, at, np.minimum(end, at))  # of those that were given up
        return {"start": start, "end": end, "given_up": at, "stop": stop}

    @cached_property
    def jobs(self) -> dict[str, Column]:
        work, attempts = self._work, self._attempts
        tasks, ends, entry = work.tasks, work.ends, work.jobs["entry"]
        attempt = np.full(len(entry), -1, np.int32)
        np.maximum.at(attempt, tasks["job"], tasks["attempt"])
        attempt[ends["job"]] = ends["attempt"]
        start = attempts["start"][attempt]

        state = np.full(len(entry), WAITING, np.int8)
        up_to = np.zeros(len(work.entries), np.int64)
        np.maximum.at(up_to, work.unplaced["entry"], work.unplaced["up_to"])
        state[np.maximum(work.jobs["number"], 1) <= up_to[entry]] = UNPLACED
        state[work.unplaced_jobs] = UNPLACED
        complete = bool(self._hosts.ended and self._hosts.ended.reason == "complete")
        state[(~np.isnan(start) | (complete & (attempt >= 0))) & np.isnan(attempts["given_up"][attempt])] = (
            RUNNING
        )
        state[ends["job"]] = ends["state"]
        ran = (state != WAITING) & (state != UNPLACED)
        start[~ran] = np.nan
        end = np.where(ran & (state != RUNNING), attempts["end"][attempt], np.nan)

        lost = work.given_up["attempt"]
        job = tasks["job"][lost]
        seconds = np.fmax(0, attempts["stop"][lost] - attempts["start"][lost])
        earlier = np.bincount(job, seconds * ~(ran[job] & (attempt[job] == lost)), len(entry))
        wait = np.where(state == WAITING, self.now, start) - work.entries["ready"][entry] - earlier
        if unknown := [at for name, at in work.texts["framework"].items() if name in self._hosts.of_mesos]:
            wait[np.isin(work.entries["framework"][entry], unknown)] = np.nan
        return {"state": state, "start": start, "end": end, "wait": wait.round(6)}

    @cached_property
    def queue(self) -> dict[str, Steps]:
        work, attempts = self._work, self._attempts
        entries, unplaced, ends = work.entries, work.unplaced, work.ends
        over = attempts["given_up"].copy()
        over[ends["attempt"]] = np.fmin(over[ends["attempt"]], ends["t"])
        until = attempts["stop"].copy()
        until[ends["attempt"]] = over[ends["attempt"]]
        firsts = np.flatnonzero(work.tasks["attempt"] == np.arange(len(work.tasks)))
        runs = firsts[attempts["start"][firsts] <= or_else(over[firsts], np.inf)]
        counted = ~np.isnan(entries["ready"])
        changes: list[
            tuple[Column, Any, int]
        ] = [  # times, and what each does to the jobs that wait and to those that run
            (np.fmax(entries["t"], entries["ready"]), entries["count"] * counted, 0),
            (unplaced["t"], -unplaced["count"] * counted[unplaced["entry"]], 0),
            (ends["t"], -1, 0),
            (attempts["start"][runs], -1, 1),
            (until[runs], 1, -1),
        ]
        columns = (
            np.concatenate([np.broadcast_to(change[at], change[0].shape) for change in changes])
            for at in range(3)
        )
        return dict(zip(("waiting", "running"), running_sums(*columns), strict=True))

    @cached_property
    def allocation(self) -> dict[str, Steps]:
        """The share that tasks hold of each resource that the cluster has."""
        tasks, agents = self._work.tasks, self._hosts.agents
        left = np.where(agents["stayed"], np.nan, agents["left"])
        names = [name for name in RESOURCES if agents[name].any()]
        changes = np.append(agents["joined"], left)
        totals = running_sums(changes, *(_in_and_out(agents[name]) for name in names))
        held = running_sums(
            np.concatenate([tasks["launched"], tasks["released"], changes]),
            *(np.append(_in_and_out(tasks[name]), np.zeros(len(changes), np.int64)) for name in names),
        )
        shares = {}
        for name, part, total in zip(names, held, totals, strict=True):
            capacity = total.at(part.t)
            shares[name] = Steps(part.t, part.values / np.where(capacity > 0, capacity, np.nan))
        return shares


def _in_and_out(amounts: Column) -> Column:
    thousandths = whole(amounts, 1000)
    return np.append(thousandths, -thousandths)
