"""The translator and real agent machines in virtual time, with Mesos clients that a test scripts.

`Bench` calls the translator directly. `HttpBench` reaches it through the server and sockets, on the same clock.
"""

import asyncio
import json
import socket
from collections import Counter, defaultdict
from itertools import count

import msgspec

from mesowatt import Run
from mesowatt_agents.machine import AgentGroup
from mesowatt_core.machine import LOCAL, MASTER, Connected, Disconnected, Interrupt
from mesowatt_core.units import micros
from mesowatt_master.config import MasterConfig
from mesowatt_master.live.driver import MasterDriver
from mesowatt_master.live.http_access import Access
from mesowatt_master.live.mesos_http import MesosServer
from mesowatt_master.mesos import endpoints, schema
from mesowatt_master.mesos.records import Setup, StreamEvent
from mesowatt_master.mesos.translator import StreamClosed, Translator
from mesowatt_protos.access import Address, Credentials
from tests.master.bench import spec

SETUP = Setup("run", "127.0.0.1", 5050)


def scalar(name, value, **more):
    return {"name": name, "type": "SCALAR", "scalar": {"value": value}, **more}


def ports(*ranges):
    listed = [{"begin": begin, "end": end} for begin, end in ranges]
    return {"name": "ports", "type": "RANGES", "ranges": {"range": listed}}


def task(task_id, offer, cmd="serve", resources=None, labels=None, cpus=1, mem=32, **more):
    return {
        "name": "work",
        "task_id": {"value": task_id},
        "agent_id": offer["agent_id"],
        "resources": [scalar("cpus", cpus), scalar("mem", mem), *(resources or ())],
        "command": {"value": cmd},
        "labels": labels and {"labels": [{"key": key, "value": value} for key, value in labels.items()]},
        **more,
    }


def amounts(offer):
    return {
        each["name"]: each["scalar"]["value"]
        if each["type"] == "SCALAR"
        else [(one["begin"], one["end"]) for one in each["ranges"]["range"]]
        for each in offer["resources"]
    }


def subscribe_call(name="f", capabilities=(), suppressed_roles=(), **info):
    info = {"user": "ada", "name": name, "capabilities": [{"type": each} for each in capabilities]} | info
    payload = {"framework_info": info, "suppressed_roles": list(suppressed_roles)}
    return {"type": "SUBSCRIBE", "framework_id": info.get("id"), "subscribe": payload}


class Client:
    def __init__(self, bench, **info):
        self.bench, self.info, self.id = bench, info, None
        self.subscribe()

    def subscribe(self, **changes):
        self.info |= changes
        self.stream = self.bench.open(subscribe_call(**({"id": self.id} | self.info)))
        for subscribed in self.take("SUBSCRIBED"):
            self.id = subscribed["framework_id"]

    def hang_up(self):
        self.bench.close(self.stream)

    def call(self, kind, payload=None, status=202):
        answer = self.bench.post({"type": kind, "framework_id": self.id, kind.lower(): payload}, self.stream)
        assert answer[0] == status, answer
        return answer[1]

    def take(self, kind, stream=None):
        events = self.bench.events[stream or self.stream]
        taken = [event[kind.lower()] for event in events if event["type"] == kind]
        events[:] = [event for event in events if event["type"] != kind]
        return taken

    def offers(self):
        return [offer for event in self.take("OFFERS") for offer in event["offers"]]

    def hosts(self):
        return [offer["hostname"] for offer in self.offers()]

    def accept(self, offers, *tasks, refuse=0):
        operations = [{"type": "LAUNCH", "launch": {"task_infos": list(tasks)}}]
        ids, filters = [offer["id"] for offer in offers], {"refuse_seconds": refuse}
        self.call("ACCEPT", {"offer_ids": ids, "operations": operations, "filters": filters})

    def launch(self, task_id, cmd="serve", **more):
        """On the newest offer. Returns that."""
        offer = self.offers()[-1]
        self.accept([offer], task(task_id, offer, cmd, **more))
        return offer

    def decline(self, offers, refuse=0):
        filters = None if refuse is None else {"refuse_seconds": refuse}
        self.call("DECLINE", {"offer_ids": [offer["id"] for offer in offers], "filters": filters})

    def unanswered(self):
        return [event["status"] for event in self.take("UPDATE")]

    def acknowledge(self, status):
        self.call("ACKNOWLEDGE", {key: status[key] for key in ("agent_id", "task_id", "uuid")})

    def statuses(self):
        """All that come while each is acknowledged."""
        heard = []
        while batch := self.unanswered():
            heard += batch
            for status in batch:
                if "uuid" in status:
                    self.acknowledge(status)
        return heard

    def states(self):
        return [status["state"].removeprefix("TASK_") for status in self.statuses()]

    def reconcile(self, *task_ids, agent_id=None):
        tasks = [{"task_id": {"value": each}, "agent_id": agent_id} for each in task_ids]
        self.call("RECONCILE", {"tasks": tasks})
        return [status["state"].removeprefix("TASK_") for status in self.unanswered()]

    def kill(self, task_id, **more):
        self.call("KILL", {"task_id": {"value": task_id}, **more})


