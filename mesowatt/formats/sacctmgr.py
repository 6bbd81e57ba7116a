"""What sacctmgr writes: a dump of the associations, and the tables of `show qos` and `show assoc`."""

import re
from collections.abc import Iterator

from mesowatt.formats import values as v
from mesowatt.formats.files import Source
from mesowatt.formats.table import Table, find_header, positions, possible_headers
from mesowatt_core import slurm

Row = dict[str, str]

_ENTRY = re.compile(r"(cluster|parent|account|project|user|qos)\s+-\s+(.*)", re.IGNORECASE)
# A colon also stands inside times, quotes and the types of GPUs.
_FIELD = re.compile(r"""(?:'[^']*'|"[^"]*"|gres/\w+:|:(?!\s*(?:[a-z]+[+-]?\s*=|$))|[^:])++""", re.IGNORECASE)
_IDENTITY = {"Cluster": (), "Account": (), "User": (), "Partition": (), "Parent": ("ParentName", "ParName")}
_OF_ASSOCIATION = slurm.keys_of(slurm.ASSOCIATION | {"Partition": (), "DefaultAccount": ()})
_OF_QOS = slurm.keys_of(slurm.QOS)
_DUMP, _SHOW_QOS = "sacctmgr dump CLUSTER file=accounts.cfg", "sacctmgr -P show qos > qos.txt"


def read_accounts(source: Source) -> slurm.AccountRows:
    """Recent dumps list the QOS too. Those rows have a `name`."""
    if any(_ENTRY.match(line.strip()) for line in source.lines()):
        rows = list(_dumped(source))
    else:
        rows = _table(source, _IDENTITY | slurm.ASSOCIATION, ("Account", "User", "Fairshare"), _DUMP)
    if len(clusters := {row["cluster"] for row in rows if row.get("cluster")}) > 1:
        raise source.error(f"it has {len(clusters)} clusters. Export one with: {_DUMP}")
    return slurm.AccountRows(rows)


def read_qos(source: Source) -> slurm.QosRows:
    return slurm.QosRows(_table(source, {"Name": (), **slurm.QOS}, ("Name", "Priority"), _SHOW_QOS))


def _dumped(source: Source) -> Iterator[Row]:
    parent, accounts = "root", {"root"}
    for number, line in enumerate(map(str.strip, source.lines()), 1):
        if not line or line.startswith("#"):
            continue
        entry = _ENTRY.fullmatch(line)
        if not entry or not (fields := _FIELD.findall(entry[2])):
            raise source.error(f"{v.shown(line)} is not a line such as Account - 'name':Fairshare=1", number)
        kind, name = entry[1].lower(), _unquoted(fields[0])
        row = {"place": f"{source.path}: line {number}"}
        keys = _OF_QOS if kind == "qos" else _OF_ASSOCIATION
        for key, _, value in (field.partition("=") for field in fields[1:]):
            if known := keys.get(key.strip().lower()):
                row[known] = _unquoted(value)
        if kind == "parent":
            if (parent := name.lower()) not in accounts:
                raise source.error(f"the parent {v.shown(name)} is no account of an earlier line", number)
        elif kind == "cluster":
            yield row | {"cluster": name, "account": "root", "parent": ""}
        elif kind == "qos":
            yield row | {"name": name}
        elif kind == "user":
            yield row | {"user": name, "account": parent}
        else:
            accounts.add(name.lower())
            yield row | {"account": name, "parent": parent}


def _unquoted(text: str) -> str:
    return text.strip().strip("'\"")


def _table(source: Source, columns: slurm.Names, required: tuple[str, ...], command: str) -> list[Row]:
    header = find_header(possible_headers(source), columns)
    if not header or not positions(header.titles, columns).keys() >= set(required):
        raise source.error(
            f"no header has {', '.join(required)} between separators. Export it with: {command}"
        )
    table, rows = Table(source, header, columns), []
    for row in table:
        with row.blamed():
            row.check_width()
            if len(row.cells) < len(header.titles) - (not header.titles[-1]):
                raise v.Invalid(f"has {len(row.cells)} cells, but the header has {len(header.titles)}")
            if not row.text(required[0]):
                raise v.Invalid(f"{required[0]} is missing")
            cells = {column.lower(): row.text(column) for column in table.columns}
            if (factor := row.number("UsageFactor")) is not None:  # it may have a decimal comma
                cells["usagefactor"] = str(factor)
        rows.append(cells | {"place": f"{source.path}: line {row.line}"})
    if not rows:
        raise source.error("no rows follow the header")
    return rows
