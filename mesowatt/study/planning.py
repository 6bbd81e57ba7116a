"""From a study's scenarios to its trials."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from contextlib import chdir, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mesowatt.experiment.plugins import modules_beside
from mesowatt.experiment.prepare import WorkloadLike, prepare, read_plans
from mesowatt.formats import load_workload, parse_workload
from mesowatt.formats.attempts import with_attempts_joined
from mesowatt.options import Options
from mesowatt.paths import located
from mesowatt.report.vega import distinct, slug
from mesowatt.study.generated import draw, is_generated
from mesowatt.study.inputs import file_hash, program_hash
from mesowatt.study.scenarios import Scenario, Study
from mesowatt.study.trial import Replicate, Trial
from mesowatt.study.windows import Window, cut
from mesowatt_core.errors import InputError, PolicyError


def plan(study: Study) -> list[Trial]:
    return Planner(study.folder).plan(study.scenarios)


class _Found(NamedTuple):
    """About one scenario on one workload."""

    inputs: dict[str, str]  # the hash of each file that it reads
    jobs: tuple[str, ...]  # the hashes of those that hold its jobs
    windows: list[Window]
    problem: str | None = None  # why its policy cannot be built


class Planner:
    def __init__(self, folder: Path, carried_on: bool = True) -> None:
        self._folder, self._carried_on = folder, carried_on
        self._workload = functools.lru_cache(maxsize=1)(load_workload)
        self._hash = functools.cache(file_hash)

    def plan(self, scenarios: Sequence[Scenario]) -> list[Trial]:
        """Every trial, the first replicate of each scenario first. Bad input is refused before anything runs."""
        names = distinct((slug(each.name) for each in scenarios), "-")
        pairs = [(at, workload) for at, each in enumerate(scenarios) for workload in each.workloads]
        with chdir(self._folder):  # one workload after another, so that each is read once
            found = {
                pair: self._find(scenarios[pair[0]], pair[1]) for pair in sorted(pairs, key=lambda p: p[1])
            }
        trials: list[tuple[int, int, Trial]] = []
        for at, (name, scenario) in enumerate(zip(names, scenarios, strict=True)):
            for seed in scenario.seeds:
                own = self._trials(scenario, name, seed, [found[at, each] for each in scenario.workloads])
                trials += [(seed, place, trial) for place, trial in enumerate(own)]
        # Live repeats then take turns, so that a machine's drift falls on all scenarios alike.
        return [trial for *_, trial in sorted(trials, key=lambda each: each[:2])]

    def _trials(self, scenario: Scenario, name: str, seed: int, found: list[_Found]) -> Iterator[Trial]:
        for number, (workload, each) in enumerate(zip(scenario.workloads, found, strict=True), 1):
            pooled = len(found) > 1
            for window in each.windows:
                part = [workload] * pooled + [f"window {window.number}"] * bool(window.number)
                suffix = f"-workload{number}" * pooled + f"-window{window.number}" * bool(window.number)
                matters: dict[str, Any] = {
                    "workload": workload,
                    "cluster": scenario.cluster,
                    "options": dataclasses.replace(scenario.options, seed=seed, **window.options),
                    "live": scenario.live,
                    "counted_from": window.counted_from,
                    "carried_on": self._carried_on,
                    "inputs": each.inputs,
                    "program": program_hash(),
                }
                recorded = matters | {"live": scenario.live and scenario.live.recorded}
                yield Trial(
                    scenario=scenario.name,
                    name=f"{name}{suffix}-seed{seed}",
                    replicate=Replicate(seed, ", ".join(part)),
                    fingerprint=sha256(msgspec.json.encode(recorded, order="sorted")).hexdigest(),
                    workload_hashes=(*each.jobs, f"seed {seed}") if is_generated(workload) else each.jobs,
                    arrivals=window.arrivals,
                    problem=each.problem,
                    **matters,
                )

    def _find(self, scenario: Scenario, workload: str) -> _Found:
        try:
            try:
                return self._read(scenario, workload, scenario.options)
            except PolicyError as error:
                found = _Found({}, (), [Window()])
                with suppress(PolicyError):  # it fails on the same replicates that the others run
                    plain = dataclasses.replace(scenario.options, policy=Options.policy, capper=None)
                    found = self._read(scenario, workload, plain)
                return found._replace(problem=str(error))
        except InputError as error:
            raise InputError(f"scenario {scenario.name!r}: {error}") from None

    def _read(self, scenario: Scenario, path: str, options: Options) -> _Found:
        workload: WorkloadLike = path
        drawn = []
        if is_generated(path):
            if scenario.windows or options.format:
                raise InputError("a generated workload takes no windows or format; each seed draws another")
            entries = draw(path, scenario.cluster, options)
            drawn = [sha256(msgspec.json.encode(entries)).hexdigest()]
            workload = msgspec.structs.replace(parse_workload(entries), sources=())
        elif not path.lower().endswith(".toml"):
            workload = self._workload(path, options.format, options.timezone)
        experiment = prepare(workload, scenario.cluster, options)
        files = [Path(each) for each in experiment.inputs]
        if piped := [file for file in files if not located(file).is_file()]:
            raise InputError(f"{piped[0]}: each run reads it again, so it must be a file and not a pipe")
        files += [module for plugin in options.plugin for module in modules_beside(Path(plugin))]
        jobs = [self._hash(Path(each)) for plan in experiment.frameworks for each in plan.workload.sources]
        read = [plan.workload for plan in read_plans(workload, dataclasses.replace(options, plugin=()))[0]]
        if options.join_attempts:  # `jobs` counts what is left then
            read = list(map(with_attempts_joined, read))
        windows = cut(scenario, read, [plan.workload for plan in experiment.frameworks])
        return _Found({str(file): self._hash(file) for file in files}, tuple(sorted(drawn + jobs)), windows)
