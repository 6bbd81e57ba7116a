"""One run, kept up to date with its trace."""

import time
from contextlib import suppress
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mesowatt.analysis.tail import Replaced, Tail
from mesowatt.analysis.trace import Trace
from mesowatt.explorer.hosts import Hosts
from mesowatt.explorer.offers import Offers
from mesowatt.explorer.power import Power
from mesowatt.explorer.schedule import Schedule
from mesowatt.explorer.work import STATES_OF_JOBS, Work
from mesowatt.explorer.zone import zone_of
from mesowatt.launch.locate import last_address
from mesowatt.run_files import LIVE, WHY_NO_TRACE, kept_no_trace, trace_in
from mesowatt_core.errors import InputError

_QUIET_S = 10  # without a master or a new line for this long, a run that has no end has stopped


def _for_browsers(zone: tzinfo) -> dict[str, Any]:
    """`offset` is in seconds, where it never changes."""
    offset = zone.utcoffset(None)
    return {"name": str(zone), "offset": None if offset is None else offset.total_seconds()}


class Watched:
    """`path` is a run folder, which need not have a trace yet, or a trace file.

    Power is read to the end before the jobs are begun, so that a large run soon has a picture of all of it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.zone: tzinfo | None = None
        self.version = 0  # it changes whenever an answer might
        self._tails: list[Tail] = []
        self._failed_on: tuple[int, int] | None = None
        self._begin()

    def _begin(self) -> None:
        self.close()
        self.hosts = Hosts()
        self.work, self.offers = Work(self.hosts), Offers(self.hosts)
        self.now = 0.0
        self.status = "waiting"  # then running, and ended, stopped or unreadable
        self.problem = ""
        self.loading = ""  # what is being read for the first time: power, or tasks
        self.caught_up = False
        self._changed("power", "schedule")

    def close(self) -> None:
        for tail in self._tails:
            tail.close()
        self._tails = []

    @property
    def trace(self) -> Path:
        return self.path if self.path.is_file() else trace_in(self.path)

    @cached_property
    def power(self) -> Power:
        return Power(self.hosts, self.now)

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.hosts, self.work, self._tails[1].t if self.loading else self.now)

    def advance(self) -> bool:
        """Read a little further. False if there is nothing more for now."""
        try:
            more = self._advance()
        except (Replaced, FileNotFoundError):  # as by --force
            self._begin()
            return False
        except (InputError, OSError) as error:
            self._fail(str(error))
        except (LookupError, ValueError, OverflowError) as error:
            self._fail(f"{self.trace}: its lines contradict each other ({error}); try `mesowatt check`")
        else:
            self.caught_up |= not more
            return more
        return False

    def _fail(self, problem: str) -> None:
        self._begin()
        self.status, self.problem, self.caught_up = "unreadable", problem, True
        self._failed_on = self._stamp()

    def _stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            return (found := self.trace.stat()).st_ino, found.st_mtime_ns if found.st_size < 2**16 else 0
        return None

    def _advance(self) -> bool:
        if not self._tails and not self._open():
            return False
        first, second, third = self._tails
        if (lines := first.read()) is not None:
            self.hosts.feed(lines)
            self.now = max(self.now, first.t)
            self._changed("power", "schedule")
        if self.loading == "power":
            if first.behind:
                return True
            self.loading = "tasks"
        if (lines := second.read(first.offset)) is not None:
            self.work.feed(lines)
            self._changed("schedule")
        if second.offset < first.offset:
            return True
        if self.loading:
            self.loading = ""
            self._changed("schedule")
        self._follow_clock()
        if (lines := third.read(first.offset)) is not None:
            self.offers.feed(lines)
            if third.offset == first.offset:
                self._changed()
        return first.behind or third.offset < first.offset

    def _open(self) -> bool:
        if self.problem and self._failed_on == self._stamp():
            return False
        if kept_no_trace(self.path):
            raise InputError(f"{self.path}: {WHY_NO_TRACE}")
        if not (self.trace.is_file() and self.trace.stat().st_size):
            return False
        try:
            Trace(self.trace)
        except InputError:
            if time.time() - self.trace.stat().st_mtime < 2:  # its first line may be on its way
                return False
            raise
        self._begin()
        self.zone = zone_of(self.trace)
        self._tails = [Tail(self.trace, fold.INITIALS) for fold in (Hosts, Work, Offers)]
        self.status, self.loading = "running", "power"
        return True

    def _follow_clock(self) -> None:
        """A live run goes on between its lines."""
        started, now = self.hosts.started, self._tails[0].t
        if self.hosts.ended:
            status = "ended"
        elif started and started.wall_start and started.speed and self._has_master():
            status, now = "running", max(now, (time.time() - started.wall_start) * started.speed)
        else:
            status = "running" if time.time() - self.trace.stat().st_mtime < _QUIET_S else "stopped"
        if (status, now) != (self.status, self.now):
            self.status, self.now = status, now
            self._changed("power", "schedule")

    def _has_master(self) -> bool:
        if (self.trace.parent / LIVE).is_dir():
            try:
                last_address(self.trace.parent)
            except InputError:
                return True
            except (OSError, ValueError):
                pass
        return False

    def _changed(self, *stale: str) -> None:
        self.version += 1
        for name in (*stale, "figures") if stale else ():
            self.__dict__.pop(name, None)

    def progress(self) -> dict[str, Any]:
        return {"version": self.version, "status": self.status, "loading": self.loading}

    def facts(self) -> dict[str, Any]:
        """What the page needs before it can ask for a stretch of time."""
        hosts, submits = self.hosts, self.work.entries["submit"]
        started, frameworks = hosts.started, hosts.frameworks.values()
        live = bool(started and started.mode == "live")
        epoch = next((each.epoch for each in frameworks if each.epoch is not None), None)
        setup = [each.policy for each in frameworks] + [each.capper for each in frameworks]
        return self.progress() | {
            "problem": self.problem,
            "live": live,
            "speed": started and started.speed,
            "reason": hosts.ended and hosts.ended.reason,
            "setup": ", ".join(dict.fromkeys(filter(None, setup))),
            "epoch": started.wall_start if epoch is None and started and started.speed == 1 else epoch,
            "zone": self.zone and _for_browsers(self.zone),
            "start": min(float(submits.min()), self.now) if len(submits) and not live else 0.0,
            "end": self.now,
            "tasks_until": self.schedule.now,
            "hosts": len(hosts.lines),
            "tasks": len(self.work.tasks),
            "frameworks": len(frameworks),
            "racks": [scope for scope in hosts.budgets if scope],
            "restarts": hosts.restarts,
            "groupings": self._groupings(),
            "notes": self._notes(),
            "figures": None if self.loading else self.figures,
        }

    def _groupings(self) -> list[str]:
        """The fields that tell jobs apart. Where each job is its own kind, that says nothing."""
        work = self.work
        named = [name for name, texts in work.texts.items() if len(texts) > 1]
        return [name for name in named if name != "kind" or len(work.texts[name]) < len(work.jobs)]

    def _notes(self) -> list[str]:
        notes = list(self.hosts.warnings[-20:])
        if (ended := self.hosts.ended) and ended.reason in ("error", "interrupted"):
            notes.append(f"The run was cut short: {ended.message or ended.reason}")
        if self.status == "stopped":
            notes.append("The trace has no end, and nothing is writing to it. This is the run so far.")
        if self.work.unlisted:
            notes.append(f"{self.work.unlisted:,} further jobs count in the queue, but are too many to list.")
        return notes

    @cached_property
    def figures(self) -> dict[str, Any]:
        """As in summary.json: over the time from the first submission to the last end."""
        schedule, entries, draw = self.schedule, self.work.entries, self.power.series().get("draw")
        states = np.bincount(schedule.jobs["state"], minlength=len(STATES_OF_JOBS)).tolist()
        waits = schedule.jobs["wait"][~np.isnan(schedule.jobs["wait"])]
        found: dict[str, Any] = dict(zip(STATES_OF_JOBS, states, strict=True))
        found["waiting"] += self.work.unlisted
        found["jobs"] = int(entries["count"].sum())
        found["mean_wait_s"] = float(waits.mean()) if len(waits) and not self.work.unlisted else None
        if len(schedule.stop):
            start, end = float(entries["submit"].min()), float(schedule.stop.max())
            found["makespan_s"] = end - start
            if draw and end > start:
                found["energy_j"] = draw.integral(start, end)
                found["peak_watts"] = float(draw.extremes(np.array([start, end]))[1][0])
        return found
