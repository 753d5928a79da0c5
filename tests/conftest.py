import contextlib
import importlib.util
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import hypothesis
import psutil
import pytest

from chares.learners.classifier import fresh_processes
from chares.learners.engine.spec_import import SpecImport, import_spec
from chares.native import cuda
from chares.native.dispatch import instruction_sets
from chares.runtime.job import simulation
from chares.runtime.job.coordinator import ActorProgram
from chares.runtime.job.mpi_installation import chosen_mpi
from chares.runtime.transport.seeded import SeededNetwork

STORED_MODELS = Path(__file__).with_name("stored") / "models-1"
OF_SCHEDULERS = "SLURM", "PBS_", "LSB_", "SGE_", "PE_HOSTFILE"
OPEN_MPI_FLAGS = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]

# Under nohup, every job would inherit its deafness to the signal.
signal.signal(signal.SIGHUP, signal.SIG_DFL)

# Or OpenBLAS's idle threads would spin in each process that we start, at the cost of other tests.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

MUST_RUN = "CHARES_MUST_RUN" in os.environ
# These reasons to skip say that something is not installed. The others are about the machine.
NOT_INSTALLED = re.compile(r"CHARES_DATA|chromium|could not import|needs g\+\+|C compiler")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With CHARES_MUST_RUN set, a test fails if it lacks its data, its browser or a package."""
    report = yield
    is_skipped = report.skipped and isinstance(report.longrepr, tuple)
    if is_skipped and MUST_RUN and NOT_INSTALLED.search(report.longrepr[2]):
        report.outcome, report.longrepr = "failed", f"It must run, but: {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def run_directory(tmp_path, monkeypatch):
    """Keeps the jobs that tests run in this process out of the source tree."""
    kept = ("CHARES_DATA", "CHARES_SEEDS", "CHARES_MPI", "CHARES_PYTHONS")
    for name in list(os.environ):
        if name.startswith(("CHARES_", *OF_SCHEDULERS)) and name not in kept:
            monkeypatch.delenv(name)
    monkeypatch.setenv("CHARES_DIR", str(tmp_path / "run"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "run"


@pytest.fixture(autouse=True)
def no_fresh_processes(request, monkeypatch):
    """Trying features in fresh processes is most of a tiny build. Commands that tests start still
    do it, and so do the tests that ask for `real_fresh_processes`."""
    if "real_fresh_processes" not in request.fixturenames:
        monkeypatch.setattr(fresh_processes, "check_features", lambda *arguments: None)


@pytest.fixture
def real_fresh_processes():
    pass


@pytest.fixture(params=["baseline", "avx2", "avx512"])
def isa(request, monkeypatch):
    if request.param not in instruction_sets():
        pytest.skip(f"this processor lacks {request.param}")
    monkeypatch.setenv("CHARES_ISA", request.param)
    return request.param


@pytest.fixture
def stand_in(monkeypatch, tmp_path_factory):
    """Puts a pretended GPU in CuPy's place, here and in the processes that a test starts."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    folder = Path(__file__).with_name("stand_in")
    for name in ("cupy", "cupyx"):
        spec = importlib.util.spec_from_file_location(name, folder / f"{name}.py")
        monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("STAND_IN_GPUS", "1")
    monkeypatch.setenv("STAND_IN_CACHE", str(tmp_path_factory.getbasetemp()))


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    try:
        return cuda.gpus()[0]
    except cuda.GpuError as error:
        pytest.skip(f"needs a GPU: {error}")


@pytest.fixture
def simulate(run_directory):
    def run(main, *args, ranks=3, seed=0, version="test"):
        return simulation.simulate(
            ActorProgram(main, args, run_directory, version), SeededNetwork(ranks, seed)
        )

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
def stored_parts(monkeypatch):
    """The parts whose models the first release wrote, by name, each with a way to question it."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(sys.modules, "spec", None)  # so that the name stays free for other specs
    asked = import_spec(STORED_MODELS / "spec.py", SpecImport()).ASKED
    return {
        part.name: (part, ask, STORED_MODELS / f"{part.name}.model") for part, ask in asked.items()
    }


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
        self.folder, self.tag, self.jobs = folder, uuid.uuid4().hex, []

    def start(self, line, *, stdin=subprocess.DEVNULL, cwd=None, **variables):
        words = {
            "chares": [sys.executable, "-P", "-m", "chares"],
            "python": [sys.executable],
            "mpirun": [chosen_mpi().launcher, *OPEN_MPI_FLAGS * chosen_mpi().is_open_mpi],
        }
        command = [part for word in line.split() for part in words.get(word, [word])]
        environment = {name: value for name, value in os.environ.items() if name != "CHARES_DIR"}
        job = subprocess.Popen(
            command,
            cwd=cwd or self.folder,
            env=environment | variables | {"TEST_TAG": self.tag},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.jobs.append(job)
        return job

    def __call__(self, line, *, status=0, feed="", **options):
        process = self.start(line, stdin=subprocess.PIPE, **options)
        return self.finish(process, status, feed)

    def finish(self, job, status=0, feed=None):
        out, err = job.communicate(feed, timeout=90)
        assert job.returncode == status, out + err
        if all(each.poll() is not None for each in self.jobs):
            self.expect_none_left()
        return subprocess.CompletedProcess(job.args, status, out, err)

    def wait_for(self, job, name, condition=lambda status: status["progress"].get("steps")):
        """The status of the run `name`, once it is running and meets the condition."""
        path, deadline = self.folder / ".chares" / name / "status.json", time.monotonic() + 60
        while time.monotonic() < deadline:
            assert job.poll() is None, job.communicate()
            status = json.loads(path.read_bytes()) if path.exists() else {"state": None}
            if status["state"] == "running" and condition(status):
                return status
            time.sleep(0.01)
        raise TimeoutError(status)

    def processes(self):
        everything = psutil.process_iter(["environ"])
        return [p for p in everything if (p.info["environ"] or {}).get("TEST_TAG") == self.tag]

    def kill_all(self):
        """One that is tied to another may have ended by the time that its turn comes."""
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def expect_none_left(self):
        wait_until_empty(self.processes)

    def expect_ended(self, pids):
        """A dying process loses its environment, and so its tag, a moment before it ends."""
        wait_until_empty(
            lambda: [
                each
                for each in psutil.process_iter(["status"])
                if each.pid in pids and each.info["status"] != psutil.STATUS_ZOMBIE
            ]
        )


def wait_until_empty(find):
    deadline = time.monotonic() + 10
    while left := find():
        assert time.monotonic() < deadline, left
        time.sleep(0.02)


@pytest.fixture
def shell(tmp_path):
    runner = Shell(tmp_path)
    yield runner
    runner.kill_all()


@pytest.fixture
def nfs(tmp_path, monkeypatch):
    """A folder of which each process that a test starts has a stale view of its own."""
    (mount := tmp_path / "nfs").mkdir()
    stand_in = Path(__file__).with_name("stand_in") / "nfs"
    monkeypatch.setenv("PYTHONPATH", str(stand_in), prepend=os.pathsep)
    monkeypatch.setenv("NFS_MOUNT", str(mount))
    return mount
