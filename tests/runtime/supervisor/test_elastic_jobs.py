"""Edits the host files of real, supervised jobs."""

import contextlib
import os
import re
import select
import signal
import time

import psutil
import pytest

from chares.runtime.run_directory import event_log
from chares.runtime.supervisor.host_file import SETTLE_SECONDS

HOLD = 'while os.path.exists("hold"): open("held", "w").close(); time.sleep(0.01)'


class Job:
    """A run of `app.py` with the host file `hosts`."""

    def __init__(self, shell, hosts, command="chares --hostfile hosts run app.py", **variables):
        self.shell, self.said = shell, ""
        self.list(hosts)
        self.process = shell.start(command, **variables)

    def list(self, hosts):
        (self.shell.folder / "hosts").write_text("\n".join(hosts.split()))

    def wait_for(self, *hosts, restarts=None):
        """Waits until the job is making steps on these hosts, or on so many ranks."""

        def is_there(status):
            found = [rank["host"] for rank in status["ranks"]]
            return hosts in (tuple(found), (len(found),)) and status["progress"].get("steps")

        status = self.shell.wait_for(self.process, "app", is_there)
        assert restarts in (None, status["restarts"]), self.said
        return status

    def hear(self, words):
        """Waits until the words come on standard error."""
        start, deadline = len(self.said), time.monotonic() + 40
        while words not in self.said[start:]:
            assert time.monotonic() < deadline, self.said
            assert self.process.poll() is None, self.said
            if select.select([self.process.stderr], [], [], 0.1)[0]:
                self.said += os.read(self.process.stderr.fileno(), 1).decode(errors="replace")

    def wait_for_file(self, name):
        deadline = time.monotonic() + 40
        while not (self.shell.folder / name).exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    @contextlib.contextmanager
    def between_checkpoints(self):
        (self.shell.folder / "hold").touch()
        self.wait_for_file("held")
        yield
        for name in ("hold", "held"):
            (self.shell.folder / name).unlink()

    def finish(self):
        """Lets the job end, and returns the rank count of each launch."""
        (self.shell.folder / "go").touch()
        done = self.shell.finish(self.process)
        self.said, self.output = self.said + done.stderr, done.stdout
        assert "Traceback" not in self.said
        return [int(count) for count in re.findall(r"(?m)^from \d+ on (\d+)$", done.stdout)]


def crash_far(job, status):
    def network_of(pid):
        with contextlib.suppress(OSError):  # The process has ended.
            return os.readlink(f"/proc/{pid}/ns/net")

    (job.shell.folder / "far is down").touch()
    network = network_of(status["ranks"][-1]["pid"])
    doomed = [each for each in job.shell.processes() if network_of(each.pid) == network]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)


@pytest.fixture
def on_cluster(shell, cluster):
    def start(hosts, flags=""):
        return Job(shell, hosts, f"{cluster} chares --hostfile hosts {flags} run app.py")

    return start


def test_a_job_grows_and_shrinks_and_gives_an_undisturbed_runs_bits(shell, write, on_cluster):
    program = """
        import os
        import chares

        class Part(chares.Chare):
            value = 0.3

            def work(self, total):
                self.value = (3.7 * self.value + total / (self.index + 3)) % 1
                return self.value

        class Main(chares.Chare):
            def __init__(self):
                self.parts, self.step, self.total = chares.create_array(Part, 7), 0, 0.0

            async def main(self):
                print("from", self.step, "on", chares.rank_count())
                last = int(os.environ.get("STEPS", -1))
                while self.step != last and not (last < 0 and os.path.exists("go")):
                    self.total = await self.parts.work.reduce(chares.SUM, self.total)
                    self.step += 1
                    await chares.sleep(0.02 * (last < 0))
                    await chares.checkpoint(every_seconds=1000)
                print(self.step, self.total.hex())

        chares.run(Main)
    """
    write(program, "app.py")
    job = on_cluster("near:1")
    job.wait_for("near")
    job.list("far:2 near:1")
    job.wait_for("near", "far", "far")
    job.list("far:2")
    job.wait_for("far", "far")
    assert job.finish() == [1, 3, 2]
    assert "Resizing from 3 to 2 ranks" in job.said
    assert "Recovering" not in job.said
    result = job.output.splitlines()[-1]
    assert shell("python app.py", STEPS=result.split()[0]).stdout == f"from 0 on 1\n{result}\n"


