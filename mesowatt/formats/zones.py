"""Time zones as users and publishers name them, and the moments that a local time can stand for."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache

from mesowatt_core.errors import InputError

_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1)
_CONTINENTS = ("Africa", "America", "Asia", "Australia", "Europe", "Pacific")
# Hours east of Greenwich. CST, IST and BST are left out: each names several zones.
_LABELS = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2}
_LABELS |= {"EEST": 3, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_LABELS |= {"AEST": 10, "AEDT": 11, "AWST": 8, "JST": 9, "KST": 9, "MSK": 3, "SGT": 8, "NZST": 12, "NZDT": 13}
# In a title, CET stands for the clock of those countries, summer time included.
_CLOCKS = {
    r"cet|cest|mez|mesz|central european": "Europe/Brussels",
    r"eet|eest|eastern european": "Europe/Athens",
    r"wet|wet.west|western european": "Europe/Lisbon",
    r"gmt.bst|uk (local )?time": "Europe/London",
    r"ept|est.edt|edt.est|eastern(?! (standard|europe))|(?<=\()et": "America/New_York",
    r"cpt|cst.cdt|cdt.cst|central (prevailing|time)|(?<=\()ct(?=\))": "America/Chicago",
    r"mpt|mst.mdt|mdt.mst|mountain (prevailing|time)|(?<=\()mt(?=\))": "America/Denver",
    r"ppt|pst.pdt|pdt.pst|pacific(?! standard)|(?<=\()pt": "America/Los_Angeles",
    r"aest.aedt": "Australia/Sydney",
}


def chosen(name: str | None) -> tzinfo:
    """The zone of --timezone."""
    if name is None:
        return UTC
    if found := offset(name.strip()):
        return found
    try:
        return _zone(name.strip())
    except (KeyError, ValueError, OSError):
        from difflib import get_close_matches

        known = _known() | _cities()
        near = get_close_matches(name[:64].casefold(), known, 1, 0.8)
        hint = f"did you mean {known[near[0]]}?" if near else "give one such as Europe/Paris or UTC+01:00"
        raise InputError(f"--timezone: {name[:64]!r} is not a time zone; {hint}") from None


def _zone(key: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    return ZoneInfo(key)


@cache
def _known() -> dict[str, str]:
    from zoneinfo import available_timezones

    return {zone.casefold(): zone for zone in available_timezones()}


@cache
def _cities() -> dict[str, str]:
    return {key.rpartition("/")[2]: zone for key, zone in sorted(_known().items()) if "/" in key}


def named(words: str) -> tzinfo | None:
    """The zone that a title in lower case names."""
    for place in re.findall(r"\b[a-z]+/[-+\w/ ]{1,40}", words):
        parts = place.split()
        for name in ("_".join(parts[:count]) for count in range(len(parts), 0, -1)):
            if name in _known():
                return _zone(_known()[name])
    for pattern, zone in _CLOCKS.items():
        if re.search(rf"\b({pattern})\b", words):
            return _zone(zone)
    if found := re.search(r"(?:(?:utc|gmt) ?|[(\[](?=.\d\d:?\d\d))([-+][\d:]+)", words):
        return offset(found[1])
    if re.search(r"(utc|gmt)\b|\b(utc|gmt)", words):
        return UTC
    for city in re.findall(r"[(\[]([a-z ]{4,30}?)(?: time)?[)\]]", words):
        if (zone := _cities().get(city.replace(" ", "_"), "")).startswith(_CONTINENTS):
            return _zone(zone)
    return next(filter(None, map(labelled, re.findall(r"\b(?!WEST)[A-Z]{3,4}\b", words.upper()))), None)


def in_cell(cell: str, local: datetime, zone: tzinfo) -> tzinfo | None:
    """The zone that a column of zones or offsets gives for a local time."""
    if re.fullmatch(r"[-+]?(\d|1[0-4])(\.\d+)?", cell):
        return timezone(timedelta(hours=float(cell)))
    if "/" in cell:
        return named(cell.casefold().replace("_", " "))
    moment = with_label(local, cell if not cell[0].isdecimal() else f"+{cell}", zone)
    return moment.tzinfo if moment else named(cell.casefold())


def offset(text: str) -> tzinfo | None:
    """The zone of `+01:00`, `UTC-5` and the like."""
    found = _OFFSET.fullmatch(text)
    if not found:
        return UTC if text.upper() in ("UTC", "Z") else None
    east = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
    return timezone(-east if found[1] == "-" else east)


def labelled(text: str) -> tzinfo | None:
    """The fixed offset that a label such as CEST or UTC+2 stands for."""
    return timezone(timedelta(hours=_LABELS[text])) if text in _LABELS else offset(text)


def with_label(local: datetime, label: str, zone: tzinfo) -> datetime | None:
    """A local time with a label such as CEST. What `zone` calls itself at that time comes first."""
    for fold in (0, 1):
        moment = local.replace(tzinfo=zone, fold=fold)
        if moment.tzname() == label and (east := moment.utcoffset()) is not None:
            return local.replace(tzinfo=timezone(east))
    found = labelled(label)
    return local.replace(tzinfo=found) if found else None


def clocks_changed(start_s: float, end_s: float) -> bool:
    """Whether they did anywhere between two local times, which were read as UTC."""
    ends = [datetime.fromtimestamp(time_s, UTC) for time_s in (start_s - 86400, end_s + 86400)]
    every = map(_zone, _known().values())
    return any(len({end.astimezone(zone).utcoffset() for end in ends}) > 1 for zone in every)


def unix_times(moment: datetime, zone: tzinfo) -> tuple[float, ...]:
    """One as a rule, two in the hour that clocks repeat, and none in the hour that they skip."""
    if moment.tzinfo:
        return (moment.timestamp(),)
    if zone is UTC:
        return ((moment - _EPOCH).total_seconds(),)
    first, second = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return (first,) if first == second else (first, second) if first < second else ()
