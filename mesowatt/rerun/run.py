"""One run again."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import chdir, suppress
from pathlib import Path, PurePath
from typing import Any, Literal

import msgspec

from mesowatt.analysis.run import Run
from mesowatt.experiment.prepare import prepare
from mesowatt.launch.options import LiveOptions
from mesowatt.options import Options
from mesowatt.paths import confined
from mesowatt.rerun.consent import remote_risks, require_consent, risks_of
from mesowatt.rerun.copies import Copies, own_file
from mesowatt.rerun.verdict import Verdict, differences, likely_causes
from mesowatt.run_files import COMPRESSED_TRACE, RECORD, SUMMARY, TRACE, trace_in
from mesowatt.simulation.record import run_virtual
from mesowatt.terminal import warn_once
from mesowatt_core.errors import InputError, MesowattError
from mesowatt_core.version import FORMAT_VERSION, VERSION

_MOST_LEVELS_UP = 32


class _Input(msgspec.Struct):
    role: str
    path: str
    sha256: str | None = None
    copy: str | None = None


class Record(msgspec.Struct):
    format_version: int
    version: str
    mode: Literal["virtual", "live"]
    options: dict[str, Any]
    inputs: list[_Input]
    workload: str | None = None  # before format 3, only the roles tell these two
    cluster: str | None = None
    frameworks: dict[str, Any] = {}  # those that joined by themselves

    def first(self, *roles: str) -> str | None:
        return next((each.path for role in roles for each in self.inputs if each.role == role), None)

    def named(self) -> tuple[str | None, str | None]:
        """The workload and the cluster. A file that a policy's option also names has that role."""
        if self.workload:
            return self.workload, self.cluster
        return self.first("frameworks", "workload", "policy"), self.first("cluster")


def rerun_run(folder: Path, out: Path, copies: Copies, trust: bool, force: bool) -> Verdict:
    record, options, live = read_record(folder)
    before = _summary_of(folder)
    workload, cluster = record.named()
    if workload is None or len(record.frameworks) > 1 or (live and live.outside):
        raise InputError(
            f"{folder}: its frameworks were started by hand or from outside, so only they can repeat it"
        )
    home = home_for(copies, [record])
    put_inputs(copies, home, record)
    settings = {key: [value] for key, value in (vars(options) | vars(live or options)).items()}
    require_consent(folder, [*risks_of(settings), *copies.code], trust)
    source, out = folder.absolute(), out.absolute()
    with chdir(home), confined(copies.root):
        if live:
            from mesowatt.launch.run import run_live

            if not trust:
                require_consent(folder, remote_risks(prepare(workload, cluster, options).cluster), trust)
            run = run_live(workload, cluster, options, live, out, force, warn_once)
        else:
            run = run_virtual(workload, cluster, options, out, force, warn_once)
    found, redefined = list(differences(before, run.summary)), []
    compared = "the summary"
    if trace_in(source).is_file() and trace_in(out).is_file():
        try:
            stored, compared = Run(source), "the summary and the schedule"
            if (record.version, record.format_version) != (VERSION, FORMAT_VERSION):
                found = list(differences(stored.summary, run.summary))
                redefined = list(differences(before, stored.summary))
            decisions = list(_other_decisions(stored, run))
            found[:0] = decisions
            compared += ", whose decisions are the same" * bool(found and not decisions)
        except MesowattError as error:
            found.append(f"the stored trace cannot be compared: {error}")
    causes = likely_causes(
        record.version, format=record.format_version, live=bool(live), plugins=bool(options.plugin)
    )
    if before.get("ended") not in ("complete", "until"):
        causes = ["the stored run did not reach its end"]
    return Verdict(compared, found, causes, redefined)


def home_for(copies: Copies, records: Sequence[Record]) -> Path:
    """The folder that their paths count from, deep enough for those that go up."""
    ups = (PurePath(each.path).parts.count("..") for record in records for each in record.inputs)
    return copies.folder_at(
        copies.root, PurePath(*[".home"] * (min(_MOST_LEVELS_UP, max(ups, default=0)) + 1))
    )


def put_inputs(copies: Copies, home: Path, record: Record, place: str = "") -> None:
    for each in record.inputs:
        if each.copy or not record.first(f"{each.role} from Python"):  # or else it was read before the run
            copies.put(home, PurePath(each.path), each.copy and place + each.copy, each.sha256)


def read_record(folder: Path, place: str = "") -> tuple[Record, Options, LiveOptions | None]:
    """`place` is the run's own folder within a study's, with a slash at its end."""
    file = own_file(folder, place + RECORD)
    try:
        record = msgspec.json.decode(file.read_bytes(), type=Record)
        if record.format_version > FORMAT_VERSION:
            raise InputError(f"format version {record.format_version} needs a newer Mesowatt")
        if record.options.get("played_by_caller"):
            raise InputError("its policy was a loop over Simulation.passes(), which a folder cannot store")
        # A master that was started by hand records null for what it was never told.
        given = {key: value for key, value in record.options.items() if value is not None}
        known = {field.name for kind in (Options, LiveOptions) for field in dataclasses.fields(kind)}
        if record.workload and (unknown := given.keys() - known):
            raise InputError(f"the option {min(unknown)!r} is unknown to this version of Mesowatt")
        live = msgspec.convert(given, LiveOptions, strict=False) if record.mode == "live" else None
        return record, msgspec.convert(given, Options, strict=False), live
    except (msgspec.DecodeError, InputError, RecursionError) as error:
        raise InputError(f"{file}: {error}") from None


def _summary_of(folder: Path) -> dict[str, Any]:
    """As it was stored, since that is what was published."""
    file, *_ = (own_file(folder, name) for name in (SUMMARY, TRACE, COMPRESSED_TRACE))
    with suppress(FileNotFoundError, msgspec.DecodeError, RecursionError):
        if "ended" in (stored := msgspec.json.decode(file.read_bytes(), type=dict[str, Any])):
            return stored
    return Run(folder).summary


def _other_decisions(before: Run, now: Run) -> Iterator[str]:
    diff = before.diff(now)
    if first := diff["first"]:
        was, has = (first[side] or "nothing" for side in "ab")
        yield f"first at {first['t']:.15g} s, {first['job'] or 'the cluster'}: {was} before, {has} now"
    elif not diff["same"]:
        yield "the same decisions, but jobs end at other times or in other states"
