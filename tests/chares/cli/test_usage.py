"""Bad usage is explained, with status 2. These run in this process, as none starts a job."""

import os
import sys
from unittest import mock

import pytest

from chares import cli


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fly", "invalid choice"),
        ("--fre run app.py", "unrecognized arguments: --fre"),
        ("-n 0 run app.py", "at least 1"),
        ("--checkpoint-every -1 run app.py", "number of seconds"),
        ("run missing.py", "missing.py: no such file"),
        ("--simulate x run app.py", "expected a seed"),
        ("--simulate 1 status", "go with the commands run and train"),
        ("--trace predict app.py", "cannot be traced"),
        ("--trace tag predict a b", "cannot be traced"),
        ("inspect app.py", "no such file or folder"),
        ("inspect /dev/null", "not in chares' own model format"),
        ("inspect .", "holds no checkpoint"),
        ("report app.py", "no job has left metrics"),
        ("status", "found no run"),
        ("--dir elsewhere stop", "no job has run in"),
        ("resize 0", "at least 1"),
        ("resize 99999999999", "at most 65,536"),
        ("--timeout 0 doctor", "at least 1 second"),
        ("--mpi nowhere doctor", "cannot find the MPI launcher nowhere"),
        ("--hostfile nothing doctor", "cannot read the host file"),
    ],
)
def test_bad_usage_names_the_cause_and_leaves_nothing(
    write, tmp_path, monkeypatch, capsys, line, message
):
    program = write("raise AssertionError", "app.py")
    monkeypatch.delenv("CHARES_DIR")
    monkeypatch.setattr(sys, "argv", ["chares", *line.split()])
    monkeypatch.setattr("gc.freeze", lambda: None)
    with mock.patch.dict(os.environ), pytest.raises(SystemExit, match=r"^2$"):
        sys.exit(cli.main())
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [program]
