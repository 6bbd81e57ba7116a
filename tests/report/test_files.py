"""The page and the figures, as files."""

import csv
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from mesowatt.report import write_report
from mesowatt.report.figures import latex
from mesowatt.report.tables import Cell, Estimate, Result, Table, headline
from mesowatt_core.errors import InputError


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links |= {value for name, value in attributes if name in ("src", "href") and value[0] != "#"}

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_hostile_names_stay_text_in_every_file(hostile, tmp_path):
    run, names = hostile
    spelt = {*names[:-1], "bell\\x07\\nline"}

    write_report([run], tmp_path / "report.html", tmp_path / "figures", labels=[names[0]])

    page = Page(tmp_path / "report.html")
    assert page.links == {"data:,"}
    assert not page.tags & {"b", "img"}
    assert names[0] in page.texts
    charts = [json.loads(text) for text in page.texts if text.startswith('{"spec"')]
    assert {host.strip() for host in charts[1]["columns"]["host"]} == spelt
    for chart in ("gantt", "cores", "power", "allocation", "queue", "colocation", "waits"):
        assert (tmp_path / f"figures/{chart}.pdf").read_bytes().startswith(b"%PDF")
        svg = ElementTree.parse(tmp_path / f"figures/{chart}.svg")
        assert not {each.tag.partition("}")[2] for each in svg.iter()} & {"script", "b", "img", "image", "a"}
        if chart in ("gantt", "power", "colocation"):
            assert {*names[2:4], *names[5:7], "bell\\x07\\nline"} <= {each.text for each in svg.iter()}
    with (tmp_path / "figures/gantt.csv").open(encoding="utf-8", newline="") as file:
        assert {row["host"] for row in csv.DictReader(file)} == {*names, "'=1+1"} - {"=1+1"}
    assert r"\textless{}/script\textgreater{}" in (tmp_path / "figures/table.tex").read_text(encoding="utf-8")


def test_latex_gets_names_as_text_and_figures_as_figures():
    rows = [[Cell("[x] \\input{y} $a_b$ 5% #1 & ~^ --z"), Cell("1.5 ± 0.2", "-3.0%")]]

    assert latex(Table("table", "", ["Run", "Cost"], rows)).splitlines()[1:] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Run & Cost \\",
        r"\midrule",
        r"{[}x{]} \textbackslash{}input\{y\} \$a\_b\$ 5\% \#1 \& \textasciitilde{}\textasciicircum{} -{}-z & "
        r"\begin{tabular}[t]{@{}r@{}}1.5 $\pm$ 0.2\\\scriptsize $-$3.0\%\end{tabular} \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_a_small_interval_or_change_is_never_rounded_to_nothing():
    figures, changes = {"energy_j": Estimate(175_327.1, 4)}, {"energy_j": Estimate(-2e-7)}

    table = headline([Result("a", figures, "modelled", changes=changes)], ["energy_j"])

    assert (table.header[1], str(table.rows[0][1])) == ("Energy (kJ)", "175.3 ± 0.004 (-0.00002%)")


def test_the_page_never_replaces_a_file_of_another_kind(hostile):
    trace = hostile[0].folder / "trace.jsonl"
    before = trace.read_bytes()

    with pytest.raises(InputError, match="is not an HTML file"):
        write_report([hostile[0]], trace)

    assert trace.read_bytes() == before


def test_the_command_writes_the_page_and_passes_on_warnings(new_trace, mesowatt, tmp_path):
    new_trace().run(reason=None)

    done = mesowatt("report", "run", "--out", "pages/one.html", "--label", "mine")

    assert "the run has not ended" in done.stderr
    assert "mine" in Page(tmp_path / "pages/one.html").texts
    assert "nothing: no such run folder" in mesowatt("report", "nothing", status=2).stderr
