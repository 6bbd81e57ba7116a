"""Hosts that draw 50 W idle, 150 W in full and 5 W asleep, and policies that do what a test says."""

from itertools import count

from mesowatt import Policy, register, simulate
from mesowatt.analysis.trace import Trace
from mesowatt_core import events
from mesowatt_core.wide import expanded
from tests.support import only

S = 1_000_000
_numbers = count()


def host(name, **more):
    return {"name": name, "cpus": 1, "mem": 100, "watts": 100, "idle_watts": 50} | more


def sleeper(name, **more):
    return host(name, **{"sleep_watts": 5, "wake_time": 10} | more)


def job(name, **more):
    return {"name": name, "cpu": 1, "ram": 1, "duration": 100} | more


def first_fit(view, hosts=None):
    for entry in view.queue:
        for each in view.pool if hosts is None else hosts:
            if entry.pending and each.fits(entry.job):
                view.launch(entry, each)


def policy(schedule, **attributes):
    """The spec of a policy with that function for its pass."""
    name = f"scripted-{next(_numbers)}"
    register(name)(type("Scripted", (Policy,), {"schedule": staticmethod(schedule), **attributes}))
    return name


def script(**actions):
    """First fit, after `at_N=lambda view, hosts: ...` has been called at second N."""
    due = {int(key[3:]) * S: action for key, action in actions.items()}

    def schedule(view):
        if action := due.pop(view.now_us, None):
            action(view, view.pool.hosts)
        first_fit(view)
        if due:
            view.wake_at(min(due))

    return policy(schedule)


def audited(workload, agents, **options):
    """The summary and the lines of a run that passes `mesowatt check`."""
    run = simulate(workload, {"agents": agents}, log_level="warning", **options)
    run.check()
    return run.summary, list(expanded(line for _, line in Trace(run.folder / "trace.jsonl").events()))


def draws(trace, name=None):
    """The watts from each second at which they change: of one host, or of all."""
    now, found = {}, {}
    for line in sorted(only(trace, events.Power), key=lambda line: line.at):
        if name in (None, line.host):
            now[line.host] = line.watts
            found[line.at] = round(sum(now.values()), 3)
    values = list(found.values())
    return {at: watts for (at, watts), before in zip(found.items(), [None, *values]) if watts != before}  # noqa: B905


def series(folder, text, name="series.csv"):
    (folder / name).write_text(text)
    return str(folder / name)
