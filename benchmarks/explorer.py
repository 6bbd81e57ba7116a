"""What `mesowatt view` costs, with its page open in Chromium. It needs chromedriver and an idle machine.

python -m benchmarks.explorer stored [TASKS | RUN]      a million tasks by default, which take minutes to simulate
python -m benchmarks.explorer live [PAIRS]              a live run at full rate, alone and watched in turn
"""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import psutil

sys.path.insert(0, str(Path(__file__).parent))

from harness import Command, at_once, new_folder, saved, simulate, start
from workloads import entries, nodes

from tests.explorer.chromium import chromium
from tests.explorer.support import viewing

# Milliseconds from a press of the button until the charts that it asks for are drawn.
_ZOOM = """
const [done, side, began] = [arguments[0], document.querySelector(".side"), performance.now()];
new MutationObserver(() => side.ariaBusy === "false" && requestAnimationFrame(() => done(performance.now() - began)))
    .observe(side, { attributeFilter: ["aria-busy"] });
document.getElementById("zoom-in").click();
"""
# Keeps the most seconds by which the page's picture of a run at speed 1 was behind the clock.
_LAG = """import("/assets/axis.js").then(({ sides }) => setInterval(() => {
    const facts = sides[0]?.inProgress && sides[0].facts;
    if (facts?.tasks) window.lag = Math.max(window.lag ?? 0, Date.now() / 1000 - facts.epoch - facts.end);
}, 50))"""


def cpu_s(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def stored(given: str = "1000000") -> None:
    folder = Path(given)
    if given.isdecimal():
        workload = saved(entries(1000, int(given) // 1000, 80_000), "workload.json")
        [made] = at_once(simulate(workload, nodes(max(1, int(given) // 1000)), "-p", "fcfs"))
        folder = made.folder / "run"
    with chromium(new_folder()) as page:
        began = time.monotonic()
        with viewing(folder) as client:

            def reached(what: str, shown: object) -> None:
                page.until(shown, 1800)
                print(
                    f"{what:48}{time.monotonic() - began:6.1f} s, server {cpu_s(client.pid):.1f} CPU-s",
                    flush=True,
                )

            page.open(client.url)
            reached("First picture", lambda: page.texts("[data-series=draw]"))
            reached("Power of the whole run", lambda: page.texts(".summary .badge") != ["reading power"])
            reached("Every task", lambda: page.texts(".jobs table"))
            client.authorised("/metrics")  # which waits until the offers are read too
            before = cpu_s(client.pid)
            zooms = [page.call("/execute/async", {"script": _ZOOM, "args": []}) / 1000 for _ in range(12)]
            print(
                f"Twelve zooms, each to half: median {median(zooms):.2f} s, longest {max(zooms):.2f} s; "
                f"server {(cpu_s(client.pid) - before) / 12:.2f} CPU-s each"
            )
            print(f"The server's peak: {peak_megabytes(client.pid):,.0f} MB", flush=True)
            page.click("[data-sort=wait] button")
            page.until(lambda: page.texts("[aria-sort=descending]"))
            for row, name in enumerate(("first", "second"), 1):
                page.click(f".jobs tbody tr:nth-child({row}) button")
                began, job = time.monotonic(), page.texts(f".jobs tbody tr:nth-child({row}) button")
                page.until(
                    lambda job=job: page.texts("aside h2 .name") == job and page.texts(".stretches"), 1800
                )
                [child] = psutil.Process(client.pid).children()
                print(
                    f"Why, for the {name} job: {time.monotonic() - began:.1f} s; its process has taken "
                    f"{cpu_s(child.pid):.1f} CPU-s and {peak_megabytes(child.pid):,.0f} MB",
                    flush=True,
                )
            page.open("about:blank")


def live(pairs: str = "3") -> None:
    """The run's tasks are so short that its processes, not its clock, set its pace."""
    jobs = [
        {"name": f"kind{n}", "inst": 1000, "cpu": 1, "ram": 64, "duration": 0.1 + n / 200} for n in range(20)
    ]
    inputs = saved(jobs, "workload.json"), "--cluster", saved({"agents": [nodes(200, 2)]}, "cluster.json")
    seconds: dict[bool, list[float]] = {False: [], True: []}
    with chromium(new_folder()) as page:
        for watched in (False, True) * int(pairs):
            folder, note = new_folder(), ""
            with ExitStack() as stack:
                if watched:  # from before it begins, so that no start-up is counted
                    (folder / ".mesowatt-study").touch()
                    (folder / "run").mkdir()
                    client = stack.enter_context(viewing(folder))
                    page.open(client.url)
                    page.evaluate(_LAG)
                    before = cpu_s(client.pid)
                run = start(
                    Command(["-m", "mesowatt", "run", *inputs, "-p", "bin-pack", "--out", "run"]), folder
                )
                if watched:
                    page.until((folder / "run/run.json").exists)
                    page.evaluate("location.hash = 'run=run'")
                if run.wait():
                    raise subprocess.CalledProcessError(run.returncode, run.args)
                if watched:
                    page.until(lambda: page.texts(".summary .badge") == ["ended"])
                    note = f", server {cpu_s(client.pid) - before:.1f} CPU-s"
                    note += f", at most {page.evaluate('window.lag'):.2f} s behind"
                    page.open("about:blank")
            seconds[watched].append(json.loads((folder / "run/summary.json").read_text())["makespan_s"])
            print(f"{'watched' if watched else 'alone':8}{seconds[watched][-1]:6.2f} s{note}", flush=True)
    print(f"Watching adds {median(seconds[True]) / median(seconds[False]) - 1:.1%} to the median")


if __name__ == "__main__":
    {"stored": stored, "live": live}[sys.argv[1] if sys.argv[1:] else "stored"](*sys.argv[2:])
