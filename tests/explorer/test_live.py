"""Real processes, watched through the server."""

import os
import signal

import pytest

from mesowatt import Run
from tests.explorer.support import read_through, viewing
from tests.explorer.test_agreement import assert_agrees, assert_figures
from tests.launch.conftest import start  # noqa: F401
from tests.launch.processes import lines_of, posted, wait_for
from tests.mesos.bench import task
from tests.mesos.test_serve import ANY_PORT, Plain, cluster_in, token_in, url_of

pytestmark = pytest.mark.system


def test_a_mesos_frameworks_task_is_followed_across_a_restart_of_the_master(start, tmp_path):  # noqa: F811
    folder = tmp_path / "run"
    serving = start("serve", *cluster_in(tmp_path), *ANY_PORT)
    with viewing(folder) as page:
        framework = Plain(url_of(serving), token_in(folder), failover_timeout=600)
        offer = framework.next("OFFERS")["offers"][0]
        framework.accept(offer, task("one", offer, cpus=2))
        wait_for(lambda: page.ask("jobs", run="run", search="state:running")["total"] == 1)
        assert sorted(page.ask("map", run="run")["held"]) == [0, 2]

        os.kill(posted(folder, "pids.json")["master"], signal.SIGKILL)
        wait_for(lambda: page.ask("facts", run="run")["restarts"] and lines_of(folder, "agent_returned"))
        [job] = page.ask("jobs", run="run")["rows"]
        assert (job["job"], job["state"], job["wait"]) == ("one", "running", None)
        assert page.ask("why", run="run", job="one", framework=job["framework"])["state"] == "running"

        serving.process.terminate()
        assert serving.process.wait() == 0
        wait_for(lambda: page.ask("facts", run="run")["status"] == "ended")
        shown = page.ask("facts", run="run")["figures"]
    assert_agrees(run := read_through(folder), sql := Run(folder))
    assert_figures(run, sql.summary)
    assert shown == run.figures
