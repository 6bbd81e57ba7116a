"""The names of Slurm's settings that bear on scheduling. Readers keep their values as text, and the policy reads that.

A cluster's settings are one flat table: `prioritytype`, `partition.NAME.maxtime`, `qos.NAME.priority` and so on.
Keys are in lower case, except for NAME.
"""

from typing import NewType

SlurmConf = NewType("SlurmConf", dict[str, str])
"""The type of an option that names a slurm.conf. Left out, it is given the cluster's own settings."""

AccountRows = NewType("AccountRows", list[dict[str, str]])
QosRows = NewType("QosRows", list[dict[str, str]])
"""The types of the options that name sacctmgr's output. A row's `place` is its file and line."""

Names = dict[str, tuple[str, ...]]
"""Each with its other spellings."""


def _names(text: str) -> Names:
    return {name: tuple(others) for name, *others in (word.split("|") for word in text.split())}


PARAMETERS = _names(
    """batch_sched_delay sched_interval default_queue_depth partition_job_depth sched_max_job_start requeue_delay
    bf_interval bf_window bf_resolution bf_max_job_test bf_max_job_start bf_max_job_part bf_max_job_user
    bf_max_job_user_part bf_max_job_assoc bf_max_job_array_resv bf_node_space_size bf_job_part_count_reserve
    bf_min_age_reserve bf_min_prio_reserve"""
)
CLUSTER_UNMODELLED = _names(
    """PriorityUsageResetPeriod PrioritySiteFactorPlugin TopologyPlugin CompleteWait SuspendTime Licenses
    JobSubmitPlugins MCSPlugin RequeueExit RequeueExitHold FederationParameters DownNodes"""
)
CLUSTER = CLUSTER_UNMODELLED | _names(
    """SchedulerType SchedulerParameters SelectTypeParameters PriorityType PriorityFlags PriorityCalcPeriod
    PriorityDecayHalfLife PriorityFavorSmall PriorityMaxAge PriorityWeightAge PriorityWeightAssoc
    PriorityWeightFairshare PriorityWeightJobSize PriorityWeightPartition PriorityWeightQOS PriorityWeightTRES
    PreemptType PreemptMode PreemptExemptTime PreemptParameters JobRequeue OverTimeLimit AccountingStorageEnforce
    EnforcePartLimits"""
)
PARTITION_UNMODELLED = _names(
    """LLN MaxCPUsPerNode MaxCPUsPerSocket ExclusiveUser ExclusiveTopo ReqResv RootOnly AllowGroups Alternate
    SuspendTime"""
)
PARTITION = PARTITION_UNMODELLED | _names(
    """Default State Priority PriorityTier PriorityJobFactor PreemptMode GraceTime MaxTime MaxNodes MinNodes
    OverTimeLimit QOS TRESBillingWeights AllowAccounts AllowQos DenyAccounts DenyQos"""
)

ACCOUNTING_UNMODELLED = _names(
    """GrpTRESMins|GrpCPUMins GrpTRESRunMins|GrpCPURunMins GrpWall GrpJobsAccrue MaxJobsAccrue
    MaxTRESMinsPerJob|MaxTRESMins|MaxCPUMins MaxTRESRunMins MinPrioThreshold|MinPrioThresh|MinPrioThres
    MaxJobsAccruePerUser|MaxJobsAccruePU MaxJobsAccruePerAccount|MaxJobsAccruePA
    MaxTRESRunMinsPerUser|MaxTRESRunMinsPU MaxTRESRunMinsPerAccount|MaxTRESRunMinsPA UsageThreshold|UsageThres
    LimitFactor"""
)
_SHARED = ACCOUNTING_UNMODELLED | _names(
    """Priority GrpJobs GrpTRES GrpCPUs GrpNodes GrpSubmitJobs|GrpSubmit MaxTRESPerJob|MaxTRES
    MaxCPUsPerJob|MaxCPUs MaxNodesPerJob|MaxNodes MaxTRESPerNode MaxWall|MaxWallDurationPerJob"""
)
ASSOCIATION = _SHARED | _names("Fairshare|Share|Shares MaxJobs MaxSubmitJobs|MaxSubmit QOS DefaultQOS|DefQOS")
QOS = _SHARED | _names(
    """Preempt PreemptMode PreemptExemptTime GraceTime Flags UsageFactor MinTRESPerJob|MinTRES
    MaxJobsPerUser|MaxJobsPU|MaxJobs MaxJobsPerAccount|MaxJobsPA MaxTRESPerUser|MaxTRESPU
    MaxTRESPerAccount|MaxTRESPA MaxCPUsPerUser|MaxCPUsPU MaxNodesPerUser|MaxNodesPU
    MaxSubmitJobsPerUser|MaxSubmitPU|MaxSubmitJobsPU|MaxSubmit|MaxSubmitJobs
    MaxSubmitJobsPerAccount|MaxSubmitPA|MaxSubmitJobsPA"""
)
TABLES = {"partition": PARTITION, "qos": QOS, "account": ASSOCIATION, "user": ASSOCIATION}


def keys_of(names: Names) -> dict[str, str]:
    """The key for each spelling, both in lower case."""
    return {each.lower(): name.lower() for name, others in names.items() for each in (name, *others)}
