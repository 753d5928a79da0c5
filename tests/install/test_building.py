"""What setup.py decides: which files to compile again, and how many at once."""

import importlib.util
import os
import shutil
from pathlib import Path

import pytest

setuptools = pytest.importorskip("setuptools")

ROOT = Path(__file__).parents[2]
GB = 2**30


@pytest.fixture
def script():
    spec = importlib.util.spec_from_file_location("setup", ROOT / "setup.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def build(script, monkeypatch):
    """Builds a tiny tree of kernels, and returns the sources that were compiled for it."""
    compiled, compile_unit = [], script.BuildKernels.compile

    def noting(self, unit, ext):
        compiled.append(str(Path(unit.source).relative_to(script.ROOT)))
        compile_unit(self, unit, ext)

    def run(*flags):
        compiled.clear()
        sources = sorted(map(str, script.ROOT.glob("*/*.c")))
        ext = setuptools.Extension("tiny", sources, [str(script.ROOT)], extra_compile_args=[*flags])
        command = script.BuildKernels(setuptools.Distribution({"ext_modules": [ext]}))
        command.ensure_finalized()
        command.run()
        return sorted(compiled)

    monkeypatch.setattr(script.BuildKernels, "compile", noting)
    return run


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_only_what_a_change_reaches_is_compiled_again(build, write):
    write('#include "a/outer.h"\nstatic int lanes[LANES];\n', "chares/native/a/simd.c")
    write('#include "inner.h"\n', "chares/native/a/outer.h")
    write("", "chares/native/inner.h")
    write("int plain;\n", "chares/native/b/plain.c")
    everything = [*["a/simd.c"] * 3, "b/plain.c"]
    assert build() == everything
    assert build() == []
    write("enum { CHANGED };\n", "chares/native/inner.h")
    assert build() == ["a/simd.c"] * 3
    assert build("-DOTHER") == everything
    assert len(list(Path("build/objects").iterdir())) == len(everything)


@pytest.mark.parametrize(
    ("groups", "files", "jobs"),
    [
        ("0::/", {}, 16),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"job/memory.max": GB, "job/step/memory.max": "max"}, 2),
        ("0::/", {"memory.max": GB // 10}, 1),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": 200, "cpu/cpu.cfs_period_us": 100}, 2),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 16),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2 * GB}, 4),
    ],
)
def test_compilers_fit_the_cores_and_the_memory(script, write, monkeypatch, groups, files, jobs):
    monkeypatch.delenv("MAX_JOBS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(16))
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 2**24, "SC_PAGE_SIZE": 4096}.get)
    monkeypatch.setattr(script, "MEMINFO", Path("proc/meminfo"))
    monkeypatch.setattr(script.cgroups, "_PROCESS", Path("proc/self"))
    mounts = """\
        1 0 0:1 / sys/fs/cgroup rw - cgroup2 none rw
        2 0 0:2 / sys/fs/cgroup/cpu rw - cgroup none rw,cpu,cpuacct
        3 0 0:3 / sys/fs/cgroup/memory rw - cgroup none rw,memory
    """
    write(mounts, "proc/self/mountinfo")
    write(groups, "proc/self/cgroup")
    write(f"MemAvailable:   {64 * 2**20} kB\n", "proc/meminfo")
    for name, text in files.items():
        write(f"{text}\n", f"sys/fs/cgroup/{name}")
    assert script.usable_jobs() == jobs
    write("MemAvailable:   600000 kB\n", "proc/meminfo")
    assert script.usable_jobs() == 1
    monkeypatch.setenv("MAX_JOBS", "5")
    assert script.usable_jobs() == 5
