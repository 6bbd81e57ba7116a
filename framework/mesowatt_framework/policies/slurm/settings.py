"""What slurm.conf says, with Slurm's defaults. An absent limit is infinite."""

from collections.abc import Mapping
from math import inf

from mesowatt_core import slurm
from mesowatt_core.units import SECOND_US
from mesowatt_framework.policies.slurm.values import DAY_US, MINUTE_US, Values, rows_of

_MODES = ("off", "cancel", "requeue", "suspend", "cluster", "gang", "within", "priority")
FACTORS = ("age", "assoc", "fairshare", "jobsize", "partition", "qos")


def preempt_mode(values: Values, default: str) -> str:
    words = values.words("preemptmode")
    if not set(words) <= set(_MODES):
        raise values.wrong("preemptmode", "OFF, CANCEL, REQUEUE or SUSPEND")
    return next((word for word in words if word in _MODES[:4]), default)


def exempt_us(values: Values, default: float) -> float:
    time_us = values.time_us("preemptexempttime", default)
    return default if time_us == inf else time_us  # -1 unsets it


class Partition:
    def __init__(self, name: str, pairs: Mapping[str, str], settings: "Settings") -> None:
        values = self.values = Values(pairs, f"partition {name}")
        self.name = name  # empty for the whole of a cluster that has no default partition
        self.is_default = values.flag("default")
        self.is_up = values.choice("state", "up", "down", "drain", "inactive") == "up"
        self.tier = values.number("prioritytier", values.number("priority", 1))
        self.job_factor = values.number("priorityjobfactor", values.number("priority", 1))
        self.preempt_mode = preempt_mode(values, settings.preempt_mode)
        self.grace_us = values.time_us("gracetime", 0, SECOND_US)
        self.overtime_us = values.time_us("overtimelimit", settings.overtime_us)
        if not (pairs.keys() & {"state", "overtimelimit"} or settings.values.text("overtimelimit")):
            self.overtime_us = inf  # no slurm.conf has it, so an estimate is no more than that
        self.max_time_us = values.time_us("maxtime", inf)
        self.min_nodes, self.max_nodes = values.number("minnodes", 0), values.limit("maxnodes")
        self.qos = values.text("qos")
        self.billing = values.resources("tresbillingweights", per_unit=True)


class Timers:
    """SchedulerParameters."""

    def __init__(self, values: Values, backfills: bool) -> None:
        def seconds(key: str, default: float, least: float = 0) -> int:
            return round(values.number(key, default, least) * SECOND_US)

        def interval(key: str, default: float) -> int:
            return 0 if values.text(key) == "-1" else seconds(key, default, 1)

        def most(key: str, default: float = 0) -> float:
            return values.number(key, default) or inf

        self.batch_delay_us = seconds("batch_sched_delay", 3)
        self.main_interval_us = interval("sched_interval", 60)  # these two: 0 if that scheduler is off
        self.backfill_interval_us = interval("bf_interval", 30) if backfills else 0
        self.main_depth = most("default_queue_depth", 100)
        self.main_partition_depth = most("partition_job_depth")
        self.main_starts = most("sched_max_job_start")
        self.window_us = 60 * seconds("bf_window", 1440, 1)
        self.resolution_us = seconds("bf_resolution", 60, 1)
        self.backfill_depth = int(values.number("bf_max_job_test", 500, 1))
        self.backfill_starts = most("bf_max_job_start")
        self.backfill_depth_by = {
            key: depth
            for key in ("part", "user", "user_part", "assoc")
            if (depth := most(f"bf_max_job_{key}")) < inf
        }
        self.plan_size = values.number("bf_node_space_size", self.backfill_depth, 2)
        self.array_reservations = values.number("bf_max_job_array_resv", 20)
        self.partition_reservations = most("bf_job_part_count_reserve")
        self.reserve_from_age_us = seconds("bf_min_age_reserve", 0)
        self.reserve_from_priority = values.number("bf_min_prio_reserve", 0)
        # A requeued job is eligible one second after its old credential has expired.
        self.requeue_delay_us = seconds("requeue_delay", 120) + SECOND_US


class Settings:
    def __init__(self, conf: Mapping[str, str]) -> None:
        values = self.values = Values(conf)
        listed = (word.partition("=") for word in values.words("schedulerparameters"))
        self.parameters = {key: value for key, _, value in listed}
        self.parameters |= {key: value for key, value in conf.items() if key in slurm.PARAMETERS}
        backfills = values.choice("schedulertype", "backfill", "builtin") == "backfill"
        self.timers = Timers(Values(self.parameters), backfills)

        self.is_multifactor = values.choice("prioritytype", "multifactor", "basic") == "multifactor"
        self.weights = {name: values.number(f"priorityweight{name}", 0) for name in FACTORS}
        self.resource_weights = values.resources("priorityweighttres")
        self.flags = set(values.words("priorityflags"))
        self.favors_small = values.flag("priorityfavorsmall")
        self.period_us = values.time_us("prioritycalcperiod", 5 * MINUTE_US, least=1)
        self.half_life_us = values.time_us("prioritydecayhalflife", 7 * DAY_US) or inf
        self.max_age_us = values.time_us("prioritymaxage", 7 * DAY_US) or 1
        if self.period_us == inf:
            raise values.wrong("prioritycalcperiod", "a number of minutes")

        self.preempt_by = values.choice("preempttype", "none", "qos", "partition_prio")
        self.preempt_mode = preempt_mode(values, "off")
        self.exempt_us = exempt_us(values, 0)
        self.youngest_first = "preempt_youngest_first" in self.parameters or "youngest_first" in values.words(
            "preemptparameters"
        )
        self.requeues = values.flag("jobrequeue", True)
        self.overtime_us = values.time_us("overtimelimit", 0)
        self.enforces_limits = bool({"limits", "safe", "all"} & set(values.words("accountingstorageenforce")))
        self.refuses_over_partition_limits = values.text("enforcepartlimits") not in ("", "no")
        self.partitions = {
            name: Partition(name, row, self) for name, row in rows_of(conf, "partition").items()
        }

    def normalises(self, factor: str) -> bool:
        return not self.flags & {"no_normal_all", f"no_normal_{factor}"}
