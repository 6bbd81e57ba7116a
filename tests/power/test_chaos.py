import pytest

from tests.power.chaos import PowerChaos


@pytest.mark.parametrize("seed", range(36))
def test_budgets_hold_under_faults(seed):
    PowerChaos(seed).run()
