"""The options that make an agent run real commands and measure real power."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mesowatt.options import option
from mesowatt_core.errors import InputError, suggestion

if TYPE_CHECKING:
    from mesowatt_agents.executors.process import ProcessExecutor
    from mesowatt_agents.executors.wrapper import Wrapper
    from mesowatt_agents.meters import Meter
    from mesowatt_core.cluster import AgentSpec


@dataclass(frozen=True, kw_only=True)
class HostOptions:
    executor: str = option("emulated", "With process, tasks run their cmd for real.", "emulated|process")
    sandboxes: str | None = option(None, "Where each real task gets a folder, with its output.", "DIR")
    wrapper: str | None = option(None, "Run tasks through this: 'docker run {image} sh -c {cmd}'.", "COMMAND")
    wrapper_stop: str | None = option(None, "Run this after each task: 'docker rm -f {name}'.", "COMMAND")
    power_meter: str = option(
        "model", "Measure and cap CPUs (rapl), GPUs (nvml) or both (rapl+nvml).", "METER"
    )
    powercap_root: str = option("/sys/class/powercap", "Where rapl finds the kernel's files.", "DIR")

    def __post_init__(self) -> None:
        for flag, value, known in (
            ("--executor", self.executor, ("emulated", "process")),
            ("--power-meter", self.power_meter, ("model", "rapl", "nvml", "rapl+nvml")),
        ):
            if value not in known:
                raise InputError(f"{flag}: there is no {value!r}; {suggestion(value, known)}")
        if self.executor == "process":
            self._parsed_wrapper()
        elif self.wrapper or self.wrapper_stop or self.sandboxes:
            raise InputError("--wrapper, --wrapper-stop and --sandboxes need --executor process")
        elif self.power_meter != "model":
            raise InputError(
                f"--power-meter {self.power_meter} needs --executor process: a meter sees no emulated work"
            )

    @property
    def is_real(self) -> bool:
        return self.executor != "emulated" or self.power_meter != "model"

    def make_executor(
        self, agents: "Sequence[AgentSpec]", sandboxes: Path, private: bool = False, subfolder: str = ""
    ) -> "ProcessExecutor | None":
        """None if tasks are emulated. `sandboxes` is the folder to use unless the user named one."""
        if self.executor != "process":
            return None
        from mesowatt_agents.executors.process import ProcessExecutor

        return ProcessExecutor(
            agents, Path(self.sandboxes or sandboxes, subfolder), self._parsed_wrapper(), private
        )

    def make_meter(self, agents: "Sequence[AgentSpec]") -> "Meter | None":
        """None if power is modelled. Making one restores the limits that a killed run left on the machine."""
        if self.power_meter == "model":
            return None
        if len(agents) != 1:
            raise InputError(
                f"--power-meter {self.power_meter} measures a whole machine, "
                f"so it needs one agent there, not {len(agents)}"
            )
        if self.power_meter != "rapl":
            from mesowatt_agents.meters.nvml import NvmlMeter

            root = Path(self.powercap_root) if "rapl" in self.power_meter else None
            return NvmlMeter(agents[0], os.environ, root)
        from mesowatt_agents.meters.rapl import RaplMeter

        return RaplMeter(agents[0], Path(self.powercap_root))

    def _parsed_wrapper(self) -> "Wrapper":
        from mesowatt_agents.executors.wrapper import Wrapper

        return Wrapper.parse(self.wrapper, self.wrapper_stop)
