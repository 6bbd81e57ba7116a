"""Writes small traces by hand."""

import json

from mesowatt.analysis.run import Run


class TraceWriter:
    """Takes events in any order, and writes them ordered by `t`."""

    def __init__(self, folder, **run):
        self.folder = folder
        self.lines = []
        self.add("run_started", 0, format_version=1, version="0.1.0", seed=0, **{"mode": "virtual"} | run)
        self.framework("f")

    def add(self, event, t, **fields):
        self.lines.append({"event": event, "t": t, **fields})

    def framework(self, name):
        self.add("framework_registered", 0, framework=name, policy="first-fit", role="*", weight=1)

    def agent(self, host, t=0, cpus=4, mem=1000, **fields):
        power = "modelled" if "watts" in fields else "unknown"
        self.add("agent_registered", t, host=host, cpus=cpus, mem=mem, **{"power": power} | fields)

    def instance(self, host, start, end, price, kind="c5.large", cpus=4, reason="idle", **fields):
        self.agent(host, start, cpus)
        fields |= {"instance_type": kind, "physical_cores": cpus, "price_per_hour": price, "ready": start}
        self.add("instance_launched", start, host=host, framework="f", **fields)
        self.add("instance_ended", end + 1e-7, host=host, reason=reason)

    def power(self, host, *steps):
        """Steps of (time, watts). Each carries the agent's own count of joules, and its demand."""
        energy, before = 0, (0, 0)
        for at, watts in steps:
            energy += (at - before[0]) * before[1]
            self.add("power", at, host=host, at=at, watts=watts, energy=energy, demand=watts - steps[0][1])
            before = (at, watts)

    def submit(self, name, t=0, cpus=1, mem=100, framework="f", **fields):
        fields = {"kind": name} | fields
        self.add("jobs_submitted", t, framework=framework, name=name, submit=t, cpus=cpus, mem=mem, **fields)

    def offers(self, t, host, *whats, framework="f"):
        """Lines such as offers_made and offers_accepted, which the audit wants before a launch."""
        for what in whats:
            self.add(f"offers_{what}", t, framework=framework, hosts=[host])

    def task(self, job, host, start, end=None, state="finished", launched=None, **fields):
        fields = {"framework": "f", "kind": job, "submit": 0, "cpus": 1, "mem": 100} | fields
        task = f"{fields['framework']}.{job}.{fields.get('attempt', 1)}.{fields.get('part', 0)}"
        launched = start if launched is None else launched
        self.add("task_launched", launched, task=task, job=job, host=host, colocated=[], **fields)
        if start is not None:
            self.add("task_started", start, task=task, at=start)
        if end is not None:
            self.add("task_ended", end, task=task, at=end, state=state)

    def job(self, name, host, start, end=None, state="finished", submit=0, entry=None, **fields):
        """A job of one task, from its submission to its end."""
        shared = {key: fields[key] for key in ("kind", "cpus", "mem", "framework") if key in fields}
        duration = None if end is None else end - start
        self.submit(name, submit, duration=duration, **shared, **entry or {})
        self.task(name, host, start, end, state, submit=submit, **fields)
        if end is not None:
            self.add("job_ended", end, framework=fields.get("framework", "f"), job=name, state=state)

    def run(self, end=None, reason="complete"):
        lines = [line | {"t": round(line["t"], 6)} for line in sorted(self.lines, key=lambda line: line["t"])]
        _name_neighbours(lines)
        if reason:
            lines.append(
                {"event": "run_ended", "t": lines[-1]["t"] if end is None else end, "reason": reason}
            )
        text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        (self.folder / "trace.jsonl").write_text(text, encoding="utf-8")
        return Run(self.folder)


def _name_neighbours(lines):
    hosts = {}
    for line in lines:
        if line["event"] == "task_launched":
            line.setdefault("colocated_count", list(hosts.values()).count(line["host"]))
            hosts[line["task"]] = line["host"]
        elif line["event"] == "task_ended":
            hosts.pop(line["task"], None)


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]
