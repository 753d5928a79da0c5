"""Tests host lists, Slurm's variables, and jobs over real TCP between two hosts."""

import contextlib
import os
import re
import signal
import subprocess
import time

import psutil
import pytest
from hypothesis import given, strategies as st

import chares
from chares.runtime.job import slurm
from chares.runtime.job.settings import JobSettings
from chares.runtime.job.stop_requests import TimeLimitPlanner
from chares.runtime.supervisor.hosts import chosen_hosts, local_slots, ranks_left, spread


@pytest.mark.parametrize(
    "text",
    [
        b"a:2\nb.site:3\n",
        b"\xef\xbb\xbf# ours\r\na slots=2 max_slots=4\r\n\r\n  b.site\tslots = 3 # new",
        b"a\nb.site\na\nb.site:2\n",
    ],
)
def test_a_host_file_is_read_as_people_write_it(write, text):
    assert chosen_hosts(JobSettings(hostfile=write(text))) == {"a": 2, "b.site": 3}


def test_this_host_comes_first_and_a_bare_name_has_its_cores():
    hosts = chosen_hosts(JobSettings(hosts="a, localhost:1,"))
    assert list(hosts.items()) == [("localhost", 1), ("a", local_slots())]


@pytest.mark.parametrize("entry", ["-oProxyCommand=x", "a;b", "a:0", "a:two", "$(x)", "a b"])
def test_what_is_no_host_is_refused(write, entry):
    with pytest.raises(chares.InputError, match="line 2: expected HOST"):
        chosen_hosts(JobSettings(hostfile=write(f"good\n{entry}\n")))


