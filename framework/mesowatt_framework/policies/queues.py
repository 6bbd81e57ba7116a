"""Queue disciplines: which job is next. The placement says where it goes."""

from mesowatt_core.jobs import JobSpec
from mesowatt_core.units import FOREVER_US
from mesowatt_framework.policy import QueuePolicy
from mesowatt_framework.queue import Entry
from mesowatt_framework.registry import register
from mesowatt_framework.view import View


def estimate_us(job: JobSpec) -> int:
    estimate = job.duration_us if job.estimate_us is None else job.estimate_us
    return FOREVER_US if estimate is None else estimate


class _Discipline(QueuePolicy):
    def key(self, job: JobSpec) -> tuple[int, ...]:
        return (job.submit_us,)

    def prepare(self, view: View) -> None:
        self.order = view.queue.ordered(self.key)

    def start(self, entry: Entry, view: View) -> bool:
        """Launch the entry's jobs for as long as they fit. Returns whether all did."""
        while entry.pending:
            slots = self.placement.place(entry.job, view)
            if not slots:
                return False
            view.launch(entry, slots, why="next in the queue")
        return True


@register("fcfs")
class Fcfs(_Discipline):
    """First come, first served: a job that does not fit holds up all behind it."""

    def schedule(self, view: View) -> None:
        if view.queue:
            self.placement.begin_pass(view)
            for entry in self.order:
                if not self.start(entry, view):
                    return


@register("sjf")
class Sjf(Fcfs):
    """Shortest estimate first: a job that does not fit holds up all behind it."""

    def key(self, job: JobSpec) -> tuple[int, ...]:
        return (estimate_us(job), job.submit_us)


@register("ljf")
class Ljf(Fcfs):
    """Longest estimate first: a job that does not fit holds up all behind it."""

    def key(self, job: JobSpec) -> tuple[int, ...]:
        return (-estimate_us(job), job.submit_us)


@register("greedy")
class Greedy(_Discipline):
    """In order of arrival, passing over the jobs that do not fit."""

    def schedule(self, view: View) -> None:
        self.placement.begin_pass(view)
        for entry in self.order:
            self.start(entry, view)


@register("once")
class Once(_Discipline):
    """In order of arrival; a job that does not fit when it arrives is unplaced."""

    def schedule(self, view: View) -> None:
        self.placement.begin_pass(view)
        for entry in view.queue:
            if not self.start(entry, view):
                view.give_up(entry, "it did not fit when it arrived, and the queue `once` tries only once")
