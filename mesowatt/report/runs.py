"""A report on runs that already exist."""

import os
from collections import Counter
from collections.abc import Sequence
from copy import copy
from pathlib import Path

from mesowatt.analysis.run import Run
from mesowatt.report.common_span import Common, Member, member_of, over_common_spans
from mesowatt.report.document import MOST_DRAWN, Document, compose, read_profile
from mesowatt.report.groups import groups_of
from mesowatt.report.metrics import figures_of
from mesowatt.report.profile import Profile, setup_of
from mesowatt.report.tables import Estimate, Result, span_remarks
from mesowatt.report.vega import distinct, visible
from mesowatt.report.window import WHOLE, Window
from mesowatt_core.errors import InputError

MODES = {"virtual": "simulated", "live": "live", "elektron": "Elektron's logs"}


def document_of(runs: Sequence[Run], labels: Sequence[str] | None = None, window: Window = WHOLE) -> Document:
    if not runs:
        raise InputError("a report needs at least one run")
    if labels and len(labels) != len(runs):
        raise InputError(f"give one label for each run: there are {len(labels)} for {len(runs)}")
    profiles, facts, members = list[Profile](), [], list[Member]()
    for run in map(copy, runs):  # a copy's database goes with it, so memory is that of one run at a time
        facts.append((run.summary, run.warnings, setup_of(run)))
        if len(runs) > 1:
            members.append(member_of(run))
        if len(profiles) < MOST_DRAWN:
            profiles.append(read_profile(run, len(runs), window))
    if not window.is_whole and not any(each.end > each.start or each.queue for each in profiles):
        raise InputError(f"--window: nothing happens from {window}; times are seconds of the run")
    commons = over_common_spans(members) or [Common(None, {}, [])]
    spans = {
        each.workload: common.span_s for each, common in zip(members, commons, strict=False) if each.tail
    }
    folders = [Path(os.path.abspath(run.folder)).name for run in runs]
    setups = Counter(setup for _, _, setup in facts)
    names = labels or [
        setup if setups[setup] == 1 else f"{setup} ({folder})"
        for (_, _, setup), folder in zip(facts, folders, strict=True)
    ]
    results = [
        Result(
            label=label,
            figures={key: Estimate(value) for key, value in (figures_of(summary) | common.figures).items()},
            power=summary["power"],
            about=f"{MODES.get(summary['mode'], summary['mode'])}, {setup if labels else folder}",
            notes=warnings + common.notes,
            cost_is=summary["cost_is"],
            groups=groups_of(summary),
        )
        for label, folder, (summary, warnings, setup), common in zip(
            distinct(visible(names), " #"), folders, facts, commons, strict=True
        )
    ]
    drawn = {result.label: each for result, each in zip(results, profiles, strict=False)}
    caption = span_remarks(spans.values()) if any(each.figures for each in commons) else []
    return compose(results, drawn, " ".join(caption))
