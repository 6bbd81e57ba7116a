"""The base of the placements with which a gate narrows another's choice."""

from collections.abc import Iterable
from typing import Any

from mesowatt_core.jobs import JobSpec
from mesowatt_framework.api.policy import Placement
from mesowatt_framework.api.view import View
from mesowatt_framework.state.host import Host


class WrappedPlacement(Placement):
    """Passes all but `place` on to the inner placement."""

    def __init__(self, inner: Placement) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def prepare(self, view: View) -> None:
        self._inner.prepare(view)

    def begin_pass(self, view: View) -> None:
        self._inner.begin_pass(view)

    def rank(self, job: JobSpec, view: View) -> Iterable[Host]:
        return () if type(self._inner).rank is Placement.rank else self._inner.rank(job, view)
