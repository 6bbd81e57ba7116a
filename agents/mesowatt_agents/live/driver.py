"""Joins a group's state machine to the master, and to its host's processes, meter and telemetry."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from mesowatt_agents.machine import AgentGroup
from mesowatt_core.machine import LOCAL, Message
from mesowatt_core.messages.agent import KillTasks, SetCaps
from mesowatt_core.messages.common import Shutdown
from mesowatt_core.messages.local import Sample, Spawn
from mesowatt_core.units import SECOND_US
from mesowatt_protos.client import Client, Contact, Log
from mesowatt_protos.streams import AGENTS

if TYPE_CHECKING:
    from mesowatt_agents.executors.process import ProcessExecutor
    from mesowatt_agents.meters import Meter

METER_INTERVAL_S = 1.0


class AgentDriver:
    """`on_second` gets the samples of each whole second of the run, and returns the wall seconds to rest.

    Seconds that pass meanwhile, as at a high speed, are skipped.
    """

    def __init__(
        self,
        group: AgentGroup,
        contact: Contact,
        log: Log,
        *,
        executor: "ProcessExecutor | None" = None,
        meter: "Meter | None" = None,
        on_second: Callable[[int, list[Sample]], float] | None = None,
    ) -> None:
        self._group = group
        self._client = Client(group, AGENTS, contact, log, self._on_local, bool(executor or meter))
        self.pump = self._client.pump
        self._executor = executor
        self._meter = meter
        self._on_second = on_second

    async def run(self) -> Shutdown | None:
        """However it ends, tasks are ended and caps are lifted."""
        async with AsyncExitStack() as stack:
            if self._meter:
                stack.callback(self._meter.close)
                self.pump.alongside(self._keep_metering())
            if self._executor:
                self._executor.start(self._on_process_change)
                stack.push_async_callback(self._executor.close)
            if self._on_second:
                self.pump.alongside(self._keep_sampling(self._on_second))
            return await self._client.run()

    def _on_local(self, messages: list[Message]) -> None:
        for message in messages:
            if self._meter and isinstance(message, SetCaps):
                self.pump.feed(LOCAL, [*self._meter.set_caps(message)])
            elif self._executor and isinstance(message, Spawn | KillTasks):
                self._executor.handle(message)

    def _on_process_change(self, change: Message) -> None:
        self._step_with([*(self._meter.read() if self._meter else ()), change])

    def _step_with(self, messages: list[Message]) -> None:
        """At once, since the step's time is what dates them."""
        self.pump.feed(LOCAL, messages)
        self.pump.step()

    async def _keep_metering(self) -> None:
        await self._client.running.wait()
        while self._meter:
            self._step_with([*self._meter.read(), *self._meter.check_caps()])
            await asyncio.sleep(METER_INTERVAL_S)

    async def _keep_sampling(self, on_second: Callable[[int, list[Sample]], float]) -> None:
        clock, at_us = self._client.clock, 0
        await self._client.running.wait()
        while True:
            at_us += SECOND_US
            while (wait_s := clock.wall_s_until(at_us)) > 0:
                await asyncio.sleep(wait_s)
            self.pump.step()
            at_us = clock.now_us() // SECOND_US * SECOND_US
            await asyncio.sleep(on_second(at_us, self._group.samples(at_us)))
