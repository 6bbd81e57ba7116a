from mesowatt_core import events
from tests.support import only, simulated


def test_a_group_whose_first_fit_is_of_the_wrong_class_is_told_so():
    agents = [{"name": name, "class": name, "cpus": 4, "mem": 4} for name in "CA"]
    jobs = [{"name": name, "cpu": 1, "ram": 1, "watts": 5, "duration": 1, "group": "g"} for name in "xy"]
    reasons = {
        line.name: line.reason
        for line in only(simulated(jobs, agents, policy="bottom-heavy"), events.JobsUnplaced)
    }
    assert "only their first fit" in reasons["x"]
