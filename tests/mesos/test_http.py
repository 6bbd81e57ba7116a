"""The server: status codes, framing, who may call, and limits."""

import asyncio
import json
from base64 import b64encode

import pytest

from mesowatt_core.machine import LOCAL
from mesowatt_core.messages.agent import Register
from mesowatt_master.live import http_access, mesos_http
from mesowatt_master.mesos import frameworks
from tests.master.bench import spec
from tests.mesos.bench import subscribe_call

API = "/api/v1/scheduler"
SUBSCRIBE = json.dumps(subscribe_call()).encode()


def test_status_codes(over_http):
    bench = over_http()
    client, away = bench.client(), bench.client("away", failover_timeout=100)
    away.hang_up()
    stream = {"Mesos-Stream-Id": client.stream}

    def call(kind, **more):
        return json.dumps({"type": kind, "framework_id": client.id} | more).encode()

    short = {"agent_id": {"value": "a"}, "task_id": {"value": "t"}, "uuid": b64encode(bytes(15)).decode()}
    for status, said, body, headers in [
        (400, "Content-Type", SUBSCRIBE, {"Content-Type": None}),
        (415, "protobuf", b"\x10\x01", {"Content-Type": "application/x-protobuf"}),
        (415, "application/json", SUBSCRIBE, {"Content-Type": "text/plain"}),
        (400, "parse", b"{", {}),
        (400, "parse", b'{"type": "\xff"}', {}),
        (400, "`type`", b"{}", {}),
        (400, "'type'", call("DANCE"), stream),
        (501, "UNKNOWN", call("UNKNOWN"), stream),
        (400, "'kill'", call("KILL"), stream),
        (400, "task_id", call("KILL", kill={}), stream),
        (400, "'framework_id'", call("REVIVE", framework_id=None), stream),
        (400, "uuid", call("ACKNOWLEDGE", acknowledge=short), stream),
        (400, "differs", json.dumps(subscribe_call() | {"framework_id": client.id}).encode(), {}),
        (406, "Accept", SUBSCRIBE, {"Accept": "application/x-protobuf"} | stream),
        (406, "Accept", SUBSCRIBE, {"Accept": "application/json;q=0, */*"}),
        (400, "should not include", SUBSCRIBE, stream),
        (400, "cannot be found", call("REVIVE", framework_id={"value": "x"}), stream),
        (403, "not subscribed", call("REVIVE", framework_id=away.id), {}),
        (400, "should include", call("REVIVE"), {}),
        (400, "does not match", call("REVIVE"), {"Mesos-Stream-Id": away.stream}),
        (202, "", call("REVIVE", novelty=1), {"mesos-stream-id": client.stream, "Accept": "text/plain"}),
        (202, "", call("REQUEST", request={}), stream | {"Content-Type": "Application/JSON; charset=UTF-8"}),
        (200, "", SUBSCRIBE, {"Accept": "application/x-protobuf, application/*;q=0.5"}),
    ]:
        answer = bench.request("POST", API, body, headers)
        assert answer[0] == status and said in answer[2], (body, answer)
    status, headers, _ = bench.request("GET", API)
    assert (status, headers["Allow"]) == (405, "POST")
    assert bench.request("GET", "/api/v1")[0] == 404
    assert bench.request("GET", "/master/health")[::2] == (200, "")
    assert bench.get("version")["version"] == bench.get("master/state")["version"] == "1.11.0"
    status, headers, _ = bench.request("GET", "/redirect")
    assert (status, headers["Location"]) == (307, "//127.0.0.1:5050")


def test_the_stream_has_one_ascii_record_in_each_chunk_and_heartbeats(over_http, monkeypatch):
    monkeypatch.setattr(mesos_http, "HEARTBEAT_S", 0.02)
    bench = over_http(spec("nœud\n"))
    status, headers, _ = bench.request("POST", API, SUBSCRIBE, {"Connection": "close"})
    assert (status, headers["Content-Type"], headers["Transfer-Encoding"]) == (
        200,
        "application/json",
        "chunked",
    )
    stream = headers["Mesos-Stream-Id"]
    events = [bench.read_event(stream) for _ in range(6)]
    assert [event["type"] for event in events] == ["SUBSCRIBED", "HEARTBEAT", "OFFERS", *["HEARTBEAT"] * 3]
    assert events[0]["subscribed"]["master_info"]["ip"] == 16777343
    assert events[2]["offers"]["offers"][0]["hostname"] == "nœud\n"
    assert bench.chunks[stream][1] == b'20\n{"type":"HEARTBEAT"}'
    assert all(chunk.isascii() and chunk.count(b"\n") == 1 for chunk in bench.chunks[stream])


def test_a_connection_carries_many_calls_chunked_or_announced(over_http):
    bench = over_http()
    client, connection = bench.client(), bench.connect()
    body = json.dumps({"type": "SUPPRESS", "framework_id": client.id}).encode()
    headers = {"Mesos-Stream-Id": client.stream}
    chunked = headers | {"Content-Length": None, "Transfer-Encoding": "chunked"}
    assert bench.request("POST", API, b"{", headers, connection)[0] == 400
    assert (
        bench.request("POST", API, b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body), chunked, connection)[0]
        == 202
    )
    # Java's client offers to switch to HTTP/2.
    upgrade = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    assert [bench.request("POST", API, body, headers | upgrade, connection)[0] for _ in range(2)] == [
        202,
        202,
    ]
    announced = headers | {"Content-Length": len(body), "Expect": "100-continue"}
    assert bench.request("POST", API, b"", announced, connection)[0] == 100
    connection[1].write(body)
    assert b" 202 " in bench.run(connection[0].readline())
    connection[1].close()


