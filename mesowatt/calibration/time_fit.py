"""Fits one kind's contention, exponent and durations to the run times of its tasks.

By the model, a task's speed summed over its spells is its duration. So the right constants are those that
make this sum most alike among tasks that did the same work on the same class. A coupled job's speed is that of
its slowest task. Contention is one number, unless one for each kind of neighbour fits clearly better.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mesowatt.calibration.lived import Group, Lived
from mesowatt.calibration.observed import Work
from mesowatt.calibration.solver import DEFAULT_EXPONENT, EXPONENTS, Floats, solve, speeds, standard_errors

# Steepness is 1 / exponent, which is 0 where a cap does nothing. Any further constants are the contentions
# beside kinds that have their own, and the first is then that beside the rest.
_CONTENTION, _STEEPNESS = 0, 1
_DEFAULTS = np.array([0.0, 1 / DEFAULT_EXPONENT])
_LEAST, _MOST = np.array([0.0, 1 / EXPONENTS[1]]), np.array([1000.0, 1 / EXPONENTS[0]])
_LEAST_NOISE = 0.005
_USUAL_NOISE = 0.02  # assumed where too few tasks repeat to show it
_LOOSEST = 0.2  # the standard error, or its share of a constant above 1, up to which it counts as found


class Duration(NamedTuple):
    seconds: float
    tasks: int
    assumed: bool
    mixed: bool  # it is from coupled jobs that spanned several classes


class Estimate(NamedTuple):
    value: float
    standard_error: float


@dataclass(frozen=True)
class TimeFit:
    found: dict[str, Estimate]  # of contention and exponent, those that the tasks show
    durations: dict[tuple[Work, str], Duration]  # by class
    throttled: bool
    crowded: bool
    predicted: Floats  # each task's run time
    measured: Floats
    work: Floats  # in each spell of each task
    contention: float  # beside kinds that `by_kind` does not name
    by_kind: dict[str, Estimate]  # contention by the neighbour's kind, where that fits clearly better
    kinds_unclear: bool  # it had neighbours of several kinds, and the tasks do not show each one's effect
    kinds_alike: bool  # they do, and one number serves


def fit_times(everyone: Sequence[Lived], kinds: Sequence[str]) -> TimeFit:
    """Tasks whose supply was assumed are used only for a duration that no other task shows."""
    sure_groups = {lived.group for lived in everyone if not lived.assumed}
    sure = [lived for lived in everyone if not lived.assumed]
    constants, errors = _Tasks(sure).fit() if sure else (_DEFAULTS, {})
    found = _estimates(constants, errors)
    table = _by_kind(sure, constants) if sure else None
    named: list[int] = []
    by_kind = {}
    if table and table.better:
        named, constants, errors = table.named, table.constants, table.errors
        found = _estimates(constants, errors)
        by_kind = {
            kinds[kind]: Estimate(float(constants[at]), errors[at]) for at, kind in enumerate(named, 2)
        }
        if rest := found.pop("contention", None):
            by_kind["*"] = rest
    used = _Tasks([lived for lived in everyone if not lived.assumed or lived.group not in sure_groups], named)
    seconds = used.group_means(used.work(constants))
    durations: dict[tuple[Work, str], Duration] = {}
    for group in sorted(used.groups, key=lambda group: len(group.classes)):
        at = used.groups[group]
        for on, length in group.classes:
            doubts = (group not in sure_groups, len(group.classes) > 1)
            duration = Duration(float(seconds[at]) * length, int(used.tasks[at]), *doubts)
            durations.setdefault((group.work, on), duration)
    checked = _Tasks(everyone, named)
    expected = np.array([_expected(lived.group, durations) for lived in everyone])
    return TimeFit(
        found=found,
        durations=durations,
        throttled=bool((checked.supply < 0.98).any()),
        crowded=bool(checked.others.any()),
        predicted=checked.run_times * expected / checked.work(constants),
        measured=checked.run_times,
        work=checked.work_by_spell(constants),
        contention=float(constants[_CONTENTION]),
        by_kind=by_kind,
        kinds_unclear=len(_kinds_met(everyone)) > 1 and table is None,
        kinds_alike=table is not None and not table.better,
    )


class _Table(NamedTuple):
    named: list[int]  # the kinds that have a constant of their own
    constants: Floats
    errors: dict[int, float]
    better: bool  # than one number


def _kinds_met(tasks: Sequence[Lived]) -> list[int]:
    return np.flatnonzero(np.any([lived.others.any(0) for lived in tasks], 0)).tolist()


def _by_kind(lived: Sequence[Lived], plain: Floats) -> _Table | None:
    """Kinds whose effect is not shown join the rest, the least sure first. None if no two can be told apart."""
    met = _kinds_met(lived)
    named = [kind for kind in met if kind < lived[0].others.shape[1] - 1]
    while len(named) + (len(named) < len(met)) > 1:
        tasks = _Tasks(lived, named)
        own = [*range(2, 2 + len(named))]
        free = [*own, *[_CONTENTION] * (len(named) < len(met))]
        if tasks.spare(free) < 0:
            named.pop(int(tasks.others[:, 1:].sum(0).argmin()))
            continue
        for tried in ([*free, _STEEPNESS], free)[not (tasks.supply < 1).any() :]:
            constants = tasks.solve(tried)
            if errors := tasks.errors(constants, tried):
                break
        # Where the exponent is open, it could be what makes the kinds seem to differ.
        if errors and (_STEEPNESS in errors or not tasks.errors(constants, [_STEEPNESS])):
            one = _Tasks(lived)
            rival = one.solve([_CONTENTION, *[_STEEPNESS] * (_STEEPNESS in errors)])
            gain = min(one.loss(rival), one.loss(plain)) - tasks.loss(constants)
            noise = max(tasks.noise(constants, tried), _USUAL_NOISE * (tasks.spare(tried) < 5))
            more = len(free) - 1  # by chance, a gain is above this bound about once in a thousand
            if _CONTENTION not in errors:
                constants[_CONTENTION] = rival[_CONTENTION]
            bound = (more + 4 * np.sqrt(2 * more) + 6) * (1 + 10 / max(5, tasks.spare(tried)))
            return _Table(named, constants, errors, bool(gain > bound * noise**2))
        doubts = tasks.standard_errors(constants, free)[: len(named)]
        named.pop(int(np.lexsort((-tasks.others[:, 1:].sum(0), doubts))[-1]))
    return None


def _expected(group: Group, durations: dict[tuple[Work, str], Duration]) -> float:
    return max(durations[group.work, on].seconds for on, _ in group.classes)


def _estimates(constants: Floats, errors: dict[int, float]) -> dict[str, Estimate]:
    found = {}
    if _CONTENTION in errors:
        found["contention"] = Estimate(float(constants[_CONTENTION]), errors[_CONTENTION])
    if _STEEPNESS in errors:
        exponent = float(1 / constants[_STEEPNESS])
        found["exponent"] = Estimate(exponent, errors[_STEEPNESS] * exponent**2)
    return found


class _Tasks:
    def __init__(self, tasks: Sequence[Lived], named: Sequence[int] = ()) -> None:
        self.groups: dict[Group, int] = {}
        self._group = np.array([self.groups.setdefault(lived.group, len(self.groups)) for lived in tasks])
        self._owner = np.repeat(np.arange(len(tasks)), [len(lived.seconds) for lived in tasks])
        self._seconds = np.concatenate([lived.seconds for lived in tasks])
        self.supply = np.concatenate([lived.supply for lived in tasks])
        columns = np.eye(tasks[0].others.shape[1])[:, list(named)]
        columns = np.c_[1 - columns.sum(1), columns]
        self.others = np.concatenate([lived.others @ columns for lived in tasks])  # the rest, then each named
        self._like = [
            _CONTENTION,
            _STEEPNESS,
            *[_CONTENTION] * len(named),
        ]  # whose default and bounds each has
        self._length = np.concatenate([lived.length for lived in tasks])
        self._firsts = np.flatnonzero(np.concatenate([np.diff(lived.spell, prepend=-1) for lived in tasks]))
        self.sizes = np.bincount(self._group)
        self.tasks = np.bincount(self._group, [len(lived.members) for lived in tasks])
        self.run_times = np.bincount(self._owner, self._seconds).astype(float)

    def work_by_spell(self, constants: Floats) -> Floats:
        crowding = self.others @ np.delete(constants, _STEEPNESS)
        speed = speeds(self.supply, 1 / constants[_STEEPNESS], 1, crowding)
        work: Floats = self._seconds * np.minimum.reduceat(speed / self._length, self._firsts)
        return work

    def work(self, constants: Floats) -> Floats:
        return np.bincount(self._owner, self.work_by_spell(constants)).astype(float)

    def group_means(self, of_tasks: Floats) -> Floats:
        means: Floats = np.bincount(self._group, of_tasks) / self.sizes
        return means

    def fit(self) -> tuple[Floats, dict[int, float]]:
        """The constants, and the standard errors of those that the tasks show. The rest are defaults."""
        constants = self.solve([_CONTENTION, _STEEPNESS])
        if errors := self.errors(constants, [_CONTENTION, _STEEPNESS]):
            return constants, errors
        shown = [free for free in (_CONTENTION, _STEEPNESS) if self.errors(constants, [free])]
        if len(shown) == 1:  # both would mean that each could be standing in for the other
            constants = self.solve(shown)
            if errors := self.errors(constants, shown):
                return constants, errors
        return _DEFAULTS, {}

    def solve(self, free: list[int]) -> Floats:
        def complete(values: Floats) -> Floats:
            constants = _DEFAULTS[self._like]
            constants[free] = values[0]
            return constants

        def residuals(values: Floats) -> Floats:
            return self._within_groups(np.log(self.work(complete(values))))[None]

        like = [self._like[at] for at in free]
        return complete(solve(residuals, _DEFAULTS[None, like], _LEAST[like], _MOST[like]))

    def loss(self, constants: Floats) -> float:
        return float((self._within_groups(np.log(self.work(constants))) ** 2).sum())

    def spare(self, free: list[int]) -> int:
        return len(self._group) - len(self.groups) - len(free)

    def noise(self, constants: Floats, free: list[int]) -> float:
        return max(_LEAST_NOISE, float(np.sqrt(self.loss(constants) / max(1, self.spare(free)))))

    def errors(self, constants: Floats, free: list[int]) -> dict[int, float]:
        """Empty unless all of them are small enough."""
        errors = self.standard_errors(constants, free)
        small = (errors <= _LOOSEST * np.maximum(1, constants[free])).all()
        return dict(zip(free, errors.tolist(), strict=True)) if small else {}

    def standard_errors(self, constants: Floats, free: list[int]) -> Floats:
        logs, noise = np.log(self.work(constants)), self.noise(constants, free)
        columns = []
        for nudge in 1e-6 * np.eye(len(constants))[free]:
            slope = (np.log(self.work(constants + nudge)) - logs) / 1e-6
            varying = self._within_groups(slope)
            # A task that is slow by chance outlasts its neighbours, and so seems to have had more room.
            # Differences no larger than chance can make are not evidence.
            columns.append(np.where(np.abs(varying) > noise * np.abs(slope).max(), varying, 0))
        return standard_errors(np.column_stack(columns), noise)

    def _within_groups(self, of_tasks: Floats) -> Floats:
        differences: Floats = of_tasks - self.group_means(of_tasks)[self._group]
        return differences
