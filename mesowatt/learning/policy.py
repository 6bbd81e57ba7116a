"""The choices of one pass. The environment and a trained policy both make them here, so they cannot differ."""

from collections.abc import Callable, Generator
from itertools import islice
from operator import index
from typing import Any

import numpy as np

from mesowatt.learning.observation import Mask, Observation, Observer
from mesowatt_core.errors import InputError, PolicyError
from mesowatt_core.units import SECOND_US
from mesowatt_framework.api.policy import QueuePolicy
from mesowatt_framework.api.view import View
from mesowatt_framework.state.host import Slot
from mesowatt_framework.state.queue import Entry

_LONGEST_IDLE_US = 86_400 * SECOND_US


class LearnedPolicy(QueuePolicy):
    """Starts the jobs that `choose` picks. Set `slots` and `waits_for_carbon` as they were in training."""

    whole_pool = True

    slots = 32
    waits_for_carbon = False
    """Whether a wait also ends when the carbon intensity changes, as it does under the reward `carbon`."""

    def choose(self, observation: Observation, mask: Mask) -> Any:
        """The slot whose job starts now, or `slots` to wait."""
        raise PolicyError("has no method choose(self, observation, mask)")

    def schedule(self, view: View) -> None:
        choices = self._choices(view)
        asked = next(choices, None)
        while asked:
            action = self.choose(*asked)
            try:
                asked = choices.send(action)
            except StopIteration:
                return

    def _attach_to(self, view: View) -> None:
        self._observer = Observer(self.slots)
        super()._attach_to(view)

    def _choices(
        self, view: View, launched: Callable[[Entry, View], None] = lambda *_: None
    ) -> Generator[tuple[Observation, Mask], Any, None]:
        """Asks for as long as some job in a slot fits. A masked action is a wait or, failing that, the first job."""
        if view.queue.size:
            self.placement.begin_pass(view)
        while view.queue.size:
            entries = list(islice(view.queue, self.slots))
            places = self._places(entries, view)
            if not any(places):
                return
            change_us = self._next_change_us(entries[0], view) if self.waits_for_carbon else None
            # With nothing running, a wait would be a bet that another job arrives.
            allowed = [
                *map(bool, places),
                *[False] * (self.slots - len(places)),
                bool(view.running or change_us),
            ]
            action = self._checked((yield self._observer.observe(view, entries, allowed), np.array(allowed)))
            if not allowed[action]:
                action = self.slots if allowed[-1] else allowed.index(True)
            if action == self.slots:
                if change_us:
                    view.wake_at(change_us)
                return
            view.launch(entries[action], places[action] or (), why="it was chosen")
            launched(entries[action], view)

    def _places(self, entries: list[Entry], view: View) -> list[list[Slot] | None]:
        free, place = view.pool.free_cpus, self.placement.place
        return [place(job, view) if (job := each.job).cpus * job.units <= free else None for each in entries]

    def _next_change_us(self, first: Entry, view: View) -> int | None:
        """None once the first job has waited for a day, so that every run ends."""
        change_us = view.tariffs["carbon"].next_change(view.now_us)
        return change_us if change_us and change_us <= first.job.submit_us + _LONGEST_IDLE_US else None

    def _checked(self, action: Any) -> int:
        try:
            if 0 <= (number := index(action)) <= self.slots:
                return number
        except TypeError:
            pass
        raise InputError(f"an action is a whole number from 0 to {self.slots}, not {action!r:.60}")


class Learned(LearnedPolicy):
    """Chooses with a function of the observation and the mask."""

    def __init__(self, act: Callable[[Observation, Mask], Any], slots: int, waits_for_carbon: bool) -> None:
        self._act, self.slots, self.waits_for_carbon = act, slots, waits_for_carbon

    def choose(self, observation: Observation, mask: Mask) -> Any:
        return self._act(observation, mask)
