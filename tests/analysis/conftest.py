import pytest

from tests.analysis.traces import TraceWriter


@pytest.fixture
def trace(tmp_path):
    return TraceWriter(tmp_path)
