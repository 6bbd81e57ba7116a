"""What a child tells `run`, one to a line."""

import sys

import msgspec

from mesowatt_core.machine import Note
from mesowatt_core.messages.common import Shutdown
from mesowatt_core.messages.status import Status

MARK = "\x1emesowatt "


class Listening(msgspec.Struct, tag=True):
    address: str


class Connected(msgspec.Struct, tag=True):
    """An agent or framework has reached the master."""


class Progress(msgspec.Struct, tag=True):
    status: Status


class Ended(msgspec.Struct, tag=True):
    """The master has closed the trace."""

    outcome: Shutdown


class Logged(msgspec.Struct, tag=True):
    """From an agent on another host, for its log in the run folder."""

    notes: list[Note]


Report = Listening | Connected | Progress | Ended | Logged


def send_report(report: Report) -> None:
    try:
        sys.stderr.write(f"\n{MARK}{msgspec.json.encode(report).decode()}\n")
        sys.stderr.flush()
    except OSError:
        pass  # `run` has died, as we are about to learn


def read_report(line: str) -> Report | None:
    try:
        report: Report = msgspec.json.decode(line.removeprefix(MARK), type=Report)
    except msgspec.DecodeError:
        return None
    return report
