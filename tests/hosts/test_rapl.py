import os
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest

from mesowatt.host_options import HostOptions
from mesowatt_agents.meters.rapl import RaplMeter
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError, MesowattError
from mesowatt_core.messages.agent import SetCaps
from mesowatt_core.messages.local import MeterReading
from tests.hosts.powercap import RANGE_UJ, fake_powercap, limits_uw

pytestmark = pytest.mark.skipif(os.name != "posix", reason="powercap's names hold colons")

AGENT = AgentSpec(name="a", cpus=1000, mem=1000, idle_watts=50_000, watts=150_000)
HALF = SetCaps(1, {"a": 100_000})


@pytest.fixture
def root(tmp_path):
    return fake_powercap(tmp_path)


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


def test_a_cap_is_a_share_of_each_packages_maximum_and_is_undone_on_closing(root):
    before, meter = files_under(root), meter_of(root)
    meter.set_caps(HALF)
    changed = {file.name for file, text in files_under(root).items() if text != before[file]}

    assert (limits_uw(root), changed) == ([50_000_000, 75_000_000], {"constraint_0_power_limit_uw"})
    meter.close()
    assert files_under(root) == before


def test_a_lower_limit_that_was_found_is_never_raised(root):
    (root / "intel-rapl:0/constraint_0_power_limit_uw").write_text("60000000\n")
    meter = meter_of(root)
    meter.set_caps(SetCaps(1, {"a": 160_000}))
    assert limits_uw(root) == [60_000_000, 120_000_000]

    meter.set_caps(SetCaps(2, {"a": 200_000}))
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

    assert (meter.agent.peak_watts, limits_uw(root)) == (250_000, [40_000_000, 60_000_000])
    meter.close()


CAPPING_AGENT = """
import pathlib, sys
from mesowatt_agents.meters.rapl import RaplMeter, AgentSpec, SetCaps

meter = RaplMeter(AgentSpec(name="a", cpus=1, mem=1), pathlib.Path(sys.argv[1]))
meter.set_caps(SetCaps(1, {"a": 125_000}))
print(flush=True)
input()
"""


def test_the_limits_come_back_when_the_agent_gets_sigkill(root):
    command = [sys.executable, "-c", CAPPING_AGENT, root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        agent.stdout.readline()
        assert limits_uw(root) == [50_000_000, 75_000_000]
        agent.kill()

    deadline = time.monotonic() + 60
    while limits_uw(root) != [100_000_000, 150_000_000]:
        assert time.monotonic() < deadline
        time.sleep(0.01)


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
        HostOptions(power_meter="rapl", powercap_root=str(tmp_path)).make_meter([AGENT] * agents)
