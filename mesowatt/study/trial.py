"""A trial is one scenario on one replicate: the unit that is run, kept, and not run again."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mesowatt.experiment.watch import Seen
from mesowatt.launch.options import LiveOptions
from mesowatt.options import Options
from mesowatt.report.common_span import Tail
from mesowatt.run_files import SUMMARY, kept_no_trace, trace_in
from mesowatt.study.inputs import file_hash

RECORD = "trial.json"


class Replicate(NamedTuple):
    seed: int
    part: str = ""  # which of the pooled workloads, and which window

    def __str__(self) -> str:
        return f"{self.part}, seed {self.seed}" if self.part else f"seed {self.seed}"


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    """Its paths count from the study's folder."""

    scenario: str
    name: str  # of its run folder
    replicate: Replicate
    workload: str  # a file, or how to generate one
    cluster: str | None
    options: Options
    live: LiveOptions | None
    counted_from: float | None  # the second at which its warm-up ends
    carried_on: bool  # whether it is wanted over a common span
    inputs: dict[str, str]  # the hash of each file that it reads
    program: str
    fingerprint: str  # of all the above but the names
    workload_hashes: tuple[str, ...] = ()  # those of `inputs` that hold its jobs
    arrivals: tuple[int, int] = (0, 0)  # the first and last job that count, by order of arrival in the file
    problem: str | None = None  # why it is known to fail


class Record(msgspec.Struct):
    """The last file to be written into a run's folder, and only if the run reached its end."""

    fingerprint: str
    trace_sha256: str  # of summary.json, where the run kept no trace
    summary: dict[str, Any]  # without the warm-up
    warnings: list[str]
    tail: Tail | None = None
    seen: Seen = {}  # what its plugins loaded and opened

    @property
    def flaw(self) -> str | None:
        """Why it is no run of its scenario, though it reached its end."""
        if self.summary.get("capper_sat_out"):
            said = (each for each in self.warnings if each.startswith("the capper missed"))
            return next(said, "the capper missed too much of the run")
        return None


Outcome = Record | str
"""What came of a trial. Text is the reason for a failure."""


def evidence_hash(folder: Path) -> str:
    return file_hash(folder / SUMMARY if kept_no_trace(folder) else trace_in(folder))


def read_record(folder: Path) -> Record | None:
    """None unless the folder holds a finished run, as it was written."""
    try:
        record = msgspec.json.decode((folder / RECORD).read_bytes(), type=Record)
        whole = all((folder / name).is_file() for name in ("run.json", "summary.json"))
        return record if whole and evidence_hash(folder) == record.trace_sha256 else None
    except (OSError, msgspec.DecodeError):
        return None
