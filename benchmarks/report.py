"""CPU time, memory and size of a report: python benchmarks/report.py [TASKS]

The trace is that of benchmarks/analysis.py, two million lines by default. If chromium is on PATH, the page is
then drawn in it.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
from analysis import made_up_run, measure

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --virtual-time-budget=60000 --dump-dom"
)


def draw(chromium: str, page: Path) -> None:
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [
        chromium,
        *FLAGS.split(),
        *as_root,
        f"--user-data-dir={page.parent / 'profile'}",
        page.as_uri(),
    ]
    start = time.monotonic()
    markup = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    charts = len(re.findall(r'<(?:svg|canvas) [^>]*class="marks"', markup.partition("<footer>")[0]))
    print(f"Chromium started and drew {charts} charts in {time.monotonic() - start:.1f} wall seconds")


def main() -> None:
    tasks = int(sys.argv[1]) if sys.argv[1:] else 340_000
    with tempfile.TemporaryDirectory() as folder:
        page, encode = Path(folder, "report.html"), msgspec.json.Encoder().encode
        with Path(folder, "trace.jsonl").open("wb") as out:
            lines = sum(1 for event in made_up_run(tasks) if out.write(encode(event) + b"\n"))
        print(f"{tasks:,} tasks, {lines:,} lines", flush=True)
        measure("report", folder, "--out", str(page))
        print(f"The report is {page.stat().st_size / 1e6:.1f} MB")
        if chromium := shutil.which("chromium"):
            draw(chromium, page)


if __name__ == "__main__":
    main()
