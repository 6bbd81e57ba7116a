"""What sacctmgr says: the tree of associations, and the QOS."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf

from mesowatt_core.errors import InputError
from mesowatt_core.units import SECOND_US
from mesowatt_framework.policies.slurm.settings import Settings, exempt_us, preempt_mode
from mesowatt_framework.policies.slurm.values import Values, rows_of

Row = Mapping[str, str]
Limits = dict[tuple[str, str], tuple[float, str]]
"""By extent and resource: the amount, and the setting that gives it.

An extent is `group`, `user` or `account` for a sum over jobs, and `job`, `node` or `least` for one job.
"""

_COUNTS = {
    "grpjobs": ("group", "jobs"),
    "grpsubmitjobs": ("group", "submitted"),
    "grpcpus": ("group", "cpus"),
    "grpnodes": ("group", "nodes"),
    "maxjobs": ("user", "jobs"),
    "maxsubmitjobs": ("user", "submitted"),
    "maxjobsperuser": ("user", "jobs"),
    "maxsubmitjobsperuser": ("user", "submitted"),
    "maxcpusperuser": ("user", "cpus"),
    "maxnodesperuser": ("user", "nodes"),
    "maxjobsperaccount": ("account", "jobs"),
    "maxsubmitjobsperaccount": ("account", "submitted"),
    "maxcpusperjob": ("job", "cpus"),
    "maxnodesperjob": ("job", "nodes"),
}
_LISTS = {
    "grptres": "group",
    "maxtresperuser": "user",
    "maxtresperaccount": "account",
    "maxtresperjob": "job",
    "maxtrespernode": "node",
    "mintresperjob": "least",
}
_USES_PARENT = ("parent", "2147483647")  # a dump has the number


def _limits(values: Values) -> Limits:
    found = {}
    for key in values.pairs:
        if key in _COUNTS:
            found[_COUNTS[key]] = (values.limit(key), key)
        elif key in _LISTS:
            found |= {(_LISTS[key], name): (most, key) for name, most in values.resources(key).items()}
        elif key == "maxwall":
            found["job", "time"] = (values.time_us(key, inf), key)
    return {what: (most, values.shown(key)) for what, (most, key) in found.items() if 0 <= most < inf}


class Qos:
    def __init__(self, name: str, row: Row, settings: Settings) -> None:
        values = self.values = Values(row, f"QOS {name}")
        self.name = name
        self.priority = values.number("priority", 0)
        self.preempts = set(values.words("preempt"))
        self.preempt_mode = preempt_mode(values, settings.preempt_mode)
        self.grace_us = values.time_us("gracetime", 0, SECOND_US)
        self.exempt_us = exempt_us(values, settings.exempt_us)
        self.usage_factor = values.number("usagefactor", 1)
        self.flags = set(values.words("flags"))
        self.limits = _limits(values)


class Association:
    """An account, or a user in one."""

    def __init__(self, account: str, user: str | None, parent: "Association | None", row: Row) -> None:
        name = f"account {account}" if user is None else f"user {user or '(none)'} in account {account}"
        values = self.values = Values(
            row, name + f", partition {row.get('partition')}" * bool(row.get("partition"))
        )
        self.account, self.user, self.parent = account, user, parent
        self.shares = None if values.text("fairshare") in _USES_PARENT else values.number("fairshare", 1)
        self.priority: float = values.number("priority", parent.priority if parent else 0)
        self.limits = _limits(values)

    def lineage(self) -> Iterator["Association"]:
        """From itself up to the root."""
        each: Association | None = self
        while each:
            yield each
            each = each.parent

    def inherited(self, key: str) -> list[str]:
        return next(filter(None, (each.values.words(key) for each in self.lineage())), [])


class Accounts:
    """The files' associations with the cluster's changes. Those that only jobs name are added with one share."""

    def __init__(self, rows: Sequence[Row], conf: Mapping[str, str]) -> None:
        self.changes = {table: rows_of(conf, table) for table in ("account", "user")}
        self.accounts: dict[str, Association] = {}
        self.users: dict[tuple[str, str, str], Association] = {}  # by account, user and partition
        self.added: list[Association] = []
        self.default_account: dict[str, str] = {}
        self._users_of: dict[str, set[str]] = {}
        self._rows = {row["account"].lower(): row for row in rows if not row.get("user")}
        self.root = self.accounts["root"] = Association("root", None, None, self._changed_account("root"))
        for name in self._rows:
            self._account(name)
        for row in rows:
            if user := row.get("user"):
                account = self._user(row["account"].lower(), user, row).account
                self._users_of.setdefault(account, set()).add(user)
                self.default_account.setdefault(user, row.get("defaultaccount", account).lower())

    def find(self, account: str, user: str, partition: str) -> Association:
        account = account.lower() or self.default_account.get(user, "root")
        if not user and len(users := self._users_of.get(account, set())) == 1:
            [user] = users  # the log has no column User
        found = self.users.get((account, user, partition)) or self.users.get((account, user, ""))
        if not found:
            self.added.append(found := self._user(account, user, {}))
        return found

    def forced_qos(self, association: Association) -> list[str]:
        """The QOS that the cluster's settings confine it to. A file's list is not heeded, as a log may be older."""
        for each in association.lineage():
            table, name = ("account", each.account) if each.user is None else ("user", each.user)
            if "qos" in self.changes[table].get(name, ()):
                return each.values.words("qos")
        return []

    def _changed_account(self, name: str) -> Row:
        return {**self._rows.get(name, {}), **self.changes["account"].get(name, {})}

    def _account(self, name: str) -> Association:
        missing: dict[str, None] = {}
        above = name
        while above not in self.accounts:
            if above in missing:
                raise InputError(f"{self._rows[above]['place']}: account {above!r} is below itself")
            missing[above] = None
            above = self._rows.get(above, {}).get("parent", "").lower() or "root"
        for each in reversed(missing):
            self.accounts[each] = Association(each, None, self.accounts[above], self._changed_account(each))
            above = each
        return self.accounts[name]

    def _user(self, account: str, user: str, row: Row) -> Association:
        changed = {**row, **self.changes["user"].get(user, {})}
        found = Association(account, user, self._account(account), changed)
        self.users[account, user, row.get("partition", "")] = found
        return found
