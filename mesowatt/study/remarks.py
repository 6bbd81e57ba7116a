"""What a study's intervals cover, and what they do not."""

from collections.abc import Iterator, Sequence

from mesowatt.study.tallies import Tally

_HOW = 'for that, use windows, pool = "workload" or a generated workload'


def about_intervals(tallies: Sequence[Tally]) -> Iterator[str]:
    done = [each for each in tallies if each.records]

    def which(some: list[Tally], form: str, everyone: str = "") -> str:
        return (
            everyone if len(some) == len(tallies) else form.format("; ".join(t.scenario.name for t in some))
        )

    for what in dict.fromkeys(
        replicates_of(each) for each in done if each.scenario.redrawn and _count(each) > 1
    ):
        yield f"Figures are means over {what}, ± a 95% confidence interval; changes are paired."
    if any(each.scenario.windows and _count(each) > 1 for each in done):
        yield "Intervals take the windows as independent, so they are too narrow if busy spells outlast one."
    for seconds in dict.fromkeys(each.scenario.warmup for each in done if each.scenario.warmup):
        yield f"The jobs and the time of a warm-up of {seconds:,.15g} s are run, but left out of the figures."
    fixed = [each for each in done if not each.scenario.redrawn and _count(each) > 1]
    alike = [each for each in fixed if all(len(set(one.values())) == 1 for one in each.samples.values())]
    if len(alike) < len(fixed):
        noise = "and timing " if any(each.scenario.live for each in fixed) else ""
        yield (
            "Figures are means over seeds, ± a 95% confidence interval; one with no ± never varied. Seeds do not "
            f"redraw the workload, so intervals cover random choices {noise}on this one, and no other; {_HOW}."
        )
    if alike:
        yield (
            f"Seeds change nothing{which(alike, ' for {}')}: every seed gave the same figures, so there is no "
            "interval. That is not certainty about other workloads or real machines"
            + (f"; {_HOW}." if len(alike) == len(fixed) else ".")
        )
    if single := [each for each in done if _count(each) == 1]:
        yield f"There is one run of {which(single, '{}', 'each')}, so no interval; see --seeds, --windows and --pool."


def in_words(title: str) -> str:
    """A column's title, within a sentence."""
    title = title.replace(", common span", " over the common span")
    return title if title[1].isupper() else title[0].lower() + title[1:]


def replicates_of(tally: Tally) -> str:
    """Such as `5 windows`."""
    scenario, runs = tally.scenario, tally.planned
    if scenario.generated:
        return _some(len(runs), "generated workload")
    if not scenario.redrawn:
        return "one workload" + f" with {len(runs):,} seeds" * (len(runs) > 1)
    seeds = len({each.seed for each in runs})
    parts = _some(len({each.part for each in runs}), "window" if scenario.windows else "workload")
    return parts + f" (each the mean of {seeds:,} seeds)" * (seeds > 1)


def _some(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _count(tally: Tally) -> int:
    return len(tally.samples["finished"])