def test_the_token_is_the_secret_of_any_principal(over_http):
    bench = over_http(token="s3cret")

    def basic(text):
        return {"Authorization": f"Basic {b64encode(text.encode()).decode()}"}

    wrong = [
        {},
        basic("s3cret"),
        basic("s3cret:"),
        basic("a:s3cre"),
        basic("a:é"),
        {"Authorization": "Basic é!"},
    ]
    for headers in wrong:
        for method, path in (
            ("POST", API),
            ("GET", "/state"),
            ("GET", "/metrics/snapshot"),
            ("PUT", "/weights"),
        ):
            status, answer, _ = bench.request(method, path, SUBSCRIBE, headers)
            assert (status, answer["WWW-Authenticate"]) == (401, 'Basic realm="mesos"')
    assert not bench.translator.api.frameworks
    assert [bench.request("GET", path)[0] for path in ("/health", "/version")] == [200, 200]
    assert bench.request("POST", API, SUBSCRIBE, basic("anyone:s3cret"))[0] == 200


def test_a_web_page_cannot_call_even_without_a_token(over_http):
    bench = over_http()
    for headers in (
        {"Origin": "http://page.example"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{bench.port}"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": f"rebound.example:{bench.port}"},
        {"Host": "localhost.rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
    ):
        for method, path in (("POST", API), ("OPTIONS", API), ("GET", "/state"), ("GET", "/health")):
            status, answer, _ = bench.request(method, path, SUBSCRIBE, headers)
            assert status == 403 and not any(name.startswith("Access-Control") for name in answer)
    assert not bench.translator.api.frameworks
    for host in ("localhost:1", "[::1]:5050", "10.0.0.7", "LAB.example:5050"):
        assert bench.request("GET", "/state", headers={"Host": host, "Sec-Fetch-Mode": "cors"})[0] == 200


def test_an_insecure_master_takes_no_real_agent(over_http):
    bench = over_http()
    bench.driver._emulated_only = True
    for name, executor in (("real", "process"), ("fake", "emulated")):
        bench.driver._feed(name, [Register(name, [spec(name)], executor=executor)])
    bench.to_master(LOCAL)
    assert [each["hostname"] for each in bench.get("slaves")["slaves"]] == ["a", "fake"]


def test_bodies_have_limits(over_http):
    bench = over_http()
    most = 4 * 2**20
    assert bench.request("POST", API, headers={"Content-Length": most + 1})[0] == 413
    chunked = {"Content-Length": None, "Transfer-Encoding": "chunked"}
    assert bench.request("POST", API, b"%x\r\n" % 2**40 + b" " * (most + 1), chunked)[0] == 413
    assert bench.request("POST", API, SUBSCRIBE.ljust(most))[0] == 200
    for levels, status in ((63, 200), (64, 400), (100_000, 400)):
        body = SUBSCRIBE[:-1] + b',"more":' + b"[" * levels + b"]" * levels + b"}"
        assert bench.request("POST", API, body)[0] == status


def test_a_body_that_never_comes_is_given_up(over_http, monkeypatch):
    monkeypatch.setattr(mesos_http, "BODY_S", 0.01)
    assert over_http().request("POST", API, b"{", {"Content-Length": 10})[0] == 408


def test_a_client_that_stops_reading_is_dropped(over_http, monkeypatch):
    monkeypatch.setattr(mesos_http, "MOST_UNREAD", 2**20)
    bench = over_http()
    deaf, other = bench.client("deaf"), bench.client("other")
    tasks = [{"task_id": {"value": "x" * 2**20}}]
    body = json.dumps({"type": "RECONCILE", "framework_id": deaf.id, "reconcile": {"tasks": tasks}}).encode()
    statuses = (bench.request("POST", API, body, {"Mesos-Stream-Id": deaf.stream})[0] for _ in range(100))
    assert next(status for status in statuses if status != 202) == 400
    del bench._connections[deaf.stream]
    bench.wait(1)
    bench.to_master(LOCAL)
    assert other.hosts() == ["a"]


def test_idle_connections_displace_neither_streams_nor_clients_with_the_token(over_http, monkeypatch):
    monkeypatch.setattr(http_access, "MOST_CONNECTIONS", 4)
    bench = over_http()
    client, kept = bench.client(), bench.connect()
    assert bench.request("GET", "/state", connection=kept)[0] == 200
    idle = [bench.connect() for _ in range(10)]
    assert bench.request("GET", "/state", connection=kept)[0] == 200
    client.call("REVIVE")
    ends = bench.run(_ends_of(idle[:8]))
    assert all(end == b"" or isinstance(end, ConnectionError) for end in ends)
    for _, writer in (kept, *idle):
        writer.close()


async def _ends_of(connections):
    return await asyncio.gather(*(reader.read() for reader, _ in connections), return_exceptions=True)


def test_frameworks_have_a_limit(direct, monkeypatch):
    monkeypatch.setattr(frameworks, "MOST_FRAMEWORKS", 2)
    bench = direct()
    first, _, third = (bench.client() for _ in range(3))
    assert "at most 2" in third.take("ERROR")[0]["message"]
    first.call("TEARDOWN")
    assert bench.client().id


@pytest.mark.parametrize(
    "garbage", [b"\x16\x03\x01\x02\x00", b"POST /\x00 HTTP/9\r\n\r\n", b"GET / HTTP/1.1\r\n" + b"a" * 10**5]
)
def test_what_is_no_http_gets_its_connection_closed(over_http, garbage):
    bench = over_http()
    reader, writer = bench.connect()
    writer.write(garbage + b"\r\n\r\n")
    [answer] = bench.run(_ends_of([(reader, writer)]))
    writer.close()
    assert isinstance(answer, ConnectionError) or b" 400 " in answer
    assert bench.client().hosts() == ["a"]
