"""A master that suspends real hosts by command: messages in, messages out."""

import asyncio
import sys

import pytest

from mesowatt import InputError
from mesowatt_core import events
from mesowatt_core.machine import LOCAL, Interrupt
from mesowatt_core.messages.agent import AgentReport, Register, RunJob, SetSleep, SleepChange
from mesowatt_core.messages.common import State
from mesowatt_core.messages.local import HostCommand, HostCommandEnded
from mesowatt_core.messages.scheduler import PowerNews, RequestPower, Rescind
from mesowatt_master.config import MasterConfig
from mesowatt_master.power.commands import HostCommands, filled
from tests.master.bench import Bench, launch, spec
from tests.support import only

COMMANDS = {"sleep_command": ("down",), "wake_command": ("up",), "speed": 1.0, "expected_agents": 1}
HOST = spec("a", watts=100_000, idle_watts=50_000, sleep_watts=5000)


def commands(bench):
    return [command.asleep for command in bench.take(LOCAL, HostCommand)]


def is_asleep(bench):
    return [host.asleep for news in bench.take("f", PowerNews) for host in news.hosts][-1]


def falling():
    bench = Bench(**COMMANDS)
    bench.send("a", Register("a", [HOST], executor="process"))
    bench.subscribe("f", watching=True)
    bench.send("f", RequestPower(1, sleep=["a"]))
    assert commands(bench) == [True]
    return bench


def suspended():
    bench = falling()
    bench.send(LOCAL, HostCommandEnded("a", True))
    bench.disconnect("a")
    bench.wait(1000)
    return bench


def comes_back(bench):
    bench.send("a", Register("a", [HOST], executor="process", restarted=False))
    [told] = bench.take("a", SetSleep)
    assert bench.take("a", RunJob) == []
    bench.send("a", AgentReport(1, sleep=[SleepChange("a", bench.now_us, False, told.serial)]))


@pytest.mark.parametrize("restart", [False, True])
def test_a_suspended_host_is_not_lost_and_a_launch_waits_until_it_answers(restart):
    bench = suspended()
    if restart:
        bench = Bench(bench.trace, **COMMANDS)
        bench.subscribe("f", watching=True)
        bench.wait(1000)
    assert not (
        only(bench.trace, events.AgentDisconnected | events.AgentUnreachable) or bench.take("f", Rescind)
    )
    bench.accept("f", bench.offers("f"), launch("j", "a"))
    assert commands(bench) == [False]
    bench.send(LOCAL, HostCommandEnded("a", False))
    bench.wait(20)
    comes_back(bench)
    assert len(bench.take("a", RunJob)) == 1
    assert [(line.at, line.watts) for line in only(bench.trace, events.Power)] == [
        (0, 50),
        (0, 5),
        (1000, 50),
    ]
    assert [(line.at, line.code) for line in only(bench.trace, events.LaunchHeld)] == [
        (1000, "boot"),
        (1020, ""),
    ]


def test_a_failed_sleep_command_is_told_and_leaves_the_host_awake():
    bench = falling()
    bench.send(LOCAL, HostCommandEnded("a", True, "ended with status 1"))
    assert [line.message for line in only(bench.trace, events.RunWarning)] == [
        "a: the sleep command ended with status 1"
    ]
    assert (is_asleep(bench), [line.watts for line in only(bench.trace, events.Power)]) == (False, [50])


def test_a_failed_wake_command_leaves_the_host_asleep_and_gives_the_job_back():
    bench = suspended()
    bench.accept("f", bench.offers("f"), launch("j", "a"))
    bench.send(LOCAL, HostCommandEnded("a", False, "ended with status 1"))
    assert (is_asleep(bench), bench.updates("f")[-1]) == (True, ("j", State.DROPPED))
    assert only(bench.trace, events.Power)[-1].watts == 5


def test_a_host_that_never_answers_is_unreachable_like_any_other():
    bench = suspended()
    bench.accept("f", bench.offers("f"), launch("j", "a"))
    bench.send(LOCAL, HostCommandEnded("a", False))
    bench.wait(305)
    assert bench.updates("f")[-1] == ("j", State.UNREACHABLE)


def test_hosts_are_woken_when_the_run_ends():
    bench = suspended()
    bench.send(LOCAL, Interrupt())
    assert commands(bench) == [False]


def test_names_stay_text():
    assert filled(["up", "{host}", "-m={mac}", "${HOME}"], "a b;c", {"mac": "0a:1b"}) == [
        "up",
        "a b;c",
        "-m=0a:1b",
        "${HOME}",
    ]
    for words, host in ((["sh", "-c", "up {host}"], "a;b"), (["up", "{host}"], "-x"), (["up", "{mac}"], "a")):
        with pytest.raises(InputError):
            filled(words, host, {})


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (
            (sys.executable, "-Sc", "import sys; sys.exit('no ' + sys.argv[1])", "{host}"),
            "ended with status 1: no a",
        ),
        (("/no/such/program",), "could not be started"),
    ],
)
async def test_a_commands_failure_is_put_in_words(words, problem):
    ended = asyncio.get_running_loop().create_future()
    HostCommands(MasterConfig(sleep_command=words), ended.set_result).start([HostCommand("a", True, {})])
    assert (await ended).problem.startswith(problem)
