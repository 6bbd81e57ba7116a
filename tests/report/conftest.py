import pytest

from tests.analysis.traces import TraceWriter

HOSTILE = [
    "</script><b>bold</b>",
    '<img src="x" onerror="document.title=\'run\'">',
    "=1+1",
    "'); DROP TABLE tasks; --",
    "\\input{x} $a_b$ 100% #1 & ~^",
    "constructor",
    "__proto__",
    "{{ 7 * 7 }} <!-- datum.x",
    "bell\x07\nline",
]


@pytest.fixture
def new_trace(tmp_path):
    def make(name="run", **run):
        (tmp_path / name).mkdir()
        return TraceWriter(tmp_path / name, **run)

    return make


@pytest.fixture
def hostile(new_trace):
    """A run in which each hostile name is a host, a job, a kind and a policy, and those names."""
    trace = new_trace("hostile")
    for number, name in enumerate(HOSTILE):
        trace.agent(name, watts=100, idle_watts=10, gpus=1)
        trace.power(name, (0, 10), (number, 50))
        trace.job(name, name, number, 20, gpu_shares=[1])
        trace.job(f"beside-{number}", name, 0, 20, kind=name)
        trace.add("policy_switched", number, framework="f", at=number, policy=name)
    return trace.run(), HOSTILE
