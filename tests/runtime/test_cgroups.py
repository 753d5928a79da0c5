"""A job keeps within a container's limits: those of its control groups, and a small /dev/shm."""

import os
import subprocess

import pytest

import chares
from chares.runtime import cgroups
from chares.runtime.job.mpi_installation import chosen_mpi
from chares.runtime.job.settings import JobSettings
from chares.runtime.supervisor.hosts import chosen_hosts

MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
GIB = 1 << 30
ECHO = """
    import numpy as np
    import chares

    class Main(chares.Chare):
        async def main(self):
            group = chares.create_group(Main)
            print(sum(len(each) for each in await group.echo(np.ones(100_000))))

        def echo(self, cargo):
            return cargo

    chares.run(Main)
"""


@pytest.fixture
def container(write, tmp_path, monkeypatch):
    """Lays out the kernel's files for a process in the group /pod/app, on 64 cores."""
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path / "proc")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))

    def lay_out(version, files, root="/"):
        mounted = f"{root} {tmp_path}/c\\040groups"
        if version == 2:
            write("0::/pod/app\n", "proc/cgroup")
            write(f"9 1 0:9 {mounted} rw shared:4 - cgroup2 cgroup2 rw\n", "proc/mountinfo")
        else:
            write("4:memory:/pod/app\n3:cpuset:/\n2:cpu,cpuacct:/pod/app\n0::/\n", "proc/cgroup")
            write(
                f"7 1 0:7 {mounted}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
                f"8 1 0:8 {mounted}/memory rw - cgroup cgroup rw,memory\n"
                f"9 1 0:9 / {tmp_path}/unified rw - cgroup2 cgroup2 rw\n",
                "proc/mountinfo",
            )
        for name, text in files.items():
            write(f"{text}\n", f"c groups/{name}")

    return lay_out


def quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("version", "root", "files", "cores"),
    [
        (2, "/", {"pod/app/cpu.max": "max 100000"}, 64),
        (2, "/", {"pod/app/cpu.max": "250000 100000"}, 3),
        (2, "/", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "5000 50000"}, 1),
        (2, "/", {"pod/app/cpu.max": "9900000 100000", "other/cpu.max": "1000 1000"}, 64),
        (2, "/pod/app", {"cpu.max": "400000 100000"}, 4),
        (2, "/other", {"cpu.max": "400000 100000"}, 64),
        (1, "/", quota("cpu/pod/app", -1), 64),
        (1, "/", quota("cpu/pod/app", 800_000) | quota("cpu/pod", 200_000), 2),
        (1, "/pod/app", quota("cpu", 600_000), 6),
    ],
)
def test_the_default_rank_count_obeys_the_lowest_quota(container, version, root, files, cores):
    container(version, files, root)
    assert chares.usable_cores() == cores
    assert chosen_hosts(JobSettings()) == {"localhost": min(cores, MEMORY >> 27)}


@pytest.mark.parametrize(
    ("version", "root", "files", "memory"),
    [
        (2, "/", {"pod/app/memory.max": "max"}, MEMORY),
        (2, "/", {"pod/app/memory.max": 2 * GIB, "pod/memory.max": GIB}, GIB),
        (1, "/", {"memory/pod/app/memory.limit_in_bytes": 9223372036854771712}, MEMORY),
        (1, "/", {"memory/pod/memory.limit_in_bytes": GIB}, GIB),
        (1, "/pod/app", {"memory/memory.stat": f"rss 5\nhierarchical_memory_limit {GIB}"}, GIB),
    ],
)
def test_the_usable_memory_is_the_lowest_limit(container, version, root, files, memory):
    container(version, files, root)
    assert chares.usable_memory() == memory


def test_with_no_control_groups_the_machine_is_the_limit(container):
    assert (chares.usable_cores(), chares.usable_memory()) == (64, MEMORY)


def test_a_memory_limit_bounds_the_ranks_and_a_shared_array(container):
    class Main(chares.Chare):
        async def main(self):
            await chares.create_shared(GIB // 2 + 1, "u1")

    container(2, {"pod/memory.max": GIB // 2})
    assert chosen_hosts(JobSettings()) == {"localhost": 4}
    with pytest.raises(MemoryError, match="the job can use 536,870,912"):
        chares.run(Main)


@pytest.fixture
def with_shm(write):
    """Gives the words that run a command with a /dev/shm of some size, of which some is taken."""
    if subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs the right to make a mount namespace")
    write(ECHO, "app.py")
    script = """
        mount -t tmpfs -o "size=$1" none /dev/shm && head -c "$2" /dev/zero >/dev/shm/taken
        shift 2 && exec "$@"
    """
    write(script, "enter")
    return lambda size, taken=0: f"unshare -m sh enter {size} {taken}"


# Each rank has less room here than one of 128 would have in a container's 64 MB.
@pytest.mark.parametrize(
    ("size", "taken", "launch"),
    [("1M", 0, "mpirun -n 3 python"), ("64M", "63M", "chares -n 3 run")],
)
def test_a_job_fits_in_a_small_dev_shm(shell, with_shm, size, taken, launch):
    done = shell(f"{with_shm(size, taken)} {launch} app.py")
    assert (done.stdout, done.stderr) == ("300000\n", "")


def test_a_full_dev_shm_is_named(shell, with_shm):
    if chosen_mpi().is_open_mpi:
        assert shell(f"{with_shm('1M', '1M')} chares -n 2 run app.py").stdout == "200000\n"
    else:
        done = shell(f"{with_shm('1M', '1M')} chares -n 2 run app.py", status=2)
        assert "/dev/shm has 0 bytes free" in done.stderr
