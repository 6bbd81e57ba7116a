import runpy
from random import Random

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from msgspec.structs import replace

import mesowatt
from mesowatt import InputError, make_env
from mesowatt.formats import parse_cluster, parse_workload
from tests.conftest import ROOT

CLUSTER = {"agents": [{"name": "a", "count": 2, "cpus": 4, "mem": 1, "watts": 100, "idle_watts": 20}]}
FIGURES = {
    "wait": "mean_wait_s",
    "slowdown": "mean_bounded_slowdown",
    "energy": "energy_j",
    "carbon": "emissions_g",
}
random = Random(0)
LOG = [
    {"name": f"j{n}", "cpu": 1, "ram": 0, "units": random.randint(1, 6), "submit": 100 + 20 * n}
    | {"duration": random.randint(1, 90), "estimate": 100 + n % 7, "watts": 20}
    for n in range(100)
]


def last_that_fits_unless_wide(observation, mask):
    slot = np.flatnonzero(mask[:-1])[-1]
    return len(mask) - 1 if observation[slot, 4] > 0.5 and mask[-1] else slot


def play(env, act=last_that_fits_unless_wide, **reset):
    observation, first = env.reset(**reset)
    rewards, observations, done = [], [observation], False
    while not done:
        observation, reward, done, truncated, info = env.step(act(observation, env.action_masks()))
        assert not truncated and observation in env.observation_space
        assert (info["action_mask"] == env.action_masks()).all()
        rewards.append(reward)
        observations.append(observation)
    return first["options"], rewards, observations, info["summary"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_it_passes_the_checker():
    check_env(make_env(LOG, CLUSTER, episode_jobs=20))


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("wait", [-40 / 3, -20 / 3, 0]),  # two wait for 20 s, then one
        ("slowdown", [-1, -2 / 3, -1 / 3]),  # slowdowns of 1, 2 and 3
        ("energy", [-1400] * 3),  # 20 s at 20 + 50 W
        ("carbon", [-0.14] * 3),
    ],
)
def test_rewards_by_hand(reward, expected):
    jobs = [{"name": "j", "inst": 3, "cpu": 1, "ram": 0, "submit": 50, "duration": 20, "watts": 50}]
    cluster = [{"name": "a", "cpus": 1, "mem": 1, "watts": 100, "idle_watts": 20}]
    env = make_env(jobs, cluster, reward=reward, carbon=360)
    assert play(env, lambda *_: 0)[1] == pytest.approx(expected)


@pytest.mark.parametrize("reward", FIGURES)
def test_rewards_add_up_and_the_policy_repeats_the_episode(reward, tmp_path):
    carbon = tmp_path / "carbon.csv"
    carbon.write_text("time,carbon\n" + "".join(f"{300 * n},{100 + n % 3 * 90}\n" for n in range(400)))
    env = make_env(
        LOG, CLUSTER, reward=reward, episode_jobs=20, slots=4, carbon=carbon, variation=0.2, trace="plain"
    )
    act = last_that_fits_unless_wide if reward != "carbon" else lambda o, m: 4 if o[-1, 6] > 0.2 else 0
    options, rewards, _, summary = play(env, act, seed=3)
    assert sum(rewards) == pytest.approx(-summary[FIGURES[reward]])
    run = mesowatt.simulate(LOG, CLUSTER, policy=env.as_policy(act), carbon=carbon, variation=0.2, **options)
    assert run.summary[FIGURES[reward]] == summary[FIGURES[reward]]
    assert summary["jobs"]["finished"] == 20
    if reward == "wait":
        assert run.diff(env.run)["same"]


def test_episodes_follow_the_seed_and_those_held_out_share_no_job():
    env = make_env(LOG, CLUSTER, episode_jobs=10, jobs="11:", holdout=1 / 3)

    def ends(held_out):
        spans = [env.reset(seed=n, options={"held_out": held_out})[1]["options"]["jobs"] for n in range(30)]
        return [int(end) for span in spans for end in span.split(":")]

    seen, unseen = ends(False), ends(True)
    assert 11 <= min(seen) < max(seen) <= 70 < min(unseen) < max(unseen) <= 100
    assert ends(False) == seen and len(set(seen)) > 20


def test_observations_show_neither_run_times_nor_the_future():
    jobs = [
        {"name": f"j{n}", "cpu": 1, "ram": 0, "submit": n, "estimate": 500, "duration": 100} for n in range(5)
    ]
    other = [job | {"duration": 400} for job in jobs] + [jobs[0] | {"name": "late", "submit": 50}]
    one, two = (play(make_env(each, CLUSTER), lambda *_: 0)[2][:5] for each in (jobs, other))
    assert np.array_equal(one, two)
    assert not np.array_equal(one[0], one[4])


def test_masked_actions_strand_no_job_and_others_are_refused():
    env = make_env(LOG[:10], CLUSTER, slots=4)
    for action in (3, 4):
        assert play(env, lambda *_, action=action: action)[3]["jobs"]["finished"] == 10
    env.reset()
    with pytest.raises(InputError, match="from 0 to 4"):
        env.step(5)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"reward": "wiat"}, "wait"),
        ({"reward": "carbon"}, "needs carbon="),
        ({"held_out": True}, "no jobs are held out"),
        ({"slots": 0}, "slots must"),
        ({"policy": "easy"}, "takes no policy"),
    ],
)
def test_bad_settings(given, said):
    with pytest.raises(InputError, match=said):
        make_env(LOG, CLUSTER, **given)


@pytest.mark.system
def test_what_was_trained_runs_in_a_study_and_live(tmp_path):
    env = make_env(LOG[:12], CLUSTER, trace="plain")
    options = play(env, seed=0)[0]
    policy = env.as_policy(last_that_fits_unless_wide)
    result = mesowatt.compare(
        LOG[:12], tmp_path / "study", cluster=CLUSTER, policy=[policy], seed=options["seed"]
    )
    (folder,) = (result.folder / "runs").iterdir()
    assert result.run(folder.name).diff(env.run)["same"]
    jobs = [{"name": name, "cpu": 4, "ram": 0, "duration": 5} for name in "xyz"]
    live = mesowatt.run(jobs, [{"name": "a", "cpus": 4, "mem": 1}], policy=policy, speed=20)
    assert [task["job"] for task in live.table("tasks")] == ["z", "y", "x"]


def test_the_example_trains_and_judges(capsys):
    example = runpy.run_path(str(ROOT / "examples/learning/train.py"))
    example["train"].__globals__.update(POPULATION=4, ELITE=2, EPISODES=1, UNSEEN=1)
    jobs = [{"name": f"j{n}", "cpu": 1, "ram": 1, "duration": 10, "submit": 20 * n} for n in range(512)]
    log = replace(
        parse_workload(jobs),
        cluster=parse_cluster({"agents": [{"name": "a", "cpus": 1, "mem": 1}]}),
    )
    random = np.random.default_rng(0)

    example["judge"](log, example["train"](make_env(log, episode_jobs=8), 1, random), random)

    # No job meets another, and with nothing running none may be kept waiting.
    assert capsys.readouterr().out.count("slowdown    1.0") == 6
