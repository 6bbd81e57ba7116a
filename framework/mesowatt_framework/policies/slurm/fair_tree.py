"""Decayed usage, and the ranks that Fair Tree gives it."""

from collections.abc import Hashable
from math import inf

import numpy as np

from mesowatt_core.units import MILLI, SECOND_US
from mesowatt_framework.policies.slurm.accounts import Accounts, Association

_LN_2 = 0.693  # as Slurm rounds it
_TINY = 1e-300  # makes 0 / 0 no usage


class FairTree:
    """It must be told of starts and ends in order of time. Factors change only at ticks."""

    def __init__(self, accounts: Accounts, origin_us: int, period_us: int, half_life_us: float) -> None:
        self.users = {user: number for number, user in enumerate(accounts.users.values())}
        self.tick_us = origin_us  # the last one
        self._period_us = period_us
        self._decay = max(1 - _LN_2 / (half_life_us / SECOND_US), 0)  # in a second
        self._at_tick = np.zeros(len(self.users))
        self._since = np.zeros(len(self.users))  # charged by jobs that ended after the tick
        self._rates = np.zeros(len(self.users), np.int64)  # in thousandths, so that they cancel exactly
        self._running: dict[Hashable, tuple[int, int]] = {}  # the user and the rate
        self._started_us: dict[
            Hashable, int
        ] = {}  # of those that started after the tick, and are not in `_rates`
        self._factors: list[float] | None = None
        self._lay_out(accounts.root)

    def _lay_out(self, root: Association) -> None:
        """Each user's path from below the root. An account that uses its parent's share is passed over."""
        paths = [
            [each for each in user.lineage() if each is user or (each.shares is not None and each.parent)][
                ::-1
            ]
            for user in self.users
        ]
        numbers = {root: 0}
        parents, shares = [0], [1.0]
        for path in paths:
            for parent, each in zip([root, *path], path, strict=False):
                if each not in numbers:
                    numbers[each] = len(numbers)
                    parents.append(numbers[parent])
                    shares.append(each.shares or 0)
        self._parents = np.array(parents)
        siblings = np.bincount(parents[1:], shares[1:], len(parents))[self._parents]
        self._shares = np.divide(shares, siblings, out=np.zeros(len(shares)), where=siblings > 0)
        self._first = [number for each, number in numbers.items() if each.shares is None and each.parent]
        self._last = np.flatnonzero(self._shares == 0)
        self._shares[self._last] = 1
        self._paths = np.zeros((max(map(len, paths)), len(paths)), np.intp)  # the root's number pads them
        for user, path in enumerate(paths):
            self._paths[: len(path), user] = [numbers[each] for each in path]
        self._users = np.tile(np.arange(len(paths)), len(self._paths))  # of each of those cells

    def start(self, job: Hashable, user: Association, rate: float, time_us: int) -> None:
        self.advance(time_us)
        self._running[job] = (self.users[user], round(rate * MILLI))
        self._started_us[job] = max(time_us, self.tick_us)

    def end(self, job: Hashable, time_us: int) -> None:
        self.advance(time_us)
        user, rate = self._running.pop(job)
        if job not in self._started_us:
            self._rates[user] -= rate
        self._since[user] += rate * self._charge(time_us - self._started_us.pop(job, self.tick_us))

    def advance(self, time_us: int) -> None:
        ticks = (time_us - self.tick_us) // self._period_us
        if ticks <= 0:
            return
        kept = self._decay ** (self._period_us / SECOND_US)
        charge = self._charge(self._period_us)
        usage = (self._at_tick + self._since) * kept + self._rates * charge
        for job, started_us in self._started_us.items():
            user, rate = self._running[job]
            usage[user] += rate * self._charge(self.tick_us + self._period_us - started_us)
            self._rates[user] += rate
        if more := ticks - 1:
            series = more if kept == 1 else (1 - kept**more) / (1 - kept)
            usage = usage * kept**more + self._rates * (charge * series)
        self._at_tick, self._started_us, self._factors = usage, {}, None
        self._since.fill(0)
        self.tick_us += ticks * self._period_us

    def _charge(self, span_us: int) -> float:
        seconds = max(span_us, 0) / SECOND_US
        return float(seconds * self._decay**seconds / MILLI)

    def usage(self, user: Association) -> float:
        """As sshare's RawUsage."""
        return float(self._at_tick[self.users[user]] + self._since[self.users[user]])

    def factor(self, user: Association) -> float:
        """As sshare's FairShare."""
        if self._factors is None:
            self._factors = self._rank()
        return self._factors[self.users[user]]

    def _rank(self) -> list[float]:
        """Walking the tree with siblings sorted, and tied accounts merged, is sorting the paths by their levels."""
        paths, count = self._paths, len(self.users)
        usage = np.bincount(paths.ravel(), self._at_tick[self._users], len(self._shares))
        usage[0] = self._at_tick.sum()
        # The inverse of sshare's LevelFS, so that the lowest goes first.
        levels = usage / (usage[self._parents] + _TINY) / self._shares
        levels[self._last] = inf
        levels[self._first] = 0
        levels[0] = -1  # a user goes before the users of an account that it ties with
        keys = levels[paths]
        order = np.lexsort(keys[::-1])
        keys = keys.take(order, 1)
        # A user ties with the one before if their levels agree as far down as that one's go.
        places = np.arange(count)
        places[1:] *= ((keys[:, 1:] != keys[:, :-1]) & (keys[:, :-1] >= 0)).any(0)
        factors = np.empty(count)
        factors[order] = (count - np.maximum.accumulate(places)) / count
        return factors.tolist()
