"""What an episode of the Gymnasium environment costs, against `simulate` on the same jobs.

    python benchmarks/learning.py KTH-SP2-1996-2.1-cln.swf

The two take turns in this process, and neither keeps a trace or a log. `simulate` is given only the episode's jobs,
and runs `easy`. The agent starts the oldest job that fits, or picks any allowed action at random.
"""

import sys
import time

import numpy as np
from msgspec.structs import replace

import mesowatt

GOAL = 3


def ratio(log, episode_jobs, episodes, act):
    env, spent = mesowatt.make_env(log, episode_jobs=episode_jobs), np.zeros(2)
    by_arrival = sorted(log.jobs, key=lambda job: job.submit_us)
    for seed in range(episodes):
        began = time.process_time()
        info, done = env.reset(seed=seed)[1], False
        first, last = map(int, info["options"]["jobs"].split(":"))
        while not done:
            _, _, done, _, info = env.step(act(info["action_mask"]))
        played = time.process_time() - began
        jobs = replace(
            log, jobs=tuple(by_arrival[first - 1 : last]), dropped=(), skipped=(), sources=(), notes=()
        )
        began = time.process_time()
        run = mesowatt.simulate(jobs, policy="easy", trace="none", log_level="warning")
        spent += played, time.process_time() - began
        if not info["summary"]["jobs"]["finished"] == run.summary["jobs"]["finished"] == len(jobs.jobs):
            sys.exit("not every job finished")
    return spent / episodes


def main():
    log, random, missed = mesowatt.load_workload(sys.argv[1]), np.random.default_rng(0), False
    agents = {"oldest": np.argmax, "random": lambda mask: (mask * random.random(len(mask))).argmax()}
    for size, episodes, agent in ((256, 20, "oldest"), (256, 20, "random"), (None, 1, "oldest")):
        played, simulated = ratio(log, size, episodes, agents[agent])
        missed |= played > GOAL * simulated
        print(
            f"{size or len(log.jobs):,} jobs, {agent}: {played:.3f} against {simulated:.3f} CPU-s, "
            f"{played / simulated:.2f} times (goal: at most {GOAL})"
        )
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
