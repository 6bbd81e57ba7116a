"""Passes on what a policy and a capper ask of hosts, and brings the passes that power calls for."""

from itertools import islice

from mesowatt_core.machine import MASTER, Step, earliest
from mesowatt_core.messages.local import Samples
from mesowatt_core.messages.scheduler import RequestCaps, SamplesHeard, Subscribed
from mesowatt_core.units import SECOND_US
from mesowatt_framework.api.cap_control import CapControl
from mesowatt_framework.api.errors import blamed_on
from mesowatt_framework.api.view import View
from mesowatt_framework.runtime.subscription import SUBSCRIBED, Subscription

_LATE_US = 5 * SECOND_US  # a sample this old is as good as missed
_MOST_UNHEARD = 32  # named in one message


class PowerRequests:
    def __init__(
        self, view: View, subscription: Subscription, capper: CapControl | None, capper_spec: str
    ) -> None:
        self._view = view
        self._state = view._power.state
        self._capper, self._what = capper, f"capper {capper_spec!r}"
        self._subscription = subscription
        self._last_sample_us = -1

    # The policy's

    def before_pass(self) -> None:
        view = self._view
        view.alarms_us.update(self._state.alarms_us)
        self._state.alarms_us.clear()
        if view._power.take_changes(view.now_us, view._job_table.ended):
            view.woken = True

    def after_pass(self, step: Step) -> None:
        for finish in self._view._power.after_pass:
            finish()
        if self._state.asked:  # before the launches, so that a job starts under its cap
            step.send(MASTER, self._state.take_request())

    def tend(self, step: Step) -> int | None:
        """Sends what was asked outside a pass. Returns the next alarm, which may put an idle host to sleep."""
        view = self._view
        if self._state.asked:
            step.send(MASTER, self._state.take_request())
        if not (view.queue or view.running or view.held or view._job_table.next_arrival_us is not None):
            return None
        return earliest(min(view.alarms_us, default=None), view._power.next_change_us)

    # The capper's

    def resume_capper(self, step: Step, told: Subscribed) -> None:
        if capper := self._capper:
            with blamed_on(self._what):
                self._request_caps(step, capper.resume(told.agents, told.caps))

    def on_samples(self, step: Step, samples: Samples, live: bool) -> None:
        if not (capper := self._capper):
            return
        with blamed_on(self._what):
            self._request_caps(step, capper.observe(samples))
        if samples.at_us > self._last_sample_us:
            self._last_sample_us = samples.at_us
            if (
                live
                and self._subscription.state in SUBSCRIBED
                and self._view.now_us - samples.at_us < _LATE_US
            ):
                step.send(MASTER, SamplesHeard(list(islice(capper.unheard, _MOST_UNHEARD))))

    def _request_caps(self, step: Step, shares: dict[str, float]) -> None:
        # While away they are dropped: on its return, `resume` shows the capper which caps are in force.
        if shares and self._subscription.state in SUBSCRIBED:
            step.send(MASTER, RequestCaps(shares))
            step.log("info", "caps requested", t=self._view.now_us / SECOND_US, caps=shares)
