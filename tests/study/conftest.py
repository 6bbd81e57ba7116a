import pytest

PLUGIN = """
import os

from mesowatt import Offer, OfferPolicy, Priority, View, register


@register("mine")
class Mine(OfferPolicy):
    fate: str = "works"

    def prepare(self, view: View) -> None:
        from beside import LONGEST_FIRST

        self.jobs = view.queue.ordered(lambda job: job.duration_us, reverse=LONGEST_FIRST)

    def consider(self, offer: Offer) -> None:
        if self.fate == "raises":
            raise ValueError("no luck")
        if self.fate == "exits":
            os._exit(3)
        offer.pack(self.jobs)


@register("wide")
class Wide(Priority):
    scale: float = 1.0
    power: int = 1

    def key(self, job, view):
        return self.scale * job.duration_us**self.power
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The working folder. Together, its two jobs take 126.491 s and 18,973.7 J; in turn, 200 s and 26,000 J."""
    files = {
        "jobs.json": '[{"name": "j", "cpu": 1, "ram": 1, "watts": 80, "duration": 100, "inst": 2}]',
        "cluster.toml": '[[agents]]\nname = "a"\ncpus = 2\nmem = 10\nwatts = 100\nidle_watts = 50\n',
        "plugin.py": PLUGIN,
        "beside.py": "LONGEST_FIRST = True\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path
