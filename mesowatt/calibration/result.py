"""What a calibration found: the files to write, how well they fit, and what is still unknown."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tomli_w

from mesowatt.atomic import write_all
from mesowatt.calibration.solver import Floats
from mesowatt.formats import cluster_document, limits, parse_cluster, parse_workload, workload_document
from mesowatt_core.errors import InputError

Entry = dict[str, Any]
_MOST_PHASES_SPREAD = 1000  # over several lines each; with more, an entry is one line


@dataclass
class Calibration:
    """`workload` and `cluster` are entries of the native files. In `jobs` and `agents`, None is not fitted."""

    workload: list[Entry] = field(default_factory=list)
    cluster: list[Entry] = field(default_factory=list)
    jobs: list[Entry] = field(default_factory=list)
    agents: list[Entry] = field(default_factory=list)
    errors: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    settings: Entry = field(default_factory=dict)  # of the cluster file, beside its agents
    checked: bool = False  # the workload came from a reader, so need not pass through one again
    contention: list[Entry] = field(default_factory=list)  # the tables by a neighbour's kind
    _unknown: dict[tuple[str, str, str], dict[str, None]] = field(default_factory=dict)

    def add_error(self, of: str, predicted: Floats, measured: Floats, weights: Floats | None = None) -> None:
        if len(measured):
            misses = 100 * np.abs(predicted - measured) / measured
            mean, worst = float(np.average(misses, weights=weights)), float(misses.max())
            self.errors.append(
                {"of": of, "points": len(misses), "mean_%": round(mean, 2), "worst_%": round(worst, 2)}
            )

    def leave(self, constant: str, subject: str, because: str, settled_by: str) -> None:
        """Record a constant that keeps its default."""
        self._unknown.setdefault((constant, because, settled_by), {})[subject] = None

    def undetermined(self) -> list[Entry]:
        return [
            {"constant": constant, "of": list(subjects), "because": because, "settled_by": settled_by}
            for (constant, because, settled_by), subjects in self._unknown.items()
        ]

    def write(self, workload_file: Path, cluster_file: Path, sources: Sequence[Path] = ()) -> None:
        """Both pass through their readers first, so that what is written can be read."""
        workload = self.workload
        if not self.checked:
            workload = workload_document(parse_workload(workload, "the fitted workload"))
        cluster = cluster_document(
            parse_cluster({"agents": self.cluster} | self.settings, "the fitted cluster")
        )
        if sum(len(entry.get("phases", ())) for entry in workload) > _MOST_PHASES_SPREAD:
            text = b"[\n" + b",\n".join(map(msgspec.json.encode, workload)) + b"\n]\n"
        else:
            text = (json.dumps(workload, indent=2) + "\n").encode()
        if len(text) > limits.FILE_BYTES:
            raise InputError(
                f"{workload_file}: would be larger than the limit of {limits.FILE_BYTES >> 20} MiB"
            )
        write_all({workload_file: text, cluster_file: tomli_w.dumps(cluster).encode()}, sources)


def figure(value: float) -> float:
    """To five significant digits, which is more than any fit here can vouch for."""
    return float(f"{value:.5g}")
