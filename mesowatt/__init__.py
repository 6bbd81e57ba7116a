"""Mesowatt: a laboratory for power-aware cluster scheduling.

The names listed here are the whole public interface; docs/python.md describes them. Each is imported when
it is first used, so that the command line and the agents start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mesowatt_core.version import VERSION as __version__

if TYPE_CHECKING:
    from mesowatt.analysis.run import Run as Run
    from mesowatt.api import run as run
    from mesowatt.api import simulate as simulate
    from mesowatt.formats import load_cluster as load_cluster
    from mesowatt.formats import load_workload as load_workload
    from mesowatt_core.cluster import Cluster as Cluster
    from mesowatt_core.errors import InputError as InputError
    from mesowatt_core.errors import MesowattError as MesowattError
    from mesowatt_core.errors import PolicyError as PolicyError
    from mesowatt_core.jobs import JobSpec as JobSpec
    from mesowatt_core.jobs import Workload as Workload
    from mesowatt_framework.cappers.base import Capper as Capper
    from mesowatt_framework.cappers.readings import Reading as Reading
    from mesowatt_framework.cappers.readings import Readings as Readings
    from mesowatt_framework.consumer import Offer as Offer
    from mesowatt_framework.consumer import OfferPolicy as OfferPolicy
    from mesowatt_framework.host import Host as Host
    from mesowatt_framework.policy import Placement as Placement
    from mesowatt_framework.policy import Policy as Policy
    from mesowatt_framework.policy import QueuePolicy as QueuePolicy
    from mesowatt_framework.pool import Slot as Slot
    from mesowatt_framework.queue import Entry as Entry
    from mesowatt_framework.registry import register as register
    from mesowatt_framework.view import View as View

_HOMES = {
    "mesowatt.analysis.run": ["Run"],
    "mesowatt.api": ["run", "simulate"],
    "mesowatt.formats": ["load_cluster", "load_workload"],
    "mesowatt_core.cluster": ["Cluster"],
    "mesowatt_core.errors": ["InputError", "MesowattError", "PolicyError"],
    "mesowatt_core.jobs": ["JobSpec", "Workload"],
    "mesowatt_framework.cappers.base": ["Capper"],
    "mesowatt_framework.cappers.readings": ["Reading", "Readings"],
    "mesowatt_framework.consumer": ["Offer", "OfferPolicy"],
    "mesowatt_framework.host": ["Host"],
    "mesowatt_framework.policy": ["Placement", "Policy", "QueuePolicy"],
    "mesowatt_framework.pool": ["Slot"],
    "mesowatt_framework.queue": ["Entry"],
    "mesowatt_framework.registry": ["register"],
    "mesowatt_framework.view": ["View"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = ["__version__", *_HOME_OF]

    def __getattr__(name: str) -> Any:
        if name not in _HOME_OF:
            raise AttributeError(f"module 'mesowatt' has no attribute {name!r}")
        return getattr(import_module(_HOME_OF[name]), name)

    def __dir__() -> list[str]:
        return __all__
