"""What a report holds, whether it becomes a page or a folder of figures."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field

from mesowatt.analysis.run import Run
from mesowatt.report import overlays, vega
from mesowatt.report.accuracy import error_tables
from mesowatt.report.groups import group_tables
from mesowatt.report.panels import Panels
from mesowatt.report.profile import Profile, Room, profile_of
from mesowatt.report.tables import CLOUD_BILL, Result, Table, headline, notes_of
from mesowatt.report.vega import Chart, Section
from mesowatt.report.window import WHOLE, Window

MOST_DRAWN = 12  # runs with charts of their own; one for each colour
_POWER = {
    "modelled": "Modelled power is computed from the cluster's and the jobs' watts; no meter was read.",
    "measured": "Measured power was read from the hosts' meters.",
    "mixed": "Mixed power is measured on some hosts and modelled on others.",
    "unknown": "Power is unknown where an agent has no figures for it; such a run's energy is not drawn.",
}


@dataclass
class Document:
    results: Sequence[Result]
    colours: dict[str, str]
    headline: Table
    remarks: list[str]
    errors: list[Table]
    sections: list[Section]
    ranked_by: tuple[str, ...] = ()  # the metric, if there is one, which even a brief table shows
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    command: str = ""  # that asked for the report

    @property
    def notes(self) -> list[str]:
        return notes_of(self.results)

    @property
    def groups(self) -> list[Table]:
        return list(group_tables(self.results))

    @property
    def charts(self) -> list[Chart]:
        return [chart for section in self.sections for chart in section.charts]


def read_profile(run: Run, among: int, window: Window = WHOLE) -> Profile:
    """From a copy of the run, whose database goes with it, so that memory is that of one run at a time."""
    return profile_of(copy(run), Room.among(min(among, MOST_DRAWN)), window)


def compose(results: Sequence[Result], profiles: Mapping[str, Profile], caption: str = "") -> Document:
    """`profiles` has those of the results, by label, that get charts of their own."""
    colours = vega.palette([*profiles, *(each.label for each in results)], vega.RUN_COLOURS)
    remarks = [*dict.fromkeys(map(_times, profiles.values()))]
    remarks += [text for source, text in _POWER.items() if any(each.power == source for each in results)]
    if any(each.cost_is == CLOUD_BILL for each in results):
        remarks.append("A cloud bill leaves out the agents on the premises, which have no price.")
    if any("fairness" in each.figures for each in results):
        remarks.append(
            "Fairness is Jain's index of the users' (or else accounts') mean slowdowns; 1 is even."
        )
    if any(key.endswith("_wait_error") for each in results for key in each.figures):
        remarks.append(
            "A wait error adds up how far each group's total wait is from the log's, as a share of all."
        )
    if 0 < len(profiles) < sum(bool(each.figures) for each in results):
        remarks.append(f"The charts over time show {len(profiles)} of the {len(results)} rows.")
    sections = [*overlays.sections(results, profiles, colours), *Panels(profiles, colours).sections()]
    errors = list(error_tables(results, profiles))
    table = headline(results, caption=caption)
    return Document(results, colours, table, remarks, errors, sections, profiles=profiles)


def _times(profile: Profile) -> str:
    if profile.summary["mode"] == "virtual":
        return "Simulated times are modelled from the workload's durations."
    if profile.summary["mode"] == "elektron":
        return "Elektron's times were logged on a real cluster."
    if profile.real_tasks:
        return "The times of real tasks were measured."
    return "In a live run of emulated tasks, messages take real time and the tasks' run times are modelled."
