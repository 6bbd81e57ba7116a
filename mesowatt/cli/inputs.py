"""Commands about input files: `inspect` and `generate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mesowatt.atomic import write_all
from mesowatt.cli.options import JsonOption
from mesowatt.cli.outputs import check_forced, output_option


def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A workload or cluster file, of any format.")],
    as_json: JsonOption = False,
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where it is not to be recognised.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a cluster value first.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Of dates that name none.  [default: UTC]")
    ] = None,
) -> None:
    """Show how a workload or cluster file was read."""
    from mesowatt.formats.describe import as_text, describe
    from mesowatt.terminal import printable, warn

    facts = describe(file, format, settings or (), timezone)
    for note in facts["notes"]:
        warn(note, label="note")
    print(json.dumps(facts, indent=2) if as_json else printable(as_text(facts)))


def generate(
    model: Annotated[str, typer.Option(metavar="NAME", help="tasks, batch, gpu or moldable.")] = "tasks",
    jobs: Annotated[int, typer.Option(metavar="N", help="How many.")] = 100,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same file.")] = 0,
    mean_duration: Annotated[float, typer.Option(metavar="S", help="Of log-normal run times.")] = 120,
    max_cpus: Annotated[
        int | None, typer.Option(metavar="N", help="Of the widest job.  [default: 8, or from --cluster]")
    ] = None,
    mean_gap: Annotated[
        float | None, typer.Option(metavar="S", help="Between arrivals.  [default: 10; moldable: 0]")
    ] = None,
    cluster: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Size the jobs for this cluster.")
    ] = None,
    load: Annotated[
        float | None, typer.Option(metavar="X", help="Ask for this share of the cluster's CPUs, such as 0.8.")
    ] = None,
    users: Annotated[int | None, typer.Option(metavar="N", help="Share the jobs among N users.")] = None,
    accounts: Annotated[int | None, typer.Option(metavar="N", help="And among N accounts.")] = None,
    priorities: Annotated[
        int | None, typer.Option(metavar="N", help="Give priorities from 0 to N - 1.")
    ] = None,
    deadline_slack: Annotated[
        float | None, typer.Option(metavar="X", help="Give deadlines that allow a wait of X run times.")
    ] = None,
    out: Annotated[Path | None, output_option("FILE", "[default: standard output]")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace that file.")] = False,
) -> None:
    """Write a seeded synthetic workload."""
    from mesowatt.formats import generate as synthetic
    from mesowatt.formats import load_cluster
    from mesowatt_core.errors import InputError

    sources = [cluster] if cluster else []
    check_forced([out] if out else [], sources)
    recipe = synthetic.Recipe(
        model=model,
        jobs=jobs,
        seed=seed,
        mean_duration=mean_duration,
        max_cpus=max_cpus,
        mean_gap=mean_gap,
        load=load,
        users=users,
        accounts=accounts,
        priorities=priorities,
        deadline_slack=deadline_slack,
    )
    entries = synthetic.generate(recipe, load_cluster(cluster) if cluster else None)
    text = "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]"
    if out:
        content = f"{text}\n".encode()
        if out.is_file() and not force and out.read_bytes() != content:
            raise InputError(f"{out}: already exists; --force replaces it")
        write_all({out: content}, sources)
    else:
        print(text)
