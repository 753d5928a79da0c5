import itertools
import os
import subprocess
import sys
import textwrap
import uuid
from pathlib import Path

import hypothesis
import psutil
import pytest

from chares.runtime.job import rank
from chares.runtime.job.conductor import Program
from chares.runtime.job.launch import find_mpiexec

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def run_directory(tmp_path, monkeypatch):
    """Keeps the jobs that tests run in this process out of the source tree."""
    for name in ("RANKS", "CHECKPOINT_EVERY", "BALANCE_EVERY", "START", "ISA", "TERMINAL"):
        monkeypatch.delenv(f"CHARES_{name}", raising=False)
    monkeypatch.setenv("CHARES_DIR", str(tmp_path / "run"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"


@pytest.fixture
def simulate(run_directory):
    def run(main, *args, ranks=3, seed=0, version="test"):
        return rank.simulate(Program(main, args, run_directory, version), ranks, seed)

    return run


@pytest.fixture
def real_data():
    def find(name):
        path = Path(os.environ.get("CHARES_DATA", "/nowhere"), name)
        if not path.exists():
            pytest.skip(f"needs {name} in the folder that CHARES_DATA names")
        return path

    return find


@pytest.fixture
def write(tmp_path):
    """Writes text, dedented, or bytes, to a file of the given name or of a new one."""
    numbers = itertools.count()

    def to_file(contents, name=None):
        path = tmp_path / (name or f"file-{next(numbers)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        data = contents if isinstance(contents, bytes) else textwrap.dedent(contents).encode()
        path.write_bytes(data)
        return path

    return to_file


class Shell:
    """Runs commands in a test's folder. A tag in the environment finds all that they start."""

    def __init__(self, folder):
        self.folder, self.tag = folder, uuid.uuid4().hex

    def start(self, line, *, stdin=subprocess.DEVNULL, cwd=None, **variables):
        words = {
            "chares": [sys.executable, "-P", "-m", "chares"],
            "python": [sys.executable],
            "mpirun": [find_mpiexec()],
        }
        command = [part for word in line.split() for part in words.get(word, [word])]
        environment = {name: value for name, value in os.environ.items() if name != "CHARES_DIR"}
        return subprocess.Popen(
            command,
            cwd=cwd or self.folder,
            env=environment | variables | {"TEST_TAG": self.tag},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, line, *, status=0, feed="", **options):
        process = self.start(line, stdin=subprocess.PIPE, **options)
        out, err = process.communicate(feed, timeout=90)
        assert process.returncode == status, out + err
        self.expect_none_left()
        return subprocess.CompletedProcess(line, status, out, err)

    def processes(self):
        everything = psutil.process_iter(["environ"])
        return [p for p in everything if (p.info["environ"] or {}).get("TEST_TAG") == self.tag]

    def expect_none_left(self):
        psutil.wait_procs(self.processes(), timeout=10)
        assert not self.processes()


@pytest.fixture
def shell(tmp_path):
    runner = Shell(tmp_path)
    yield runner
    for process in runner.processes():
        process.kill()
