"""Every link in the manual, and every page of it that the source names, leads somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCES = ("benchmarks", "chaos", "deploy", "examples", "libs", "services", "tests", "tools")
TEXT = {".py", ".yaml", ".yml", ".json", ".tpl", ".txt", ".html", ".js", ".sh", ".toml"}


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them."""
    titles = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(link, origin):
    path, _, anchor = link.partition("#")
    target = origin.parent / path if path else origin
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_resolve(page):
    links = re.findall(r"\]\(([^)\s]+)\)", prose(page))

    assert [link for link in links if "://" not in link and not resolves(link, page)] == []


def test_the_pages_that_the_source_names_exist():
    files = [*ROOT.iterdir(), *(path for name in SOURCES for path in (ROOT / name).rglob("*"))]
    named = {
        (link, str(path.relative_to(ROOT)))
        for path in files
        if path.suffix in TEXT and path.is_file()
        for link in re.findall(r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text("utf-8"))
    }

    assert named
    assert [(link, path) for link, path in named if not resolves(link, ROOT / "README.md")] == []
