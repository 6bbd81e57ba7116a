"""Mesowatt: a laboratory for power-aware cluster scheduling.

The names listed here are the whole public interface; docs/reference/python.md describes them. Each is imported when
it is first used, so that the command line and the agents start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mesowatt_core.version import VERSION as __version__

if TYPE_CHECKING:
    from mesowatt.analysis.run import Run as Run
    from mesowatt.api import Simulation as Simulation
    from mesowatt.api import run as run
    from mesowatt.api import simulate as simulate
    from mesowatt.formats import load_cluster as load_cluster
    from mesowatt.formats import load_workload as load_workload
    from mesowatt.learning import make_env as make_env
    from mesowatt.learning.policy import LearnedPolicy as LearnedPolicy
    from mesowatt.studies import StudyResult as StudyResult
    from mesowatt.studies import compare as compare
    from mesowatt.studies import search as search
    from mesowatt_core.cluster import Cluster as Cluster
    from mesowatt_core.errors import InputError as InputError
    from mesowatt_core.errors import MesowattError as MesowattError
    from mesowatt_core.errors import PolicyError as PolicyError
    from mesowatt_core.jobs import JobSpec as JobSpec
    from mesowatt_core.jobs import Limit as Limit
    from mesowatt_core.jobs import Workload as Workload
    from mesowatt_framework.api.capper import Capper as Capper
    from mesowatt_framework.api.gate import Gate as Gate
    from mesowatt_framework.api.offer_policy import Offer as Offer
    from mesowatt_framework.api.offer_policy import OfferPolicy as OfferPolicy
    from mesowatt_framework.api.policy import Placement as Placement
    from mesowatt_framework.api.policy import Policy as Policy
    from mesowatt_framework.api.policy import QueuePolicy as QueuePolicy
    from mesowatt_framework.api.priority import Priority as Priority
    from mesowatt_framework.api.readings import Reading as Reading
    from mesowatt_framework.api.readings import Readings as Readings
    from mesowatt_framework.api.registry import register as register
    from mesowatt_framework.api.view import View as View
    from mesowatt_framework.policies.power.bookings import Opening as Opening
    from mesowatt_framework.policies.power.model import PowerModel as PowerModel
    from mesowatt_framework.policies.power.timetable import Timetable as Timetable
    from mesowatt_framework.policies.slurm.policy import Slurm as Slurm
    from mesowatt_framework.policies.slurm.priority import Multifactor as Multifactor
    from mesowatt_framework.state.host import Host as Host
    from mesowatt_framework.state.host import RunningJob as RunningJob
    from mesowatt_framework.state.host import Slot as Slot
    from mesowatt_framework.state.queue import Entry as Entry
    from mesowatt_framework.state.reasons import Reason as Reason

_HOMES = {
    "mesowatt.analysis.run": ["Run"],
    "mesowatt.api": ["Simulation", "run", "simulate"],
    "mesowatt.learning": ["make_env"],
    "mesowatt.learning.policy": ["LearnedPolicy"],
    "mesowatt.studies": ["StudyResult", "compare", "search"],
    "mesowatt.formats": ["load_cluster", "load_workload"],
    "mesowatt_core.cluster": ["Cluster"],
    "mesowatt_core.errors": ["InputError", "MesowattError", "PolicyError"],
    "mesowatt_core.jobs": ["JobSpec", "Limit", "Workload"],
    "mesowatt_framework.api.capper": ["Capper"],
    "mesowatt_framework.api.readings": ["Reading", "Readings"],
    "mesowatt_framework.api.offer_policy": ["Offer", "OfferPolicy"],
    "mesowatt_framework.state.host": ["Host", "RunningJob", "Slot"],
    "mesowatt_framework.state.reasons": ["Reason"],
    "mesowatt_framework.api.gate": ["Gate"],
    "mesowatt_framework.api.policy": ["Placement", "Policy", "QueuePolicy"],
    "mesowatt_framework.api.priority": ["Priority"],
    "mesowatt_framework.policies.power.bookings": ["Opening"],
    "mesowatt_framework.policies.power.model": ["PowerModel"],
    "mesowatt_framework.policies.power.timetable": ["Timetable"],
    "mesowatt_framework.policies.slurm.policy": ["Slurm"],
    "mesowatt_framework.policies.slurm.priority": ["Multifactor"],
    "mesowatt_framework.state.queue": ["Entry"],
    "mesowatt_framework.api.registry": ["register"],
    "mesowatt_framework.api.view": ["View"],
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
