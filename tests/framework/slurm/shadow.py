"""A policy that starts each job when and where Slurm did, so that its own state can be held to Slurm's snapshots."""

from collections import defaultdict

from mesowatt import Slot, Slurm, register
from mesowatt.formats.slurm_conf import expand_hosts
from tests.framework.slurm.reference import policy_of, records, rows, unix
from tests.support import simulated

S = 1_000_000


def snapshots(run, name):
    by_second = defaultdict(list)
    for row in rows(run / f"{name}.txt"):
        by_second[int(row["T"])].append(row)
    return by_second


def shadow(run, name, look):
    """Calls look(policy, view, rows, zero) at each snapshot. The run's clock counts from that Unix time."""
    folder, ran = run.parent, records(run)
    [facts] = [
        row
        for row in rows(folder.parent / "runs.csv", ",")
        if (row["scenario"], f"run-{row['run']}") == (folder.name, run.name)
    ]
    zero = unix(facts["second_0"]) // 60 * 60  # Slurm rounds some times to those of the clock
    offset = int(unix(facts["second_0"]) - zero)
    submitted = {row[f"job_id_{facts['run']}"]: row for row in rows(folder / "submissions.csv", ",")}
    shots = {second + offset: shot for second, shot in snapshots(run, name).items()}
    jobs = [
        {
            "name": name,
            "submit": unix(row["Eligible"]) - zero,
            "duration": unix(row["End"]) - unix(row["Start"]),
            "estimate": int(submitted[name]["limit"]),
            "units": int(row["NNodes"]),
            "one_unit_per_host": True,
            "cpu": int(row["NCPUS"]) / int(row["NNodes"]),
            "ram": 1,
            "labels": {"nice": submitted[name]["options"].partition("--nice=")[2]},
        }
        | {key: submitted[name][key] for key in ("user", "account", "qos", "partition")}
        for name, row in sorted(ran.items(), key=lambda item: int(item[0]))
    ]

    @register("shadow")
    class Shadow(Slurm):
        def schedule(self, view):
            now = view.now_us // S
            self._controller._take_news()
            for entry in view.queue:
                row = ran[entry.job.name]
                slots = [Slot(view.pool.hosts[host]) for host in expand_hosts(row["NodeList"])]
                if unix(row["Start"]) - zero <= now and all(slot.host.room(entry.job) for slot in slots):
                    view.launch(entry, slots)
            if view.now_us % S and now in shots:
                look(self, view, shots.pop(now), zero)
            if view.queue or view.running:
                view.wake_at(view.now_us // (S // 2) * (S // 2) + S // 2)

    uptime = min(job["submit"] for job in jobs) - offset - int(facts["priority_tick"] or 0)
    policy = policy_of(folder, f",uptime={uptime},handover=0").replace("slurm", "shadow", 1)
    simulated(jobs, folder / "slurm.conf", policy=policy)
