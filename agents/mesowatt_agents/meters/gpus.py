"""NVIDIA's GPUs, through its Management Library (NVML). Power is in milliwatts and energy in millijoules."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from mesowatt_agents.executors.environment import device_names
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError, MesowattError

VISIBLE = "CUDA_VISIBLE_DEVICES"


class Unsupported(MesowattError):
    """The device or its driver lacks a function."""


@contextmanager
def library() -> Iterator[Any]:
    try:
        import pynvml  # type: ignore[import-untyped]
    except ImportError:
        raise InputError("--power-meter nvml needs NVIDIA's package: pip install 'mesowatt[nvml]'") from None
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        raise InputError(
            f"--power-meter nvml: {error}. It needs NVIDIA's driver; see whether nvidia-smi works here."
        ) from None
    try:
        yield pynvml
    finally:
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()


@contextmanager
def _explained(nvml: Any, name: str, action: str) -> Iterator[None]:
    try:
        yield
    except nvml.NVMLError as error:
        failed = f"{name}: cannot {action}"
        if error.value in (nvml.NVML_ERROR_NOT_SUPPORTED, nvml.NVML_ERROR_FUNCTION_NOT_FOUND):
            raise Unsupported(f"{failed}: the device or its driver does not support that") from None
        if error.value == nvml.NVML_ERROR_NO_PERMISSION:
            raise MesowattError(f"{failed}: no permission. Run the agent as root.") from None
        if error.value == nvml.NVML_ERROR_GPU_IS_LOST:
            raise MesowattError(
                f"{failed}: the device is lost. Reset it, or leave it out of {VISIBLE}."
            ) from None
        raise MesowattError(f"{failed}: {error}") from None


class Gpu:
    def __init__(self, nvml: Any, uuid: str) -> None:
        self.uuid, self._nvml = uuid, nvml
        with _explained(nvml, uuid, "be opened"):
            self._handle = nvml.nvmlDeviceGetHandleByUUID(uuid)

    def energy(self) -> int:
        """Since the driver was loaded. Devices before Volta have no such counter."""
        return int(self._call("read its energy", self._nvml.nvmlDeviceGetTotalEnergyConsumption))

    def draw(self) -> int:
        return int(self._call("read its draw", self._nvml.nvmlDeviceGetPowerUsage))

    def limit(self) -> int:
        return int(self._call("read its power limit", self._nvml.nvmlDeviceGetPowerManagementLimit))

    def enforced_limit(self) -> int:
        """Lower than `limit` where something else, such as the server's controller, has set one too."""
        return int(self._call("read its power limit", self._nvml.nvmlDeviceGetEnforcedPowerLimit))

    def default_limit(self) -> int:
        return int(self._call("read its power limit", self._nvml.nvmlDeviceGetPowerManagementDefaultLimit))

    def least_limit(self) -> int:
        least, _ = self._call("read its power limit", self._nvml.nvmlDeviceGetPowerManagementLimitConstraints)
        return int(least)

    def set_limit(self, limit: int) -> None:
        self._call("set its power limit", self._nvml.nvmlDeviceSetPowerManagementLimit, limit)

    def _call(self, action: str, function: Any, *arguments: int) -> Any:
        with _explained(self._nvml, self.uuid, action):
            return function(self._handle, *arguments)


class Counter:
    """A GPU's energy since `now`: by its own counter, or else from its draw at each reading."""

    def __init__(self, gpu: Gpu, now: float) -> None:
        self._gpu, self._read_at, self._total = gpu, now, 0.0
        try:
            self._counts, self._last = True, gpu.energy()
        except Unsupported:
            self._counts, self._last = False, gpu.draw()

    def joules(self, now: float) -> float:
        if self._counts:
            value = self._gpu.energy()
            self._total += value - self._last if value >= self._last else value  # a reset starts it at 0
        else:
            value = self._gpu.draw()
            self._total += (value + self._last) / 2 * (now - self._read_at)
        self._last, self._read_at = value, now
        return self._total / 1000


def find_gpus(nvml: Any, agent: AgentSpec, environment: Mapping[str, str]) -> list[Gpu]:
    """Those that the agent hands to tasks. One that declares none has all that its tasks can see."""
    with _explained(nvml, "NVML", "count the GPUs"):
        count = nvml.nvmlDeviceGetCount()
    uuids, models, faults = {}, set(), {}
    for number in map(str, range(count)):
        try:
            with _explained(nvml, f"GPU {number}", "be opened"):
                handle = nvml.nvmlDeviceGetHandleByIndex(int(number))
                uuids[number] = nvml.nvmlDeviceGetUUID(handle)
                models.add(nvml.nvmlDeviceGetName(handle))
        except MesowattError as error:  # which matters only if the agent has that one
            faults[number] = str(error)
    if agent.gpus:
        names = device_names(agent, environment)
    else:
        names = environment.get(VISIBLE, " ".join(map(str, range(count)))).replace(",", " ").split()
    if not names:
        cause = f"{VISIBLE} is empty" if count else "NVML finds none"
        raise InputError(f"--power-meter nvml: there is no GPU to measure, as {cause}")
    chosen = []
    for name in names:
        if name.startswith("MIG-"):
            raise InputError(
                f"{name}: a MIG slice has no meter or limit of its own; give the agent whole GPUs"
            )
        found = [uuid for number, uuid in uuids.items() if name == number or uuid.startswith(name)]
        if len(found) != 1:
            unknown = (
                f"agent {agent.name}: {name!r} names no single GPU of the {count} that nvidia-smi -L lists"
            )
            raise InputError(faults.get(name, f"{unknown}; check its gpus, and {VISIBLE}"))
        chosen += found
    if len(set(chosen)) < len(chosen):
        raise InputError(f"{VISIBLE} names a GPU twice")
    by_speed = len(models) > 1 and environment.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    if by_speed and len(chosen) < count and any(map(str.isdecimal, names)):
        raise InputError(
            f"agent {agent.name}: CUDA and NVML may number GPUs of several models differently. "
            f"Put the UUIDs of nvidia-smi -L in {VISIBLE}, or set CUDA_DEVICE_ORDER=PCI_BUS_ID."
        )
    return [Gpu(nvml, uuid) for uuid in chosen]
