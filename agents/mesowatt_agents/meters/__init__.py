"""Measured power. Modelled power needs no meter: the state machine computes it."""

from typing import Protocol

from mesowatt_core.cluster import AgentSpec
from mesowatt_core.messages.agent import SetCaps
from mesowatt_core.messages.local import CapsInForce, MeterReading


class Meter(Protocol):
    agent: AgentSpec  # with the hardware's peak, if it declared none

    def read(self) -> list[MeterReading]: ...

    def set_caps(self, caps: SetCaps) -> list[CapsInForce]: ...

    def check_caps(self) -> list[CapsInForce]: ...

    def close(self) -> None: ...
