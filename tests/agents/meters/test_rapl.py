import os
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psutil
import pytest

from mesowatt.launch.host_options import HostOptions
from mesowatt_agents.meters import originals
from mesowatt_agents.meters.rapl import RaplMeter
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError, MesowattError
from mesowatt_core.messages.agent import SetCaps
from mesowatt_core.messages.local import CapsInForce, MeterReading
from tests.agents.meters.powercap import RANGE_UJ, Kernel, fake_powercap, limits_uw

pytestmark = pytest.mark.skipif(os.name != "posix", reason="powercap's names hold colons")

AGENT = AgentSpec(name="a", cpus=1000, mem=1000, idle_watts=50_000, watts=200_000)
UNRATED = AgentSpec(name="a", cpus=1000, mem=1000)
HALF = SetCaps(1, {"a": 125_000})
LONG, SHORT = "constraint_0_power_limit_uw", "constraint_1_power_limit_uw"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return fake_powercap(tmp_path)


@pytest.fixture
def kernel(root, monkeypatch):
    return Kernel(monkeypatch)


@pytest.fixture
def laptop(root):
    """One package rated for 28 W, with a limit of 200 W."""
    for link in root.glob("intel-rapl:1*"):
        link.unlink()
    put(root, constraint_0_max_power_uw=28_000_000, **{LONG: 200_000_000, SHORT: 200_000_000})
    return root


def put(root, zone="intel-rapl:0", **files):
    for name, value in files.items():
        (root / zone / name).write_bytes(f"{value}\n".encode())


def get(root, *names):
    return [int((root / "intel-rapl:0" / name).read_text()) for name in names]


def cap(meter, watts):
    """The watts that the meter says are in force."""
    (told,) = meter.set_caps(SetCaps(1, {"a": round(watts * 1000)}))
    return told.watts["a"] / 1000


def records(root):
    return list(root.parent.glob("state/mesowatt/*"))


def meter_of(root, agent=AGENT):
    return RaplMeter(agent, root, count().__next__)


def files_under(root):
    return {file: file.read_text() for file in root.glob("*/*") if file.is_file()}


def test_packages_and_dram_count_once_and_nothing_else_counts(root):
    meter = meter_of(root)
    gains_j = {"0": 1, "1": 2, "0:1": 4, "1:1": 8, "0:0": 16, "2": 32}
    for zone, gain_j in gains_j.items():
        (root / f"intel-rapl:{zone}/energy_uj").write_text(f"{(5 + gain_j) * 10**6}\n")
    (root / "intel-rapl-mmio:0/energy_uj").write_text("69000000\n")

    assert meter.read() == [MeterReading("a", 15.0)]


def test_energy_goes_on_rising_when_a_counter_wraps(root):
    counter = root / "intel-rapl:1/energy_uj"
    counter.write_text(str(RANGE_UJ - 3_000_000))
    meter = meter_of(root)
    counter.write_text("4000000")

    assert meter.read() + meter.read() == [MeterReading("a", 7.0)] * 2


def test_a_reading_too_soon_after_the_last_is_held_back(root):
    meter = RaplMeter(AGENT, root, iter([0.0, 0.002, 0.2]).__next__)

    assert [len(meter.read()) for _ in range(3)] == [1, 0, 1]


def test_a_cap_acts_within_a_second_and_all_is_undone_on_closing(root, kernel):
    before, meter = files_under(root), meter_of(root)

    assert meter.set_caps(HALF) == [CapsInForce(1, {"a": 125_000})]
    assert limits_uw(root) == [50_000_000, 75_000_000]
    assert get(root, SHORT, "constraint_0_time_window_us", "constraint_2_power_limit_uw") == [
        *(50_000_000, 999_424, 215_000_000)
    ]
    assert kernel.clamped == {"intel-rapl:0": True, "intel-rapl:1": True}
    meter.close()
    assert (files_under(root), records(root)) == (before, [])


def test_the_hardware_gets_the_caps_watts_whatever_peak_the_agent_declares(root, kernel):
    meter = meter_of(root, AgentSpec(name="a", cpus=1, mem=1, idle_watts=100_000, watts=400_000))

    assert (cap(meter, 100), limits_uw(root)) == (100, [40_000_000, 60_000_000])
    meter.close()


@pytest.mark.parametrize(
    ("owners", "asked", "in_force"),
    [(200, 28, 200), (200, 22.4, 22.375), (200, 0, 1), (200, 0.1, 1), (9, 22.4, 9), (9, 28, 9), (9, 7, 7)],
)
def test_the_cap_that_is_told_is_the_one_in_the_file(laptop, kernel, owners, asked, in_force):
    put(laptop, **{LONG: owners * 10**6})
    meter = meter_of(laptop, UNRATED)
    cap(meter, 5)

    assert (cap(meter, asked), get(laptop, LONG)) == (in_force, [in_force * 10**6])
    meter.close()
    assert get(laptop, LONG) == [owners * 10**6]


