"""The Gymnasium environment."""

import dataclasses
import weakref
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from mesowatt.analysis.run import Run
from mesowatt.arguments import Arguments, cluster_from, workload_from
from mesowatt.experiment.prepare import Experiment, prepare
from mesowatt.formats import load_cluster, load_workload
from mesowatt.formats.attempts import with_attempts_joined
from mesowatt.learning.costs import FIGURES, Cost, cost_for
from mesowatt.learning.episodes import Episodes
from mesowatt.learning.observation import JOB_COLUMNS, Mask, Observation
from mesowatt.learning.policy import Learned, LearnedPolicy
from mesowatt.simulation.stepping import Stepping
from mesowatt.terminal import warn_once
from mesowatt_core.errors import InputError, MesowattError, suggestion
from mesowatt_core.jobs import Workload

_MOST_SLOTS = 4096

Choices = Generator[tuple[Observation, Mask], Any, None]


class Agent(LearnedPolicy):
    """Stands for whoever calls `step`."""

    def __init__(self, slots: int, waits_for_carbon: bool) -> None:
        self.slots, self.waits_for_carbon = slots, waits_for_carbon


class SchedulingEnv(gymnasium.Env[Observation, np.int64]):
    """Each step starts the job in one slot, or waits. `make_env` makes one."""

    def __init__(
        self,
        workload: Any,
        cluster: Any,
        reward: str,
        episode_jobs: int | None,
        holdout: float,
        held_out: bool,
        slots: int,
        options: dict[str, Any],
    ) -> None:
        _check(reward, episode_jobs, holdout, slots, options)
        again = partial(
            SchedulingEnv, workload, cluster, reward, episode_jobs, holdout, held_out, slots, options
        )
        self.spec = EnvSpec("Mesowatt-v0", lambda **_: again())
        self.action_space = gymnasium.spaces.Discrete(slots + 1)
        self.observation_space = gymnasium.spaces.Box(0, 1, (slots + 1, len(JOB_COLUMNS)), np.float32)
        self.run: Run | None = None  # of the episode that has just ended
        self._reward, self._held_out, self._slots = reward, held_out, int(slots)
        arguments = Arguments()
        weakref.finalize(self, arguments.close)
        agent = Agent(self._slots, reward == "carbon")
        given = {"trace": "none", "log_level": "warning", **options, "policy": agent}
        checked = arguments.options(given, stored=False)
        self._first_seed = checked.seed if "seed" in options else None
        log = workload_from(workload)
        log = log if isinstance(log, Workload) else load_workload(log, checked.format, checked.timezone)
        machines = cluster_from(cluster)
        whole = prepare(log, machines, checked)
        _check_measurable(reward, whole)
        kept = {job.name for job in whole.frameworks[0].workload.jobs}
        log = with_attempts_joined(log) if checked.join_attempts else log
        self._episodes = Episodes(log, kept, episode_jobs and int(episode_jobs), holdout)
        self._episodes.check(held_out)
        # What is read or applied here is not done again for each episode.
        self._options = dataclasses.replace(checked, jobs=None, window=None, join_attempts=False, plugin=())
        if isinstance(machines, Path | str):
            machines, self._options = (
                load_cluster(machines, checked.set),
                dataclasses.replace(self._options, set=()),
            )
        self._cluster = machines
        self._choices: Choices | None = None
        self._mask: Mask = np.arange(slots + 1) == slots

    def as_policy(self, act: Callable[[Observation, Mask], Any]) -> LearnedPolicy:
        """A policy that asks `act(observation, mask)` wherever this environment would ask for an action."""
        return Learned(act, self._slots, self._reward == "carbon")

    def action_masks(self) -> Mask:
        return self._mask.copy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """`options` may have `held_out`. The info's `options` make `simulate` run the same episode."""
        super().reset(seed=self._first_seed if seed is None else int(seed))
        self._first_seed = self.run = None
        self.close()
        for key in (options or {}).keys() - {"held_out"}:
            raise InputError(f"reset: unknown option {key!r}; {suggestion(key, ['held_out'])}")
        jobs, span = self._episodes.draw(
            self.np_random, bool((options or {}).get("held_out", self._held_out))
        )
        run_options = dataclasses.replace(self._options, seed=int(self.np_random.integers(2**31)))
        self._stepping = Stepping(prepare(jobs, self._cluster, run_options))
        self._cost, self._charged = cost_for(self._reward, sum(job.count for job in jobs.jobs)), 0.0
        self._choices = _each_choice(self._stepping, self._cost)
        observation = self._take(next(self._choices, None))
        return observation, {
            "action_mask": self.action_masks(),
            "options": {"jobs": span, "seed": run_options.seed},
        }

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if self._choices is None:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset()")
        if not self.action_space.contains(action):
            raise InputError(f"an action is a whole number from 0 to {self._slots}, not {action!r:.60}")
        try:
            observation, cost = self._take(self._choices.send(action)), self._cost.total
        except StopIteration:
            return self._last_step()
        reward, self._charged = self._charged - cost, cost
        return observation, reward, False, False, {"action_mask": self.action_masks()}

    def _last_step(self) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self._choices, self.run = None, self._stepping.run
        if self.run is None:
            raise MesowattError("the episode was broken off by an error; call reset()")
        summary, figure = self.run.summary, FIGURES[self._reward]
        if summary[figure] is None:
            raise InputError(
                f"the episode has no {figure}: {'; '.join(summary['warnings']) or 'no job finished'}"
            )
        for warning in summary["warnings"]:
            warn_once(warning)
        observation, complete = self._take(None), summary["ended"] == "complete"
        info = {"action_mask": self.action_masks(), "summary": summary}
        return observation, self._charged - summary[figure], complete, not complete, info

    def _take(self, asked: tuple[Observation, Mask] | None) -> Observation:
        """With nothing left to choose, one can only wait."""
        rows = self._slots + 1
        observation, self._mask = asked or (
            np.zeros((rows, len(JOB_COLUMNS)), np.float32),
            np.arange(rows) == rows - 1,
        )
        return observation

    def close(self) -> None:
        if self._choices is not None:
            self._choices.close()
            self._choices = None


