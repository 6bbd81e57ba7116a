"""The power budgets of `--capper budget`: constants or CSV time series, for the cluster and for its racks."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from mesowatt.formats.files import Source
from mesowatt.formats.series import Series
from mesowatt.formats.series_table import words
from mesowatt.formats.series_units import Measure, Unit
from mesowatt.formats.table import plain
from mesowatt.formats.tariffs import Quantity, dating, from_file, is_number
from mesowatt.options import Options
from mesowatt.paths import located
from mesowatt_core.cluster import AgentSpec
from mesowatt_core.errors import InputError
from mesowatt_core.events import BudgetSet
from mesowatt_core.units import milli
from mesowatt_framework.cappers.budget import Budget, checked_watts
from mesowatt_master.config import MasterConfig
from mesowatt_master.power.scopes import EVERY_RACK

_UNITS = {"w": 1.0, "watts": 1.0, "kw": 1e3, "kilowatts": 1e3, "mw": 1e6, "megawatts": 1e6}
_UNIT = re.compile(r"(?<![a-z\d])(k ?w|m ?w|w|(?:kilo|mega)?watts)(?![a-z\d])")


def watts_in(series: Series, column: str, what: str = "a budget") -> float:
    """By the unit in the column's title, or in a column of units."""
    titles = [title for title in series.others if re.search(r"\b(units?|uom)$", words(title))]
    texts = [column, *{row.text(title) for row in series.rows() for title in titles}]
    if any(re.search(r"[km]?wh\b|%|percent|\bk?va\b|\bgw\b", words(text)) or "mW" in text for text in texts):
        raise series.source.error(f"{what} is in W, kW or MW, and {column!r} is not")
    units = {_UNITS[unit.replace(" ", "")] for text in texts for unit in _UNIT.findall(words(text))}
    if len(units) > 1:
        raise series.source.error("it states several units; keep one, in the column's title")
    return units.pop() if units else 1.0


_BUDGET = Quantity(
    "budget",
    "budget:watts=",
    "column=",
    Measure("W", "", "", (), lambda middle, most: True),
    (r"budget|limit|\bcap\b|cluster|total", r"power|watts|\b[km]? ?w\b"),
    (),
    "price|cost|intensity",
    watts_in,
)


def set_budgets(
    config: MasterConfig, capper: Budget, options: Options, epoch_s: float | None, agents: Iterable[AgentSpec]
) -> None:
    """`epoch_s` is the date of second 0, where the workload has one."""
    if is_number(capper.watts):
        if capper.column:
            raise InputError("--capper budget: column= needs a file in watts=")
        cluster = _constant(capper, checked_watts(capper.watts))
    else:
        cluster = _read(capper, _open(capper.watts, options), capper.column or None, options, epoch_s)
    known = [spec.attributes.get(capper.by, "") for spec in agents]
    racks = [replace(each, attribute=capper.by) for each in _racks(capper, options, epoch_s, known)]
    config.budget_watts = milli(max(cluster.values))
    config.budgets = (cluster, *racks) if racks or len(cluster.values) > 1 else ()


def _racks(capper: Budget, options: Options, epoch_s: float | None, known: list[str]) -> Iterator[BudgetSet]:
    if located(capper.racks).is_file():
        series = _open(capper.racks, options)
        empty = [title for title in series.others if title not in series.numeric]
        if rack := next(
            (rack for rack in known for title in empty if rack and plain(rack) == plain(title)), None
        ):
            raise series.source.error(f"the column of rack {rack!r} has no numbers")
        for column in series.numeric:
            name = re.sub(r"(?i)[\s_]*[(\[]?(?<![a-z\d])[km]?w[)\]]?$", "", column)
            name = next((rack for rack in known if plain(rack) == plain(name)), name)
            yield replace(_read(capper, series, column, options, epoch_s), rack=name)
        return
    named: set[str] = set()
    for item in capper.racks.split(",") if capper.racks else ():
        name, _, watts = (part.strip() for part in item.rpartition(":"))
        if not is_number(watts):
            raise InputError(
                f"--capper budget: racks={item} is no file, no watts, and not like r1:400,r2:300"
            )
        if name in named:
            raise InputError(f"--capper budget: racks= gives {name or 'every rack'} two budgets")
        named.add(name)
        yield replace(_constant(capper, checked_watts(watts)), rack=name or EVERY_RACK)


def _open(path: str, options: Options) -> Series:
    return Series(Source(path, options.timezone), _BUDGET.column_option)


def _constant(capper: Budget, watts: float) -> BudgetSet:
    return BudgetSet(0.0, (0.0,), (watts,), capper.within)


def _read(
    capper: Budget, series: Series, column: str | None, options: Options, epoch_s: float | None
) -> BudgetSet:
    read = from_file(_BUDGET, series, column, Unit(), *dating(options, epoch_s))
    if read.times[0] > 0:
        raise series.source.error(
            f"it begins at second {read.times[0]:g}, and a budget must hold from second 0"
        )
    befores = (None, *read.values)
    steps = [
        step for *step, before in zip(read.times, read.values, befores, strict=False) if step[1] != before
    ]
    times, values = zip(*steps, strict=True)
    return BudgetSet(0.0, times, values, capper.within, message=read.message)
