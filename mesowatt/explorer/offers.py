"""Folds the lines about offers."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from mesowatt.explorer.hosts import Hosts
from mesowatt_core import events
from mesowatt_core.wide import OFFERS_LINES, numbers_in

_STATES: dict[type, str] = {kind: state for state, kind in OFFERS_LINES.items()}


class Offer(NamedTuple):
    framework: str
    state: str
    t: float


class Offers:
    INITIALS = "o"

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self.counts: Counter[tuple[str, str]] = Counter()  # by framework and state
        self.last: dict[str, Offer] = {}  # by host

    def feed(self, lines: Iterable[Any]) -> None:
        agents = self._hosts.lines
        for line in lines:
            if state := _STATES.get(type(line)):
                hosts = line.hosts
            elif type(line) is events.OffersChanged:
                state = line.state
                hosts = [agents[each].host for each in numbers_in(line.agent_ranges, len(agents), "agents")]
            else:
                continue
            self.counts[line.framework, state] += len(hosts)
            self.last |= dict.fromkeys(hosts, Offer(line.framework, state, line.t))
