"""The manual's Docker recipe, with a stand-in for `docker` that records what it is given."""

import csv
import os
import re
from pathlib import Path

import pytest

from tests.agents.executors.test_process import Host

pytestmark = pytest.mark.skipif(os.name != "posix", reason="runs shell commands")

MANUAL = Path(__file__).parents[3] / "docs/guides/real-tasks.md"
DOCKER = '#!/bin/sh\nprintf "%s\\n" "$@" > "$1.arguments"; env > "$1.environment"\n'


@pytest.mark.parametrize(("gpus", "devices"), [((1000, 0, 500), [["device=0,2"]]), ((), [])])
async def test_the_container_gets_the_tasks_variables_and_only_its_gpus(tmp_path, monkeypatch, gpus, devices):
    (tmp_path / "docker").write_text(DOCKER)
    (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    [(stop, start)] = re.findall(
        r"--wrapper-stop '(.+?)'.+?--wrapper '(.+?)'", MANUAL.read_text("utf-8"), re.S
    )
    host = Host(tmp_path, wrapper=start, wrapper_stop=stop)
    exited = await host.run("train --fast", image="cuda", host="gpu", gpus=gpus)
    await host.executor.close()
    *options, image, _, _, cmd = (tmp_path / "t/run.arguments").read_text().splitlines()
    outside = dict(re.findall(r"^(\w+)=(.*)", (tmp_path / "t/run.environment").read_text(), re.MULTILINE))
    given = [options[at + 1] for at, word in enumerate(options) if word == "-e"]
    given += [word.removeprefix("--env=") for word in options if word.startswith("--env=")]
    inside = dict(each.split("=") if "=" in each else (each, outside[each]) for each in given)
    asked = [word.removeprefix("--gpus=") for word in options if word.startswith("--gpus")]

    assert (exited.exit_status, image, cmd) == (0, "cuda", "train --fast")
    assert list(csv.reader(asked)) == devices
    assert inside == {
        "MESOWATT_TASK": "t",
        "MESOWATT_ATTEMPT": "1",
        "MESOWATT_KEPT": "0",
        "MESOWATT_HOST": "gpu",
        "MESOWATT_UNITS": "1",
        "MESOWATT_CPUS": "2.5",
        "MESOWATT_MEM": "101",
        "MESOWATT_SANDBOX": "/work",
        "OMP_NUM_THREADS": "2",
    } | ({} if gpus else {"NVIDIA_VISIBLE_DEVICES": "void"})
    assert (tmp_path / "t/rm.arguments").read_text().split()[-1] == options[options.index("--name") + 1]
