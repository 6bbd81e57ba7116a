from pathlib import Path

import pytest

from mesowatt.study.baselines import places_of
from mesowatt.study.planning import plan
from mesowatt.study.scenarios import read_study
from mesowatt_core.errors import InputError
from tests.conftest import ROOT

HEAD = 'workload = "jobs.json"\ncluster = "cluster.toml"\n'


def study_of(text, **flags):
    Path("study.toml").write_text(HEAD + text)
    return read_study(Path("study.toml"), flags)


def test_flags_are_crossed(lab):
    changes = ["a.cpus=1, 2", "a.power_curve=[1,2,3]", "arrival-scale=0.5"]

    study = read_study(Path("jobs.json"), {"policy": ["fcfs", "sjf"], "set": changes})

    names = ["fcfs, a.cpus=1", "fcfs, a.cpus=2", "sjf, a.cpus=1", "sjf, a.cpus=2"]
    assert [each.name for each in study.scenarios] == names
    last = study.scenarios[-1].options
    assert (last.policy, last.set, last.arrival_scale) == ("sjf", ("a.cpus=2", "a.power_curve=[1,2,3]"), 0.5)


def test_scenarios_add_to_the_top_level(lab):
    study = study_of("""
        Watts-As-Resource = true
        seed = 5
        seeds = 2
        set.a.cpus = [1, 2]
        baseline = "plain"
        [[scenarios]]
        name = "capped"
        capper = "budget:watts=90"
        set = { "a.cpus" = 2, a.mem = "1GiB", a.power_curve = [[50, 150]] }
        carbon = 300
        live = true
        speed = 50
        repeats = 3
        [[scenarios]]
        name = "plain"
    """)

    capped, _, plain = study.scenarios
    assert capped.options.set == ("a.cpus=2", "a.mem=1GiB", "a.power_curve=[50, 150]")
    assert (capped.options.carbon, capped.live.speed, list(capped.seeds)) == ("300", 50, [5, 6, 7])
    assert (plain.options.watts_as_resource, plain.live, list(plain.seeds)) == (True, None, [5, 6])


def test_none_stands_for_no_value_and_a_list_of_plugins_is_one_value(lab):
    study = study_of('capper = ["None", "budget:watts=90"]\nplugin = ["a.py", "b.py"]')

    assert [(each.name, each.options.capper, each.options.plugin) for each in study.scenarios] == [
        ("no capper", None, ("a.py", "b.py")),
        ("budget:watts=90", "budget:watts=90", ("a.py", "b.py")),
    ]


def test_no_broker_is_not_taken_for_the_default_one(lab):
    assert study_of('live = true\nbroker = "none"').scenarios[0].live.broker == "none"


def test_a_files_paths_count_from_it_and_a_flags_from_the_working_folder(lab):
    (lab / "inner").mkdir()
    (lab / "inner/study.toml").write_text('workload = "../jobs.json"\ncluster = "gone.toml"\nseeds = 9')

    (trial,) = plan(read_study(Path("inner/study.toml"), {"cluster": ["cluster.toml"], "seeds": 1}))

    assert list(trial.inputs) == [str(Path("../jobs.json")), str(lab / "cluster.toml")]


def test_names_become_distinct_folders_inside_the_study(lab):
    study = study_of("".join(f'[[scenarios]]\nname = "{name}"\n' for name in ("../a", "A", "…")))

    assert [trial.name for trial in plan(study)] == ["a-seed0", "a-2-seed0", "run-seed0"]