def _each_choice(stepping: Stepping, cost: Cost) -> Choices:
    with closing(stepping.passes(say=warn_once)) as passes:
        for view, policy in passes:
            assert isinstance(policy, LearnedPolicy)
            cost.begin_pass(view)
            yield from policy._choices(view, cost.launched)


def _check(
    reward: str, episode_jobs: int | None, holdout: float, slots: int, options: dict[str, Any]
) -> None:
    if reward not in FIGURES:
        raise InputError(f"unknown reward {reward!r}; {suggestion(str(reward), FIGURES)}")
    if not (isinstance(slots, Integral) and 1 <= slots <= _MOST_SLOTS):
        raise InputError(f"slots must be a whole number from 1 to {_MOST_SLOTS:,}, not {slots!r}")
    if episode_jobs is not None and not (isinstance(episode_jobs, Integral) and episode_jobs >= 1):
        raise InputError(f"episode_jobs must be 1 or more, or None for all, not {episode_jobs!r}")
    if not 0 <= holdout < 1:
        raise InputError(f"holdout is a share of the log, from 0 to below 1, not {holdout!r}")
    for name in options.keys() & {"policy", "priority", "fill"}:
        raise InputError(
            f"make_env takes no {name}: the agent chooses among the oldest jobs, until all have run"
        )


def _check_measurable(reward: str, whole: Experiment) -> None:
    if reward == "carbon" and whole.options.carbon is None:
        raise InputError("the reward carbon needs carbon=FILE, or a number of grams for a kWh")
    unpowered = [spec.name for spec in whole.cluster.agents if spec.watts is None]
    if reward in ("energy", "carbon") and unpowered:
        raise InputError(f"the reward {reward} needs every agent's watts, and {unpowered[0]!r} has none")
