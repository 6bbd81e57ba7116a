"""What a framework must still be when it returns. The master names the parts that differ."""

import os
import site
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

import msgspec

from mesowatt.experiment.prepare import FrameworkPlan
from mesowatt.experiment.watch import PACKAGES, state_of


def fingerprint(plan: FrameworkPlan, plugin_files: Iterable[str]) -> str:
    """Of a plan that has been built. Files count by their content, wherever they lie."""
    options, workload = plan.options, plan.workload
    parts = {
        "workload": (workload.jobs, workload.skipped, workload.epoch_s),
        "policy": (options.policy, _contents(plan.files), *sorted(plan.slurm.items())),
        "plugin": _contents([*options.plugin, *plugin_files]),
        "--capper": plan.capper,
        "--seed": str(options.seed),
        "--retries": options.retries,
        "--exact-estimates": options.exact_estimates,
        "--variation": options.variation,
        "--watts-as-resource": options.watts_as_resource,
        "--class-map-watts": options.class_map_watts,
        "--role": plan.role or plan.name,
        "--weight": float(plan.weight),
    }
    return " ".join(
        f"{name}={sha256(msgspec.json.encode(part, order='deterministic')).hexdigest()[:12]}"
        for name, part in parts.items()
    )


@contextmanager
def files_read_by(plugins: Collection[str]) -> Iterator[set[str]]:
    """The user's own modules and data that these plugins read meanwhile."""
    read: set[str] = set()
    written: set[str] = set()
    callers = {str(Path(plugin)) for plugin in plugins}
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    others = tuple(os.path.join(folder, "") for folder in (*folders, "/proc", "/sys", "/dev"))

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not callers or isinstance(arguments[0], int):
            return
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code.co_filename not in callers:
            frame = frame.f_back
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if frame and not path.startswith(others):
            if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                written.add(path)
            else:
                with suppress(ValueError):
                    path = source_from_cache(path)
                read.add(path)

    if callers:
        sys.addaudithook(hear)
    try:
        yield read
    finally:
        callers.clear()  # a hook cannot be removed
        ours = [module for name, module in sys.modules.items() if name.partition(".")[0] in PACKAGES]
        read -= written | {getattr(module, "__file__", "") for module in ours}


def _contents(paths: Iterable[str]) -> list[str]:
    return sorted({state_of(Path(path)) for path in paths if os.path.isfile(path)})
