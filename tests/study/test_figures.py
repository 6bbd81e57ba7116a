"""A study's figures and table, as they go into a paper."""

import os
import re
import shutil
import subprocess
import sys
from random import Random
from xml.etree import ElementTree

import pytest
import vl_convert

from mesowatt.report.figures import for_print, latex
from mesowatt.report.scatter import scatter, unique_colours
from mesowatt.report.tables import Cell, Estimate, Result, Table
from mesowatt.report.vega import RUN_COLOURS, palette
from mesowatt.study import charts
from mesowatt.study.planning import plan
from mesowatt.study.results import Comparison
from mesowatt.study.scenarios import read_study
from tests.study.test_compare import COMPARE, table
from tests.study.test_ranking import record


def test_no_colour_is_used_twice():
    names = [str(number) for number in range(500)]

    colours = unique_colours(names, palette(names, RUN_COLOURS))

    assert len(set(colours.values())) == 500
    assert [colours[name] for name in names[:12]] == list(RUN_COLOURS)


def test_a_sweep_has_a_line_for_each_policy_with_its_intervals(lab):
    flags = {"cluster": "cluster.toml", "policy": ["fcfs", "sjf"], "set": "capper.watts=90,80", "seeds": 3}
    study = read_study(lab / "jobs.json", flags)
    trials = plan(study)
    outcomes = {t.name: record(200 - int(t.options.capper[-2:]) + 2 * t.options.seed) for t in trials}

    chart = charts.comparing(Comparison(study, trials, outcomes))[0]

    assert chart.name == "makespan-s-by-capper-watts"
    assert [
        (row["series"], row["swept"], row["makespan_s"], round(row["makespan_s_high"])) for row in chart.rows
    ] == [(policy, *point) for policy in ("fcfs", "sjf") for point in ((90, 112, 117), (80, 122, 127))]


@pytest.mark.parametrize(("seeds", "unswept"), [(1, False), (3, False), (1, True)])
def test_the_caption_explains_only_what_is_drawn(lab, seeds, unswept):
    flags = {"cluster": "cluster.toml", "set": "policy.depth=1,2", "seeds": seeds}
    study = read_study(lab / "jobs.json", flags | {"policy": ["conservative", *["fcfs"] * unswept]})
    trials = plan(study)
    outcomes = {t.name: record(100 + at) for at, t in enumerate(trials)}

    caption = charts.caption_of(charts.comparing(Comparison(study, trials, outcomes)))

    assert ("Bars" in caption, "dashed" in caption) == (seeds > 1, unswept)


def test_a_remark_names_the_ranked_column_in_words(lab):
    flags = {"cluster": "cluster.toml", "policy": ["fcfs", "sjf"], "rank_by": "energy_common_j"}
    study = read_study(lab / "jobs.json", flags)
    trials = plan(study)

    remark = next(Comparison(study, trials, {t.name: record(100) for t in trials}).remarks())

    assert "energy over the common span" in remark


def items(node, kind):
    if node.get("marktype") == kind and node["role"] == "mark":
        yield from node["items"]
    for child in node.get("items", ()):
        yield from items(child, kind)


@pytest.mark.system
@pytest.mark.parametrize(("count", "pixels"), [(4, 333), (10, 700), (40, 333)])
def test_no_label_covers_a_point(count, pixels):
    random = Random(count)
    results = [
        Result(
            f"run {n}", {key: Estimate(random.gauss(50, 9)) for key in ("makespan_s", "energy_j")}, "modelled"
        )
        for n in range(count)
    ]
    chart = scatter(
        "", "", "makespan_s", "energy_j", results, palette([r.label for r in results], RUN_COLOURS)
    )

    scene = vl_convert.vegalite_to_scenegraph(for_print(chart, pixels))["scenegraph"]

    points, labels = list(items(scene, "symbol")), list(items(scene, "text"))
    assert len({point["fill"] for point in points}) == count
    assert len(labels) == count or (labels and count == 40)
    for label in labels:
        length = 5.5 * len(label["text"])
        middle = label["x"] + label["dx"] + (length if label["align"] == "left" else -length) / 2
        assert not [
            p for p in points if abs(p["x"] - middle) < length / 2 + 4 and abs(p["y"] - label["y"]) < 9
        ]


def compiled(folder, *files):
    if not shutil.which("pdflatex"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs pdflatex")
    body = "\n\n".join(rf"\noindent\input{{{name}}}" for name in files)
    (folder / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="latin-1")
    assert done.returncode == 0, done.stdout[-1500:]
    return done.stdout


@pytest.mark.system
def test_a_study_writes_a_few_figures_of_one_column_and_a_table_that_compiles(lab, mesowatt):
    sweep = ("-p", "fcfs", "-p", "sjf", "--set", "capper.watts=80,100", "--rank-by", "peak_watts")

    mesowatt(*COMPARE, *sweep, "--figures", "paper")

    names = {
        "ranking",
        "makespan-energy",
        *(f"{y}-by-capper-watts" for y in ("peak-watts", "energy-common-j", "makespan-s")),
    }
    assert {path.stem for path in lab.glob("paper/*.pdf")} == names
    for name in names:
        assert ElementTree.parse(lab / f"paper/{name}.svg").getroot().get("width") == "239.76pt"
        assert re.search(rb"/MediaBox \[0 0 239\.76 ", (lab / f"paper/{name}.pdf").read_bytes())
    text = (lab / "paper/table.tex").read_text()
    assert all(
        each in text for each in ("Peak power", "Ranked by peak power", "so no interval", "no meter was read")
    )
    compiled(lab / "paper", "table")


@pytest.mark.system
def test_any_name_compiles(tmp_path):
    names = [*map(chr, range(0x20, 0x180)), "作业 α ≤ 😀", "[x]", "*"]
    (tmp_path / "table.tex").write_text(
        latex(Table("", "", ["Run"], [[Cell(n)] for n in names]), names), "utf-8"
    )

    compiled(tmp_path, "table")


@pytest.mark.system
@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
def test_a_failure_to_draw_does_not_lose_the_ranking(lab):
    command = [sys.executable, "-m", "mesowatt", *COMPARE, "-p", "fcfs", "-p", "sjf", "--figures", "paper"]

    done = subprocess.run(
        ["sh", "-c", 'ulimit -v 4000000; exec "$@"', "-", *command], capture_output=True, text=True
    )

    assert (done.returncode, "could not be drawn" in done.stderr) == (0, True), done.stderr
    assert "Ranked by makespan" in done.stdout
    assert table("out/results.csv", "rank") == [("1",), ("1",)]
    assert (lab / "paper/table.tex").exists()
