"""Predicts caps that were left out of a table, as a user would: calibrate, then simulate under each cap."""

import csv

from mesowatt.calibration.cap_table import read_cap_table
from mesowatt.calibration.from_table import calibrate_table
from tests.support import simulated, spans

USUAL = {"cap": None, "time": None, "power": None}


def held_out_errors(table, folder, model="auto"):
    """Of each series with five caps or more, the 2nd, 4th, ... from the lowest, but never the highest."""
    series = {
        name: points for name, points in read_cap_table(table, USUAL, None).series.items() if points[4:]
    }
    left_out = {(name, point.cap): point.time for name, points in series.items() for point in points[1:-1:2]}
    kept = [(name, *p) for name, points in series.items() for p in points if (name, p.cap) not in left_out]
    with (folder / "kept.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("name", *USUAL), *kept])
    result = calibrate_table(read_cap_table(folder / "kept.csv", USUAL, None), model)
    times = {cap: run_times(result, cap) for cap in {cap for _, cap in left_out}}
    return [abs(times[cap][name] / measured - 1) for (name, cap), measured in left_out.items()]


def run_times(result, cap):
    trace = simulated(result.workload, result.cluster, capper=f"budget:watts={cap}")
    return {job: end - start for job, (_, start, end) in spans(trace).items()}
