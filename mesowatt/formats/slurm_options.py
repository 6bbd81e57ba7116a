"""Gives a policy's options the Slurm files that they name, and takes back what it cannot model of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mesowatt.formats import load_cluster, slurm_settings
from mesowatt.formats.files import Source
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.jobs import JobSpec
from mesowatt_core.slurm import AccountRows, QosRows, SlurmConf


def slurm_readers(
    own: Mapping[str, str], overrides: Sequence[str], files: dict[str, None]
) -> dict[Any, Callable[[str], Any]]:
    """By option type. `own` are the cluster's settings, and each file that is read joins `files`."""

    def read_conf(path: str) -> Mapping[str, str]:
        if not path:
            return own
        cluster = load_cluster(path, list(filter(slurm_settings.is_setting, overrides)))
        files.update(dict.fromkeys((path, *cluster.sources[1:])))
        return cluster.slurm

    def reader(name: str) -> Callable[[str], Any]:
        def read(path: str) -> Any:
            from mesowatt.formats import sacctmgr

            files[path] = None
            return getattr(sacctmgr, name)(Source(path))

        return read

    return {SlurmConf: read_conf, AccountRows: reader("read_accounts"), QosRows: reader("read_qos")}


def caveats_of(
    policy: object, jobs: Sequence[JobSpec], agents: Sequence[AgentSpec], overrides: Sequence[str]
) -> list[str]:
    sites = dict.fromkeys(_sites(policy))
    if not sites and any(map(slurm_settings.is_setting, overrides)):
        return ["--set slurm.KEY changes nothing without the policy slurm or the priority multifactor"]
    if not sites:
        return []
    from mesowatt_framework.policies.slurm.caveats import caveats

    return [note for site in sites for note in caveats(site, jobs, agents)]


def _sites(part: object) -> Iterator[Any]:
    """Those of a policy, of its priority and of the policies within it."""
    if site := getattr(part, "_slurm_site", None):
        yield site
        return
    for inner in getattr(part, "__dict__", {}).values():
        if inner is not part and hasattr(inner, "KIND"):
            yield from _sites(inner)
