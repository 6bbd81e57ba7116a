"""When each task ends and each agent falls asleep."""

from heapq import heappop, heappush

_SLACK = 1000


class Timed:
    __slots__ = ("due_us",)
    due_us: int | None


class Timers:
    """A timer is moved or cancelled by changing its subject's `due_us`: the entry left behind is ignored.

    Equal jobs end together by the thousand, so the heap holds each time once.
    """

    def __init__(self) -> None:
        self.times_us: list[int] = []  # a heap; the first may have only ignored entries
        self.moved: dict[
            Timed, None
        ] = {}  # tasks and gangs with a new speed that bears on more than their end
        self._subjects: dict[int, list[Timed]] = {}
        self._room = _SLACK  # for further entries, until the ignored ones are swept out

    def add(self, subject: Timed, due_us: int) -> None:
        subject.due_us = due_us
        if due_us in self._subjects:
            self._subjects[due_us].append(subject)
        else:
            self._subjects[due_us] = [subject]
            heappush(self.times_us, due_us)
        self._room -= 1
        if not self._room:
            self._sweep()

    def pop(self) -> list[Timed]:
        """The entries of the first time, in the order that they were added. Check each one's `due_us`."""
        return self._subjects.pop(heappop(self.times_us))

    def next_us(self) -> int | None:
        while self.times_us:
            due_us = self.times_us[0]
            subjects = self._subjects[due_us]
            while subjects:
                if subjects[-1].due_us == due_us:
                    return due_us
                subjects.pop()
            self.pop()
        return None

    def _sweep(self) -> None:
        self._subjects = {
            due_us: current
            for due_us, subjects in self._subjects.items()
            if (current := [subject for subject in dict.fromkeys(subjects) if subject.due_us == due_us])
        }
        self.times_us[:] = sorted(self._subjects)
        self._room = _SLACK + 8 * sum(map(len, self._subjects.values()))
