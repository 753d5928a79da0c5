"""Installs the last commit as users do, and runs a job with it. `make test-install` runs these.

Under root, the job also runs as `nobody`, who must be able to run the Python that PYTHON names.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = os.environ.get("PYTHON", sys.executable)

pytestmark = [pytest.mark.install, pytest.mark.timeout(900)]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def place():
    """Outside the checkout, with a space in its name, and open to every user."""
    with tempfile.TemporaryDirectory(prefix="chares café ") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def wheel_from_the_sdist(place, python):
    run("git", "clone", ROOT, place / "source")
    run(python, "-m", "pip", "install", "--target", place / "tools", "build")
    tools = os.environ | {"PYTHONPATH": str(place / "tools")}
    run(python, "-m", "build", "--outdir", place / "dist", place / "source", env=tools)
    shutil.rmtree(place / "source")
    [wheel] = place.glob("dist/*-cp311-abi3-*.whl")
    return wheel


def git_url(place, python):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize(
    ("source", "compiler"), [(wheel_from_the_sdist, "gcc"), (git_url, "clang")]
)
def test_an_installation_runs_a_job_for_any_user(place, monkeypatch, source, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    monkeypatch.setenv("CC", compiler)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(PYTHON, "-m", "venv", place / "my env")
    python, chares = (place / "my env/bin" / name for name in ("python", "chares"))
    run(python, "-m", "pip", "install", source(place, python))
    [kernels] = place.glob("my env/lib/*/site-packages/chares/native/_kernels*.so")
    assert (b"clang version" in kernels.read_bytes()) == (compiler == "clang")

    for user in [None, *["nobody"] * (os.geteuid() == 0)]:
        home = place / f"home of {user}"
        home.mkdir()
        home.chmod(0o777)
        for name in ("spam.py", "hello.py"):
            shutil.copy(ROOT / "docs/examples" / name, home)
        with (home / "spam.py").open("a") as spec:
            spec.write("import chares\nopen(f'rank {chares.rank()}', 'w').close()\n")
        for name in ("train.tsv", "test.tsv"):
            (home / name).write_text("spam\twin a prize\nham\tsee you at six\n" * 20)
        bare = {"cwd": home, "user": user, "env": {"PATH": "/usr/bin:/bin", "HOME": str(home)}}
        report = json.loads(run(chares, "-n", "2", "train", "spam.py", "--json", **bare))
        assert report["spam"]["test"]["accuracy"] == 1
        assert (home / "rank 1").exists()
        assert run(chares, "predict", "spam.py", input="a prize\n", **bare) == "spam\n"
        with tempfile.TemporaryFile() as private:  # which only its owner could open again
            private.write(b"at six\n"), private.seek(0)
            assert run(chares, "-n", "2", "predict", "spam.py", stdin=private, **bare) == "ham\n"
        assert run(chares, "-n", "2", "run", "hello.py", **bare).endswith("on rank 1\n")
        assert Path(home, run(chares, "report", "spam.py", **bare).strip()).is_file()
