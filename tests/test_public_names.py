import re
from pathlib import Path

import pytest

import chares
import chares.learners
from chares.learners import estimators

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize(
    ("module", "pages"),
    [
        (chares, "actors.md"),
        (chares.learners, "specs.md constraints.md"),
        (chares.learners.read, "specs.md"),
        (estimators, "linear.md"),
    ],
)
def test_every_public_name_exists_and_is_in_the_manual(module, pages):
    manual = "".join((DOCS / page).read_text() for page in pages.split())
    assert [name for name in module.__all__ if not hasattr(module, name)] == []
    assert [name for name in module.__all__ if not re.search(rf"`[^`\n]*\b{name}\b", manual)] == []
