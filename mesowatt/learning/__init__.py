"""Reinforcement learning of which job goes next. Only the environment needs Gymnasium."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from mesowatt_core.errors import InputError

if TYPE_CHECKING:
    from mesowatt.learning.environment import SchedulingEnv


def make_env(
    workload: Any,
    cluster: Any = None,
    *,
    reward: str = "slowdown",
    episode_jobs: int | None = 256,
    holdout: float = 0.2,
    held_out: bool = False,
    slots: int = 32,
    **options: Any,
) -> "SchedulingEnv":
    """A Gymnasium environment. The workload, the cluster and the `options` are as for `simulate`.

    An episode is `episode_jobs` entries in a row, or all for None. The last `holdout` of the log is kept for the
    episodes that are `held_out`. Rewards add up to minus the summary's figure for wait, slowdown, energy or carbon.
    """
    if not find_spec("gymnasium"):
        raise InputError('make_env needs Gymnasium; in Mesowatt\'s folder, run pip install ".[learning]"')
    from mesowatt.learning.environment import SchedulingEnv

    return SchedulingEnv(workload, cluster, reward, episode_jobs, holdout, held_out, slots, options)
