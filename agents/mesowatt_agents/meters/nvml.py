"""Measures and caps an agent's GPUs through NVML, and with them its processors through RAPL if asked."""

import time
from collections.abc import Callable, MutableMapping
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from mesowatt_agents.meters.gpu_limits import Limits
from mesowatt_agents.meters.gpus import VISIBLE, Counter, Unsupported, find_gpus, library
from mesowatt_agents.meters.rapl import RaplMeter
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import MesowattError
from mesowatt_core.messages.agent import SetCaps
from mesowatt_core.messages.local import CapsInForce, MeterReading

# A GPU's counter may move only ten times a second, so a shorter interval would show peaks that never were.
SHORTEST_INTERVAL_S = 0.5


class NvmlMeter:
    """Reads the sum of the devices. Under a cap, each gets its least limit and an equal share of its range.

    It puts the GPUs' UUIDs in `environment`, so that tasks run on the very devices that are measured.
    """

    def __init__(
        self,
        agent: AgentSpec,
        environment: MutableMapping[str, str],
        powercap_root: Path | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock, self._read_at = clock, float("-inf")
        self._serial = 0
        self._cap_mw: int | None = None
        self._told_mw: int | None = None
        self._fault: MesowattError | None = None
        with ExitStack() as stack:
            self._gpus = find_gpus(stack.enter_context(library()), agent, environment)
            self._counters = [Counter(gpu, clock()) for gpu in self._gpus]
            self._limits = Limits(self._gpus)
            self._limits.restore_abandoned()
            stack.callback(self._limits.release)
            self._rapl = None
            if powercap_root:
                self._rapl = RaplMeter(replace(agent, watts=None, idle_watts=0), powercap_root)
                stack.callback(self._rapl.close)
            self._uncappable = self._why_uncappable(powercap_root)
            self.agent = self._with_peak(agent)
            self._closing = stack.pop_all()
        environment[VISIBLE] = ",".join(gpu.uuid for gpu in self._gpus)

    def read(self) -> list[MeterReading]:
        """A sum that lacks a device would be wrong, so none is given, and `check_caps` stops the agent."""
        now = self._clock()
        if now - self._read_at < SHORTEST_INTERVAL_S:
            return []
        self._read_at = now
        try:
            joules = sum(counter.joules(now) for counter in self._counters)
        except MesowattError as error:
            self._fault = error
            return []
        return [MeterReading(self.agent.name, joules + (self._rapl.joules() if self._rapl else 0))]

    def set_caps(self, caps: SetCaps) -> list[CapsInForce]:
        """A cap of the agent's whole peak is none: the owner's limits return."""
        watts = caps.watts.get(self.agent.name)
        if watts is None:
            return []
        self._serial, self._cap_mw = caps.serial, None if 0 < self.agent.peak_watts <= watts else watts
        if self._cap_mw is not None:
            self._apply(self._cap_mw)
        elif not self._uncappable:
            self._limits.restore()
            self._cap_processors(self._processors_mw)
        return self._tell(self._in_force_mw())

    def check_caps(self) -> list[CapsInForce]:
        """News of limits that others have set. A cap is set again over a higher one."""
        if self._fault:
            raise self._fault
        if self._uncappable:
            return []
        if self._rapl:
            self._rapl.check_caps()
        if self._cap_mw is not None and any(limit.adopt_change() for limit in self._limits.each):
            self._apply(self._cap_mw)
        watts = self._in_force_mw()
        unremarkable = self._told_mw is None and watts >= self.agent.peak_watts
        return [] if unremarkable or watts == self._told_mw else self._tell(watts)

    def close(self) -> None:
        """Put the limits back as they were found."""
        self._cap_mw = None
        self._closing.close()

    @property
    def _processors_mw(self) -> int:
        return self._rapl.agent.peak_watts if self._rapl else 0

    def _apply(self, cap_mw: int) -> None:
        if self._uncappable:
            raise MesowattError(self._uncappable)
        self._limits.claim()
        limits = self._limits.each
        for limit in limits:
            limit.adopt_change()
        # The owner's limit is the top of a range, so a cap never lifts it.
        ranges = [(limit.gpu.least_limit(), limit.owners()) for limit in limits]
        floor = sum(least for least, _ in ranges)
        room = max(1, sum(most for _, most in ranges) + self._processors_mw - floor)
        spare = min(max(0, cap_mw - floor), room)
        shares = [least + (most - least) * spare // room for least, most in ranges]
        for limit, share in zip(limits, shares, strict=True):
            limit.set(share)
        # Their whole rating would be no cap, and the owner's limits may be above it.
        self._cap_processors(min(max(0, cap_mw - sum(shares)), self._processors_mw - 1))

    def _cap_processors(self, watts_mw: int) -> None:
        if self._rapl:
            self._rapl.set_caps(SetCaps(serial=self._serial, watts={self.agent.name: watts_mw}))

    def _in_force_mw(self) -> int:
        if self._uncappable:
            return self.agent.peak_watts
        processors = self._rapl.in_force_mw() if self._rapl else 0
        return processors + sum(gpu.enforced_limit() for gpu in self._gpus)

    def _tell(self, watts_mw: int) -> list[CapsInForce]:
        self._told_mw = watts_mw
        return [CapsInForce(self._serial, {self.agent.name: watts_mw})]

    def _why_uncappable(self, powercap_root: Path | None) -> str:
        for gpu in self._gpus:
            try:
                for read in (gpu.limit, gpu.least_limit, gpu.default_limit, gpu.enforced_limit):
                    read()
            except Unsupported:
                return f"{gpu.uuid}: cannot be capped, as it shows no power limit"
        if self._rapl and not self._processors_mw:
            return f"{powercap_root}: the processors cannot be capped; --power-meter nvml caps the GPUs alone"
        return ""

    def _with_peak(self, agent: AgentSpec) -> AgentSpec:
        """A capper asks for a share of the peak, so an agent that gives no watts takes its rated power."""
        if agent.watts is not None or self._uncappable:
            return agent
        rated = self._processors_mw + sum(max(gpu.default_limit(), gpu.limit()) for gpu in self._gpus)
        return replace(agent, watts=max(0, rated - agent.idle_watts))