class Bench:
    def __init__(self, folder, agents=(), **config):
        self.folder, self.now_us = folder, 0
        self.trace, self.events, self.ended = [], defaultdict(list), set()
        self.to_executors = []
        self._groups, self._wakes, self._cut, self._mail = {}, {}, set(), []
        self._numbers = count()
        self.config = {"expected_frameworks": 0, "serves": True, "speed": 1.0, "wall_start": 1e9} | config
        self.config = {"expected_agents": len(agents), "allocation_interval_us": micros(1)} | self.config
        self.start_master()
        for each in agents:
            self.add_agent(each)

    def client(self, name="f", **info):
        return Client(self, name=name, **info)

    # Agents

    def add_agent(self, agent, executor="emulated"):
        self._groups[agent.name] = AgentGroup([agent], f"start {next(self._numbers)}", executor=executor)
        self.heal(agent.name)

    def add(self, name, cpus=2, mem=1024, **more):
        self.add_agent(spec(name, cpus, mem, **more))

    def heal(self, name):
        self._cut.discard(name)
        self.to_agent(name, MASTER, Connected())

    def cut(self, name, silent_s=0):
        self._cut.add(name)
        self.to_agent(name, MASTER, Disconnected())
        self.to_master(name, Disconnected(micros(silent_s)))

    def restart_agent(self, name):
        self.add_agent(self._groups[name].nodes[name].spec)

    def to_agent(self, name, sender, *messages):
        self._step_agent(name, [(sender, messages)])
        self._deliver()

    def _step_agent(self, name, inbox=()):
        step = self._groups[name].step(self.now_us, inbox)
        self._wakes[name] = step.wake_us
        self.to_executors += step.messages.get(LOCAL, [])
        if name not in self._cut and MASTER in step.messages:
            self._mail.append((None, [(name, step.messages[MASTER])]))

    # The master

    def start_master(self):
        self.translator = Translator(MasterConfig(**self.config), SETUP, self.trace)
        self._step_master(())

    def restart_master(self, agents_return=True):
        self._cut = set(self._groups)
        for name in self._groups:
            self._step_agent(name, [(MASTER, [Disconnected()])])
        self.start_master()
        for name in self._groups if agents_return else ():
            self.heal(name)

    def to_master(self, peer, *messages):
        self._step_master([(peer, messages)])
        self._deliver()

    def _step_master(self, inbox):
        self._take(self.translator.step(self.now_us, inbox))

    def _take(self, step):
        self.trace += step.events
        self._wakes[None] = step.wake_us
        for peer, messages in step.messages.items():
            if peer not in self._groups:
                self._to_stream(peer, messages)
            elif peer not in self._cut:
                self._mail.append((peer, [(MASTER, messages)]))

    def _to_stream(self, stream, messages):
        for message in messages:
            if isinstance(message, StreamEvent):
                self.events[stream].append(json.loads(json.dumps(message.body, allow_nan=False)))
            else:
                self.ended.add(stream)

    def _deliver(self):
        while self._mail:
            name, inbox = self._mail.pop(0)
            self._step_agent(name, inbox) if name else self._step_master(inbox)

    def wait(self, seconds):
        end_us = self.now_us + micros(seconds)
        while due := [
            (at, name or "") for name, at in self._wakes.items() if at is not None and at <= end_us
        ]:
            at_us, name = min(due)
            self.now_us = max(self.now_us, at_us)
            self._step_agent(name) if name else self._step_master(())
            self._deliver()
        self.now_us = end_us

    # Clients

    def open(self, call):
        stream = f"stream {next(self._numbers)}"
        self.translator.subscribe(self.now_us, schema.read_call(json.dumps(call).encode()), stream)
        self.to_master(LOCAL)
        return stream

    def close(self, stream):
        self.to_master(stream, StreamClosed())

    def post(self, call, stream):
        try:
            return self.translator.call(self.now_us, schema.read_call(json.dumps(call).encode()), stream), ""
        except schema.Refusal as refusal:
            return refusal.status, str(refusal)
        finally:
            self.to_master(LOCAL)

    def set_weights(self, **weights):
        self.translator.set_weights(self.now_us, [schema.Weight(*each) for each in weights.items()])
        self.to_master(LOCAL)

    def get(self, page):
        return json.loads(json.dumps(getattr(endpoints, page)(self.translator.api), allow_nan=False))

    def finish(self):
        """Stops the run, and audits its trace."""
        self.to_master(LOCAL, Interrupt())
        path = self.folder / f"trace-{next(self._numbers)}.jsonl"
        path.write_bytes(msgspec.json.Encoder().encode_lines(self.trace))
        run = Run(path)
        run.check()
        return run

    def shut(self):
        pass


