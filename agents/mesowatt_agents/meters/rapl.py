"""Measures an agent's energy, and caps its power, through RAPL."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from mesowatt_agents.meters.powercap import Counter, Limit, find_limit, find_zones, read_number
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import MesowattError
from mesowatt_core.messages.agent import SetCaps
from mesowatt_core.messages.local import MeterReading

# The counters move about once a millisecond, so a shorter interval would show peaks that never were.
SHORTEST_INTERVAL_S = 0.1

# Takes pairs of file and value, and writes them back when its input ends: even SIGKILL closes a pipe.
_RESTORER = """
trap '' HUP INT TERM
read -r nothing
while [ $# -gt 0 ]; do echo "$2" > "$1"; shift 2; done
"""


class RaplMeter:
    """The sum of all packages and their DRAM. A cap is the same share of each package's maximum."""

    def __init__(self, agent: AgentSpec, root: Path, clock: Callable[[], float] = time.monotonic) -> None:
        packages, memories = find_zones(root)
        self._counters = [Counter(zone) for zone in (*packages, *memories)]
        self._limits = {package: find_limit(package) for package in packages}
        self._clock = clock
        self._read_at = float("-inf")
        self._restorer: subprocess.Popen[bytes] | None = None
        self._found: dict[Path, int] = {}  # the files that a cap changes, with what they held
        for limit in filter(None, self._limits.values()):
            self._found |= {limit.file: limit.found_uw} | ({limit.switch: 0} if limit.switch else {})
        self.agent = self._with_peak(agent)

    def read(self) -> list[MeterReading]:
        now = self._clock()
        if now - self._read_at < SHORTEST_INTERVAL_S:
            return []
        self._read_at = now
        return [MeterReading(self.agent.name, sum(each.total_uj() for each in self._counters) / 1e6)]

    def set_caps(self, caps: SetCaps) -> None:
        watts, peak = caps.watts.get(self.agent.name), self.agent.peak_watts
        if watts is None:
            return
        if watts >= peak:
            self.close()
            return
        limits = [self._limit_of(package) for package in self._limits]
        self._restorer = self._restorer or self._start_restorer()
        for limit in limits:
            share_uw = -(-limit.max_uw * watts // peak)
            # A cap never lifts a limit that the machine's owner has set.
            _write(limit.file, share_uw if limit.switch else min(share_uw, limit.found_uw))
            if limit.switch:
                _write(limit.switch, 1)

    def close(self) -> None:
        """Put the limits back as they were found."""
        restorer, self._restorer = self._restorer, None
        if restorer:
            restorer.communicate()
            for file, value in self._found.items():
                if read_number(file) != value:  # once more, to learn why it failed
                    _write(file, value)

    def _with_peak(self, agent: AgentSpec) -> AgentSpec:
        """A cap is a share of the agent's peak, so one that gives no watts takes its packages' maximum."""
        limits = list(filter(None, self._limits.values()))
        if agent.watts is not None or len(limits) < len(self._limits):
            return agent
        peak_mw = sum(limit.max_uw for limit in limits) // 1000
        return replace(agent, watts=max(0, peak_mw - agent.idle_watts))

    def _limit_of(self, package: Path) -> Limit:
        if limit := self._limits[package]:
            return limit
        raise MesowattError(f"{package}: cannot be capped, as it shows no long-term limit with a maximum")

    def _start_restorer(self) -> "subprocess.Popen[bytes]":
        pairs = [str(part) for pair in self._found.items() for part in pair]
        return subprocess.Popen(
            ["/bin/sh", "-c", _RESTORER, "mesowatt-restore-limits", *pairs],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )


def _write(file: Path, value: int) -> None:
    try:
        file.write_text(f"{value}\n")
    except PermissionError:
        raise MesowattError(
            f"{file}: no permission to set a cap. Run the agent as root, or let its user write that file; "
            "if it may already, the firmware has locked the limit."
        ) from None
    except OSError as error:
        raise MesowattError(f"{file}: cannot write {value}: {error.strerror}") from None
