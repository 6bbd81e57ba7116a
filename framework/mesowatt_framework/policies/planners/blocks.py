"""A block is some cores and the tasks that share them. How few cores let those tasks end by a target?"""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from mesowatt_framework.policies.planners.problem import Listing, Moldable

Members = tuple[int, ...]  # task numbers, sorted

_FEW = 4  # in a block of no more tasks, each is tried as the one that spans all cores


class Block(NamedTuple):
    cores: int
    length: int
    listing: Listing  # in the order that they take cores


def widest_first(listing: Listing) -> Listing:
    return sorted(listing, key=lambda each: each[0][:2], reverse=True)


class Packer:
    def __init__(self, tasks: Sequence[Moldable], most_cores: int, target: int) -> None:
        self.effort = 0  # how many tasks it has laid out, which stands for the time that it took
        self._tasks = tasks
        self._most_cores = most_cores
        self._target = target
        self._narrowest = [task.narrowest(target) for task in tasks]

    def pack(self, members: Members) -> Block | None:
        """The narrowest block found that ends by the target."""
        listing = [(way, index) for index in members if (way := self._narrowest[index])]
        self.effort += len(members)
        if len(listing) < len(members):
            return None
        work = sum([way.cores * way.time for way, _ in listing])
        cores = max(ceil(work / self._target), max([way.cores for way, _ in listing]))
        if cores > self._most_cores:
            return None
        if cores == 1 or len(members) == 1:
            return Block(cores, work // cores, listing)
        listing = widest_first(listing)
        while True:
            for each in self._listings(listing, cores):
                if (length := self._length(each, cores)) <= self._target:
                    return Block(cores, length, each)
            if cores >= self._most_cores:
                return None
            cores = min(cores + 1 + cores // 16, self._most_cores)

    def _listings(self, narrow: Listing, cores: int) -> Iterator[Listing]:
        """All narrow; all across the block, one after another; one across it, with the rest above."""
        tasks = self._tasks
        yield narrow
        across = [(tasks[index].fastest(cores), index) for _, index in narrow]
        yield across
        if len(narrow) > 2:
            for first in across if len(narrow) <= _FEW else across[:1]:
                left = self._target - first[0].time
                rest = [(way, i) for _, i in narrow if i != first[1] and (way := tasks[i].narrowest(left))]
                if len(rest) == len(narrow) - 1 and all(way.cores <= cores for way, _ in rest):
                    yield [first, *widest_first(rest)]

    def _length(self, listing: Listing, cores: int) -> int:
        """What `Timeline` would give, without keeping track of which core is which."""
        self.effort += len(listing) * (1 + cores // 32)
        free = [0] * cores
        for (width, time, _), _ in listing:
            free[:width] = [free[width - 1] + time] * width
            free.sort()
        return free[-1]
