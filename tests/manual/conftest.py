import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from chares.runtime.job.mpi_installation import chosen_mpi

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def blocks():
    """Naming all of a page's blocks makes its test fail when it gains one that is not run."""

    def of(page, *languages):
        text = (DOCS / page).read_text()
        found = re.findall(r"^```(python|sh)\n(.*?)^```$", text, re.M | re.S)
        assert [language for language, _ in found] == list(languages)
        return [code for _, code in found]

    return of


@pytest.fixture
def sh(shell, write, tmp_path):
    """Runs a script in which the commands are those of this environment."""
    mpi = chosen_mpi()
    flags = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"] * mpi.is_open_mpi
    commands = {
        "chares": [sys.executable, "-P", "-m", "chares"],
        "python": [sys.executable],
        "mpirun": [mpi.launcher, *flags],
    }
    for name, words in commands.items():
        write(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n', f"bin/{name}").chmod(0o755)

    def run(script, **options):
        path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
        return shell(f"bash -e {write(script).name}", PATH=path, **options)

    return run
