"""The flags that say where telemetry goes."""

import re
from dataclasses import asdict, dataclass

from mesowatt.options import option


@dataclass(frozen=True, kw_only=True)
class TelemetryOptions:
    broker: str | None = option(None, "mqtt[s]://[USER@]HOST[:PORT], or none. `run` starts its own.", "URL")
    broker_topic: str | None = option(None, "Publish under mesowatt/NAME/; one name a run.", "NAME")
    broker_password_file: str | None = option(None, "Holds the password of the URL's user.", "FILE")
    broker_ca: str | None = option(None, "Trust this PEM file, not the system's authorities.", "FILE")
    broker_cert: str | None = option(None, "A PEM certificate to show the broker.", "FILE")
    broker_key: str | None = option(None, "That certificate's key, if it is in a file of its own.", "FILE")

    @property
    def recorded(self) -> dict[str, str | None]:
        """For run.json and messages: without a password."""
        url = self.broker and re.sub(r"^((?:\w+://)?+[^:]*):.*@", r"\1@", self.broker, flags=re.DOTALL)
        return asdict(self) | {"broker": url}

    def __repr__(self) -> str:
        return f"TelemetryOptions({self.recorded})"
