from tests.analysis.traces import TraceWriter


def metered(folder, **run):
    trace = TraceWriter(folder, **run)
    trace.agent("a", watts=28, idle_watts=0, power="measured")
    trace.power("a", (0, 20), (6, 26))
    trace.job("j", "a", 0, 10)
    return trace


def test_a_lifted_or_rounded_cap_is_no_cause_for_a_warning(tmp_path):
    trace = metered(tmp_path)
    trace.add("cap", 0, host="a", at=0, cap=0.799, watts=22.375, requested=22.4)
    trace.add("cap", 6, host="a", at=6, cap=1, watts=200, requested=28)

    assert trace.run().warnings == []


def test_a_measured_draw_above_the_budget_is_told(tmp_path):
    (warning,) = metered(tmp_path, budget_watts=25).run().warnings

    assert warning.startswith("the measured draw was above the budget for 4 s")


def test_a_lowered_budget_counts_once_it_has_had_its_time(tmp_path):
    trace = metered(tmp_path, budget_watts=30)
    trace.add("budget", 0, times=[0, 2, 9], values=[30, 15, 30], within=1)
    (warning,) = trace.run().warnings

    assert warning.startswith("the measured draw was above the budget for 6 s")


def test_a_rack_above_its_budget_is_told_though_the_cluster_is_not(tmp_path):
    trace = TraceWriter(tmp_path, budget_watts=100, mode="live", speed=1)
    trace.add("budget", 0, times=[0], values=[100], within=1)
    for rack, watts in (("r1", 25), ("r2", 26)):
        trace.add("budget", 0, times=[0], values=[watts], within=1, attribute="rack", rack=rack)
    for host, rack in (("a", "r1"), ("b", "r2")):
        trace.agent(host, watts=28, idle_watts=0, power="measured", attributes={"rack": rack})
        trace.power(host, (0, 20), (6, 26))
    trace.job("j", "a", 0, 10)
    (warning,) = trace.run().warnings

    assert warning.startswith("the measured draw was above the budget of rack r1 for 4 s: ")
