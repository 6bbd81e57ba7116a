"""The `after` of a workload's entries as a whole: whether they can all be met, and what a cut leaves of them."""

from collections.abc import Sequence

from msgspec.structs import replace

from mesowatt.formats import values as v
from mesowatt_core.errors import suggestion
from mesowatt_core.jobs import JobSpec

_MOST_NAMED = 8
_MOST_SUGGESTED = 1000


def check_dependencies(jobs: Sequence[JobSpec]) -> None:
    """Raises `Invalid` for an unknown parent or a cycle."""
    children = [job for job in jobs if job.after]
    if not children:
        return
    by_name = {job.name: job for job in jobs}
    # A group starts as one, so its first member stands for all.
    leaders = {job.group: job.name for job in reversed(jobs) if job.group}
    parents: dict[str, list[tuple[str, str, str]]] = {}
    for child in children:
        edges = parents.setdefault(leaders.get(child.group, child.name), [])
        for name, condition in child.after.items():
            parent = by_name.get(name)
            if fault := _fault(child, parent, condition) if parent else _unknown(name, by_name):
                raise v.Invalid(f"job {v.shown(child.name)} comes after {fault}")
            edges.append((leaders.get(by_name[name].group, name), child.name, name))
    if cycle := _cycle(parents):
        raise v.Invalid(f"the dependencies form a cycle: {_spelt(cycle)}")


def _fault(child: JobSpec, parent: JobSpec, condition: str) -> str:
    if parent.name == child.name:
        return "itself"
    if child.group and parent.group == child.group:
        return f"{v.shown(parent.name)}, but they start together, as group {v.shown(child.group)}"
    if condition not in ("ok", "any", "notok"):
        return f"{v.shown(parent.name)} on the condition {v.shown(condition)}, which is not ok, any or notok"
    return ""


def _unknown(name: str, by_name: dict[str, JobSpec]) -> str:
    stem, _, number = name.rpartition("-")
    if number.isdecimal() and stem in by_name and by_name[stem].numbered:
        return f"{v.shown(name)}, but only a whole entry can be awaited: name {v.shown(stem)}, or split it"
    hint = f"; {suggestion(name[:100], by_name)}" if len(by_name) <= _MOST_SUGGESTED else ""
    return f"{v.shown(name)}, which is not in the workload{hint if 'did you mean' in hint else ''}"


def _cycle(parents: dict[str, list[tuple[str, str, str]]]) -> list[tuple[str, str]]:
    """The children and parents along one cycle. The search is depth first, and uses up the edges."""
    for start in parents:
        path, steps, depths = [start], [("", "")], {start: 0}
        while path:
            if edges := parents.get(path[-1]):
                node, child, parent = edges.pop()
                if node in depths:
                    return [*steps[depths[node] + 1 :], (child, parent)]
                depths[node] = len(path)
                path.append(node)
                steps.append((child, parent))
            else:
                del depths[path.pop()]
                steps.pop()
    return []


def _spelt(cycle: list[tuple[str, str]]) -> str:
    text = v.shown(last := cycle[0][0])
    for child, parent in cycle[:_MOST_NAMED]:
        text += f", grouped with {v.shown(child)}" * (child != last) + f" after {v.shown(parent)}"
        last = parent
    if len(cycle) > _MOST_NAMED:
        return f"{text} and {len(cycle) - _MOST_NAMED:,} more"
    return text + f", grouped with {v.shown(cycle[0][0])}" * (last != cycle[0][0])


def without_absent_parents(jobs: Sequence[JobSpec]) -> tuple[Sequence[JobSpec], int]:
    """The jobs, none of which waits for one that is not among them, and how many did."""
    if not any(job.after for job in jobs):
        return jobs, 0
    names = {job.name for job in jobs}
    freed, count = list(jobs), 0
    for index, job in enumerate(jobs):
        after = {name: condition for name, condition in job.after.items() if name in names}
        if len(after) < len(job.after):
            freed[index] = replace(job, after=after, think_us=job.think_us if after else 0)
            count += job.count
    return freed, count
