"""What the audit holds a trace to."""

from enum import StrEnum


class Invariant(StrEnum):
    TIME = "time runs backwards"
    OVERCOMMIT = "overcommit"
    MISPLACED = "misplaced"
    STARTED_TWICE = "started twice"
    BEFORE_SUBMISSION = "started before submission"
    FINISHED_TWICE = "finished twice"
    MISSING_END = "missing end"
    LAUNCHED_APART = "launched apart"
    ENDED_APART = "ended apart"
    DEPENDENCY = "dependency broken"
    LIMIT = "limit exceeded"
    REQUEUE = "requeued wrongly"
    ENERGY = "energy does not add up"
    BUDGET = "budget exceeded"
    DISAGREE = "lines disagree"


class Broken(Exception):
    """`line` is given only where it is not the line being read."""

    def __init__(self, invariant: Invariant, detail: str, line: int | None = None) -> None:
        super().__init__(f"{invariant}: {detail}")
        self.line = line


def thousandths(amount: float) -> int:
    return round(amount * 1000)
