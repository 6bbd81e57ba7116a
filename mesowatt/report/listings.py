"""The page's tables about single runs: the time over a limit, and the waits."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from mesowatt.report.metrics import JOULES, unit_for
from mesowatt.report.profile import Profile
from mesowatt.report.series import Row
from mesowatt.report.tables import Cell, Table, decimals_for

_MOST_LIMITS = 12  # of one run
_MEANINGS = {
    "resources": "no room",
    "priority": "behind other jobs",
    "reservation": "it would have delayed a reserved job",
    "dependency": "earlier jobs had to end; no part of a wait",
    "limit": "at a limit",
    "budget": "no power left in the budget",
    "boot": "an agent was booting or waking",
    "policy": "the policy's choice, or a launch on its way",
}
_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def duration(seconds: float) -> str:
    """In the two largest units, as assets/format.js has it."""
    if seconds < 59.95:
        return f"{float(f'{seconds:.3g}'):f}".rstrip("0").rstrip(".") + " s"
    (large, name), (small, part) = next(
        pair for pair in pairwise(_UNITS) if seconds >= pair[0][0] - pair[1][0] / 2
    )
    whole, rest = divmod(int(seconds / small + 0.5), large // small)
    return f"{whole:,} {name}" + (f" {rest} {part}" if rest else "")


def _time(seconds: float) -> Cell:
    return Cell(duration(seconds), f"{seconds:,.0f} s" if seconds >= 60 else "")


def _share(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _watts(watts: float) -> str:
    return f"{watts:,.3f}".rstrip("0").rstrip(".") if watts < 10 else f"{watts:,.0f}"


def over_limits(profiles: Mapping[str, Profile]) -> Table | None:
    pairs = [(label, row) for label, each in profiles.items() for row in each.limits[:_MOST_LIMITS]]
    if not pairs:
        return None
    unit = unit_for(JOULES, (row["excess_j"] for _, row in pairs))
    decimals = min(3, decimals_for([row["excess_j"] / unit.size for _, row in pairs]))
    rows = [
        [
            Cell(row["limit"], label * (len(profiles) > 1)),
            Cell(" to ".join(dict.fromkeys(_watts(row[edge]) for edge in ("lowest", "highest")))),
            _time(row["over_s"]),
            Cell(_share(row["share"])),
            _time(row["longest_s"]),
            Cell(_watts(row["excess_watts"])),
            Cell(f"{row['excess_j'] / unit.size:,.{decimals}f}"),
        ]
        for label, row in pairs
    ]
    caption = "Every step of the draw counts, even in the seconds that a lowered budget may take to apply."
    if any(each.limits[_MOST_LIMITS:] for each in profiles.values()):
        caption += f" A run has at most {_MOST_LIMITS} rows, with the racks that were longest over."
    header = ["Limit", "Level (W)", "Time over", "Share of the time", "Longest stretch", "Most over (W)"]
    return Table("over-limits", caption, [*header, f"Energy over ({unit.name})"], rows)


def wait_tables(profile: Profile, number: int) -> Iterator[Table]:
    longest, totals, too_large = profile.longest_waits
    if not longest:
        return
    if totals:
        rows = [
            [
                Cell(row["code"], _MEANINGS.get(row["code"], "")),
                Cell(f"{row['jobs']:,}"),
                _time(row["seconds"]),
                Cell("-" if row["share"] is None else _share(row["share"])),
            ]
            for row in totals
        ]
        yield Table(f"reasons-{number}", "", ["Reason, over the whole run", "Jobs", "Time", "Share"], rows)
    several = len({row["framework"] for row in profile.jobs.rows}) > 1
    header = ["Longest waits", "Submitted", "Wait", *["Reasons", "Jobs to blame"] * bool(totals)]
    rows = [_wait_row(row, several)[: len(header)] for row in longest]
    caption = "This run is too large to derive its reasons here; `mesowatt why RUN JOB` gives them."
    yield Table(f"longest-waits-{number}", caption * too_large, header, rows, prose_from=3)


def _wait_row(row: Row, several: bool) -> list[Cell]:
    about = [row["user"] and f"user {row['user']}", row["state"] * (row["state"] != "finished")]
    reasons = (f"{code} {duration(seconds)}".replace(" ", "\xa0") for code, seconds in row.get("reasons", ()))
    return [
        Cell(f"{row['framework']}/" * several + row["job"], ", ".join(filter(None, about))),
        _time(row["submit"]),
        _time(row["wait"]),
        Cell(", ".join(reasons)),
        Cell(", ".join(row.get("blamed", ()))),
    ]