def test_the_example_study_is_valid():
    assert len(plan(read_study(ROOT / "examples/study/study.toml", {}))) == 18


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('polcy = "a"', "study.toml: unknown key 'polcy'; did you mean 'policy'"),
        ("[[scenario]]", "did you mean 'scenarios'"),
        ("[scenarios.a]", r"begin each scenario with \[\[scenarios\]\]"),
        ("[[scenarios]]", "scenario 1: it needs a name"),
        ('[[scenarios]]\nname = "a"\nbaseline = "a"', "baseline belongs above"),
        ('[[scenarios]]\nname = "a"\n[[scenarios]]\nname = "a"', "two scenarios have the name 'a'"),
        ('until = "soon"', "until: 'soon' will not do"),
        ("seeds = 0", "seeds: 0 will not do"),
        ("policy = []", "policy: the list of values is empty"),
        ('policy = ["fcfs", "fcfs"]', "'fcfs' is listed twice"),
        ('set = ["a.cpus=1", "a.cpus=2"]', "a.cpus is given twice"),
        ('set = "idle_timeout=5"', "neither an option nor a cluster value"),
        ('baseline = "frist-fit"', "did you mean 'first-fit'"),
        ('rank_by = "energy"', "did you mean 'energy_j'"),
        ('broker = ["mqtt://a:b@localhost", "none"]', "no password becomes a name"),
        ('policy = "easy"\n"policy.prioroty" = ["a", "b"]', "did you mean 'policy.priority'"),
        ('"workload.load" = [0.5, 0.8]', "only a generated one has any"),
        ('pool = "seed"', 'only "workload" can be pooled'),
        ("windows = 3", "all arrive in one of the 3"),
        ("warmup = 5", "5 s leaves no job"),
        ("windows = 2\nuntil = 9", "nor windows with until"),
        ("[search]", "for `mesowatt search`"),
        ("speed = 5", "speed is for live runs"),
        ("seeds = 10000\nretries = [1, 2]", "20,000 runs, and the limit is 10,000"),
        ('policy = ["fcfs", "nothing"]', "scenario 'nothing': unknown policy"),
        ('set = "a.cpus=2,-1"', "scenario 'a.cpus=-1': cluster.toml"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(lab, text, message):
    with pytest.raises(InputError, match=message):
        plan(study_of(text))


@pytest.mark.parametrize("file", ["jobs.json", "cluster.toml", "plugin.py", "beside.py"])
def test_a_change_to_any_file_that_a_run_reads_changes_its_fingerprint(lab, file):
    study = study_of('plugin = "plugin.py"\npolicy = "mine"')
    (before,), (again,) = plan(study), plan(study)

    (lab / file).write_text((lab / file).read_text() + "\n")

    assert before.fingerprint == again.fingerprint != plan(study)[0].fingerprint


def test_options_seeds_and_the_programs_code_are_in_the_fingerprint(lab, monkeypatch):
    trials = plan(study_of('seeds = 2\nretries = [1, 2]\nlive = [false, true]\nset = "a.cpus=2,3"'))
    monkeypatch.setattr("mesowatt.study.planning.program_hash", lambda: "edited")
    trials += plan(study_of('retries = 1\nset = "a.cpus=2"'))

    assert len({trial.fingerprint for trial in trials}) == 17


def baselines(text):
    study = study_of(text)
    return {name: place.baseline for name, place in places_of(study, plan(study)).items()}


@pytest.mark.parametrize("named", ["", 'baseline = "fcfs"', 'baseline = "fcfs, arrival_scale=1"'])
def test_a_baseline_never_crosses_loads(lab, named):
    assert baselines(f'policy = ["fcfs", "sjf"]\narrival_scale = [1, 0.5]\n{named}') == {
        f"{policy}, arrival_scale={scale}": f"fcfs, arrival_scale={scale}"
        for policy in ("fcfs", "sjf")
        for scale in (1, 0.5)
    }
    assert set(baselines("arrival_scale = [1, 0.5]").values()) == {None}


def test_a_baseline_crosses_clusters_only_where_they_are_what_is_compared(lab):
    both = 'policy = ["fcfs", "sjf"]\nset = "a.cpus=1,2"\n'

    assert baselines('set = "a.cpus=1,2"')["a.cpus=2"] == "a.cpus=1"
    assert baselines(both)["sjf, a.cpus=2"] == "fcfs, a.cpus=2"
    assert baselines(both + 'baseline = "fcfs, a.cpus=1"')["sjf, a.cpus=2"] == "fcfs, a.cpus=1"
    named = 'set.a.cpus = [1, 2]\nscenarios = [{ name = "plain" }, { name = "big", set.a.cpus = 2 }]'
    assert baselines(named)["big"] == "plain, a.cpus=2"


@pytest.mark.parametrize(
    "text",
    [
        '"capper.watts" = [80, 90]',
        "capper.watts = [80, 90]",
        'capper = "budget:watts=70"\nset = "Capper.Watts=80, 90"',
        'capper = { name = "budget", watts = [80, 90] }',
    ],
)
def test_a_cappers_option_is_swept_however_it_is_written(lab, text):
    assert [(each.name, each.options.capper, each.options.set) for each in study_of(text).scenarios] == [
        ("capper.watts=80", "budget:watts=80", ()),
        ("capper.watts=90", "budget:watts=90", ()),
    ]


def test_what_lacks_a_swept_option_runs_once(lab):
    study = study_of("""
        plugin = "plugin.py"
        policy = ["fcfs", "mine", "easy:priority=wide:scale=3,power=9"]
        "policy.fate" = ["a", "b"]
        "priority.power" = [1, 2]
    """)

    assert [each.options.policy for each in study.scenarios] == [
        *("fcfs", "mine:fate=a", "mine:fate=b"),
        *("easy:priority=wide:scale=3,power=1", "easy:priority=wide:scale=3,power=2"),
    ]
    assert len(plan(study)) == 5
