"""`mesowatt rerun`."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mesowatt.cli.compare import WorkersOption
from mesowatt.cli.outputs import output_option
from mesowatt.terminal import printable
from mesowatt_core.errors import InputError, MesowattError

if TYPE_CHECKING:
    from mesowatt.rerun.verdict import Verdict

_MOST_SHOWN = 12


def rerun(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a run, a study or a search.")],
    out: Annotated[Path, output_option("DIR", "For the new results.")],
    trust: Annotated[
        bool, typer.Option("--trust", help="Let it run its plugins and commands, and reach other hosts.")
    ] = False,
    input: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="The original of an input that the folder lacks."),
    ] = None,
    workers: WorkersOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the results in --out.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdict as JSON.")] = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit with 1 if the results differ.")
    ] = False,
) -> None:
    """Make a run or a study again from its folder alone, and say whether the results are the same."""
    from mesowatt.rerun.copies import Copies
    from mesowatt.run_files import RECORD
    from mesowatt.study.folder import DEFINITION, EACH_RUN

    if out.resolve().is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(out.resolve()):
        raise InputError(f"--out {out} overlaps {folder}, which must stay as it is; choose another")
    with tempfile.TemporaryDirectory(prefix="mesowatt-") as scratch:
        copies = Copies(folder, Path(scratch), input or (), trust)
        if (folder / DEFINITION).exists() or (
            (folder / EACH_RUN).exists() and not (folder / RECORD).exists()
        ):
            from mesowatt.rerun.study import rerun_study

            verdict = rerun_study(folder, out, copies, trust, force, workers)
        elif (folder / RECORD).exists():
            from mesowatt.rerun.run import rerun_run

            verdict = rerun_run(folder, out, copies, trust, force)
        else:
            hint = "; rerun the folders in its runs/" * (folder / "runs").is_dir()
            raise InputError(f"{folder}: it has neither {RECORD} nor {DEFINITION}{hint}")
    _show(verdict, out, as_json)
    if verdict.failed_runs:
        raise MesowattError(f"{verdict.failed_runs:,} of the runs failed; {out / EACH_RUN} says why")
    if exit_code and verdict.differences:
        raise typer.Exit(1)


def _show(verdict: "Verdict", out: Path, as_json: bool) -> None:
    found = verdict.differences
    if as_json:
        print(
            json.dumps(
                {"same": not found, **vars(verdict), "causes": verdict.causes if found else []}, indent=2
            )
        )
        return
    lines = ["The results are the same."]
    if found:
        lines = [
            "The results differ:",
            *_listed(found),
            *(f"Likely cause: {each}." for each in verdict.causes),
        ]
    if verdict.redefined:
        lines += [
            "This version computes these figures otherwise, from the stored trace too:",
            *_listed(verdict.redefined),
        ]
    print(*map(printable, [*lines, f"Compared {verdict.compared}. The new results are in {out}."]), sep="\n")


def _listed(found: list[str]) -> list[str]:
    more = len(found) - _MOST_SHOWN
    return [f"  {each}" for each in found[:_MOST_SHOWN]] + [f"  and {more:,} more"] * (more > 0)
