"""Tests status, stop, resize, signals and time limits, with and without a supervisor."""

import json
import os
import signal
import socket
import time

import psutil
import pytest

LAUNCHES = ["chares -n 2 run", "mpirun -n 2 python", "python"]


def resumes(shell, write):
    write("", "go")
    lines = shell("python app.py").stdout.splitlines()
    return not lines[0].startswith("from 0 ") and lines[-1] == "done"


@pytest.mark.parametrize("launch", LAUNCHES)
@pytest.mark.slow
def test_status_shows_the_job_and_stop_saves_it(shell, app, write, launch):
    app(every=1000, held=True)
    job = shell.start(f"{launch} app.py")
    shell.wait_for(job, "app")
    status = json.loads(shell("chares --dir .chares/app status --json").stdout)
    assert (status["state"], status["checkpoints"]) == ("running", [])
    assert status["progress"]["steps"] > 0
    assert (status["supervisor"] or {}).get("pid") == (job.pid if "chares" in launch else None)
    assert [rank["rank"] for rank in status["ranks"]] == ([0] if launch == "python" else [0, 1])
    for rank in status["ranks"]:
        assert rank["host"] == socket.gethostname()
        assert psutil.Process(rank["pid"]).cmdline()[-1] == "app.py"
    if "chares" not in launch:
        assert "chares -n" in shell("chares resize 3", status=2).stderr

    shell("chares stop")
    assert "Stopped at checkpoint 1" in shell.finish(job, 75).stderr
    status = json.loads(shell("chares status app.py --json").stdout)
    assert (status["state"], status["ranks"]) == ("stopped", [])
    assert [each["number"] for each in status["checkpoints"]] == [1]
    assert "no job is running" in shell("chares stop", status=2).stderr
    assert resumes(shell, write)
    assert "finished" in shell("chares status").stdout


def test_a_job_grows_and_shrinks(shell, app, write):
    app(every=1000, held=True)
    job = shell.start("chares -n 2 run app.py")
    shell.wait_for(job, "app")
    for size in (4, 1):
        shell(f"chares resize {size}")
        shell.wait_for(job, "app", lambda status, size=size: len(status["ranks"]) == size)
    write("", "go")
    starts = [line.split() for line in shell.finish(job).stdout.splitlines()[:-1]]
    assert [start[3] for start in starts] == ["2", "4", "1"]
    assert 0 == int(starts[0][1]) < int(starts[1][1]) < int(starts[2][1])


def test_a_program_with_a_directory_of_its_own_is_steered_through_it(shell, app, tmp_path):
    app(every=1000, held=True)
    path = tmp_path / "app.py"
    path.write_text(path.read_text().replace("run(Main)", "run(Main, directory='.chares/own')"))
    job = shell.start("chares -n 2 run app.py")
    shell.wait_for(job, "own")
    shell("chares stop --dir .chares/own")
    shell.finish(job, 75)
    assert (tmp_path / ".chares" / "own" / "checkpoints" / "1").is_dir()


@pytest.mark.parametrize(
    ("launch", "number", "rank"),
    [
        ("chares -n 2 run", signal.SIGINT, None),
        ("chares -n 2 run", signal.SIGTERM, None),
        ("chares -n 2 run", signal.SIGUSR1, None),
        ("chares -n 1 run", signal.SIGHUP, None),
        ("chares -n 2 run", signal.SIGTERM, 1),
        ("mpirun -n 2 python", signal.SIGUSR1, None),
        ("python", signal.SIGINT, None),
        ("python", signal.SIGTERM, None),
    ],
)
def test_a_signal_saves_and_exits_with_75(shell, app, write, launch, number, rank):
    app(every=1000, held=True)
    job = shell.start(f"{launch} app.py")
    status = shell.wait_for(job, "app")
    os.kill(job.pid if rank is None else status["ranks"][rank]["pid"], number)
    assert "Traceback" not in shell.finish(job, 75).stderr
    assert resumes(shell, write)


