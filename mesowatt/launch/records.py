"""Takes the options and files of a framework that was started by hand into the master's run folder."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import msgspec

from mesowatt.experiment import run_folder
from mesowatt.experiment.prepare import Experiment, budget_of
from mesowatt.launch.options import NOT_FOR_FRAMEWORK, NOT_FOR_MASTER
from mesowatt.launch.terms import Terms
from mesowatt.options import Options
from mesowatt.run_files import RECORD
from mesowatt_core.errors import InputError
from mesowatt_core.events import Event, FrameworkRegistered, MeasuredPower, RunStarted, TargetClass, Tariff
from mesowatt_core.messages.scheduler import Subscribe
from mesowatt_master.config import MasterConfig

_MOST_COPIED = 256 << 20  # in base64, this still fits one batch


class Input(msgspec.Struct, omit_defaults=True):
    role: str
    path: str
    size: int | None = None
    sha256: str | None = None
    content: bytes | None = None


class Record(msgspec.Struct):
    options: dict[str, Any]
    inputs: list[Input]
    epoch_s: float | None = None  # of the first workload, as under `run`
    targets: list[TargetClass] = []  # the classes of the workload before --fill


def record_of(experiment: Experiment) -> str:
    inputs, room = [], _MOST_COPIED
    for path, role in experiment.inputs.items():
        entry, content = run_folder.describe(Path(path), role)
        content = content if content is not None and len(content) <= room else None
        room -= len(content or b"")
        inputs.append(Input(role, path, entry.get("bytes"), entry.get("sha256"), content))
    options = {k: v for k, v in dataclasses.asdict(experiment.options).items() if k not in NOT_FOR_FRAMEWORK}
    targets = [line for line in experiment.master.preamble if isinstance(line, TargetClass)]
    record = Record(options, inputs, experiment.frameworks[0].workload.epoch_s, targets)
    return msgspec.json.encode(record).decode()


class RecordReaper:
    """Holds each framework's record from its subscription until the trace names it."""

    def __init__(self, run: Path, terms: Terms, options: Options) -> None:
        self._run = run
        self._terms = terms
        self._options = options
        self._held: dict[tuple[str, str], Record] = {}  # by name and fingerprint
        self._dated_by: str | None = None  # the framework whose dates the series follow

    def terms(self, seed: int | None) -> bytes:
        return msgspec.json.encode(msgspec.structs.replace(self._terms, seed=seed))

    def receive(self, info: Subscribe, started: bool, config: MasterConfig) -> None:
        try:
            record = msgspec.json.decode(info.record, type=Record)
        except msgspec.DecodeError as error:
            raise InputError(f"the framework's record cannot be read: {error}") from None
        if not started and info.name <= (self._dated_by or info.name) and self._line_up(record, config):
            self._dated_by = info.name
        self._held[info.name, info.fingerprint] = record

    def complete(self, lines: list[Event]) -> list[Event]:
        """Files the records of the frameworks that these lines register, and adds their targets."""
        keys = [(each.framework, each.fingerprint) for each in lines if isinstance(each, FrameworkRegistered)]
        joined = {key[0]: self._held.pop(key) for key in keys if key in self._held}
        for name, record in joined.items():
            self._file(name, record)
        if not isinstance(lines[0], RunStarted):
            return lines
        self._held.clear()
        run_folder.amend(self._run, {"seed": lines[0].seed})
        targets = [line for record in joined.values() for line in record.targets]
        return [lines[0], *targets, *lines[1:]]

    def _line_up(self, record: Record, config: MasterConfig) -> bool:
        """Line the master's series up with this workload's dates. False if that changes nothing."""
        options, zone = self._options, self._options.timezone or record.options.get("timezone")
        if record.epoch_s is None and zone == options.timezone:
            return False
        from mesowatt.formats.series_budgets import set_budgets
        from mesowatt.formats.tariffs import load_tariffs

        inputs = json.loads((self._run / RECORD).read_bytes())["inputs"]
        copies = {
            entry["path"]: str(self._run / entry["copy"])
            for entry in inputs
            if "copy" in entry and "framework" not in entry
        }
        carbon, price, pue = (
            given and copies.get(str(Path(given)), given)
            for given in (options.carbon, options.electricity_price, options.pue)
        )
        options = dataclasses.replace(options, carbon=carbon, electricity_price=price, pue=pue, timezone=zone)
        tariffs = load_tariffs(options, record.epoch_s)
        if config.budgets and (budget := budget_of(options)):
            budget.watts, budget.racks = (
                copies.get(str(Path(each)), each) for each in (budget.watts, budget.racks)
            )
            set_budgets(config, budget, options, record.epoch_s, config.listed_agents)
        config.preamble = (*tariffs, *(line for line in config.preamble if not isinstance(line, Tariff)))
        if options.measured:
            from mesowatt.formats.measured import load_measured

            copy = copies.get(str(Path(options.measured)), options.measured)
            measured = load_measured(dataclasses.replace(options, measured=copy), record.epoch_s)
            config.preamble = tuple(measured if isinstance(e, MeasuredPower) else e for e in config.preamble)
        return True

    def _file(self, name: str, record: Record) -> None:
        own = NOT_FOR_MASTER | {
            key for key in ("capper", "set", "timezone") if not getattr(self._options, key)
        }
        described = []
        for each in record.inputs:
            entry = {"role": each.role, "path": each.path, "bytes": each.size, "sha256": each.sha256}
            described.append(
                ({key: value for key, value in entry.items() if value is not None}, each.content)
            )
        run_folder.add_framework(self._run, name, record.options, own, described)
