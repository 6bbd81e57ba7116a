"""A real server in this process, with real and hand-made clients."""

import asyncio
import dataclasses

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from mesowatt_agents.live.driver import AgentDriver
from mesowatt_agents.machine import AgentGroup
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError, MesowattError
from mesowatt_core.messages.agent import Register
from mesowatt_core.messages.common import Acknowledge
from mesowatt_core.messages.scheduler import Subscribe
from mesowatt_framework.live.driver import FrameworkDriver
from mesowatt_framework.machine import Framework
from mesowatt_master.config import MasterConfig
from mesowatt_master.live.driver import MasterDriver
from mesowatt_protos import channels, link
from mesowatt_protos.access import Address, Credentials
from mesowatt_protos.client import Contact
from mesowatt_protos.status import fetch_status
from mesowatt_protos.streams import AGENTS, SCHEDULER
from tests.launch.processes import finishes, lines_of
from tests.support import experiment_of

JOBS = [{"name": "job", "inst": 2, "cpu": 1, "ram": 1, "duration": 1}]
OPEN = Credentials()


def spec(name):
    return AgentSpec(name=name, cpus=1000, mem=1000)


def ignore(notes):
    pass


def agent(contact, name="good", **hooks):
    return AgentDriver(AgentGroup([spec(name)], name), contact, ignore, **hooks).run()


def framework(contact, jobs=JOBS):
    [plan] = experiment_of(jobs, [{"name": "any", "cpus": 1, "mem": 1}]).frameworks
    return FrameworkDriver(Framework(plan.build()), contact, ignore).run()


async def say_once(channel, stream, message, version=None):
    """Open a stream, and then neither write nor read."""
    call = stream.stub(channel).Connect()
    batch = stream.calls.new(header={"protocol_version": version or stream.calls.version})
    stream.calls.add(batch, [message])
    await call.write(batch)
    return call


@pytest.fixture
async def master(tmp_path):
    running = []

    async def start(credentials=OPEN, **config):
        driver = MasterDriver(MasterConfig(**{"speed": 20} | config), tmp_path / "trace.jsonl", ignore)
        bound = asyncio.Future()
        task = asyncio.create_task(driver.run(Address("127.0.0.1", 0), credentials, bound.set_result))
        running.append((driver, task))
        return Contact(await bound, dataclasses.replace(credentials, key=""), 0, 0)

    yield start
    for driver, task in running:
        driver.interrupt()
        await task


async def test_health_and_reflection(master):
    async with channels.dial((await master()).address, OPEN) as channel:
        request = health_pb2.HealthCheckRequest(service="mesowatt.v1.Scheduler")
        assert (await health_pb2_grpc.HealthStub(channel).Check(request)).status == 1  # SERVING
        requests = [
            reflection_pb2.ServerReflectionRequest(list_services=""),
            reflection_pb2.ServerReflectionRequest(file_containing_symbol="mesowatt.v1.Agents"),
        ]
        ask = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
        listed, described = [answer async for answer in ask(iter(requests))]
    assert "mesowatt.v1.Operator" in [service.name for service in listed.list_services_response.service]
    assert b"RunJob" in described.file_descriptor_response.file_descriptor_proto[0]


@pytest.mark.parametrize(
    "method", ["grpc.health.v1.Health/Check", "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"]
)
async def test_health_and_reflection_need_the_token_too(master, method):
    contact = await master(Credentials.make(tls=True))
    async with channels.dial(contact.address, contact.credentials) as channel:
        ask = channel.unary_stream(f"/{method}")
        assert await ask(b"").code() == grpc.StatusCode.UNAUTHENTICATED
        assert await ask(b"", metadata=channels.metadata(contact.credentials)).read() is not grpc.aio.EOF


async def test_status_tells_what_the_master_waits_for(master):
    status = await fetch_status((await master(expected_agents=3)).address, OPEN)
    assert (status.phase, status.now_us, status.agent_count, status.expected_agents) == ("waiting", 0, 0, 3)


@pytest.mark.parametrize("token", ["", "wrong"])
async def test_without_the_token_one_can_neither_register_subscribe_nor_read_status(master, token):
    good = await master(Credentials.make(tls=True))
    bad = dataclasses.replace(good, credentials=Credentials(token, good.credentials.certificate))
    for attempt in (agent(bad), framework(bad), fetch_status(bad.address, bad.credentials)):
        with pytest.raises(InputError, match="the token is missing or wrong"):
            await attempt
    status = await fetch_status(good.address, good.credentials)
    assert (status.agents, status.frameworks) == ([], [])


