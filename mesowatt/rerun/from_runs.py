"""The study that a folder without study.json holds, pieced together from its runs' own records."""

import dataclasses
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from mesowatt.report.metrics import METRICS
from mesowatt.rerun.copies import Copies, own_file
from mesowatt.rerun.run import home_for, put_inputs, read_record
from mesowatt.study.folder import EACH_RUN, REPORT, RUNS
from mesowatt.study.remarks import in_words
from mesowatt.study.settings import TYPES
from mesowatt.terminal import warn
from mesowatt_core.errors import InputError

Rows = list[dict[str, str]]


def study_from_runs(
    folder: Path, runs: Rows, results: Rows, copies: Copies
) -> tuple[dict[str, Any], Path, str]:
    """As a study file would have it, the folder that its paths count from, and the version that made it."""
    if not runs or not all(each.get("scenario") and each.get("folder") for each in runs):
        raise InputError(f"{folder / EACH_RUN}: it names no finished runs by their scenario and folder")
    by_scenario = defaultdict(list)
    for row in runs:
        place = f"{RUNS}/{Path(row['folder']).name}/"
        by_scenario[row["scenario"]].append((place, *read_record(folder, place)))
    firsts = [each[0] for each in by_scenario.values()]
    home = home_for(copies, [record for _, record, *_ in firsts])
    scenarios = []
    for name, own in by_scenario.items():
        place, record, options, live = own[0]
        put_inputs(copies, home, record, place)
        seeds = [each.seed for _, _, each, _ in own]
        table: dict[str, Any] = {"name": name, "live": bool(live), "set": list(options.set)}
        table["workload"], table["cluster"] = record.named()
        given: Any
        for given in filter(None, (options, live)):
            changed = (
                each.name for each in dataclasses.fields(given) if getattr(given, each.name) != each.default
            )
            table |= {key: getattr(given, key) for key in changed if key in TYPES}
        table |= {"trace": options.trace, "seed": min(seeds), "seeds": max(seeds) - min(seeds) + 1}
        scenarios.append({key: value for key, value in table.items() if value is not None})
    study: dict[str, Any] = {"scenarios": scenarios}
    if len(baselines := {each.get("baseline") for each in results} & by_scenario.keys()) == 1:
        study["baseline"] = baselines.pop()
    report = own_file(folder, REPORT)
    if report.exists() and (ranked := re.search(rb"Ranked by ([\w /]+)", report.read_bytes())):
        keys = {in_words(metric.title): key for key, metric in METRICS.items()} | {"cloud bill": "cost"}
        study["rank_by"] = keys.get(named := ranked[1].decode(), named)  # older reports give the key
    warn(
        f"{folder} has no study.json, so its finished runs are made again and compared; "
        "ranks, baselines and intervals follow this version's rules"
    )
    return study, home, firsts[0][1].version
