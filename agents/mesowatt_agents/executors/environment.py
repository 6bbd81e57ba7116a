"""What a task is told about itself, through placeholders and environment variables."""

import secrets
from collections.abc import Mapping
from pathlib import Path

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError
from mesowatt_core.messages.local import Spawn
from mesowatt_core.units import MILLI, SECOND_US, show_milli

_DEVICES = "CUDA_VISIBLE_DEVICES"


def device_names(agent: AgentSpec, inherited: Mapping[str, str]) -> list[str]:
    """CUDA's name for each of the agent's GPUs. An agent that was confined to some passes on only those."""
    if _DEVICES not in inherited:
        return [str(number) for number in range(agent.gpus)]
    names = inherited[_DEVICES].replace(",", " ").split()
    if len(names) < agent.gpus:
        raise InputError(f"agent {agent.name} has {agent.gpus} GPUs, but {_DEVICES} names only {len(names)}")
    return names[: agent.gpus]


def placeholders(spawn: Spawn, sandbox: Path, devices: list[str]) -> dict[str, str]:
    held = spawn.task.resources
    gpus = ",".join(name for name, share in zip(devices, held.gpus, strict=False) if share)
    return {
        "cmd": spawn.cmd,
        "image": spawn.image,
        "cpus": show_milli(held.cpus),
        "mem": str(-(-held.mem // MILLI)),
        "gpus": gpus,
        # Docker reads --gpus as CSV, hence the quotes. It has no value for none, and CUDA's images ask for all.
        "docker_gpus": f'--gpus="device={gpus}"' if gpus else "--env=NVIDIA_VISIBLE_DEVICES=void",
        "name": f"mesowatt-{secrets.token_hex(8)}",
        "sandbox": str(sandbox),
    }


def without_secrets(inherited: Mapping[str, str]) -> dict[str, str]:
    """The agent's own MESOWATT_ variables may hold a token or a password."""
    return {name: value for name, value in inherited.items() if not name.startswith("MESOWATT_")}


def attempt_in(task_id: str) -> str:
    """An id ends in the attempt's number and the part's."""
    return task_id.rpartition(".")[0].rpartition(".")[2] or "1"


def environment(
    spawn: Spawn, values: Mapping[str, str], has_gpus: bool, inherited: Mapping[str, str]
) -> dict[str, str]:
    return without_secrets(inherited) | {
        **dict(setting.partition("=")[::2] for setting in spawn.task.environment),
        "MESOWATT_TASK": spawn.task_id,
        "MESOWATT_ATTEMPT": attempt_in(spawn.task_id),
        "MESOWATT_KEPT": f"{spawn.kept_us / SECOND_US:f}".rstrip("0").rstrip("."),
        "MESOWATT_HOST": spawn.task.host,
        "MESOWATT_UNITS": str(spawn.task.units),
        "MESOWATT_CPUS": values["cpus"],
        "MESOWATT_MEM": values["mem"],
        "MESOWATT_SANDBOX": values["sandbox"],
        "PWD": values["sandbox"],
        "OMP_NUM_THREADS": str(max(1, spawn.task.resources.cpus // MILLI)),
        **({_DEVICES: values["gpus"]} if has_gpus else {}),
    }