class HttpBench(Bench):
    """The server's loop runs only while the test waits for an answer, or for the events that are due to it."""

    def __init__(self, folder, agents=(), token="", **config):
        self.loop, self.driver, self.token = asyncio.new_event_loop(), None, token
        self.notes, self.chunks = [], defaultdict(list)
        self._connections, self._owed = {}, Counter()
        super().__init__(folder, agents, **config)

    def run(self, work):
        return self.loop.run_until_complete(asyncio.wait_for(work, 60))

    def start_master(self):
        self._stop_master()
        self.run(self._start())

    async def _start(self):
        config = MasterConfig(**self.config)
        driver = MasterDriver(config, self.folder / "trace.jsonl", self.notes.extend, "run", mesos=SETUP)
        self.driver, self.translator = driver, driver.translator
        driver._clock.now_us = lambda: self.now_us
        perform = driver.pump._perform
        driver.pump._perform = lambda step: (perform(step), self._take(step))
        self.server = MesosServer(driver, Access(self.token, None, ["lab.example"]), self.notes.extend)
        listening, up = socket.create_server(("127.0.0.1", 0)), asyncio.Event()
        self.port = listening.getsockname()[1]
        self._running = asyncio.create_task(
            driver.run(Address("127.0.0.1", 0), Credentials(), lambda _: up.set())
        )
        await up.wait()
        await self.server.open(listening)

    def _stop_master(self):
        """As if it were killed: nothing more reaches the trace."""

        async def stop():
            self.driver.pump.stop(ConnectionError())
            await asyncio.gather(self._running, return_exceptions=True)
            for _, writer in self._connections.values():
                writer.close()
            self._connections.clear()
            await self.server.close()

        if self.driver:
            self.run(stop())

    def shut(self):
        self._stop_master()
        self.loop.close()
        assert not [note for note in self.notes if note.level == "error"]

    def _step_master(self, inbox):
        async def step():
            for peer, messages in inbox:
                self.driver.pump.feed(peer, messages)
            self.driver.pump.step()

        self.run(step())

    def _to_stream(self, stream, messages):
        self._owed[stream] += sum(getattr(each, "body", {}).get("type") != "HEARTBEAT" for each in messages)

    def _deliver(self):
        super()._deliver()
        for stream in [stream for stream in self._connections if self._owed[stream]]:
            while self._owed[stream]:
                self._owed[stream] -= self.read_event(stream) != {"type": "HEARTBEAT"}

    def read_event(self, stream):
        """Takes a chunk for a record, as some clients do. None is the end of the stream."""
        reader = self._connections[stream][0]

        async def read():
            return await reader.readexactly(int(await reader.readline(), 16) + 2)

        if not (chunk := self.run(read())[:-2]):
            self.ended.add(stream)
            return None
        self.chunks[stream].append(chunk)
        length, _, record = chunk.partition(b"\n")
        assert int(length) == len(record)
        self.events[stream].append(event := json.loads(record))
        return event

    def connect(self):
        return self.run(asyncio.open_connection("127.0.0.1", self.port))

    def request(self, method, path, body=b"", headers=None, connection=None):
        """The status, the headers and the text. A header of None is left out. A stream's connection is kept."""
        reader, writer = connection or self.connect()
        usual = {
            "Host": f"127.0.0.1:{self.port}",
            "Content-Type": "application/json",
            "Content-Length": len(body),
        }
        lines = [
            f"{name}: {value}\r\n" for name, value in (usual | (headers or {})).items() if value is not None
        ]

        async def ask():
            writer.write(f"{method} {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + body)
            first, *rest = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            found = dict(line.split(": ", 1) for line in rest)
            text = await reader.readexactly(int(found.get("Content-Length", 0)))
            return int(first.split()[1]), found, text.decode()

        status, found, text = self.run(ask())
        if "Mesos-Stream-Id" in found:
            self._connections[found["Mesos-Stream-Id"]] = reader, writer
        elif not connection:
            writer.close()
        return status, found, text

    def open(self, call):
        status, headers, text = self.request("POST", "/api/v1/scheduler", json.dumps(call).encode())
        assert status == 200, text
        self._deliver()
        return headers["Mesos-Stream-Id"]

    def close(self, stream):
        async def noticed():
            while stream in self.translator.api.streams:
                await asyncio.sleep(0)

        self._connections.pop(stream)[1].close()
        self.run(noticed())
        self._deliver()

    def post(self, call, stream):
        body = json.dumps(call).encode()
        status, _, text = self.request("POST", "/api/v1/scheduler", body, {"Mesos-Stream-Id": stream})
        self._deliver()
        return status, text

    def set_weights(self, **weights):
        body = json.dumps([{"role": role, "weight": weight} for role, weight in weights.items()]).encode()
        assert self.request("PUT", "/weights", body)[0] == 200
        self._deliver()

    def get(self, page):
        status, _, text = self.request("GET", "/metrics/snapshot" if page == "metrics" else f"/{page}")
        assert status == 200, text
        return json.loads(text)
