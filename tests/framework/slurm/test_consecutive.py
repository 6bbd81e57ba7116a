from itertools import groupby
from random import Random

from mesowatt_core import events
from mesowatt_framework.placements.consecutive import choose
from tests.support import only, simulated


def by_the_rule(free, count):
    runs = [list(run) for is_free, run in groupby(range(70), free.__contains__) if is_free]
    chosen = []
    while count and runs:
        enough = [run for run in runs if len(run) >= count]
        run = min(enough, key=len) if enough else max(runs, key=len)
        runs.remove(run)
        chosen += run[:count]
        count -= len(run[:count])
    return chosen


def mask(nodes):
    return sum(1 << node for node in nodes)


def test_it_takes_the_shortest_run_that_is_enough_or_else_the_longest():
    random = Random(0)
    for _ in range(2000):
        density = random.random()
        free = {node for node in range(70) if random.random() < density}
        count = random.randint(1, len(free) + 1)
        assert choose(mask(free), count, [mask(range(70))]) == mask(by_the_rule(free, count))


def test_lighter_nodes_go_first():
    assert choose(0b111111, 3, [0b100001, 0b011110]) == 0b100011


def test_any_queue_can_use_it():
    pins = [{"name": f"pin{n}", "cpu": 1, "ram": 1, "duration": 9, "host": f"n-0{n}"} for n in (4, 7)]
    pair = {"name": "pair", "cpu": 1, "ram": 1, "duration": 1, "units": 2}
    trace = simulated(
        [*pins, pair], [{"name": "n", "count": 7, "cpus": 1, "mem": 9}], policy="fcfs+consecutive"
    )
    assert [line.host for line in only(trace, events.TaskLaunched) if line.job == "pair"] == ["n-05", "n-06"]
