import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mesowatt_core.ids import escape
from mesowatt_core.resources import NOTHING, Resources
from mesowatt_core.units import milli


@pytest.mark.parametrize(
    ("value", "expected"), [(1.5011, 1501), (1.5015, 1502), (0.0025, 3), (0.1, 100), (7, 7000)]
)
def test_scalars_round_halves_away_from_zero(value, expected):
    assert milli(value) == expected


def test_ten_tenths_fit_one():
    assert Resources(cpus=milli(1)).covers(sum([Resources(cpus=milli(0.1))] * 10, NOTHING))


def test_a_share_never_spans_devices():
    assert not Resources(gpus=(500, 500)).covers(Resources(gpus=(600,)))
    assert Resources(gpus=(500, 600)).covers(Resources(gpus=(0, 600)))


def test_further_resources_vanish_at_zero():
    mic = Resources(other=(("mic", 1000),))
    assert mic - mic == NOTHING
    assert not mic - mic


@given(st.text(min_size=1, max_size=300), st.text(min_size=1, max_size=300))
def test_escaped_names_are_safe_and_stay_apart(one, other):
    assert re.fullmatch(r"[A-Za-z0-9_%~-]{1,100}", escape(one))
    assert (escape(one) == escape(other)) == (one == other)