def test_a_cap_too_large_for_the_register_does_not_wrap_to_nothing(laptop, kernel):
    put(laptop, enabled=0)
    meter = meter_of(laptop, AgentSpec(name="a", cpus=1, mem=1, watts=5_000_000))

    assert cap(meter, 4096) == 4095
    meter.close()


def test_the_firmwares_second_limit_counts_where_it_is_lower(laptop):
    put(laptop, "intel-rapl-mmio:0", constraint_0_max_power_uw=28_000_000, **{LONG: 15_000_000})
    meter = meter_of(laptop, UNRATED)

    assert [cap(meter, 20), cap(meter, 10)] == [15, 10]
    meter.close()


def test_an_owners_limit_below_the_peak_is_told_without_any_cap(laptop):
    meter = meter_of(laptop, UNRATED)
    assert meter.check_caps() == []

    put(laptop, **{LONG: 9_000_000})
    assert meter.check_caps() + meter.check_caps() == [CapsInForce(0, {"a": 9000})]


def test_a_limit_set_during_the_run_becomes_the_owners_and_does_not_lift_the_cap(laptop, kernel):
    meter = meter_of(laptop, UNRATED)
    cap(meter, 14)
    put(laptop, **{LONG: 45_000_000})
    assert (meter.check_caps(), get(laptop, LONG)) == ([], [14_000_000])

    put(laptop, **{LONG: 9_000_000})
    assert meter.check_caps() == [CapsInForce(1, {"a": 9000})]
    meter.close()
    assert get(laptop, LONG, SHORT) == [9_000_000, 200_000_000]


def test_a_limit_that_was_never_set_is_not_enforced_as_0_w(laptop, kernel):
    put(laptop, **{SHORT: 0})
    meter = meter_of(laptop, UNRATED)
    assert cap(meter, 14) == 14

    meter.close()
    assert get(laptop, SHORT) == [4_095_000_000]
    assert all(value for _, value in kernel.writes)


@pytest.mark.parametrize(
    ("fault", "message"), [("locked", "has locked"), ("stuck_off", "keeps its limits off")]
)
def test_a_package_that_the_firmware_holds_refuses_a_cap_and_the_others_are_restored(
    root, kernel, fault, message
):
    put(root, "intel-rapl:1", enabled=0)  # as the kernel shows a locked one
    getattr(kernel, fault).add("intel-rapl:1")
    before, meter = files_under(root), meter_of(root)

    with pytest.raises(MesowattError, match=message):
        meter.set_caps(HALF)
    meter.close()
    assert (files_under(root), records(root)) == (before, [])


def test_a_lower_limit_that_was_found_is_never_raised(root):
    (root / "intel-rapl:0/constraint_0_power_limit_uw").write_text("60000000\n")
    meter = meter_of(root)
    meter.set_caps(SetCaps(1, {"a": 200_000}))
    assert limits_uw(root) == [60_000_000, 120_000_000]

    meter.set_caps(SetCaps(2, {"a": 250_000}))
    assert limits_uw(root) == [60_000_000, 150_000_000]


def test_a_zone_that_was_switched_off_is_on_only_while_capped(root):
    switch = root / "intel-rapl:0/enabled"
    switch.write_text("0\n")
    meter = meter_of(root)
    meter.set_caps(HALF)
    assert switch.read_text() == "1\n"

    meter.close()
    assert switch.read_text() == "0\n"


def test_an_agent_without_watts_takes_its_packages_maximum_as_its_peak(root):
    meter = meter_of(root, AgentSpec(name="a", cpus=1000, mem=1000))
    meter.set_caps(HALF)

    assert (meter.agent.peak_watts, limits_uw(root)) == (250_000, [50_000_000, 75_000_000])
    meter.close()


CAPPING_AGENT = """
import pathlib, sys
from mesowatt_agents.meters.rapl import RaplMeter, AgentSpec, SetCaps

meter = RaplMeter(AgentSpec(name="a", cpus=1, mem=1), pathlib.Path(sys.argv[1]))
meter.set_caps(SetCaps(1, {"a": 125_000}))
print(flush=True)
input()
"""


