"""The commands that explain a run: why and diff."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from mesowatt.cli.options import JsonOption
from mesowatt.terminal import printable, some, warn

_Rows = Annotated[int, typer.Option(min=1, metavar="N", help="The most rows in each table.")]
_MEANINGS = {
    "resources": "no room",
    "priority": "behind other jobs",
    "reservation": "it would have delayed a reserved job",
    "dependency": "before its wait: earlier jobs had to end",
    "limit": "at a limit",
    "budget": "no power left in the budget",
}


def why(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder or a trace file.")],
    job: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Its name, or FRAMEWORK/NAME.")] = None,
    as_json: JsonOption = False,
    rows: _Rows = 20,
) -> None:
    """Say why a job waited, where it ran and what slowed it. With no job, sum the reasons over the run."""
    from mesowatt.analysis.run import Run
    from mesowatt.cli.tables import print_table

    results = Run(run)
    answer = results.table("wait_totals") if job is None else results.why(job)
    if as_json:
        print(json.dumps(answer, indent=2))
    elif isinstance(answer, dict):
        _print_job(answer, rows)
    elif answer:
        totals = [(r["code"], r["jobs"], r["seconds"], r["share"] and f"{r['share']:.1%}") for r in answer]
        print_table(("reason", "jobs", "seconds", "share of the wait"), totals)
    else:
        print("No job waited.")
    _warn_of_traces(results)


def diff(
    a: Annotated[Path, typer.Argument(metavar="A", help="A run folder or a trace file.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another, of the same workload.")],
    as_json: JsonOption = False,
    rows: _Rows = 5,
) -> None:
    """Find the first decision in which two runs differ, and the jobs that won and lost most in the second."""
    from mesowatt.analysis.run import Run

    runs = Run(a), Run(b)
    answer = runs[0].diff(runs[1], rows)
    if as_json:
        print(json.dumps(answer, indent=2))
    else:
        _print_diff(answer)
    _warn_of_traces(*runs)


def _warn_of_traces(*runs: Any) -> None:
    from mesowatt.analysis.summary import about_the_trace

    for run in runs:
        for warning in about_the_trace(run._database):
            warn(warning)


def _say(text: str) -> None:
    print(printable(text))


def _seconds(value: float) -> str:
    return f"{value:,.3f}".rstrip("0").rstrip(".") + " s"


def _print_job(told: dict[str, Any], most: int) -> None:
    from mesowatt.cli.tables import print_table

    waited = "" if told["wait_s"] is None else f", waited {_seconds(told['wait_s'])}"
    state = f"{told['state']}: {told['reason']}" if told["reason"] else told["state"]
    _say(f"{told['job']} arrived at {_seconds(told['submit'])}{waited}, and is {state}")
    reasons = told["reasons"]
    longest = sorted(reasons, key=lambda each: each["start"] - each["end"])[:most]
    table = [
        (r["start"], r["end"], r["code"], r["detail"] or _MEANINGS.get(r["code"], ""), some(r["blockers"]))
        for r in sorted(longest, key=lambda each: each["start"])
    ]
    if table:
        title = "Its wait" + (
            f" (the {most} longest of {len(reasons):,} stretches)" if reasons[most:] else ""
        )
        print_table(("from", "to", "reason", "", "jobs to blame"), table, title)
    if attempts := told["attempts"]:
        table = [
            (a["attempt"], a["start"], a["end"], a["reason"] or a["state"], some(a["hosts"]))
            for a in attempts
        ]
        print_table(("attempt", "start", "end", "outcome", "hosts"), table[-most:], "Where it ran")
    if beside := told["beside"][:most]:
        count = beside[0]["tasks"]
        title = "Beside" + (f" (the {len(beside)} longest of {count:,} tasks)" if count > len(beside) else "")
        columns = ("job", "kind", "host", "seconds")
        print_table(columns, [[each[column] for column in columns] for each in beside], title)
    if slowed := told["slowed"]:
        print(f"\nIt ran for {_seconds(slowed['run_time_s'])}", end="")
        if slowed["run_time_s"] <= slowed["full_speed_s"]:
            print(", at full speed.")
        elif slowed["caps_s"] is None:
            print(f", not {_seconds(slowed['full_speed_s'])}. This older trace cannot split that by cause.")
        else:
            caps, neighbours = _seconds(slowed["caps_s"]), _seconds(slowed["neighbours_s"])
            print(
                f", not {_seconds(slowed['full_speed_s'])}: caps added {caps}, and neighbours {neighbours}."
            )


def _print_diff(told: dict[str, Any]) -> None:
    from mesowatt.cli.tables import print_table

    if first := told["first"]:
        _say(
            f"The runs first differ at {_seconds(first['t'])}"
            + (f", over {first['job']}:" if first["job"] else ":")
        )
        for side in "ab":
            _say(f"  {side.upper()}: {first[side] or 'nothing then'}")
    else:
        print(
            "The runs are the same."
            if told["same"]
            else "The runs make the same decisions, with other results."
        )
    if not told["times_compared"]:
        print("A live run's times are its own, so only each job's decisions and their order were compared.")
    if told["same"]:
        return
    print(f"\nIn B, {told['sooner']:,} jobs end sooner and {told['later']:,} later.")
    for key, words in (
        ("other_state", "have another outcome"),
        ("only_in_a", "are only in A"),
        ("only_in_b", "are only in B"),
    ):
        if told[key]:
            print(f"{told[key]:,} jobs {words}.")
    for key, title in (("winners", "Won most in B"), ("losers", "Lost most in B")):
        if told[key]:
            table = [(each["job"], each["response_change_s"], each["wait_change_s"]) for each in told[key]]
            print_table(("job", "change of end (s)", "change of wait (s)"), table, title)
