"""What a framework needs of its capper. `runtime/capping` provides it, and is loaded only if there is one."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.messages.local import Samples


class CapControl(Protocol):
    """Feeds a capper with telemetry."""

    @property
    def settled(self) -> bool:
        """Whether more samples like the last would change nothing, so that a simulation may skip them."""

    @property
    def needs_samples(self) -> bool:
        """Whether its caps depend on them."""

    @property
    def unheard(self) -> Collection[str]:
        """The agents with power figures that have never sent a sample."""

    def resume(self, agents: Sequence[AgentSpec], caps: Mapping[str, float]) -> dict[str, float]:
        """Called on each subscription, with the caps that the master has in force. Returns those to change."""

    def observe(self, samples: Samples) -> dict[str, float]:
        """The caps to change, by host."""
