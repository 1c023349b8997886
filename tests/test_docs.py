"""Every Python block of the README and the docs runs, and every link leads somewhere."""

import re
from pathlib import Path
from runpy import run_path

import pytest

ROOT = Path(__file__).resolve().parent.parent
run = run_path(str(ROOT / "docs" / "examples.py"))["run"]
each_page = pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)


@each_page
def test_examples_run_and_draw_their_figures(page):
    for file, figure in run(page):
        assert figure is not None, f"The block above {file.name} draws nothing."
        figure.canvas.draw()


@each_page
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
