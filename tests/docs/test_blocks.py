"""Every command and program in the manual runs, and prints what the manual says."""

import json
import os
import re
import shlex
import shutil
import sys
from contextlib import ExitStack

import pytest
import typer

from mesowatt import load_cluster, load_workload
from mesowatt.cli.main import COMMANDS, build_app
from tests.conftest import ROOT
from tests.docs.pages import PAGES, Block, blocks_of, commands_in, run_blocks, stand_in
from tests.launch.namespaces import HEAD, Namespaces, what_is_missing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the manual's commands are for a POSIX shell")

# Blocks that are not run, by how they begin.
NOT_RUN = {
    "make demo": "it installs, and runs these tests; .ci/run makes the demo",
    "make check": "it installs, and runs these tests",
    "python -m tests.simulation.digests": "it rewrites a file of the repository; test_digests.py covers it",
    "python docs/generate.py": "it rewrites files of the repository; test_pages.py covers it",
    "python -m benchmarks.calibration": "benchmarks of many minutes",
    "ask() {": "grpcurl is no dependency; tests/master/test_streams.py covers reflection",
}

# Pages that use fixed ports, sshd or docker, and so run in a network namespace.
APART = [f"docs/guides/{name}.md" for name in ("compare", "live", "real-tasks", "testbed")]
WITH_PUBLIC_DATA = {"docs/reference/gpu.md": "gpu", "docs/models/validation.md": "hpc"}
LONG = [f"docs/guides/{name}.md" for name in ("calibrate", "cloud", "mesos", "power", "search", "slurm")] + [
    "docs/reference/telemetry.md"
]

# What a person waits for before typing the next command.
WAITS = {
    "mesowatt status runs/live": "runs/live/live/master.json",
    "mesowatt framework hello.json": "keys/master.crt",
}


def runnable(page):
    blocks = [block for block in blocks_of(PAGES[page]) if not block.text.startswith(tuple(NOT_RUN))]
    for command, path in WAITS.items():
        wait = f"timeout 60 sh -c 'until [ -e {path} ]; do sleep 0.05; done'\n{command}"
        blocks = [block._replace(text=block.text.replace(command, wait)) for block in blocks]
    return blocks


PLAIN = [
    pytest.param(page, marks=[pytest.mark.system] * (page in LONG))
    for page in PAGES
    if page not in (*APART, *WITH_PUBLIC_DATA) and any(b.language in ("sh", "python") for b in runnable(page))
]


@pytest.mark.parametrize("page", PLAIN)
def test_a_page_runs(page, tmp_path):
    stand_in(tmp_path, "sacct", f"cat {shlex.quote(str(ROOT / 'examples/planner/jobs.txt'))}")
    run_blocks(runnable(page), tmp_path)


@pytest.mark.system
@pytest.mark.parametrize("page", WITH_PUBLIC_DATA)
def test_a_page_runs_on_public_data(page, tmp_path, reference):
    for file in (reference / WITH_PUBLIC_DATA[page]).iterdir():
        (tmp_path / file.name).symlink_to(file)
    run_blocks(runnable(page), tmp_path)


@pytest.mark.system
@pytest.mark.parametrize("page", APART)
def test_a_page_runs_on_a_network_of_its_own(page, tmp_path, tmp_path_factory):
    if missing := what_is_missing():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")
    home = tmp_path_factory.mktemp("nodes")
    (home / "lab/bin").mkdir(parents=True)
    shutil.copy(
        stand_in(home, "mesowatt", f'exec {shlex.quote(sys.executable)} -m mesowatt "$@"'), home / "lab/bin"
    )
    stand_in(tmp_path, "docker", 'echo "$@" >> docker.arguments')
    stand_in(tmp_path, "dask", 'exec python -m dask "$@"')
    with ExitStack() as cleanup:
        network = Namespaces(home, cleanup)
        stand_in(
            tmp_path, "ssh", f'exec {shutil.which("ssh")} -F {shlex.quote(str(network.ssh_config))} "$@"'
        )
        run_blocks(runnable(page), tmp_path, network.inside("head"), {"HEAD": HEAD})


@pytest.mark.parametrize("page", PAGES)
def test_shown_files_are_valid_and_no_block_escapes_the_runner(page, tmp_path):
    for block in blocks_of(PAGES[page]):
        name = block.mark.removeprefix("file=")
        assert block.language in ("sh", "python", "text", "json", "table") or name, block
        if block.language == "json":
            json.loads(block.text)
        if page == "docs/reference/formats.md" and name:
            (tmp_path / name).write_text(block.text, "utf-8")
            (load_workload if block.language == "json" else load_cluster)(tmp_path / name)


@pytest.mark.parametrize("start", NOT_RUN)
def test_a_block_that_is_not_run_names_real_targets_scripts_and_flags(start):
    [block] = [block for text in PAGES.values() for block in blocks_of(text) if block.text.startswith(start)]
    for program, *words in commands_in(block):
        if program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif program == "python":
            script = words[1].replace(".", "/") + ".py" if words[0] == "-m" else words[0]
            source = (ROOT / script).read_text("utf-8")
            for word in words[2 if words[0] == "-m" else 1 :]:
                assert word.endswith(".csv") or word in re.findall(r"[\w-]+", source), (
                    f"{script} does not know {word}"
                )
        elif program == "ask":
            protos = "".join(path.read_text("utf-8") for path in (ROOT / "protos").rglob("*.proto"))
            for name in words[-1].removeprefix("mesowatt.v1.").split("/"):
                assert any(f"{kind} {name}" in protos for kind in ("message", "service", "rpc"))


def test_every_command_has_flags_that_exist():
    """This also holds where the system tests are not run."""
    commands = typer.main.get_command(build_app(list(COMMANDS))).commands
    shell = [block for text in PAGES.values() for block in blocks_of(text) if block.language == "sh"]
    lines = [words for block in shell for words in commands_in(block) if words[:1] == ["mesowatt"]]
    assert len(lines) > 30
    for _, name, *words in lines:
        end = next((at for at, word in enumerate(words) if word in ("&", "&&", ">")), None)
        commands[name].make_context(name, words[:end])


@pytest.mark.parametrize(
    "blocks",
    [
        [Block("sh", "", "false\ntrue\n")],
        [Block("python", "", "raise SystemExit(1)\n")],
        [Block("sh", "", "mesowatt no-such-command &\n")],
        [Block("sh", "", "echo 1.25\n"), Block("text", "output", "1.2\n")],
        [Block("sh", "", "echo a 11.2\n"), Block("table", "output", "| x | y |\n|---|---|\n| `a` | 1.2 |\n")],
        [Block("python", "file=examples/power/capper.py", "pass\n")],
    ],
)
def test_the_runner_fails_on_a_wrong_page(blocks, tmp_path):
    with pytest.raises(AssertionError):
        run_blocks(blocks, tmp_path)
