"""The commands that explain a run: why and diff."""

import json
from collections import Counter
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any

import typer

from mesowatt.cli.options import JsonOption
from mesowatt.cli.times import Clock, duration
from mesowatt.terminal import printable, some, warn

_Rows = Annotated[int, typer.Option(min=1, metavar="N", help="The most rows in each table.")]
_MEANINGS = {
    "resources": "no room",
    "priority": "behind other jobs",
    "reservation": "it would have delayed a reserved job",
    "dependency": "before its wait: earlier jobs had to end",
    "limit": "at a limit",
    "budget": "no power left in the budget",
    "boot": "an agent was booting or waking",
    "policy": "the policy's choice",
}
_STATES = {"finished": "it finished", "failed": "it failed", "unplaced": "it was never placed"}
_OWN_QUEUE = "A Mesos framework keeps its own queue, so no wait is known."


def why(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder or a trace file.")],
    job: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Its name, or FRAMEWORK/NAME.")] = None,
    as_json: JsonOption = False,
    rows: _Rows = 20,
) -> None:
    """Say why a job waited, where it ran and what slowed it. With no job, sum the reasons over the run."""
    from msgspec import to_builtins

    from mesowatt.analysis.fold.caveats import about_the_end
    from mesowatt.analysis.run import trace_source
    from mesowatt.analysis.why.history import read_history
    from mesowatt.analysis.why.job import explain_job
    from mesowatt.analysis.why.waits import totals
    from mesowatt.cli.tables import print_table

    history = read_history(trace_source(run), job, every_job=job is None)
    answer = to_builtins([*totals(history)]) if job is None else explain_job(history, job)
    if as_json:
        print(json.dumps(answer, indent=2))
    elif isinstance(answer, dict):
        _print_job(answer, rows, Clock(history.source, history.frameworks.values()))
    elif answer:
        table = [
            (
                r["code"],
                r["jobs"],
                duration(r["seconds"]),
                r["share"] and f"{r['share']:.1%}",
                _MEANINGS[r["code"]],
            )
            for r in answer
        ]
        print_table(("reason", "jobs", "time", "share of the wait", ""), table)
    else:
        print(_OWN_QUEUE if history.of_mesos else "No job waited.")
    for warning in about_the_end(history.ended, history.now) if history.whole else ():
        warn(warning)


def diff(
    a: Annotated[Path, typer.Argument(metavar="A", help="A run folder or a trace file.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another, of the same workload.")],
    as_json: JsonOption = False,
    rows: _Rows = 5,
) -> None:
    """Find the first decision in which two runs differ, and the jobs that won and lost most in the second."""
    from mesowatt.analysis.run import Run
    from mesowatt_core.events import FrameworkRegistered

    runs = Run(a), Run(b)
    answer = runs[0].diff(runs[1], rows)
    if as_json:
        print(json.dumps(answer, indent=2))
    else:
        database = runs[0]._database
        _print_diff(answer, Clock(database.source, database.pieces.read(FrameworkRegistered)))
    _warn_of_traces(*runs)


def _warn_of_traces(*runs: Any) -> None:
    from mesowatt.analysis.summary import about_the_trace

    for run in runs:
        for warning in about_the_trace(run._database):
            warn(warning)


def _say(text: str) -> None:
    print(printable(text))


def _print_job(told: dict[str, Any], most: int, clock: Clock) -> None:
    from mesowatt.cli.tables import print_table

    waited = "" if told["wait_s"] is None else f" and waited {duration(told['wait_s'])}"
    state = _STATES.get(told["state"], f"it is still {told['state']}") + (
        told["reason"] and f": {told['reason']}"
    )
    _say(f"{told['job']} arrived at {clock(told['submit'])}{clock.zone}{waited}; {state}")
    if not told["queue_known"]:
        print(_OWN_QUEUE)
    _print_reasons(told["reasons"], most, clock)
    if attempts := told["attempts"]:
        table = [
            (a["attempt"], clock(a["start"]), clock(a["end"]), a["reason"] or a["state"], some(a["hosts"]))
            for a in attempts
        ]
        print_table(("attempt", "start", "end", "outcome", "hosts"), table[-most:], "Where it ran")
    if beside := told["beside"][:most]:
        count = beside[0]["tasks"]
        title = "Beside" + (f" (the {len(beside)} longest of {count:,} tasks)" if count > len(beside) else "")
        rows = [(each["job"], each["kind"], each["host"], duration(each["seconds"])) for each in beside]
        print_table(("job", "kind", "host", "together"), rows, title)
    if slowed := told["slowed"]:
        print(f"\n{_slowing(slowed, len(attempts) > 1)}")


def _print_reasons(reasons: list[dict[str, Any]], most: int, clock: Clock) -> None:
    from mesowatt.cli.tables import print_table

    totals: Counter[str] = Counter()
    for each in reasons:
        totals[each["code"]] += each["end"] - each["start"]
    if len(reasons) > len(totals):
        print(
            "By reason: " + ", ".join(f"{code} {duration(seconds)}" for code, seconds in totals.most_common())
        )
    longest = sorted(reasons, key=lambda each: each["start"] - each["end"])[:most]
    table = [
        (
            clock(r["start"]),
            duration(r["end"] - r["start"]),
            r["code"],
            r["detail"] or _MEANINGS[r["code"]],
            some(r["blockers"]),
        )
        for r in sorted(longest, key=lambda each: each["start"])
    ]
    if table:
        part = f" (the {most} longest of {len(reasons):,} stretches)" if reasons[most:] else ""
        print_table(("from", "for", "reason", "", "jobs to blame"), table, f"Its wait{part}")


def _slowing(slowed: dict[str, Any], retried: bool) -> str:
    ran = f"{'Its last attempt' if retried else 'It'} ran for {duration(slowed['run_time_s'])}"
    if slowed["run_time_s"] <= slowed["full_speed_s"]:
        return f"{ran}, at full speed."
    ran += f", not {duration(slowed['full_speed_s'])}"
    if slowed["caps_s"] is None:
        return f"{ran}. This older trace cannot split that by cause."
    other = f" Other causes added {duration(slowed['other_s'])}." if slowed["other_s"] else ""
    return f"{ran}: caps added {duration(slowed['caps_s'])}, and neighbours {duration(slowed['neighbours_s'])}.{other}"


def _print_diff(told: dict[str, Any], clock: Clock) -> None:
    from mesowatt.cli.tables import print_table

    for remark in told["remarks"]:
        print(remark)
    if first := told["first"]:
        _say(
            f"The runs first differ at {clock(first['t'])}{clock.zone}"
            + (f", over {first['job']}:" if first["job"] else ":")
        )
        for side in "ab":
            _say(f"  {side.upper()}: {shorten(first[side] or 'nothing then', 200, placeholder=' ...')}")
    else:
        print(
            "The runs are the same."
            if told["same"]
            else "The runs make the same decisions, with other results."
        )
    if told["same"]:
        return
    sooner = told["sooner"]
    print(
        f"\nIn B, {sooner:,} {'job ends' if sooner == 1 else 'jobs end'} sooner and {told['later']:,} later."
    )
    for key, title in (("winners", "Won most in B"), ("losers", "Lost most in B")):
        if told[key]:
            table = [
                (
                    each["job"],
                    *(duration(each[f"{name}_change_s"], signed=True) for name in ("response", "wait")),
                )
                for each in told[key]
            ]
            print_table(("job", "change of end", "change of wait"), table, title)
