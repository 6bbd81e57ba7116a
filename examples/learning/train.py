"""Learns which job to start next, by the cross-entropy method, and judges it on episodes that it never saw.

    python examples/learning/train.py LOG.swf [GENERATIONS]

The log is one that describes its own machine, such as KTH SP2 from the Parallel Workloads Archive.
"""

import sys

import numpy as np

import mesowatt

POPULATION, ELITE, EPISODES, UNSEEN = 16, 4, 3, 20


def acting_by(weights):
    """Scores each job that fits by its row of the observation, and waiting by the cluster's row."""
    for_jobs, for_waiting = np.split(weights, 2)

    def act(observation, mask):
        scores = np.append(observation[:-1] @ for_jobs, observation[-1] @ for_waiting)
        return np.where(mask, scores, -np.inf).argmax()

    return act


def slowdown(env, act, seed):
    observation, info = env.reset(seed=seed)
    total, done = 0.0, False
    while not done:
        observation, reward, done, _, info = env.step(act(observation, info["action_mask"]))
        total -= reward
    return total


def train(env, generations, random):
    mean = np.zeros(2 * env.observation_space.shape[1])
    spread = np.ones_like(mean)
    mean[0] = 2  # begin with a liking for starting jobs
    for generation in range(generations):
        seeds = random.integers(2**31, size=EPISODES).tolist()  # all meet the same jobs
        tried = random.normal(mean, spread, (POPULATION, len(mean)))
        # Logarithms, or else one crowded episode would decide.
        costs = [np.log([slowdown(env, acting_by(each), seed) for seed in seeds]).mean() for each in tried]
        best = tried[np.argsort(costs)[:ELITE]]
        mean, spread = best.mean(axis=0), best.std(axis=0) + 0.3
        print(f"generation {generation + 1}: best {np.exp(min(costs)):.1f}", file=sys.stderr)
    return acting_by(mean)


def judge(log, act, random):
    """The mean bounded slowdown of each rule, on the same unseen episodes."""
    env = mesowatt.make_env(log, held_out=True)
    episodes = [env.reset(seed=seed)[1]["options"] for seed in range(UNSEEN)]
    policies = {
        "learned": env.as_policy(act),
        "random": env.as_policy(lambda _, mask: random.choice(np.flatnonzero(mask))),
        "random, never waiting": env.as_policy(lambda _, mask: random.choice(np.flatnonzero(mask[:-1]))),
    } | {name: name for name in ("fcfs", "sjf", "easy")}
    for name, policy in policies.items():
        runs = [mesowatt.simulate(log, policy=policy, trace="none", **each).summary for each in episodes]
        slowdowns, waits = ([run[key] for run in runs] for key in ("mean_bounded_slowdown", "max_wait_s"))
        print(f"{name:22} slowdown {np.mean(slowdowns):6.1f}   longest wait {np.mean(waits) / 3600:5.1f} h")


if __name__ == "__main__":
    log, random = mesowatt.load_workload(sys.argv[1]), np.random.default_rng(0)
    judge(log, train(mesowatt.make_env(log), int(sys.argv[2]) if sys.argv[2:] else 10, random), random)
