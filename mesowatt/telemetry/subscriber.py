"""Brings a run's samples to its capper."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import aiomqtt

from mesowatt.telemetry import payloads
from mesowatt.telemetry.broker import Broker
from mesowatt.telemetry.connection import Connection
from mesowatt.telemetry.gathering import Gathering
from mesowatt_core.messages.local import Samples
from mesowatt_core.units import SECOND_US

if TYPE_CHECKING:
    from mesowatt_protos.client import Log

LATE_S = 5  # of the run: a sample this old is as good as missed, and this many may be missed in any run
TOLERATED = 0.1  # the share of its seconds that a capper may miss without a warning


class Subscriber(Connection):
    """`now_us` is the run's clock. By it, a capper that was starved of samples says so at the end."""

    MEANWHILE = "caps stay as they are until it answers"

    def __init__(
        self,
        broker: Broker,
        deliver: Callable[[Samples], None],
        log: "Log",
        now_us: Callable[[], int] = lambda: 0,
    ) -> None:
        super().__init__(broker, log)
        self._gathering = Gathering(self._pass_on)
        self._deliver = deliver
        self._now_us = now_us
        self._filter = payloads.topic(broker.topic, "+", "+")
        self._first_s: int | None = None  # a restarted framework cannot know what its forerunner heard
        self._last_s = self._timely = 0
        self._has_complained = False

    async def __aexit__(self, *error: object) -> None:
        seconds = max(self._now_us() // SECOND_US, self._last_s) + 1 - (self._first_s or 1)
        missed = seconds - self._timely
        await super().__aexit__(*error)
        if any(error) or missed <= max(LATE_S, TOLERATED * seconds):
            return
        why = "the broker was away, or --speed is too high for this machine"
        if self._first_s is None:
            why = f"the agents have another --broker or --broker-topic, {why}"
        self._note("warning", f"the capper missed {missed:,} of {seconds:,} seconds: {why}")

    def _pass_on(self, samples: Samples) -> None:
        self._last_s = samples.at_us // SECOND_US
        self._first_s = self._first_s or self._last_s
        self._timely += self._now_us() - samples.at_us < LATE_S * SECOND_US
        self._deliver(samples)

    async def _begin(self, client: aiomqtt.Client) -> None:
        (granted,) = await client.subscribe(self._filter)
        if granted != 0:
            raise aiomqtt.MqttError(f"it refused a subscription to {self._filter}")
        self._gathering.reconnected(time.monotonic())

    async def _serve(self, client: aiomqtt.Client) -> None:
        async for message in client.messages:
            # A stock amqtt also sends the retained messages that other clients have subscribed to.
            if message.topic.matches(self._filter):
                self._take(message.topic.value, message.payload)

    def _take(self, topic: str, payload: bytes) -> None:
        group, leaf = topic.split("/")[-2:]
        try:
            second = payloads.decode_samples(payload) if leaf == payloads.SAMPLES else None
            online = leaf == payloads.STATUS and bool(payload) and payloads.says_online(payload)
        except ValueError as error:
            if not self._has_complained:
                self._note("warning", "ignoring messages that are not samples", topic=topic, cause=str(error))
            self._has_complained = True
            return
        if second:
            self._gathering.heard(group, *second, time.monotonic())
        elif online:
            self._gathering.online(group, time.monotonic())
        elif leaf == payloads.STATUS:
            self._gathering.offline(group)
