"""The one interface of a policy, and the queue + placement family built on it."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import PolicyError
from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.preemption import Preemptor
from mesowatt_framework.api.priority import Priority, QueueSorter
from mesowatt_framework.api.view import Subview, View
from mesowatt_framework.state.host import Host, Slot
from mesowatt_framework.state.pool import fill


class Policy:
    """Chooses what runs where. The first line of its docstring is shown by `mesowatt policies`."""

    KIND: ClassVar[str] = "policy"

    whole_pool: ClassVar[bool] = False
    """Beside other frameworks, whether it must see all that is free at once. Wide jobs imply it."""

    monotone: ClassVar[bool] = False
    """Whether an offer that it left unused stays useless until it grows or a job arrives."""

    preempts: bool = False
    """Beside other frameworks, whether it needs a pass when nothing is free, and what its victims held."""

    _gates: Sequence[object] = ()  # from the spec's `gate=`

    def rehearse(self, agents: Sequence[AgentSpec], view: View) -> None:
        """Called before the run's clock starts, for slow work. The pool is empty, and so may `agents` be."""

    def prepare(self, view: View) -> None:
        """Called once, when the agents are known and before any job has arrived."""

    def schedule(self, view: View) -> None:
        """One pass: called whenever offers, the queue or the running jobs have changed."""
        raise PolicyError("has no method schedule(self, view)")

    def why_unplaced(self, job: JobSpec, view: View) -> str:
        """Why a job that fits the empty cluster was never launched, if the policy can say."""
        return ""

    # The framework calls these two, which add its own work to `prepare` and `schedule`.
    # They are private, like the queue's attributes below, so that they clash with no name in a user's class.

    def _attach_to(self, view: View) -> None:
        self.prepare(view)

    def _run_pass(self, view: View) -> None:
        for part in view.subviews:
            part.note_news()
        self.schedule(view)


class Placement:
    """Chooses the agents for a job that a queue discipline has picked."""

    KIND: ClassVar[str] = "placement"

    exhaustive: ClassVar[bool] = False
    """Whether it turns a job down only if the job fits nowhere. Queues then ask again only once more is free."""

    def prepare(self, view: View) -> None:
        """Called once, as a policy's is."""

    def begin_pass(self, view: View) -> None:
        """Called before the first `place` of each pass."""

    def rank(self, job: JobSpec, view: View) -> Iterable[Host]:
        """The agents, best first. Those without room are passed over."""
        raise PolicyError("has a placement with no method rank(self, job, view)")

    def place(self, job: JobSpec, view: View) -> list[Slot] | None:
        """Slots for all of the job's units, or None. It changes nothing: the queue may decide against them."""
        hosts: Iterable[Host] | None = self.rank(job, view)
        if hosts is None:
            raise PolicyError("has a placement whose rank() returned None, not agents")
        return fill(job, hosts)

    def _allows(self, job: JobSpec, slots: Sequence[Slot], view: View) -> bool:
        """Whether a queue may use slots of its own choosing. Only limits say no."""
        return True


class QueuePolicy(Policy):
    """A queue discipline: it says which job is next, and leaves the agents to `placement`.

    `view.queue` comes in the order of the spec's `priority=`.
    """

    KIND: ClassVar[str] = "queue"

    placement: Placement  # set, and prepared, before the discipline's own `prepare`

    _default_priority: ClassVar[str] = "arrival"
    _default_placement: ClassVar[str] = "first-fit"
    _sorted_by: Priority | None = None  # None is the order of arrival, which needs no keys
    _queue_sorter: QueueSorter | None = None
    _preempt_option = False  # the spec's `preempt`
    _preemptor: Preemptor | None = None
    _keeps_order: ClassVar[bool] = False  # of jobs that are alike, it starts the first or a shorter one
    _makes_room_itself: ClassVar[bool] = False  # it calls `make_room` for the jobs that it keeps waiting

    def _attach_to(self, view: View) -> None:
        if self._sorted_by is not None:
            self._queue_sorter = QueueSorter(self._sorted_by, view)
        if self._keeps_order and all(
            type(part).__module__.startswith("mesowatt_framework.")
            for part in (self, self._sorted_by or self, self.placement)
        ):
            sorter = self._queue_sorter  # the built-in keys that change favour an owner's oldest job
            view.queue.rank_of = sorter.key if sorter and not sorter.keys_change else lambda job: 0
        for gate in () if isinstance(view, Subview) else self._gates:  # an outer policy may launch too
            if around := getattr(gate, "around", None):
                self.placement = around(self.placement, view)
        self.placement.prepare(view)
        if self._preempt_option:
            self._preemptor = Preemptor(
                view,
                self._queue_sorter,
                lambda job: self.placement.place(job, view),
                lambda job, slots: self.placement._allows(job, slots, view),
            )
        self.prepare(view)

    def _run_pass(self, view: View) -> None:
        if sorter := self._queue_sorter:
            sorter.before_pass()
        for part in view.subviews:
            part.note_news()
        if self._preemptor is None:
            self.schedule(view)
        else:
            self._schedule_and_preempt(view, self._preemptor)
        if sorter:
            sorter.after_pass()

    def _schedule_and_preempt(self, view: View, preemptor: Preemptor) -> None:
        """Nothing is known of a user's rule, so only the first in its queue pre-empts."""
        preemptor.before_pass()
        if not self._makes_room_itself and view.queue:
            self.placement.begin_pass(view)
            preemptor.make_room(next(iter(view.queue)))
        self.schedule(view)
        if not self._makes_room_itself and view.queue:
            preemptor.make_room(next(iter(view.queue)))
        preemptor.after_pass()