@pytest.mark.slow
def test_resizes_are_not_failures_even_if_they_save_nothing_new(shell, write):
    program = """
        import os
        import chares

        class Main(chares.Chare):
            async def main(self):
                print("from 0 on", chares.rank_count())
                while not os.path.exists("go"):
                    await chares.sleep(0.01)
                    await chares.checkpoint(every_seconds=1000)

        chares.run(Main)
    """
    write(program, "app.py")
    job = Job(shell, "localhost:1")
    for ranks in [1, 2] * 4:
        job.list(f"localhost:{ranks}")
        job.wait_for(ranks)
    assert job.finish() == [1, 2] * 4
    assert '"loss"' not in (shell.folder / ".chares/app" / event_log.NAME).read_text()


def test_edits_before_a_checkpoint_make_one_restart_or_none(shell, app):
    app(HOLD, every=1000, held=True)
    job = Job(shell, "localhost:1")
    status = job.wait_for(1)
    with job.between_checkpoints():
        job.list("localhost:2")
        job.hear("will have 2 ranks on 1 host")
        job.list("localhost:two")
        job.hear("line 1: expected HOST")
        job.list("#again localhost:1")
        job.hear("will stay as it is")
        status = job.wait_for(1)
    steps = status["progress"]["steps"]
    shell.wait_for(job.process, "app", lambda now: now["progress"].get("steps", 0) > steps + 5)
    with job.between_checkpoints():
        job.list("localhost:4")
        job.hear("will have 4 ranks")
        job.list("localhost:2")  # This edit has no time to settle before the checkpoint.
    job.wait_for(2, restarts=1)
    assert job.finish() == [1, 2]


@pytest.mark.slow
def test_a_chosen_count_is_kept_as_far_as_the_slots_allow(shell, app):
    app(every=1000, held=True)
    job = Job(shell, "localhost:2", "chares -n 2 --hostfile hosts run app.py")
    job.wait_for(2)
    for slots, ranks in [(1, 1), (4, 2)]:
        job.list(f"localhost:{slots}")
        job.wait_for(ranks)
    shell("chares resize 3")
    job.wait_for(3)
    for slots, ranks in [(2, 2), (8, 3)]:
        job.list(f"localhost:{slots}")
        job.wait_for(ranks)
    assert job.finish() == [2, 1, 2, 3, 2, 3]


def test_a_new_host_that_is_down_joins_once_it_is_up(app, write, on_cluster):
    app(every=1000, held=True)
    down = write("", "far is down")
    job = on_cluster("near:1")
    job.wait_for("near")
    job.list("far:1 lost:1")
    job.hear("no host in hosts can be used")
    job.list("near:1 far:1 lost:1")
    down.unlink()
    job.wait_for("near", "far", restarts=1)
    assert job.finish() == [1, 2]
    assert job.said.count("without the host far") == job.said.count("without the host lost") == 1


@pytest.mark.slow
def test_a_new_host_that_cannot_see_the_run_is_left_out(app, tmp_path, on_cluster):
    app(every=1000, held=True)
    (tmp_path / "private").mkdir()
    (tmp_path / ".chares").symlink_to("private")
    job = on_cluster("near:1", "--dir private/app")
    job.wait_for("near")
    job.list("near:2 far:1")
    job.wait_for("near", "near", restarts=1)
    assert job.finish() == [1, 2]
    assert "without the host far: it cannot see the run's directory" in job.said


