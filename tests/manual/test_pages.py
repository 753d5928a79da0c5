"""What holds for the manual as a whole."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


def test_every_page_with_code_has_a_test_that_runs_it():
    tests = "".join(each.read_text() for each in Path(__file__).parent.glob("test_*_pages.py"))
    with_code = [x.name for x in PAGES if re.search(r"^```(python|sh)$", x.read_text(), re.M)]
    assert [name for name in with_code if not re.search(rf'["/]{name}"', tests)] == []


def test_make_bench_runs_every_benchmark_that_the_manual_quotes():
    quoted, run = (
        set(re.findall(r"benchmarks/\w+\.py", (ROOT / name).read_text()))
        for name in ("docs/benchmarks.md", "Makefile")
    )
    assert quoted - run == {"benchmarks/linear_data.py"}  # which only makes their data
