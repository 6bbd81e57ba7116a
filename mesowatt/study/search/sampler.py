"""Asks Optuna which points to try next.

Each batch follows from the seed and the results before it alone. So neither the number of workers nor an
interruption changes a search, and the runs' own folders are all that it needs to resume.
"""

import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

from mesowatt.study.search.goals import undominated
from mesowatt.study.search.space import Point, Range, Space
from mesowatt_core.errors import InputError

RANDOM_TRIALS = 12  # before there is enough to learn from
_TRIES = 4, 500  # for a point that is new: in each informed way, and then at random
_FAILED = 1e6  # how far a trial without figures counts as breaking its constraints


class Seen(NamedTuple):
    point: Point
    costs: tuple[float, ...] | None  # its objectives, turned so that less is better
    excess: float  # 0 if it is feasible


def optuna_module() -> Any:
    try:
        import optuna
    except ImportError:
        raise InputError('search needs Optuna; in Mesowatt\'s folder, run pip install ".[search]"') from None
    return optuna


def propose(
    space: Space, seen: Sequence[Seen], count: int, seed: int, identity: Callable[[Point], Hashable]
) -> list[Point]:
    """Fewer than `count` if no more are left. Points of one `identity` would give the same run."""
    random = Random(f"{seed} {len(seen)}")
    taken, points = {identity(each.point) for each in seen}, list[Point]()
    with _quiet():
        learnt = _learner(space, seen, random.getrandbits(32)) if len(seen) >= RANDOM_TRIALS else None

        gaps, sizes = _gaps(seen) if learnt else ([], [])

        def candidates() -> Iterator[Point]:
            # Optuna's estimator finds the good regions, but is slow to fill in a front.
            if any(sizes) and (len(seen) + len(points)) % 3 == 2:
                yield from (space.between(*gap, random) for gap in random.choices(gaps, sizes, k=_TRIES[0]))
            yield from (learnt() for _ in range(_TRIES[0]) if learnt)
            yield from (space.anywhere(random) for _ in range(_TRIES[1]))

        for _ in range(count):
            if (point := next((each for each in candidates() if identity(each) not in taken), None)) is None:
                break
            taken.add(identity(point))
            points.append(point)
    return points


def _gaps(seen: Sequence[Seen]) -> tuple[list[tuple[Point, Point]], list[float]]:
    """Neighbours on the front, and the volume that a point between them could add."""
    feasible = [(each.point, each.costs) for each in seen if each.costs and not each.excess]
    pairs = list(pairwise(feasible[at] for at in undominated([costs for _, costs in feasible])))
    sizes = [math.prod(abs(a - b) for a, b in zip(one[1], other[1], strict=True)) for one, other in pairs]
    return [(one[0], other[0]) for one, other in pairs], sizes


def _learner(space: Space, seen: Sequence[Seen], seed: int) -> Callable[[], Point] | None:
    """A tree-structured Parzen estimator, which keeps away from the points that it gave before."""
    optuna, known = optuna_module(), [each.costs for each in seen if each.costs]
    if not known:
        return None
    worst = tuple(map(max, zip(*known, strict=True)))
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0, multivariate=True)
    study = optuna.create_study(sampler=sampler, directions=["minimize"] * len(worst))
    shapes = {key: _distribution(optuna.distributions, each) for key, each in space.dimensions.items()}
    for point, costs, excess in seen:
        limits = {"excess": excess if costs else _FAILED}
        trial = optuna.trial.create_trial(
            values=costs or worst, params=point, distributions=shapes, constraints=limits
        )
        study.add_trial(trial)

    def ask() -> Point:
        asked = study.ask(shapes).params
        return {
            key: each.rounded(asked[key]) if isinstance(each, Range) else asked[key]
            for key, each in space.dimensions.items()
        }

    return ask


def _distribution(kinds: Any, dimension: Range | list[Any]) -> Any:
    if isinstance(dimension, list):
        return kinds.CategoricalDistribution(range(len(dimension)))
    if dimension.whole:
        return kinds.IntDistribution(dimension.low, dimension.high, dimension.log, dimension.step or 1)
    return kinds.FloatDistribution(dimension.low, dimension.high, dimension.log, dimension.step)


@contextmanager
def _quiet() -> Iterator[None]:
    logging = optuna_module().logging
    level = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR)
    try:
        with warnings.catch_warnings(
            action="ignore", category=UserWarning
        ):  # a step that does not divide a range
            yield
    finally:
        logging.set_verbosity(level)
