import os
import sys

import pytest

from chares import cli


@pytest.fixture
def linear(capfd, monkeypatch):
    """Runs `chares linear …` in this process, and returns what it printed."""

    def run(line, status=0, before=""):
        capfd.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k != "CHARES_DIR"})
            patch.setattr(sys, "argv", ["chares", *before.split(), "linear", *line.split()])
            try:
                ended = cli.main()
            except SystemExit as stop:
                ended = stop.code
        printed = capfd.readouterr()
        assert ended == status, printed
        return printed

    return run
