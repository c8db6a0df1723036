import re
from pathlib import Path

import pytest

from mnemolog.cli.reference.files import generated

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as the file and the anchor that it names."""
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    linked = {path for path, _ in links(ROOT / "README.md")}
    assert [page.name for page in ROOT.glob("docs/*.md") if page.resolve() not in linked] == []


def test_the_generated_files_are_current():
    outdated = [path.name for path, text in generated(ROOT).items() if path.read_text("utf-8") != text]
    assert outdated == [], "Run: python -m mnemolog.cli.reference"
