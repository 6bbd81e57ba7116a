import pytest

from mesowatt.study.statistics import change_from, mean_of, t_quantile


def seeded(*values):
    return dict(enumerate(values))


@pytest.mark.parametrize(
    ("freedom", "t"),
    [(1, 12.706), (2, 4.303), (3, 3.182), (4, 2.776), (9, 2.262), (30, 2.042), (1000, 1.962)],
)
def test_t_matches_the_printed_tables(freedom, t):
    assert t_quantile(freedom) == pytest.approx(t, abs=5e-4)


def test_the_interval_of_a_mean():
    assert mean_of(seeded(10, 12, 14)) == pytest.approx((12, 4.968), abs=1e-3)  # 4.303 x 2 / sqrt(3)


@pytest.mark.parametrize("values", [(0.1,), (0.1, 0.1, 0.1)])
def test_values_that_are_all_alike_get_no_interval(values):
    assert mean_of(seeded(*values)) == (0.1, None)


def test_runs_with_the_same_seeds_are_compared_in_pairs():
    # The ratio is 0.5, and the residuals are -1, 0 and 1: 4.303 x 1 / sqrt(3) / 200.
    assert change_from(seeded(100, 200, 300), seeded(49, 100, 151)) == pytest.approx(
        (-0.5, 0.01242), abs=1e-5
    )


def test_runs_with_other_seeds_are_compared_by_welchs_method():
    # Each mean has a variance of 4 / 3, with 4 degrees of freedom in all: 2.776 x sqrt(8 / 3) / 10.
    assert change_from(seeded(8, 10, 12), {5: 8, 6: 10, 7: 12}) == pytest.approx((0, 0.4534), abs=1e-4)


def test_one_run_gives_a_change_but_no_interval():
    assert change_from(seeded(10), seeded(14, 16)) == (0.5, None)


def test_there_is_no_change_from_zero():
    assert change_from(seeded(0, 0), seeded(1, 2)) is None
