"""What only several of sacct's records together show: resizes, attempts, repeats and truncated times."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mesowatt.formats.logs import Accounted

_LEAST_TIMES = 8  # to tell a round time from chance


def by_job(records: Sequence[Accounted], unended: set[str]) -> Iterator[tuple[int, Accounted | str]]:
    """By each record's position, its job or the reason to drop it. A resized job is at its first record.

    `unended` has the ids of the jobs that still ran.
    """
    positions: defaultdict[str, list[int]] = defaultdict(list)
    for position, record in enumerate(records):
        positions[record.name].append(position)
    for name, own in positions.items():
        if len(own) == 1 and records[own[0]].state not in ("RESIZING", "PREEMPTED"):  # as most are
            yield own[0], records[own[0]]
            continue
        if name.endswith("+"):  # clipped, so it may stand for several jobs
            yield from ((position, records[position]) for position in own)
            continue
        runs: list[list[int]] = []
        seen = set()
        for position in sorted(own, key=lambda at: (records[at].end_s or 0, records[at].arrival_s)):
            record = records[position]
            if record in seen:
                yield position, "listed twice"
            elif runs and _continues(records[runs[-1][-1]], record):
                runs[-1].append(position)
            else:
                runs.append([position])
            seen.add(record)
        for number, run in enumerate(runs, 1):
            job = _joined([records[position] for position in run])
            if records[run[-1]].state == "RESIZING" and name in unended:
                continue  # its last record is counted as running
            # The last attempt keeps the id, as it does where sacct lists no other.
            if job.state in ("REQUEUED", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL") and number < len(runs):
                job = job._replace(name=f"{name}#{number}")
            elif job.state == "PREEMPTED" and name not in unended:
                job = job._replace(labels=tuple((dict(job.labels) | {"requeue": "no"}).items()))
            yield run[0], job


def _continues(before: Accounted, after: Accounted) -> bool:
    """At a resize Slurm ends the record and submits another."""
    if before.state:
        return before.state == "RESIZING"
    return before.start_s is not None and before.start_s == after.start_s


def _joined(records: list[Accounted]) -> Accounted:
    first, last = records[0], records[-1]
    if first is last:
        return first
    ends = [first.run_s]  # of each size, in seconds from the start
    for after in records[1:]:
        # Some versions count a later record from the job's start, and some from the resize.
        from_start = after.run_s >= ends[-1] if after.start_s is None else after.start_s == first.start_s
        ends.append(max(ends[-1], after.run_s) if from_start else ends[-1] + after.run_s)
    job = last._replace(arrival_s=first.arrival_s, start_s=first.start_s, run_s=ends[-1])
    released = [
        before._replace(
            run_s=end_s,
            hosts=before.hosts - after.hosts,
            cpus=before.cpus - after.cpus,
            mem_mib=max(0, before.mem_mib - after.mem_mib),
            gpus=max(0, before.gpus - after.gpus),
        )
        for (before, after), end_s in zip(pairwise(records), ends, strict=False)
    ]
    if all(each.hosts > 0 and each.cpus > 0 for each in released):
        return job._replace(released=tuple(released))
    # It did not just give nodes back, so it holds its mean size throughout.
    spans = [end_s - start_s for start_s, end_s in pairwise([0, *ends])]
    largest = max(records, key=lambda record: record.cpus)
    cpu_seconds = sum(record.cpus * span for record, span in zip(records, spans, strict=True))
    cpus = cpu_seconds / ends[-1] if ends[-1] else largest.cpus
    return job._replace(cpus=cpus, hosts=largest.hosts, mem_mib=largest.mem_mib, gpus=largest.gpus)


def grouped(records: list[Accounted]) -> list[Accounted]:
    """The parts of a heterogeneous job, such as 8+0 and 8+1, arrive together and get a group."""
    members: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for position, record in enumerate(records):
        name, _, attempt = record.name.partition("#")
        leader, plus, offset = name.partition("+")
        if plus and offset.isdecimal():
            members[leader, attempt].append(position)
    for (leader, attempt), positions in members.items():
        # Ids are used again once they have wrapped round.
        seen: Counter[str] = Counter()
        rounds: defaultdict[int, list[int]] = defaultdict(list)
        for position in sorted(positions, key=lambda at: records[at].arrival_s):
            seen[records[position].name] += 1
            rounds[seen[records[position].name]].append(position)
        for number, together in rounds.items():
            group = leader + f"#{attempt}" * bool(attempt) + f"/{number}" * (number > 1)
            arrival_s = max(records[position].arrival_s for position in together)
            for position in together if len(together) > 1 else ():
                records[position] = records[position]._replace(group=group, arrival_s=arrival_s)
    return records


def looks_truncated(records: Sequence[Accounted]) -> bool:
    """--truncate moves the starts before a time, and the ends after another, to those round times."""
    timed = [(each.arrival_s, each.start_s, each.end_s) for each in records if each.start_s and each.end_s]
    if not timed:
        return False
    first, last = min(start for _, start, _ in timed), max(end for _, _, end in timed)
    others = {time for _, *times in timed for time in times} - {first, last}
    if len(others) < _LEAST_TIMES or sum(not time % 60 for time in others) > len(others) / 4:
        return False
    early = {end for arrival, start, end in timed if start == first and arrival < first}
    late = {start for _, start, end in timed if end == last}
    cut = [time for time, jobs in ((first, early), (last, late)) if len(jobs) > 1 and not time % 60]
    return len(cut) == 2 or any(not time % 3600 for time in cut)
