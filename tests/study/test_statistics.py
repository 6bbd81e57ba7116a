from random import Random

import pytest

from mesowatt.study.statistics import change_from, differ, mean_of, t_quantile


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
    # Without each pair in turn, the ratio is 0.502, 0.5 and 0.49667: 4.303 x sqrt(2 / 3 x 1.452e-5).
    assert change_from(seeded(100, 200, 300), seeded(49, 100, 151)) == pytest.approx(
        (-0.5, 0.01339), abs=1e-5
    )


def test_runs_with_other_seeds_are_compared_by_welchs_method():
    # Each mean has a variance of 4 / 3, with 4 degrees of freedom in all: 2.776 x sqrt(8 / 3) / 10.
    assert change_from(seeded(8, 10, 12), {5: 8, 6: 10, 7: 12}) == pytest.approx((0, 0.4534), abs=1e-4)


def test_one_run_gives_a_change_but_no_interval():
    assert change_from(seeded(10), seeded(14, 16)) == (0.5, None)


def test_there_is_no_change_from_zero():
    assert change_from(seeded(0, 0), seeded(1, 2)) is None


@pytest.mark.parametrize(("replicates", "spread"), [(3, 0.2), (5, 0.4), (12, 0.5)])
def test_intervals_cover_a_known_effect_95_times_in_100(replicates, spread):
    """Workloads differ by a log-normal factor, runs by another, and one policy takes a fifth off."""
    random, trials = Random(replicates), 1500
    means = gains = false_ranks = 0
    for _ in range(trials):
        loads = [random.lognormvariate(-(spread**2) / 2, spread) for _ in range(replicates)]
        base, same, better = (
            seeded(*(100 * share * load * random.gauss(1, 0.15) for load in loads)) for share in (1, 1, 0.8)
        )
        mean, gain = mean_of(base), change_from(base, better)
        means += abs(mean.value - 100) <= mean.margin
        gains += abs(gain.value + 0.2) <= gain.margin
        false_ranks += differ(base, same)

    assert 0.93 <= gains / trials <= 0.97
    assert 0.93 <= 1 - false_ranks / trials <= 0.97
    # A mean's own interval is Student's, which skew narrows a little.
    assert (0.93 if spread < 0.3 else 0.9) <= means / trials <= 0.97
