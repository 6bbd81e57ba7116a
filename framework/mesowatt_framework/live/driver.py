"""Joins a framework's state machine to the master and to telemetry."""

from mesowatt_core.machine import LOCAL
from mesowatt_core.messages.local import Samples
from mesowatt_framework.machine import Framework
from mesowatt_protos.client import Client, Contact, Log
from mesowatt_protos.streams import SCHEDULER


class FrameworkDriver(Client):
    def __init__(self, framework: Framework, contact: Contact, log: Log) -> None:
        super().__init__(framework, SCHEDULER, contact, log)

    def observe(self, samples: Samples) -> None:
        """Pass one second's telemetry on to the capper."""
        self.pump.feed(LOCAL, [samples])
