import tomllib

import pytest
import tomli_w

from mesowatt.formats import cluster_document, load_cluster, override_cluster, parse_cluster
from mesowatt_core.cluster import AgentSpec, InstanceType, Remote

AGENT = {"name": "n", "cpus": 4, "mem": 1024}
SMALL = {"name": "small", "cores": 1, "mem": "4GiB", "on_demand": 0.096}
FULL = """
[[agents]]
name = "big"
count = 2
class = "A"
cpus = 20
mem = "128GiB"
watts = 270
idle_watts = 60
sleep_after = 30
sleep_watts = 5
wake_time = 2.5
resources = { mic = 2 }
attributes = { rack = "r1" }
partitions = ["main"]
price_per_hour = 0.40

[[agents]]
name = "gpu.lab"
cpus = 64
mem = 1000
gpus = 2
gpu_model = "T4"
device_power = true
ssh = ["me@gpu"]
ssh_command = "venv/bin/python -m mesowatt"

[[agents]]
name = "old"
cpus = 12
mem = 1000
power_curve = "ibm-x3550"
ssh = true

[elastic]
boot = 30
share = true
priced_on = 2022-06-01
commitments = { c5 = 0.5, "*" = 1 }
types = [{ name = "c5", cores = 1, threads_per_core = 2, mem = "4GiB", on_demand = 0.096, spot = 0.035 }]
"""
SLURM = """
NodeName=cpu[01-02] CPUs=8 RealMemory=1000
NodeName=gpu01 CPUs=32 RealMemory=1000 Gres=gpu:a100:2
PartitionName=main Nodes=cpu[01-02]
PartitionName=accel Nodes=gpu01
"""


@pytest.fixture
def full(write):
    return write("c.toml", FULL)


def test_a_counted_entry_gives_numbered_agents_in_rank(full):
    cluster = load_cluster(full)
    assert [(agent.name, agent.rank) for agent in cluster.agents] == [
        ("big-01", 0), ("big-02", 1), ("gpu.lab", 2), ("old", 3)
    ]  # fmt: skip
    assert cluster.agents[1] == AgentSpec(
        name="big-02", rank=1, power_class="A", cpus=20_000, mem=131_072_000, watts=270_000,
        idle_watts=60_000, sleep_after_us=30_000_000, sleep_watts=5000, wake_time_us=2_500_000,
        other=(("mic", 2000),), attributes={"rack": "r1"}, partitions=("main",), price_per_hour=0.4,
    )  # fmt: skip


def test_tables_and_curves_imply_idle_and_peak(full):
    gpu, old = load_cluster(full).agents[2:]
    # Two sockets at 15 to 120 W and two T4 at 10 to 70 W.
    assert (gpu.idle_watts, gpu.peak_watts) == (50_000, 380_000)
    assert (old.idle_watts, old.peak_watts) == (58_400, 222_000)


def test_ssh_entries_become_remotes(full):
    assert load_cluster(full).remotes == {
        "gpu.lab": Remote(destination="me@gpu", command=("venv/bin/python", "-m", "mesowatt")),
        "old": Remote(destination="old"),
    }


def test_several_destinations_imply_a_count():
    remotes = parse_cluster({"agents": [AGENT | {"ssh": ["x", "y"]}]}).remotes
    assert {name: remote.destination for name, remote in remotes.items()} == {"n-01": "x", "n-02": "y"}


def test_the_elastic_section_is_read(full):
    elastic = load_cluster(full).elastic
    assert (elastic.boot_us, elastic.idle_timeout_us, elastic.share) == (30_000_000, 240_000_000, True)
    assert (elastic.priced_on, elastic.commitments) == ("2022-06-01", {"c5": 0.5, "*": 1})


def test_an_elastic_cluster_needs_no_agents():
    assert parse_cluster({"elastic": {"types": [SMALL]}}).agents == ()


def test_a_cluster_survives_writing_and_reading(full):
    cluster = load_cluster(full)
    document = tomllib.loads(tomli_w.dumps(cluster_document(cluster)))
    again = parse_cluster(document)
    assert (again.agents, again.elastic, again.remotes) == (cluster.agents, cluster.elastic, cluster.remotes)
    assert (document["agents"][0]["name"], document["agents"][0]["count"]) == ("big", 2)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"cpus": 0}, "cpus: must be above 0, not 0"),
        ({"mem": None}, "mem is missing"),
        ({"cpu": 1}, "unknown key 'cpu'; did you mean 'cpus'?"),
        ({"watts": 0}, "watts: must be above 0, not 0"),
        ({"idle_watts": 50}, "idle_watts needs watts"),
        ({"sleep_after": 5}, "sleep_after needs a power model: watts, power_curve or device_power"),
        ({"watts": 9, "sleep_watts": 1}, "sleep_watts: must not be above the idle draw of 0 W"),
        ({"watts": 9, "device_power": True}, "watts and device_power are two power models: give one"),
        ({"idle_watts": 9, "power_curve": "dell-r830"}, "idle_watts follows from power_curve"),
        ({"power_curve": [1, 2]}, "power_curve: needs eleven figures"),
        ({"gpus": 1, "gpu_model": "X", "device_power": True}, "device_power: no figures for gpu_model 'X'"),
        ({"ssh": ["-v"]}, "ssh: '-v' is no destination"),
        ({"ssh": ["x"], "count": 2}, "ssh: lists 1 destinations, but count is 2"),
        ({"ssh_options": ["-v"]}, "ssh_options needs ssh"),
        ({"count": 10**9}, "count: 1000000000 is above the limit of 1,000,000"),
        ({"resources": {"watts": 1}}, "resources: 'watts' is not a further resource"),
    ],
)
def test_a_bad_agent_is_refused_with_file_entry_and_field(refusal, keys, cause):
    message = refusal(parse_cluster, {"agents": [AGENT | keys]}, "c.toml")
    assert message.startswith(f"c.toml: agents entry 1 ('n'): {cause}")