async def test_a_peer_trusts_only_its_masters_certificate_and_tls_is_not_optional(master):
    good = await master(Credentials.make(tls=True))
    with pytest.raises(MesowattError, match="TLS failed"):
        await fetch_status(
            good.address, Credentials(good.credentials.token, Credentials.make(True).certificate)
        )
    with pytest.raises(MesowattError, match="if it is a master that uses TLS"):
        await fetch_status(good.address, Credentials(good.credentials.token))


async def test_another_protocol_version_is_refused_by_number(master):
    async with channels.dial((await master()).address, OPEN) as channel:
        for _ in range(40):  # the refusal races with the master's first heartbeat
            call = await say_once(channel, AGENTS, Register("old", [spec("old")]), version=99)
            with pytest.raises(grpc.aio.AioRpcError, match="protocol version 4, and its peer 99"):
                while await call.read():
                    pass


async def test_a_second_agent_of_one_name_is_refused(master):
    contact = await master()
    async with channels.dial(contact.address, OPEN) as channel:
        first = await say_once(channel, AGENTS, Register("first", [spec("twin")]))
        while not (await fetch_status(contact.address, OPEN)).agents:
            pass
        with pytest.raises(InputError, match="'twin' is already connected"):
            await agent(contact, "twin")
        assert not first.done()


async def test_silence_is_judged_in_wall_time_at_any_speed(master):
    contact = await master(speed=1000, unreachable_after_us=1_000_000)
    async with channels.dial(contact.address, OPEN) as channel:
        call = await say_once(channel, AGENTS, Register("one", [spec("one")]))
        assert (await call.read()).header.heartbeat_s == 0.2
        call.cancel()


async def test_an_agent_that_hangs_loses_its_job_and_stalls_nobody(master, tmp_path):
    contact = await master(expected_agents=2, unreachable_after_us=1_000_000)
    async with channels.dial(contact.address, OPEN) as channel:
        call = await say_once(channel, AGENTS, Register("hung", [spec("hung")]))
        await asyncio.gather(agent(contact), framework(contact))
        call.cancel()
    assert finishes(tmp_path) == {"job-1": 1, "job-2": 1}
    assert [line["host"] for line in lines_of(tmp_path, "agent_unreachable")] == ["hung"]


async def test_a_framework_that_hangs_loses_its_offers_to_the_others(master, tmp_path):
    contact = await master(
        expected_frameworks=2, unreachable_after_us=1_000_000, failover_timeout_us=1_000_000
    )
    async with channels.dial(contact.address, OPEN) as channel:
        call = await say_once(channel, SCHEDULER, Subscribe("a-hung-one"))
        await asyncio.gather(agent(contact), framework(contact))
        call.cancel()
    assert lines_of(tmp_path, "offers_made")[0]["framework"] == "a-hung-one"
    assert finishes(tmp_path) == {"job-1": 1, "job-2": 1}


async def test_samples_come_at_whole_seconds_of_the_run(master):
    contact, seen = await master(), []

    def on_second(at_us, samples):
        seen.append((at_us, [sample.host for sample in samples]))
        return 0

    await asyncio.gather(agent(contact, on_second=on_second), framework(contact, [JOBS[0] | {"duration": 5}]))
    assert seen
    assert seen == [(second * 1_000_000, ["good"]) for second in sorted({at // 1_000_000 for at, _ in seen})]


async def test_a_peer_that_reads_nothing_is_dropped_once_its_queue_is_full(monkeypatch):
    class Stuck:
        async def read(self):
            await asyncio.Future()

        async def write(self, batch):
            await asyncio.Future()

    monkeypatch.setattr(link, "MOST_WAITING", 100)
    stuck = link.Link(Stuck(), AGENTS.events, AGENTS.calls)
    running, sent = asyncio.create_task(stuck.run(print)), 0
    while not running.done() and sent < 1000:
        stuck.send([Acknowledge(sent := sent + 1)])
        await asyncio.sleep(0)
    assert running.done()
    assert stuck.dropped_because == "it has left 100 messages unread"
