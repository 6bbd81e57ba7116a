"""Measures an agent's energy, and caps its power, through RAPL."""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from mesowatt_agents.meters.originals import Originals
from mesowatt_agents.meters.powercap import (
    HIGHEST_LIMIT_UW,
    Controls,
    Counter,
    find_controls,
    find_mmio_controls,
    find_zones,
)
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import MesowattError
from mesowatt_core.messages.agent import SetCaps
from mesowatt_core.messages.local import CapsInForce, MeterReading

# The counters move about once a millisecond, so a shorter interval would show peaks that never were.
SHORTEST_INTERVAL_S = 0.1
# The kernel rounds a limit down to the processor's unit, so a smaller one could become 0 W.
LEAST_LIMIT_UW = 1_000_000
# A capper decides each second, whereas a limit often holds for the mean over half a minute.
LONGEST_WINDOW_US = 1_000_000


class RaplMeter:
    """Reads the sum of all packages and their DRAM. The packages share a cap by their rated power."""

    def __init__(self, agent: AgentSpec, root: Path, clock: Callable[[], float] = time.monotonic) -> None:
        packages, memories = find_zones(root)
        self._counters = [Counter(zone) for zone in (*packages, *memories)]
        found = {package: find_controls(package) for package in packages}
        self._controls = {package: controls for package, controls in found.items() if controls}
        self._uncappable = [package for package in packages if package not in self._controls]
        self._mmio = {package: find_mmio_controls(root, package) for package in self._controls}
        self._rated_uw = sum(controls.rated_uw for controls in self._controls.values())
        self._clock = clock
        self._read_at = float("-inf")
        self._originals = Originals(root)
        self._originals.restore_abandoned()
        self.agent = self._with_peak(agent)
        self._serial = 0
        self._cap_mw: int | None = None
        self._told_mw: int | None = None

    def read(self) -> list[MeterReading]:
        now = self._clock()
        if now - self._read_at < SHORTEST_INTERVAL_S:
            return []
        self._read_at = now
        return [MeterReading(self.agent.name, self.joules())]

    def joules(self) -> float:
        return sum(each.total_uj() for each in self._counters) / 1e6

    def set_caps(self, caps: SetCaps) -> list[CapsInForce]:
        """A cap of the agent's whole peak is none: the owner's limits return, be they higher or lower."""
        watts = caps.watts.get(self.agent.name)
        if watts is None:
            return []
        self._serial, self._cap_mw = caps.serial, None if 0 < self.agent.peak_watts <= watts else watts
        if self._cap_mw is None:
            self._originals.restore()
        else:
            self._apply(self._cap_mw)
        return self._tell(self.in_force_mw())

    def check_caps(self) -> list[CapsInForce]:
        """News of limits that others have set. A cap is set again over a higher one."""
        if self._uncappable:
            return []
        if self._cap_mw is not None and self._originals.adopt_changes():
            self._apply(self._cap_mw)
        watts = self.in_force_mw()
        unremarkable = self._told_mw is None and watts >= self.agent.peak_watts
        return [] if unremarkable or watts == self._told_mw else self._tell(watts)

    def close(self) -> None:
        """Put the limits back as they were found."""
        self._cap_mw = None
        self._originals.release()

    def _apply(self, cap_mw: int) -> None:
        if self._uncappable:
            raise MesowattError(
                f"{self._uncappable[0]}: cannot be capped, as it shows no long-term limit with a maximum"
            )
        originals = self._originals
        originals.claim()
        originals.adopt_changes()
        values: dict[Path, int] = {}
        for controls in self._controls.values():
            share_uw = min(max(self._share_uw(controls, cap_mw), LEAST_LIMIT_UW), HIGHEST_LIMIT_UW)
            has_switch = controls.switch.exists()
            was_on = not has_switch or originals.value(controls.switch)
            for file in controls.limits:  # a cap never lifts a limit that the machine's owner has set
                values[file] = min(share_uw, (was_on and originals.value(file)) or share_uw)
            for file in controls.windows:  # a short one is left alone, as it may not be written back exactly
                if originals.value(file) > LONGEST_WINDOW_US:
                    values[file] = LONGEST_WINDOW_US
            if has_switch:
                # Even where it is on: only this write sets the clamp bits, which let the processor go
                # below its base frequency. It comes last, because it also switches on the short-term limit.
                values[controls.switch] = 1
        originals.change(values)
        for package, controls in self._controls.items():
            if not controls.is_on():
                raise MesowattError(f"{package}: cannot be capped, as the firmware keeps its limits off")

    def _share_uw(self, controls: Controls, watts_mw: int) -> int:
        return watts_mw * 1000 * controls.rated_uw // self._rated_uw

    def in_force_mw(self) -> int:
        """Read back, since the kernel rounds. A package with no limit counts as its part of the peak."""
        if self._uncappable:
            return self.agent.peak_watts
        total_uw = 0
        for package, controls in self._controls.items():
            limits = filter(None, (each.limit_uw() for each in (controls, *self._mmio[package])))
            total_uw += min(limits, default=self._share_uw(controls, self.agent.peak_watts))
        return round(total_uw / 1000)

    def _tell(self, watts_mw: int) -> list[CapsInForce]:
        self._told_mw = watts_mw
        return [CapsInForce(self._serial, {self.agent.name: watts_mw})]

    def _with_peak(self, agent: AgentSpec) -> AgentSpec:
        """A capper asks for a share of the peak, so an agent that gives no watts takes its rated power."""
        if agent.watts is not None or self._uncappable:
            return agent
        return replace(agent, watts=max(0, self._rated_uw // 1000 - agent.idle_watts))
