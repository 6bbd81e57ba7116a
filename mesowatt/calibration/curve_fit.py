"""Fits agents' idle draw and curve of draw by load to the readings of one meter for them all.

A curve is a sum of rising shapes, none with a weight below 0, so it rises too. More shapes, or a curve for each
sort of agent, must earn their place by predicting stretches of the readings that they were not fitted to.
"""

from typing import NamedTuple

import numpy as np

from mesowatt.calibration.solver import Floats, Indexes, non_negative, standard_errors

LOADS = np.linspace(0, 1, 101)
SHAPES = np.array(
    [
        *(LOADS, np.sqrt(LOADS), LOADS**2, 1 - (1 - LOADS) ** 2),
        *(np.clip(10 * LOADS - tenth, 0, 1) for tenth in range(10)),
    ]
)
_FORMS = {"a line": 1, "a line and a root": 2, "a smooth curve": 4, "a free curve": len(SHAPES)}
_FOLDS = 5
_READINGS_FOR_EACH = 5  # constant
_CLEARLY_LESS = 0.9


class CurveFit(NamedTuple):
    form: str
    apart: bool  # each sort has its own curve
    idle: float
    weights: Floats  # sorts x shapes
    predicted: Floats  # for every reading


def follows_load(awake: Floats, shapes: Floats, watts: Floats, seconds: Floats) -> bool:
    """Whether the readings tell the idle draw from the rest."""
    columns, values = _weighted(np.column_stack([awake, shapes[:, :, 0].sum(1)]), watts, seconds)
    line = non_negative(columns, values)
    noise = np.sqrt(((columns @ line - values) ** 2).sum() / max(1, len(values) - 2))
    return bool(standard_errors(columns, noise)[1] < 0.2 * line[1])


def fit_curve(awake: Floats, shapes: Floats, watts: Floats, seconds: Floats, fitted: Indexes) -> CurveFit:
    """`shapes` has each one's sum over the agents: readings x sorts x shapes. Only the `fitted` readings count."""
    sorts = shapes.shape[1]
    all_vary = sorts > 1 and bool((shapes[fitted, :, 0].std(0) > 1e-6).all())
    best, least = None, np.inf
    for form, count in _FORMS.items():
        for apart in (False, True)[: 1 + all_vary]:
            chosen = shapes[:, :, :count]
            columns = np.column_stack([awake, chosen.reshape(len(awake), -1) if apart else chosen.sum(1)])
            if best and len(fitted) < _READINGS_FOR_EACH * columns.shape[1]:
                continue
            seen, values = _weighted(columns[fitted], watts[fitted], seconds[fitted])
            if apart and np.isinf(standard_errors(seen[:, 1::count], 1)).any():
                continue  # the sorts were always as busy as each other
            if (loss := _held_out_loss(seen, values)) < _CLEARLY_LESS * least:
                found, weights = non_negative(seen, values), np.zeros((sorts, len(SHAPES)))
                weights[:, :count] = found[1:].reshape(-1, count)
                best, least = CurveFit(form, apart, float(found[0]), weights, columns @ found), loss
    assert best
    return best


def _weighted(columns: Floats, watts: Floats, seconds: Floats) -> tuple[Floats, Floats]:
    root = np.sqrt(seconds / seconds.mean())
    return columns * root[:, None], watts * root


def _held_out_loss(columns: Floats, values: Floats) -> float:
    """Stretches are held out whole, since neighbouring readings are much alike."""
    fold = np.arange(len(values)) * _FOLDS // len(values)
    loss = 1e-8 * float(values @ values)  # misses of a ten-thousandth say nothing
    for out in (fold == each for each in range(_FOLDS)):
        loss += float(((columns[out] @ non_negative(columns[~out], values[~out]) - values[out]) ** 2).sum())
    return loss
