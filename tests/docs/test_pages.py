"""The manual is short, current and complete, and its links lead somewhere."""

import re

import pytest

import mesowatt
from docs import generate
from tests.conftest import ROOT
from tests.docs.pages import FENCE, PAGES

MOST_WORDS = 34_500


def prose(text):
    return FENCE.sub(lambda block: block[4] or "", text)


def links(page):
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(PAGES[page])):
        path, _, anchor = link.partition("#")
        yield ((ROOT / page).parent / path if path else ROOT / page).resolve(), anchor


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_pages_are_current():
    for path, text in generate.pages().items():
        assert path.read_text("utf-8") == text, "run python docs/generate.py"


def test_the_hand_written_pages_are_within_the_word_limit():
    assert sum(len(text.split()) for text in PAGES.values() if generate.MARK not in text) <= MOST_WORDS


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_lead_somewhere(page):
    broken = [
        (path, anchor)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_readme_links_every_page():
    assert {(ROOT / page).resolve() for page in PAGES if page != "README.md"} <= dict(
        links("README.md")
    ).keys()


def test_every_public_name_is_in_the_python_reference():
    shown = re.findall(r"`@?(\w+)", PAGES["docs/reference/python.md"])
    assert set(mesowatt.__all__) - {"__version__"} <= set(shown)


def test_the_map_for_contributors_names_files_that_exist():
    named = re.findall(
        r"\b(core|protos|master|agents|framework|mesowatt): ([^;|\n]+(?:; `[^;|\n]+)*)",
        PAGES["CONTRIBUTING.md"],
    )
    assert len(named) > 10
    for package, text in named:
        folder = ROOT / package / ("" if package == "mesowatt" else f"mesowatt_{package}")
        for path in re.findall(r"(?<= )`([\w/.]+)`", " " + text):
            assert (folder / path).exists() or (ROOT / path).exists(), f"{package}: {path}"
