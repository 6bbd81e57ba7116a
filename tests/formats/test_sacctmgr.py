"""sacctmgr's output, and the scheduler's settings in a cluster."""

import pytest

from mesowatt import InputError
from mesowatt.formats import cluster_document, load_cluster, parse_cluster
from mesowatt.formats.files import Source
from mesowatt.formats.sacctmgr import read_accounts, read_qos
from mesowatt_framework.policies.slurm.site import Site

CONF = """NodeName=slurm CPUs=4
AccountingStoragePass=secret
AuthInfo=socket=/run/munge,cred_expire=30
PriorityWeightAge=5
PartitionName=DEFAULT MaxTime=1-0
PartitionName=A.b Nodes=ALL
"""


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def test_colons_may_stand_in_quotes_times_and_gpu_types(saved):
    text = "# a remark\nParent - 'root'\nAccount - 'Bio':Description='a:GrpJobs=1':GrpTRES=gres/gpu:tesla=2,mem=2G"
    text += ":MaxWallDurationPerJob=1-02:00:00:FairShare=7\nParent - bio\nUser - ann:Partition='gpu':Fairshare=parent"
    accounts = Site({}, read_accounts(Source(saved(text))), None).accounts
    bio = accounts.accounts["bio"]
    assert bio.shares == 7
    assert {what: most for what, (most, _) in bio.limits.items()} == {
        ("group", "mem"): 2048,
        ("job", "time"): 26 * 3600e6,
    }
    assert (accounts.find("", "ann", "gpu").parent, accounts.find("bio", "ann", "gpu").shares) == (bio, None)


def test_slurms_own_output(reference):
    folder = reference / "slurm/formats"
    accounts, qos = (
        read_accounts(Source(folder / "sacctmgr-assoc.txt")),
        read_qos(Source(folder / "sacctmgr-qos.txt")),
    )
    site = Site(load_cluster(folder / "slurm.conf").slurm, accounts, qos)
    assert site.accounts.accounts["physics"].shares == 3
    assert (site.qos["high"].preempts, site.qos["scavenge"].preempt_mode) == ({"low", "scavenge"}, "cancel")
    assert site.settings.partitions["main"].max_time_us == 2 * 86_400e6


def test_scontrol_gives_the_settings_of_slurm_conf(reference, saved):
    folder = reference / "slurm/formats"
    shown = saved(
        "".join((folder / f"scontrol-{name}.txt").read_text() for name in ("nodes", "partitions", "config"))
    )
    one, other = (
        Site(load_cluster(path).slurm, None, None).settings for path in (shown, folder / "slurm.conf")
    )
    for name in (
        "weights",
        "period_us",
        "half_life_us",
        "preempt_by",
        "preempt_mode",
        "enforces_limits",
        "overtime_us",
    ):
        assert getattr(one, name) == getattr(other, name)
    assert [each.max_time_us for each in one.partitions.values()] == [
        each.max_time_us for each in other.partitions.values()
    ]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_accounts, "Parent - 'nobody'", "line 1: the parent 'nobody' is no account"),
        (read_accounts, "Parent - 'root'\nAcount - 'a'", "line 2: .* is not a line such as"),
        (read_accounts, "Name|Priority\nlow|0", "sacctmgr dump"),
        (read_accounts, "Cluster|Account|User|Share\na|root||1\nb|root||1", "2 clusters"),
        (
            read_qos,
            "      Name   Priority\n---------- ----------\n    normal          0",
            "sacctmgr -P show qos",
        ),
        (read_qos, "Name|Priority|Preempt\nlow|0", "line 2: has 2 cells"),
    ],
)
def test_bad_files_are_refused(saved, read, text, message):
    with pytest.raises(InputError, match=message):
        read(Source(saved(text)))


def test_a_cluster_keeps_the_schedulers_settings_and_no_others(saved):
    cluster = load_cluster(saved(CONF, "slurm.conf"))
    assert cluster.slurm == {
        "priorityweightage": "5",
        "requeue_delay": "30",
        "partition.A.b.state": "UP",
        "partition.A.b.maxtime": "1-0",
    }
    assert parse_cluster(cluster_document(cluster)).slurm == cluster.slurm


def test_a_table_and_then_set_change_them_and_an_agent_may_be_called_slurm(saved):
    saved(CONF, "slurm.conf")
    text = (
        'base = "slurm.conf"\n[slurm]\nPriorityWeightAge = 6\nqos.top.Preempt = ["a", "b"]\nbf_interval = 1'
    )
    cluster = load_cluster(saved(text, "site.toml"), ["slurm.BF_interval=9", "slurm.cpus=8"])
    changed = {"priorityweightage": "6", "qos.top.preempt": "a,b", "bf_interval": "9", "requeue_delay": "30"}
    assert cluster.slurm.items() >= changed.items()
    assert cluster.agents[0].cpus == 8000
