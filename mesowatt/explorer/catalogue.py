"""The runs that a server may show: those that were named, and those of the studies that were."""

import asyncio
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mesowatt.analysis.run import trace_source
from mesowatt.analysis.trace import Trace
from mesowatt.explorer.run import Watched
from mesowatt.run_files import RECORD, SUMMARY, kept_no_trace, trace_in
from mesowatt_core.errors import InputError

MOST_OPEN = 4  # beyond these, the run that was looked at least recently is read again when next wanted
POLL_S = 0.1
_AT_ONCE_S = 0.3  # a run that is read in this time is never seen half drawn
_GRACE_S = 3  # for `mesowatt run --out X & mesowatt view X`
_RUNS = "runs"
_FIGURES = ("makespan_s", "mean_wait_s", "energy_j", "peak_watts", "cost")


def check(path: Path) -> None:
    """Raises unless it is a run, perhaps one that has not begun, or a study."""
    deadline = time.monotonic() + _GRACE_S
    while not (path.is_file() or _is_run(path) or _is_study(path)) and time.monotonic() < deadline:
        if path.is_dir() and any(path.iterdir()):
            break
        time.sleep(POLL_S)
    trace = trace_in(path)
    has_lines = trace.is_file() and trace.stat().st_size
    if _is_study(path) or ((path / RECORD).is_file() and not has_lines and not kept_no_trace(path)):
        return
    if (source := trace_source(path)).is_dir():
        raise InputError(
            f"{path}: Elektron's logs record no ends to draw; `mesowatt report` shows what they have"
        )
    Trace(source)


def _is_run(path: Path) -> bool:
    return (path / RECORD).is_file() or trace_in(path).is_file()


def _is_study(path: Path) -> bool:
    """So is a plain folder of runs."""
    return not _is_run(path) and ((path / ".mesowatt-study").is_file() or bool(_runs_in(path)))


def _runs_in(study: Path) -> list[Path]:
    folder = study / _RUNS if (study / _RUNS).is_dir() else study
    return sorted(filter(_is_run, folder.glob("*")))


class Catalogue:
    def __init__(self, paths: Sequence[Path]) -> None:
        self._given = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))
        self._studies = set(filter(_is_study, self._given))
        self._paths: dict[str, Path] = {}
        self.open: dict[str, Watched] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._scan()

    def _scan(self) -> None:
        """A run's name is that of its folder, with as many parents as tell the given folders apart."""
        depth = 1
        while len({path.parts[-depth:] for path in self._given}) < len(self._given):
            depth += 1
        self._paths = {}
        for path in self._given:
            name = Path(*path.parts[-depth:]).as_posix()
            if path in self._studies:
                prefix = f"{name}/" if len(self._given) > 1 else ""
                self._paths |= {prefix + run.name: run for run in _runs_in(path)}
            else:
                self._paths[name] = path

    @property
    def first_shown(self) -> list[str]:
        """None, if there is a choice to make."""
        return [] if self._studies or len(self._paths) > 2 else list(self._paths)

    def listing(self) -> dict[str, Any]:
        self._scan()
        runs = []
        for name, path in self._paths.items():
            row: dict[str, Any] = {"name": name}
            with suppress(OSError, ValueError, KeyError, TypeError):
                summary = json.loads((path / SUMMARY).read_bytes())
                row |= {"finished": summary["jobs"]["finished"]} | {key: summary[key] for key in _FIGURES}
            runs.append(row)
        return {
            "title": ", ".join(path.name for path in self._given),
            "runs": runs,
            "shown": self.first_shown,
        }

    def named_runs(self) -> dict[str, Watched]:
        """The first few that were given by name, and any others that are open."""
        for name in [name for name, path in self._paths.items() if path in self._given][:MOST_OPEN]:
            self.run(name)
        return dict(self.open)

    def run(self, name: str) -> Watched:
        if name not in self._paths:
            self._scan()
        if name not in self._paths:
            raise InputError(f"This server has no run called {name}.")
        run = self.open[name] = self.open.pop(name) if name in self.open else Watched(self._paths[name])
        if name not in self._tasks:
            deadline = time.monotonic() + _AT_ONCE_S
            while run.advance() and time.monotonic() < deadline:
                pass
            self._tasks[name] = asyncio.create_task(_follow(run))
        for old in list(self.open)[:-MOST_OPEN]:
            self._close(old)
        return run

    def close(self) -> None:
        for name in list(self.open):
            self._close(name)

    def _close(self, name: str) -> None:
        self._tasks.pop(name).cancel()
        self.open.pop(name).close()


async def _follow(run: Watched) -> None:
    while True:
        more = run.advance()
        pause = POLL_S if run.status in ("waiting", "running") else 5 * POLL_S
        await asyncio.sleep(0 if more else pause)
