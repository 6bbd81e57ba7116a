import pytest

from tests.launch.conftest import inputs, start, testbed  # noqa: F401
from tests.master.bench import spec
from tests.mesos.bench import Bench, HttpBench


def _maker(kind, folder):
    made = []

    def make(*agents, **config):
        """An agent is a spec or a name. By default there is one, `a`, with 2 CPUs and 1,024 MiB."""
        agents = agents if agents or config.get("expected_agents") == 0 else ["a"]
        (folder / str(len(made))).mkdir()
        specs = [spec(each) if isinstance(each, str) else each for each in agents]
        made.append(kind(folder / str(len(made)), specs, **config))
        return made[-1]

    yield make
    for each in made:
        each.shut()


@pytest.fixture
def direct(tmp_path):
    yield from _maker(Bench, tmp_path)


@pytest.fixture
def over_http(tmp_path):
    yield from _maker(HttpBench, tmp_path)
