"""How near 60 trials come to a grid of 1,000 points, on a small scheduling problem with three options.

The objectives are energy and mean bounded slowdown.

    python benchmarks/search.py [SEEDS]

It uses the sampler of `mesowatt search`, but simulates in this process, which saves starting 1,600 others.
"""

import functools
import itertools
import statistics
import sys

import mesowatt
from mesowatt.formats import parse_workload
from mesowatt.formats.generate import Recipe, generate
from mesowatt.study.search.goals import undominated
from mesowatt.study.search.sampler import Seen, propose
from mesowatt.study.search.space import read_space

TRIALS, BATCH, GOAL = 60, 4, 0.95
MOST_SLOWDOWN = 1.5  # without this constraint, one bend holds nearly all the hypervolume, and chance finds it
RECIPE = Recipe(model="tasks", jobs=24, seed=0, mean_duration=120, max_cpus=8, mean_gap=15, load=None)
JOBS = parse_workload(generate(RECIPE))
AGENT = {
    "name": "a",
    "cpus": 8,
    "mem": "32GiB",
    "watts": 160,
    "idle_watts": 40,
    "sleep_watts": 5,
    "wake_time": 20,
}
VARY = {
    "capper.watts": {"from": 410.0, "to": 860.0},
    "a.count": {"from": 1, "to": 10},
    "a.sleep_after": {"from": 1.0, "to": 512.0, "log": True},
}
GRID = list(itertools.product(range(410, 861, 50), range(1, 11), (2**n for n in range(10))))


@functools.cache
def costs(watts: float, count: int, sleep_after: float) -> tuple[float, float]:
    cluster = {"agents": [AGENT | {"count": count, "sleep_after": sleep_after}]}
    run = mesowatt.simulate(JOBS, cluster, policy="greedy", capper=f"budget:watts={watts}", trace="none")
    assert run.summary["jobs"]["finished"] == RECIPE.jobs
    return run.summary["energy_j"], run.summary["mean_bounded_slowdown"]


def searched(seed: int, batch: int = BATCH) -> list[tuple[float, ...]]:
    space, seen = read_space(VARY), []
    while len(seen) < TRIALS:
        for point in propose(space, seen, batch, seed, repr):
            found = costs(*point.values())
            seen.append(Seen(point, found, max(0, found[1] / MOST_SLOWDOWN - 1)))
    return [each.costs for each in seen if not each.excess]


def hypervolume(points: list[tuple[float, ...]], corner: list[float]) -> float:
    area, level = 0.0, corner[1]
    for x, y in sorted(points):
        if x < corner[0] and y < level:
            area, level = area + (corner[0] - x) * (level - y), y
    return area


def main() -> None:
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 10)
    grid = [each for each in itertools.starmap(costs, GRID) if each[1] <= MOST_SLOWDOWN]
    front = [grid[at] for at in undominated(grid)]
    # A corner just past the front's own ends. One past the worst point would flatter any search.
    corner = [max(each) + 0.1 * (max(each) - min(each)) for each in zip(*front, strict=True)]
    print(f"The grid's front has {len(front)} points. Shares of its hypervolume after {TRIALS} trials:")
    whole = hypervolume(front, corner)
    # A search whose one batch holds all its trials learns nothing.
    chance, shares = (
        [hypervolume(searched(s, batch), corner) / whole for s in seeds] for batch in (TRIALS, BATCH)
    )
    for name, some in (("at random", chance), ("search", shares)):
        print(
            f"{name:10} median {statistics.median(some):.1%}, least {min(some):.1%}, over {len(some)} seeds"
        )
    if min(shares) < GOAL:
        sys.exit(f"{sum(each < GOAL for each in shares)} of the searches fell short of {GOAL:.0%}")


if __name__ == "__main__":
    main()
