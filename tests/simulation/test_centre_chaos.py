"""Owners, dependencies, limits and pre-emption, while every part crashes and restarts."""

import pytest

from tests.simulation.centre_chaos import CentreChaos


@pytest.mark.parametrize("seed", range(60))
def test_every_job_ends_as_it_should(seed):
    CentreChaos(seed).run()