def test_a_signal_from_a_dying_launcher_does_not_stop_the_recovery(shell, app, write):
    app(held=True)
    job = shell.start("chares -n 2 run app.py")
    leader, other = (rank["pid"] for rank in shell.wait_for(job, "app")["ranks"])
    os.kill(leader, signal.SIGSTOP)
    os.kill(other, signal.SIGTERM)
    time.sleep(0.2)
    os.kill(leader, signal.SIGKILL)
    shell.wait_for(job, "app", lambda status: status["restarts"])
    write("", "go")
    assert shell.finish(job).stdout.endswith("done\n")


@pytest.mark.parametrize("launch", ["chares -n 2 run", "python"])
def test_a_second_ctrl_c_exits_at_once(shell, app, launch):
    app("if step == 2: time.sleep(600)")
    job = shell.start(f"{launch} app.py")
    shell.wait_for(job, "app", lambda status: status["progress"].get("steps") == 2)
    job.send_signal(signal.SIGINT)
    assert "Ctrl-C again" in job.stderr.readline()
    shell("chares status")
    job.send_signal(signal.SIGINT)
    shell.finish(job, 130)


def test_ctrl_c_saves_although_it_has_ended_the_reader_of_the_output(shell, app):
    app("print('.', file=sys.stderr if step % 2 else sys.stdout)", every=1000, held=True)
    job = shell.start("chares -n 2 run app.py")
    shell.wait_for(job, "app")
    job.send_signal(signal.SIGINT)
    job.stdout.close()
    job.stderr.close()
    assert job.wait(30) == 75
    app()
    assert "Resuming" in shell("chares -n 1 --resume run app.py").stderr


def test_a_process_that_a_method_forks_can_still_be_terminated(shell, app):
    fork = "p = m.get_context('fork').Process(target=time.sleep, args=[600])"
    ending = "p.start(); time.sleep(0.1); p.terminate(); p.join()"
    app(f"if step == 1: import multiprocessing as m; {fork}; {ending}")
    assert shell("python app.py").stdout.endswith("done\n")


@pytest.mark.parametrize("launch", LAUNCHES)
@pytest.mark.slow
def test_the_time_limit_saves_and_exits_with_75(shell, app, write, launch):
    app(every=1000, held=True)
    done = shell(
        f"{launch} app.py", status=75, CHARES_TIME_LIMIT="2" if launch == "python" else "5"
    )
    assert "time limit" in done.stderr
    assert resumes(shell, write)


@pytest.mark.parametrize(("launch", "step", "status"), [(LAUNCHES[0], 1, 75), (LAUNCHES[1], 0, 1)])
@pytest.mark.slow
def test_the_time_limit_does_not_wait_for_a_long_method(shell, app, launch, step, status):
    app(f"if step == {step}: time.sleep(600)")
    done = shell(f"{launch} app.py", status=status, CHARES_TIME_LIMIT="4")
    assert "the time limit came before" in done.stderr


def test_two_jobs_cannot_share_a_directory(shell, app, write):
    app(every=1000, held=True)
    job = shell.start("chares -n 1 run app.py")
    first = shell.wait_for(job, "app")
    others = [shell.start(f"{launch} app.py") for launch in ("chares -n 2 --fresh run", "python")]
    for other in others:
        assert "in use by another job" in shell.finish(other, 2).stderr
    assert shell.wait_for(job, "app")["ranks"] == first["ranks"]
    write("", "go")
    shell.finish(job)


def test_the_doctor_tries_a_job(shell):
    findings = json.loads(shell("chares doctor --json", CHARES_ISA="baseline").stdout)
    assert findings["job"].startswith("ok: 2 ranks")
    assert findings["simd"].startswith("baseline")
    assert findings["mpi"].startswith(("MPICH", "Open MPI"))
    assert os.access(findings["launcher"], os.X_OK)


def test_a_launcher_that_does_not_match_the_library_is_refused(shell, app):
    app()
    done = shell(
        "python app.py", status=2, PMI_SIZE="2", MPI_LOCALNRANKS="2", OMPI_COMM_WORLD_SIZE="2"
    )
    assert "launcher does not match" in done.stderr
    done = shell("python app.py", status=2, SLURM_STEP_NUM_TASKS="2")
    assert "started 2 ranks, but" in done.stderr
