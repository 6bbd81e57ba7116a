"""NVIDIA's own package runs here, over a stand-in for the driver's library."""

import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pynvml
import pytest
from msgspec.structs import replace

from mesowatt import Run
from mesowatt_agents.meters import gpu_limits
from mesowatt_agents.meters.nvml import NvmlMeter
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError, MesowattError
from mesowatt_core.messages.agent import SetCaps
from tests.agents.meters.powercap import fake_powercap, limits_uw

pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(sys.platform != "linux", reason="builds a Linux library"),
]
AGENT = AgentSpec(name="here", cpus=1000, mem=1000, gpus=2)
VISIBLE = "CUDA_VISIBLE_DEVICES"
UUIDS = ["GPU-aaaa-0", "GPU-bbbb-1", "GPU-bbcc-2"]
CAPPER = """
import os, sys
from mesowatt_agents.meters.nvml import NvmlMeter
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.messages.agent import SetCaps
meter = NvmlMeter(AgentSpec(name="here", cpus=1, mem=1, gpus=2), {})
meter.set_caps(SetCaps(1, {"here": 400_000}))
print(flush=True)
sys.stdin.read()
"""


class Machine:
    """Three GPUs of 300 W, whose limits may be from 100 W to 350 W."""

    def __init__(self, folder):
        self.folder, self.now, self.meters = folder / "gpus", 0.0, []
        for number, uuid in enumerate(UUIDS):
            (self.folder / str(number)).mkdir(parents=True)
            self.set(number, uuid=uuid, name="V100", energy=2**40, draw=50_000)
            self.set(number, limit=300_000, default=300_000, least=100_000, most=350_000)

    def set(self, number, **files):
        for name, value in files.items():
            file = self.folder / str(number) / name.replace("_", "-")
            file.unlink() if value is None else file.write_text(f"{value}\n")

    def limits(self):
        return [int((self.folder / str(number) / "limit").read_text()) / 1000 for number in range(3)]

    def meter(self, environment=None, root=None, **agent):
        environment = {} if environment is None else environment
        self.meters.append(NvmlMeter(replace(AGENT, **agent), environment, root, lambda: self.now))
        return self.meters[-1]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    library = tmp_path_factory.mktemp("nvml") / "libnvidia-ml.so.1"
    source = Path(__file__).with_name("libnvidia-ml.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.fixture
def machine(built, tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(shutil.copy(built, tmp_path / "lib")))
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "lib"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv(VISIBLE, raising=False)
    made = Machine(tmp_path)
    yield made
    for meter in made.meters:
        meter.close()


def cap(meter, watts):
    (in_force,) = meter.set_caps(SetCaps(1, {"here": watts * 1000}))
    return in_force.watts["here"] / 1000


def joules(meter):
    return [reading.energy_j for reading in meter.read()]


def test_counters_add_up_from_the_start_and_go_on_after_a_reset(machine):
    meter = machine.meter()
    machine.set(0, energy=2**40 + 30_000)
    machine.set(1, energy=2**40 + 12_500)
    machine.set(2, energy=2**41)  # not this agent's
    assert joules(meter) == [42.5]

    machine.set(0, energy=4000)
    machine.now = 0.2
    assert joules(meter) == []
    machine.now = 1
    assert joules(meter) == [46.5]


def test_a_gpu_with_no_counter_is_sampled(machine):
    machine.set(0, energy=None)
    meter = machine.meter()
    machine.set(0, draw=150_000)
    machine.now = 2

    assert joules(meter) == [200]


@pytest.mark.parametrize(
    ("owners", "watts", "limits"),
    [(300, 400, [200, 200]), (300, 50, [100, 100]), (200, 350, [150, 200]), (200, 550, [200, 300])],
)
def test_a_cap_is_shared_within_the_least_limits_and_the_owners(machine, owners, watts, limits):
    machine.set(0, limit=owners * 1000)
    meter = machine.meter()

    assert meter.agent.peak_watts == 600_000
    assert (cap(meter, watts), machine.limits()) == (sum(limits), [*limits, 300])
    assert (cap(meter, 600), machine.limits()) == (owners + 300, [owners, 300, 300])
    cap(meter, watts)
    meter.close()
    assert machine.limits() == [owners, 300, 300]


def test_limits_that_others_set_are_reported_and_become_the_owners(machine):
    meter = machine.meter()
    assert meter.check_caps() == []
    machine.set(1, out_of_band=120_000)
    assert [news.watts for news in meter.check_caps()] == [{"here": 420_000}]

    machine.set(1, out_of_band=None)
    cap(meter, 425)
    machine.set(0, limit=350_000)
    meter.check_caps()
    assert machine.limits() == [225, 200, 300]
    meter.close()
    assert machine.limits() == [350, 300, 300]


def test_with_rapl_draws_add_up_and_a_cap_is_shared(machine, tmp_path):
    root = fake_powercap(tmp_path)
    meter = machine.meter(root=root)
    machine.set(0, energy=2**40 + 30_000)
    (root / "intel-rapl:1/energy_uj").write_text("12000000")

    assert (meter.agent.peak_watts, joules(meter)) == (850_000, [37])
    # Half way from the GPUs' least 200 W to 850 W.
    assert (cap(meter, 525), machine.limits()[:2], limits_uw(root)) == (525, [200, 200], [50e6, 75e6])
    assert (cap(meter, 850), machine.limits()[:2], limits_uw(root)) == (850, [300, 300], [100e6, 150e6])
    cap(meter, 525)
    meter.close()
    assert (machine.limits()[:2], limits_uw(root)) == ([300, 300], [100e6, 150e6])


@pytest.mark.parametrize(
    ("environment", "gpus", "chosen"),
    [
        ({}, 0, [0, 1, 2]),
        ({VISIBLE: "2,0"}, 0, [2, 0]),
        ({VISIBLE: "2,0"}, 1, [2]),
        ({VISIBLE: "GPU-bbc, GPU-aaaa-0"}, 2, [2, 0]),
    ],
)
def test_the_gpus_that_are_capped_are_those_that_tasks_are_given(machine, environment, gpus, chosen):
    environment = dict(environment)
    cap(machine.meter(environment, gpus=gpus), 1)

    assert environment[VISIBLE] == ",".join(UUIDS[number] for number in chosen)
    assert machine.limits() == [100 if number in chosen else 300 for number in range(3)]


@pytest.mark.parametrize(
    ("visible", "gpus", "message"),
    [
        ("", 0, "no GPU to measure"),
        ("0,3", 2, "'3' names no single GPU of the 3"),
        ("GPU-bb", 1, "no single GPU"),
        ("0,GPU-a", 2, "twice"),
        ("MIG-1234", 1, "MIG slice"),
    ],
)
def test_unclear_devices_are_refused(machine, visible, gpus, message):
    with pytest.raises(InputError, match=message):
        machine.meter({VISIBLE: visible}, gpus=gpus)


def test_numbers_among_several_models_need_the_order_of_the_bus(machine):
    machine.set(2, name="H100")
    with pytest.raises(InputError, match="CUDA_DEVICE_ORDER=PCI_BUS_ID"):
        machine.meter()
    assert machine.meter({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}).agent.peak_watts == 600_000


def test_a_missing_driver_or_package_is_named(machine, monkeypatch):
    machine.set(0, no_driver=1)
    with pytest.raises(InputError, match="Driver Not Loaded"):
        machine.meter()
    monkeypatch.setitem(sys.modules, "pynvml", None)
    with pytest.raises(InputError, match=r"pip install 'mesowatt\[nvml\]'"):
        machine.meter()


@pytest.mark.parametrize(
    ("files", "message"), [({"not_root": 1}, "Run the agent as root"), ({"least": None}, "cannot be capped")]
)
def test_a_gpu_that_cannot_be_capped_is_still_measured(machine, files, message):
    machine.set(1, **files)
    meter = machine.meter()

    assert (joules(meter), meter.check_caps()) == ([0], [])
    with pytest.raises(MesowattError, match=f"GPU-bbbb-1: .*{message}"):
        cap(meter, 400)
    meter.close()
    assert machine.limits() == [300, 300, 300]


def test_a_lost_gpu_stops_the_agent_and_is_restored_by_the_next(machine):
    meter = machine.meter()
    cap(meter, 400)
    machine.set(1, lost=1)

    assert joules(meter) == []
    for step in (meter.check_caps, meter.close):
        with pytest.raises(MesowattError, match=r"GPU-bbbb-1: .* is lost"):
            step()
    assert machine.limits() == [300, 200, 300]
    assert machine.meter({VISIBLE: "0,2"}).agent.peak_watts == 600_000
    machine.set(1, lost=None)
    machine.meter()
    assert machine.limits() == [300, 300, 300]


def test_one_run_at_a_time_caps_a_gpu(machine, monkeypatch):
    monkeypatch.setattr(gpu_limits, "LOCK_WAIT_S", 0)
    cap(machine.meter(), 400)
    second = machine.meter({VISIBLE: "2,1"})
    with pytest.raises(MesowattError, match="another run is capping"):
        cap(second, 300)
    cap(machine.meter({VISIBLE: "2"}, gpus=1), 150)
    second.close()

    assert machine.limits() == [200, 200, 150]


@pytest.mark.parametrize("restorer_too", [False, True])
def test_limits_come_back_after_a_kill(machine, restorer_too):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", CAPPER], **pipes) as agent:
        agent.stdout.readline()
        assert machine.limits() == [200, 200, 300]
        (restorer,) = psutil.Process(agent.pid).children()
        ended = os.pidfd_open(restorer.pid)
        if restorer_too:
            restorer.send_signal(signal.SIGKILL)
        agent.kill()
    assert select.select([ended], [], [], 60)[0]
    os.close(ended)
    if restorer_too:
        assert machine.limits() == [200, 200, 300]
        machine.meter()

    assert machine.limits() == [300, 300, 300]


def test_a_run_caps_and_meters_real_commands(machine, tmp_path, mesowatt):
    gpu = machine.folder / "2"
    use_30_j = f"echo {2**40 + 30_000} > {gpu}/new; mv {gpu}/new {gpu}/energy"
    cmd = f"echo ${VISIBLE}; cat {gpu}/limit; sleep 0.2; {use_30_j}; sleep 1.6"
    (tmp_path / "w.json").write_text(json.dumps([{"name": "j", "cpu": 1, "ram": 1, "gpus": 1, "cmd": cmd}]))
    (tmp_path / "c.toml").write_text('[[agents]]\nname = "here"\ncpus = 1\nmem = 10\ngpus = 1\n')
    real = ["--executor", "process", "--power-meter", "nvml", "--capper", "fixed:cap=0.5"]
    mesowatt("run", "w.json", "--cluster", "c.toml", "--out", "run", *real, env={VISIBLE: "2"})
    run = Run(tmp_path / "run")
    (task,) = run.table("tasks")
    used = sum(step["watts"] * step["seconds"] for step in run.table("host_power"))

    assert (run.folder / "sandboxes" / task["task"] / "stdout").read_text() == "GPU-bbcc-2\n150000\n"
    assert (run.summary["power"], used) == ("measured", pytest.approx(30, abs=0.01))
    assert machine.limits() == [300, 300, 300]
    run.check()
