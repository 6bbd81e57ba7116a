"""The master's open streams: each has a name of its own, and is dropped if it falls silent."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import grpc

from mesowatt_core.machine import Disconnected, Message, Note
from mesowatt_core.messages.common import Refused, Shutdown
from mesowatt_core.units import SECOND_US
from mesowatt_protos.clock import Clock
from mesowatt_protos.codec import ProtocolError
from mesowatt_protos.link import Link
from mesowatt_protos.streams import SCHEDULER, Stream

LONGEST_HEARTBEAT_S = 1.0
CHECKS = 20  # for silence, in the time that it may last
HANG_UP_S = 3.0  # for a peer to read its last message and go


@dataclass
class _Peer:
    link: Link
    is_framework: bool
    silent_checks: int = 0
    dismissed: bool = False


class Peers:
    def __init__(
        self,
        clock: Clock,
        silent_s: float,
        feed: Callable[[str, Sequence[Message]], None],
        log: Callable[[list[Note]], None],
        expects_silence: Callable[[str], bool],
    ) -> None:
        self._clock = clock
        self._silent_s = silent_s
        self._feed = feed
        self._log = log
        self._expects_silence = expects_silence
        self._open: dict[str, _Peer] = {}
        self._numbers = count(1)
        self._framework_patience = 1
        self._all_gone = asyncio.Event()
        self._all_gone.set()

    async def serve(self, context: Any, stream: Stream) -> None:
        """Serve one stream until it ends."""
        name, origin = f"stream-{next(self._numbers)}", context.peer()
        link = Link(context, stream.events, stream.calls, self._clock)
        link.heartbeat_s = min(LONGEST_HEARTBEAT_S, self._silent_s / 5)
        peer = self._open[name] = _Peer(link, stream is SCHEDULER)
        self._all_gone.clear()

        def receive(_: object, messages: list[Message]) -> None:
            peer.silent_checks = 0
            if messages and not peer.dismissed:
                self._feed(name, messages)

        try:
            await link.run(receive)
        except ProtocolError as error:
            link.drop(str(error))
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        finally:
            self._forget(name, origin)

    def send(self, name: str, messages: list[Message]) -> None:
        if peer := self._open.get(name):
            peer.link.send(messages)
            if any(isinstance(message, Refused | Shutdown) for message in messages):
                self._dismiss(peer)

    async def watch(self) -> None:
        """Checks are counted, not timed: while the master itself is held up, it hears nobody."""
        while True:
            await asyncio.sleep(self._silent_s / CHECKS)
            frameworks = sum(peer.is_framework for peer in self._open.values())
            for peer in self._open.values():
                peer.silent_checks += 1
                if not peer.is_framework:
                    self._drop_if_silent(peer, CHECKS)
                # A framework is silent while its policy thinks, which harms only other frameworks. Its
                # pass is lost with its stream, so each drop allows longer, and a slow policy gets through.
                elif frameworks > 1 and self._drop_if_silent(peer, CHECKS * self._framework_patience):
                    self._framework_patience *= 2

    async def dismiss_all(self, last: Shutdown) -> None:
        """Tell those that the state machine has not, and wait for all to go."""
        for name, peer in self._open.items():
            if not peer.dismissed:
                self.send(name, [last])
        await self._all_gone.wait()

    def _dismiss(self, peer: _Peer) -> None:
        # Closing first could fail a write of the peer's, and lose it what it had still to read.
        peer.dismissed = True
        asyncio.get_running_loop().call_later(HANG_UP_S, peer.link.drop, "it did not hang up")

    def _drop_if_silent(self, peer: _Peer, checks: int) -> bool:
        if peer.silent_checks > checks:
            peer.link.drop("it fell silent")
        return peer.silent_checks > checks

    def _forget(self, name: str, origin: str) -> None:
        peer = self._open.pop(name)
        link = peer.link
        silent_s = 0 if peer.is_framework else time.monotonic() - link.heard_at_s  # thinking is no absence
        expected = peer.dismissed or self._expects_silence(name)
        self._feed(name, [Disconnected(round(silent_s * self._clock.speed * SECOND_US))])
        if link.dropped_because and not expected:
            self._log([Note("warning", "dropped a stream", {"peer": origin, "reason": link.dropped_because})])
        if not self._open:
            self._all_gone.set()