@pytest.mark.slow
def test_a_new_host_that_answers_but_cannot_run_the_job_is_left_out(app, on_cluster):
    app('chares.host() == "far" and os._exit(3)', every=1000, held=True)
    job = on_cluster("near:1")
    job.wait_for("near")
    job.list("near:1 far:1")
    job.hear("without the host far: the job has not run since it was added")
    job.wait_for("near", restarts=3)
    assert job.finish()[-1] == 1


@pytest.mark.slow
def test_a_removed_host_dies_before_the_checkpoint(app, on_cluster):
    app(HOLD, held=True)
    job = on_cluster("near:1 far:1", "--timeout 2")
    status = job.wait_for("near", "far")
    with job.between_checkpoints():
        job.list("near:2")
        job.hear("will have 2 ranks on 1 host")
        crash_far(job, status)
        job.hear("Recovering on 2 ranks")
    job.wait_for("near", "near", restarts=1)
    assert job.finish() == [2, 2]
    assert "without the host" not in job.said


@pytest.mark.slow
def test_a_lost_host_comes_back_when_it_is_listed_again(app, tmp_path, on_cluster):
    app(held=True)
    job = on_cluster("near:1 far:1", "--timeout 2")
    crash_far(job, job.wait_for("near", "far"))
    job.wait_for("near")
    (tmp_path / "far is down").unlink()
    job.list("near:2")
    job.wait_for("near", "near")
    job.list("near:2 far:1")
    job.wait_for("near", "near", "far", restarts=3)
    assert job.finish() == [2, 1, 2, 3]


@pytest.mark.slow
def test_a_probe_that_hangs_neither_holds_up_the_job_nor_outlives_it(shell, app, write):
    app(every=1000, held=True)
    remote_shell = write("#!/bin/sh\ntouch probed\nexec sleep 600\n", "rsh")
    remote_shell.chmod(0o755)
    variables = dict.fromkeys(["HYDRA_LAUNCHER_EXEC", "PRTE_MCA_plm_ssh_agent"], str(remote_shell))
    job = Job(shell, "localhost:1", HYDRA_LAUNCHER="rsh", **variables)
    job.wait_for(1)
    job.list("localhost:1 mute:1")
    job.wait_for_file("probed")
    assert job.finish() == [1]
    assert "without the host" not in job.said


@pytest.mark.slow
def test_a_host_file_is_followed_on_nfs(shell, app, nfs, write, tmp_path, monkeypatch):
    monkeypatch.setenv("NFS_MOUNT", str(mount := nfs.rename(tmp_path / ".chares")))
    app(every=1000, held=True)
    path = write("localhost:1\n", ".chares/lists/hosts")
    job = Job(shell, "", f"chares --hostfile {path} run app.py")
    job.wait_for(1)
    path.unlink()
    job.hear("cannot read the host file")
    write("localhost:2\n").rename(mount / "lists/hosts")
    job.wait_for(2)
    assert job.finish() == [1, 2]


WAITING = """
import os, time
import chares

def wait():
    open("began", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.01)
    return f"from 0 on {chares.rank_count()}"

class Main(chares.Chare):
    async def main(self):
        print(await chares.to_thread(wait))

"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("chares.run(Main)", "after its next checkpoint"),
        ("chares.run(Main, resumable=False)", "this job cannot be resized"),
        ("print(chares.Executor().submit(wait).result())", "this job cannot be resized"),
    ],
)
def test_a_job_that_never_saves_keeps_its_ranks(shell, write, ending, message):
    write(WAITING + ending, "app.py")
    job = Job(shell, "localhost:1", "python app.py", CHARES_HOSTFILE="hosts")
    job.wait_for_file("began")
    job.list("localhost:2")
    job.hear(message)
    time.sleep(SETTLE_SECONDS)
    assert job.finish() == [1]
    assert job.said.count(message) == 1
