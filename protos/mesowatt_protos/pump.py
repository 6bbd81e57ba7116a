"""Steps a state machine on an event loop."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence

from mesowatt_core.machine import Machine, Message, Step
from mesowatt_protos.clock import Clock

LONGEST_SLEEP_S = 1.0  # a peer's clock may be corrected meanwhile


class Pump:
    """All that is fed in one turn of the loop makes one step, which `perform` then carries out."""

    def __init__(self, machine: Machine, clock: Clock, perform: Callable[[Step], None]) -> None:
        self._machine = machine
        self._clock = clock
        self._perform = perform
        self._loop = asyncio.get_running_loop()
        self.done: asyncio.Future[None] = self._loop.create_future()  # raises whatever broke a step
        self._inbox: list[tuple[str, Sequence[Message]]] = []
        self._wake_us: int | None = None
        self._timer: asyncio.TimerHandle | None = None

    def feed(self, peer: str, messages: Sequence[Message]) -> None:
        if not self._inbox:
            self._loop.call_soon(self._step_if_fed)
        self._inbox.append((peer, messages))

    def step(self) -> None:
        """Step now."""
        if self.done.done():
            return
        inbox, self._inbox = self._inbox, []
        try:
            step = self._machine.step(self._clock.now_us(), inbox)
            self._perform(step)
        except Exception as error:
            self.stop(error)
            return
        if step.wake_us != self._wake_us or self._timer is None:
            self._wake_us = step.wake_us
            self._set_timer()

    def stop(self, error: BaseException | None = None) -> None:
        if self.done.done():
            return
        if error:
            self.done.set_exception(error)
        else:
            self.done.set_result(None)

    def soon(self, work: Callable[[], None]) -> None:
        """Do this after what is already due on the loop. If it raises, the pump stops with its error."""

        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.stop(error)

        self._loop.call_soon(guarded)

    def alongside(self, work: Coroutine[None, None, None]) -> None:
        """Run this for as long as the pump does. If it raises, the pump stops with its error."""
        task = asyncio.create_task(work)
        self.done.add_done_callback(lambda _: task.cancel())
        task.add_done_callback(self._stop_if_broken)

    def _stop_if_broken(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and task.exception():
            self.stop(task.exception())

    def _step_if_fed(self) -> None:
        if self._inbox:
            self.step()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if self._wake_us is not None and self._clock.started:
            delay_s = min(self._clock.wall_s_until(self._wake_us), LONGEST_SLEEP_S)
            self._timer = self._loop.call_later(delay_s, self._on_timer, self._wake_us)

    def _on_timer(self, wake_us: int) -> None:
        self._timer = None
        if self._clock.now_us() >= wake_us:
            self.step()
        else:
            self._set_timer()
