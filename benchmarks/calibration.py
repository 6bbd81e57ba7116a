"""How well calibrated simulations predict. The figures are in docs/trust.md.

python -m benchmarks.calibration real [ROUNDS]   real commands on this machine, which should be quiet
python -m benchmarks.calibration noise [SEEDS]   known constants under added noise
python -m benchmarks.calibration caps TABLE...   caps left out of a table of measurements
"""

import json
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

from mesowatt import Run, simulate
from tests.calibration.gpus import held_out_errors
from tests.calibration.noisy import noisy_runs, recovery_errors

CLUSTER = '[[agents]]\nname = "here"\ncpus = 2\nmem = 1024\n'
FITTED_UNDER, PREDICTED = "fcfs", "greedy"


def spin(millions: int) -> str:
    return shlex.join([sys.executable, "-S", "-c", f"for _ in range({millions}_000_000): pass"])


# In order, each wide job waits for an empty machine and holds up the narrow ones behind it, so these run
# both alone and in pairs. Passing over the wide jobs makes a schedule about a fifth shorter.
KINDS = {
    "spin": {"cpu": 1, "cmd": spin(24)},
    "nap": {"cpu": 1, "cmd": "sleep 1"},
    "wide": {"cpu": 2, "cmd": f"{spin(8)} & {spin(8)}; wait"},
}
ORDER = "spin wide nap wide spin spin wide spin wide spin nap wide nap wide spin"
WORKLOAD = [{"name": f"j{n}", "kind": kind, "ram": 64} | KINDS[kind] for n, kind in enumerate(ORDER.split())]


def command(folder: Path, *arguments: str) -> None:
    done = subprocess.run(
        [sys.executable, "-m", "mesowatt", *arguments], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)


def real_makespan(folder: Path, policy: str) -> float:
    options = ["--cluster", "cluster.toml", "--executor", "process", "-p", policy, "--out", policy, "--force"]
    command(folder, "run", "workload.json", *options)
    summary = Run(folder / policy).summary
    assert summary["jobs"]["finished"] == len(WORKLOAD), summary["jobs"]
    return summary["makespan_s"]


def real(folder: Path, rounds: str = "3") -> None:
    (folder / "workload.json").write_text(json.dumps(WORKLOAD))
    (folder / "cluster.toml").write_text(CLUSTER)
    errors = []
    for _ in range(int(rounds)):
        fitted = real_makespan(folder, FITTED_UNDER)
        measured = real_makespan(folder, PREDICTED)
        command(folder, "calibrate", FITTED_UNDER, "--out", "fit", "--force")
        run = simulate(folder / "fit/workload.json", folder / "fit/cluster.toml", policy=PREDICTED)
        predicted = run.summary["makespan_s"]
        errors.append(abs(predicted / measured - 1))
        print(
            f"{FITTED_UNDER} took {fitted:.2f} s; {PREDICTED} was predicted at {predicted:.2f} s "
            f"and took {measured:.2f} s: {predicted / measured - 1:+.1%}",
            flush=True,
        )
    print(f"median error {median(errors):.1%}, worst {max(errors):.1%}; the goal is 10%")


def noise(folder: Path, seeds: str = "20") -> None:
    for level in (0.01, 0.03, 0.1):
        errors = defaultdict(list)
        for seed in range(int(seeds)):
            for name, error in recovery_errors(noisy_runs(folder, seed, level)).items():
                errors[name.split()[0]].append(abs(error))
        for name, own in errors.items():
            print(f"noise {level:.0%}, {name}: mean {fmean(own):.1%}, worst {max(own):.1%}")


def caps(folder: Path, *tables: str) -> None:
    for table in tables:
        for model in ("supply", "auto"):
            errors = held_out_errors(Path(table), folder, model)
            print(
                f"{table}, {model}: {len(errors)} points, mean {fmean(errors):.1%}, worst {max(errors):.1%}"
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, noise, caps)}
    name, *arguments = sys.argv[1:] or ["real"]
    if name not in parts:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        parts[name](Path(scratch), *arguments)