def test_names_that_clash_after_numbering_are_refused(refusal):
    message = refusal(parse_cluster, {"agents": [AGENT | {"count": 2}, AGENT | {"name": "n-02"}]})
    assert message == "cluster: agents entry 2 ('n-02'): name: duplicate agent 'n-02'"


def test_overrides_change_counts_values_and_rules(full):
    cluster = load_cluster(
        full, ["big.count=3", "big-02.class=1", "gpu.lab.resources.mic=1", "elastic.boot=60"]
    )
    assert [agent.power_class for agent in cluster.agents] == ["A", "1", "A", "", ""]
    assert (cluster.agents[3].other, cluster.elastic.boot_us) == ((("mic", 1000),), 60_000_000)


def test_setting_one_power_model_replaces_another(full):
    agents = load_cluster(full, ["*.watts=200"]).agents
    assert [(agent.watts, agent.idle_watts) for agent in agents] == [(200_000, 60_000)] * 2 + [
        (200_000, 0)
    ] * 2


def test_a_cluster_in_memory_can_be_resized():
    cluster = override_cluster(
        parse_cluster({"agents": [AGENT | {"count": 120}]}), ["n.count=1", "n.mem=2GiB"]
    )
    assert [(agent.name, agent.mem) for agent in cluster.agents] == [("n-01", 2_048_000)]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("bgi.count=4", "matches no agent; did you mean 'big'?"),
        ("big.cuont=4", "unknown key 'cuont'; did you mean 'count'?"),
        ("elastic.boot=soon", "boot: must be a number, not 'soon'"),
        ("count=4", "write it as AGENTS.KEY=VALUE or elastic.KEY=VALUE"),
    ],
)
def test_a_bad_override_is_named(full, refusal, setting, cause):
    assert refusal(load_cluster, full, [setting]) == f"c.toml: --set {setting}: {cause}"


def test_a_base_gains_power_figures_and_further_nodes(write):
    write("slurm.conf", SLURM)
    document = {
        "base": "slurm.conf",
        "amend": [
            {"partition": "main", "watts": 100},
            {"name": "cpu*2", "idle_watts": 40},
            {"gpu_model": "A100", "device_power": True},
        ],
        "agents": [AGENT | {"watts": 9}],
    }
    cluster = load_cluster(write("c.toml", tomli_w.dumps(document)))
    assert [(agent.name, agent.rank, agent.idle_watts, agent.peak_watts) for agent in cluster.agents] == [
        ("cpu01", 0, 0, 100_000),
        ("cpu02", 1, 40_000, 140_000),
        ("gpu01", 2, 115_000, 920_000),  # one socket at 15 to 120 W, two A100 at 50 to 400 W
        ("n", 3, 0, 9000),
    ]
    assert cluster.sources == ("c.toml", "slurm.conf")


def test_an_amendment_that_matches_nothing_is_refused(write, refusal):
    write("slurm.conf", SLURM)
    path = write("c.toml", 'base = "slurm.conf"\n[[amend]]\npartition = "gpu"\nwatts = 1')
    assert refusal(load_cluster, path) == "c.toml: amend entry 1: matches no agent"


def test_a_file_that_builds_on_itself_is_refused(write, refusal):
    assert "in a loop" in refusal(load_cluster, write("c.toml", 'base = "c.toml"'))


def catalogued(write, rows):
    write("prices.csv", rows)
    return write("c.toml", '[elastic]\ncatalogue = "prices.csv"')


def test_a_catalogue_gives_the_types(write):
    cluster = load_cluster(
        catalogued(write, "Type;Cores;GiB;On-demand;Spot\na;1;4;0,096;0,035\nb;16;256;2,256;\n")
    )
    assert cluster.elastic.types == (
        InstanceType(name="a", cores=1, mem=4_096_000, on_demand=0.096, spot=0.035),
        InstanceType(name="b", cores=16, mem=262_144_000, on_demand=2.256),
    )
    assert cluster.sources == ("c.toml", "prices.csv")


@pytest.mark.parametrize(
    ("prices", "cause"), [(",1", "on_demand is missing"), ("1,-2", "spot: must not be negative, but is -2.0")]
)
def test_a_bad_price_is_refused_with_its_row(write, refusal, prices, cause):
    path = catalogued(write, f"name,cores,mem,on_demand,spot\na,1,4GiB,1,1\nb,1,4096,{prices}\n")
    assert refusal(load_cluster, path) == f"prices.csv: line 3: row 'b': {cause}"


def test_a_misspelt_price_column_is_refused(write, refusal):
    path = catalogued(write, "name,cores,mem,on_demand,spott\na,1,4096,1,1\n")
    assert refusal(load_cluster, path) == "prices.csv: line 1: unknown column 'spott'; did you mean 'spot'?"


def test_prices_may_name_their_currency(write):
    rows = "name,cores,mem_gib,On-demand (USD/h),Spot price per hour\na,1,4,$0.096,0.035 $\n"
    (kind,) = load_cluster(catalogued(write, rows)).elastic.types
    assert (kind.on_demand, kind.spot) == (0.096, 0.035)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("spot\na,1,4,0.035", "line 2: row 'a': a value is missing"),
        (
            "Linux spot minimum\na,1,4,0.096,0.035",
            "unknown column 'Linux spot minimum'; did you mean 'spot'?",
        ),
    ],
)
def test_a_spot_price_is_neither_passed_over_nor_taken_for_another(write, refusal, rest, cause):
    assert cause in refusal(load_cluster, catalogued(write, f"name,cores,mem_gib,on_demand,{rest}"))
