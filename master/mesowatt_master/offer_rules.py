"""What Mesos would not offer to a framework, where this master otherwise would."""

from msgspec import Struct

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.resources import Resources
from mesowatt_core.units import MILLI

# Mesos's default --min_allocatable_resources: either will do.
_LEAST_CPUS = 10
_LEAST_MEM = 32 * MILLI


class OfferRules(Struct, frozen=True):
    suppressed: bool = False  # unlike our Suppress, it outlasts the coming and going of other frameworks
    takes_gpus: bool = False

    def bar(self, agent: AgentSpec, free: Resources) -> bool:
        return (
            self.suppressed
            or (free.cpus < _LEAST_CPUS and free.mem < _LEAST_MEM)
            or (agent.gpus > 0 and not self.takes_gpus)
        )