@given(st.integers(1, 200), st.lists(st.integers(1, 64), min_size=2, max_size=6))
def test_ranks_fill_the_slots_evenly_before_and_after_a_loss(ranks, slots):
    hosts = {f"h{number}": count for number, count in enumerate(slots)}
    counts, rounds = spread(ranks, hosts), -(-ranks // sum(slots))
    assert sum(counts.values()) == ranks
    assert next(iter(counts)) == "h0"
    assert all(0 < count <= rounds * hosts[host] for host, count in counts.items())
    remaining = dict(list(hosts.items())[1:])
    left = ranks_left(ranks, hosts, remaining)
    assert min(ranks, sum(slots[1:])) <= left <= min(ranks, rounds * sum(slots[1:]))


@given(st.floats(0.01, 20), st.floats(0.01, 20), st.floats(200, 1000))
def test_a_steady_job_saves_in_time_and_not_much_sooner(step, save, limit):
    pace, now = TimeLimitPlanner(limit, 0), step
    while not pace.is_last_chance(now):
        if pace.needs_timed_save(now):
            pace.note_save(now, now := now + save)
        now += step
    assert limit - 2 * (step + save) - 1 <= now <= limit - save


@pytest.fixture
def program(write, monkeypatch, tmp_path):
    def install(name, output):
        write(f"#!/bin/sh\nprintf '{output}'\n", f"bin/{name}").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    return install


def test_an_allocation_gives_the_hosts(program, monkeypatch):
    program("scontrol", r"n1\nn2\nn7\n")
    monkeypatch.setenv("SLURM_JOB_NODELIST", "n[1-2,7]")
    monkeypatch.setenv("SLURM_JOB_CPUS_PER_NODE", "16(x2),8")
    assert chosen_hosts(JobSettings()) == {"n1": 16, "n2": 16, "n7": 8}


@pytest.mark.parametrize(
    ("left", "seconds"), [("9:05", 545), ("1-02:00:03", 93_603), ("UNLIMITED", None)]
)
def test_an_allocation_gives_its_end(program, monkeypatch, left, seconds):
    program("squeue", left + r"\n")
    monkeypatch.setattr(time, "time", lambda: 1000)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert slurm.end_time() == (seconds and 1000 + seconds)
    monkeypatch.setenv("SLURM_JOB_END_TIME", "5000")
    assert slurm.end_time() == 5000


def network_of(pid):
    with contextlib.suppress(OSError):  # The process has ended.
        return os.readlink(f"/proc/{pid}/ns/net")


def hosts_of(status):
    return [rank["host"] for rank in status["ranks"]]


@pytest.mark.parametrize(
    "how",
    [
        "crashes",
        pytest.param("freezes", marks=pytest.mark.slow),
        pytest.param("is cut off", marks=pytest.mark.slow),
    ],
)
def test_a_job_loses_a_host_and_finishes_on_the_other(shell, app, write, cluster, how):
    app(held=True)
    job = shell.start(f"{cluster} chares --hosts near:2,far:2 --timeout 2 run app.py")
    status = shell.wait_for(job, "app")
    assert hosts_of(status) == ["near", "near", "far", "far"]
    write("", "far is down")
    network = network_of(status["ranks"][-1]["pid"])
    if how == "is cut off":
        enter = ["nsenter", "--net", "--target", str(status["ranks"][-1]["pid"])]
        subprocess.run([*enter, "ip", "address", "flush", "wire"], check=True)
    else:
        far = [p for p in shell.processes() if network_of(p.pid) == network]
        for number in [signal.SIGSTOP, signal.SIGKILL] if how == "crashes" else [signal.SIGSTOP]:
            for process in far:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
    shell.wait_for(job, "app", lambda status: hosts_of(status) == ["near", "near"])
    write("", "go")
    done = shell.finish(job)
    # Open MPI's launcher prints its notice of a lost host on standard output.
    results = re.sub(r"(?s)-{60}\n.*-{60}\n", "", done.stdout)
    first, second, last = results.splitlines()
    assert (first, last) == ("from 0 on 4", "done")
    assert second.endswith(" on 2")
    assert not second.startswith("from 0")
    assert "going on without the host far" in done.stderr


def test_an_executor_spans_two_hosts_and_goes_on_when_one_is_lost(shell, write, cluster, tmp_path):
    program = """
        import chares, os, time

        def where(number):
            open(f"on-{chares.host()}", "a").write(f"{os.getpid()} ")
            while not os.path.exists("go"):
                time.sleep(0.01)
            return chares.host()

        with chares.Executor() as pool:
            print(set(pool.map(where, range(6))))
    """
    write(program, "app.py")
    job = shell.start(f"{cluster} python app.py", CHARES_HOSTS="near:1,far:1", CHARES_TIMEOUT="2")
    while not ((far := tmp_path / "on-far").exists() and far.read_text()):
        assert job.poll() is None, job.communicate()
        time.sleep(0.01)
    write("", "far is down")
    network = network_of(int(far.read_text()))
    doomed = [p for p in shell.processes() if network_of(p.pid) == network]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    write("", "go")
    done = shell.finish(job)
    assert done.stdout == "{'near'}\n"
    assert "going on without the host far" in done.stderr


@pytest.mark.slow
def test_a_job_goes_from_2_to_4_to_1_ranks_over_two_hosts(shell, app, write, cluster):
    app(every=1000, held=True)
    write("near slots=2\nfar slots=2\n", "hosts")
    job = shell.start(f"{cluster} chares -n 2 --hostfile hosts run app.py")
    assert hosts_of(shell.wait_for(job, "app")) == ["near", "far"]
    for hosts in (["near", "near", "far", "far"], ["near"]):
        shell(f"chares resize {len(hosts)}")
        shell.wait_for(job, "app", lambda status, hosts=hosts: hosts_of(status) == hosts)
    write("", "go")
    assert shell.finish(job).stdout.endswith(" on 1\ndone\n")


@pytest.mark.slow
def test_no_message_is_lost_between_shared_memory_and_the_network(shell, write, cluster):
    program = """
        import numpy as np
        import chares

        class Main(chares.Chare):
            async def main(self):
                group, total = chares.create_group(Main), 0
                for step in range(1500):
                    cargo = np.ones(1 if step % 50 else 200_000)
                    total += (await group.echo.reduce(chares.SUM, cargo))[0]
                print(total)

            def echo(self, cargo):
                return cargo

        chares.run(Main)
    """
    write(program, "app.py")
    done = shell(f"{cluster} chares --hosts near:2,far:2 --timeout 5 run app.py")
    assert (done.stdout, done.stderr) == ("6000.0\n", "")


def test_input_that_rank_0_cannot_reach_is_an_error(shell, app, cluster):
    app("sys.stdin.read()")
    done = shell(f"{cluster} chares --hosts far:1 run app.py", feed="1\n", status=2)
    assert "standard input is on another host" in done.stderr


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        ("chares --hosts near,far run", "the host far cannot see"),
        ("mpirun -host near,far -n 2 python", "the host far cannot see"),
        ("chares --hosts near,lost run", "on the host lost: "),
    ],
)
def test_a_host_that_is_of_no_use_is_refused_at_the_start(
    shell, app, write, tmp_path, cluster, launch, message
):
    app()
    (tmp_path / "private").mkdir()
    done = shell(f"{cluster} {launch} app.py", status=2, CHARES_DIR=str(tmp_path / "private/run"))
    assert message in done.stderr
    assert not done.stdout