@contextmanager
def capping_agent(root):
    command = [sys.executable, "-c", CAPPING_AGENT, root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        agent.stdout.readline()
        assert limits_uw(root) == [50_000_000, 75_000_000]
        yield agent
        agent.kill()


def leave_a_cap(root):
    """Kills an agent together with the process that would clear up after it."""
    with capping_agent(root) as agent:
        (restorer,) = psutil.Process(agent.pid).children()
        restorer.kill()
        wait_until(lambda: restorer.status() == psutil.STATUS_ZOMBIE)
    assert limits_uw(root) == [50_000_000, 75_000_000]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_limits_come_back_when_the_agent_gets_sigkill(root):
    before = files_under(root)
    with capping_agent(root):
        assert len(records(root)) == 1

    wait_until(lambda: not records(root))
    assert files_under(root) == before


def test_the_next_run_restores_the_limits_after_every_process_was_killed(root):
    put(root, enabled=0)
    before = files_under(root)
    leave_a_cap(root)
    meter_of(root)

    assert (files_under(root), records(root)) == (before, [])


def test_what_the_owner_has_set_since_stays(root):
    leave_a_cap(root)
    put(root, **{LONG: 45_000_000})
    meter_of(root)

    assert (limits_uw(root), get(root, SHORT)) == ([45_000_000, 150_000_000], [180_000_000])


def test_nothing_is_restored_from_another_boot_or_tree(root, tmp_path, monkeypatch):
    leave_a_cap(root)
    (tmp_path / "other").mkdir()
    other = fake_powercap(tmp_path / "other")
    put(other, **{LONG: 50_000_000})
    meter_of(other)
    (tmp_path / "boot").write_text("another boot")
    monkeypatch.setattr("mesowatt_agents.meters.records.BOOT_ID", tmp_path / "boot")
    meter_of(root)

    assert get(root, LONG) == get(other, LONG) == [50_000_000]


@pytest.mark.parametrize("spoil", [lambda file: file.chmod(0o666), lambda file: file.write_text("{")])
def test_saved_limits_that_cannot_be_trusted_are_refused(root, spoil):
    leave_a_cap(root)
    spoil(*records(root))

    with pytest.raises(MesowattError, match="cannot restore power limits from it"):
        meter_of(root)
    assert limits_uw(root) == [50_000_000, 75_000_000]


def test_no_cap_is_set_unless_the_limits_can_be_saved(root):
    (root.parent / "state").mkdir()
    (root.parent / "state/mesowatt").symlink_to("nowhere")
    before, meter = files_under(root), meter_of(root)

    with pytest.raises(MesowattError, match="cannot save the machine's power limits"):
        meter.set_caps(HALF)
    meter.close()
    assert files_under(root) == before


def test_a_second_run_may_measure_but_neither_caps_nor_restores(root, monkeypatch):
    monkeypatch.setattr(originals, "LOCK_WAIT_S", 0)
    first = meter_of(root)
    first.set_caps(HALF)
    second = meter_of(root)

    assert second.check_caps() == [CapsInForce(0, {"a": 125_000})]
    with pytest.raises(MesowattError, match="another run is capping this machine"):
        cap(second, 50)
    second.close()
    assert limits_uw(root) == [50_000_000, 75_000_000]
    first.close()
    assert cap(second, 200) == 200
    second.close()


def test_a_package_without_limits_is_measured_but_refuses_a_cap(root):
    for file in root.glob("intel-rapl:1/constraint_*"):
        file.unlink()
    meter = meter_of(root)

    assert meter.read() == [MeterReading("a", 0.0)]
    with pytest.raises(MesowattError, match="intel-rapl:1: cannot be capped"):
        meter.set_caps(HALF)
    assert (root / "intel-rapl:0/constraint_0_power_limit_uw").read_text() == "100000000\n"


def deny(monkeypatch, method, name):
    """File modes would not stop a test that runs as root."""
    allowed = getattr(Path, method)

    def guarded(path, *arguments):
        if path.name == name:
            raise PermissionError
        return allowed(path, *arguments)

    monkeypatch.setattr(Path, method, guarded)


def test_an_unreadable_counter_is_named_with_the_remedy(root, monkeypatch):
    deny(monkeypatch, "read_text", "energy_uj")

    with pytest.raises(
        InputError, match=r"intel-rapl:0/energy_uj: no permission to read it\. Run .* as root"
    ):
        meter_of(root)


def test_a_cap_that_cannot_be_written_is_an_error(root, monkeypatch):
    deny(monkeypatch, "write_text", "constraint_0_power_limit_uw")
    meter = meter_of(root)

    with pytest.raises(MesowattError, match="constraint_0_power_limit_uw: no permission to set a cap"):
        meter.set_caps(HALF)
    meter.close()


@pytest.mark.parametrize(("agents", "message"), [(1, "no RAPL package here"), (2, "one agent there, not 2")])
def test_a_meter_needs_rapl_and_a_machine_to_itself(tmp_path, agents, message):
    with pytest.raises(InputError, match=message):
        HostOptions(executor="process", power_meter="rapl", powercap_root=str(tmp_path)).make_meter(
            [AGENT] * agents
        )
