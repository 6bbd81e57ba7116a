"""Joins the master's state machine to its streams, its trace and a real clock."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from mesowatt_core.errors import InputError
from mesowatt_core.events import Event, RunStarted, RunWarning
from mesowatt_core.machine import LOCAL, Inbox, Interrupt, Machine, Message, Note, Step
from mesowatt_core.messages.agent import Register
from mesowatt_core.messages.common import Refused, Shutdown
from mesowatt_core.messages.scheduler import Subscribe
from mesowatt_core.messages.status import Status
from mesowatt_core.units import SECOND_US
from mesowatt_master.config import MasterConfig
from mesowatt_master.live.peers import Peers
from mesowatt_master.live.services import add_services
from mesowatt_master.machine import Master
from mesowatt_master.power.commands import HostCommands
from mesowatt_master.trace.file import TraceWriter, read_journal
from mesowatt_protos import channels
from mesowatt_protos.access import Address, Credentials
from mesowatt_protos.clock import Clock
from mesowatt_protos.pump import Pump

if TYPE_CHECKING:
    from mesowatt_master.mesos.records import Setup
    from mesowatt_master.mesos.translator import Translator


class RunFolder(Protocol):
    """Stores the inputs and options of frameworks that are started by hand."""

    def terms(self, seed: int | None) -> bytes:
        """The answer to GetTerms."""

    def receive(self, info: Subscribe, started: bool, config: MasterConfig) -> None:
        """Take a framework's record, and date the config's series by it. An InputError refuses the framework."""

    def complete(self, lines: list[Event]) -> list[Event]:
        """One step's lines, with what the records add."""


class MasterDriver:
    """Continues the trace if it has begun. The config has its speed, and timeouts in wall time.

    With `mesos`, the master stands behind a translator, which a `MesosServer` can then serve.
    """

    def __init__(
        self,
        config: MasterConfig,
        trace: Path,
        log: Callable[[list[Note]], None],
        run_id: str = "",
        folder: RunFolder | None = None,
        mesos: "Setup | None" = None,
        emulated_only: bool = False,
    ) -> None:
        self._emulated_only = emulated_only
        self._folder = folder
        self._run_id = run_id
        self._warnings: list[str] = []
        speed = config.speed or 1.0
        journal = read_journal(trace) if trace.exists() else iter(())
        first = list(islice(journal, 1))
        scaled, journal = _in_run_time(config, speed), chain(first, journal)
        self.translator: Translator | None = None
        self.to_stream: Callable[[str, Sequence[Message]], None] | None = None  # of the Mesos API
        if mesos:
            from mesowatt_master.mesos import translator

            self.translator = translator.Translator(scaled, mesos, journal)
        self._master = self.translator.master if self.translator else Master(scaled, journal)
        self._machine: Machine = self.translator or self._master
        self._last_line_t = 0.0
        self._clock = Clock(speed)
        self.started = asyncio.Event()
        if first and isinstance(first[0], RunStarted) and first[0].wall_start:
            # The run went on while there was no master, and so did the agents' clocks.
            elapsed_us = round((time.time() - first[0].wall_start) * speed * SECOND_US)
            self._start_clock(max(elapsed_us, self._master.now_us))
        self._trace_path = trace
        self._log = log
        self._silent_s = config.unreachable_after_us / SECOND_US
        self.pump = Pump(self, self._clock, self._perform)
        self._peers = Peers(self._clock, self._silent_s, self._feed, log, self._master.expects_silence)
        self._commands = HostCommands(config, lambda ended: self.pump.feed(LOCAL, [ended]))

    async def run(
        self, address: Address, credentials: Credentials, on_listening: Callable[[Address], None]
    ) -> Shutdown:
        server, address = channels.listen(address, credentials, self._silent_s)
        await add_services(server, self._peers, self.status, self._run_id, self._terms)
        with TraceWriter(self._trace_path) as self._trace:
            await server.start()
            try:
                on_listening(address)
                self.pump.alongside(self._peers.watch())
                self.pump.step()
                await self.pump.done
                assert self._master.outcome
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._peers.dismiss_all(self._master.outcome), 10)
                return self._master.outcome
            finally:
                await server.stop(1)
                await self._commands.finish(self._log)

    def interrupt(self, error: str = "") -> None:
        self.pump.feed(LOCAL, [Interrupt(error)])

    def warn(self, message: str) -> None:
        """Put into the trace what only the master's parent knows of a run that has started."""
        self._warnings.append(message)
        self.pump.feed(LOCAL, [])

    @contextmanager
    def calling(self) -> Iterator[int]:
        """Gives the time for a call of the translator. By its end, what came of that is in the trace."""
        if not self._clock.started:
            self._master.config.wall_start = time.time()
        try:
            yield self._clock.now_us()
        finally:
            self.pump.step()

    def status(self, brief: bool = False) -> Status:
        status = self._master.status(brief)
        if not self._master.outcome:
            status.now_us = self._clock.now_us()  # the machine's is that of its last step
        return status

    def step(self, now_us: int, inbox: Inbox = ()) -> Step:
        if self._clock.started:
            warnings, self._warnings = self._warnings, []
            t = max(
                self._master.now_us / SECOND_US, self._last_line_t
            )  # the translator writes between its steps
            lines = [RunWarning(t, message) for message in warnings]
            step = self._machine.step(now_us, inbox)
            step.events[:0] = lines
            return step
        self._master.config.wall_start = time.time()
        return self._machine.step(0, inbox)

    def _terms(self) -> bytes:
        seed = self._master.seed
        return self._folder.terms(seed) if self._folder else json.dumps({"seed": seed}).encode()

    def _feed(self, peer: str, messages: Sequence[Message]) -> None:
        for message in messages:
            if self._emulated_only and isinstance(message, Register) and message.executor != "emulated":
                self._refuse(
                    peer, "agent", "the master's Mesos API is --insecure, so it takes only emulated agents"
                )
                return
            if isinstance(message, Subscribe) and message.record and self._folder:
                try:
                    self._folder.receive(message, self._master.started, self._master.config)
                except InputError as error:
                    self._refuse(peer, "framework", str(error))
                    return
                message.record = ""
        self.pump.feed(peer, messages)

    def _refuse(self, peer: str, kind: str, reason: str) -> None:
        self._peers.send(peer, [Refused(reason)])
        self._log([Note("warning", f"{kind} refused", {"reason": reason})])

    def _perform(self, step: Step) -> None:
        if step.events:
            self._last_line_t = step.events[-1].t
            self._trace.write(self._folder.complete(step.events) if self._folder else step.events)
            self._trace.flush()
        if self._master.started and not self._clock.started:
            self._start_clock(0)
        for peer, messages in step.messages.items():
            self._peers.send(peer, messages)
            if self.to_stream:
                self.to_stream(peer, messages)
        self._commands.start(step.messages.get(LOCAL, ()))
        if step.notes:
            self._log(step.plain_notes())
        if self._master.outcome:
            self.pump.stop()

    def _start_clock(self, time_us: int) -> None:
        self._clock.hear(time_us, self._clock.speed)
        self.started.set()


def _in_run_time(config: MasterConfig, speed: float) -> MasterConfig:
    return replace(
        config,
        speed=speed,
        unreachable_after_us=round(config.unreachable_after_us * speed),
        failover_timeout_us=round(config.failover_timeout_us * speed),
        agent_wait_us=round(config.agent_wait_us * speed),
    )
