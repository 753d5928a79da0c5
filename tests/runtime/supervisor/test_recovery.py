"""A supervised job outlives its ranks, and no rank outlives its supervisor."""

import os
import signal
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", "was killed"),
        ("os.kill(os.getpid(), signal.SIGSTOP)", "has been silent for 2 s"),
        ("os._exit(0)", "exited without a word, with status 0"),
        ("os.kill(os.getppid(), signal.SIGKILL)", "launcher ended"),
    ],
    ids=["killed", "frozen", "silent", "watchdog"],
)
def test_the_job_goes_on_from_its_last_checkpoint(shell, app, tmp_path, fault, cause):
    app(f"if (self.index, step) == (3, 7) and once('hit'): {fault}; time.sleep(60)")
    done = shell("chares -n 2 --timeout 2 --fresh run app.py")
    assert done.stdout == "from 0 on 2\nfrom 7 on 2\ndone\n"
    assert cause in done.stderr
    assert "launcher" in cause or "rank 1 on" in done.stderr
    left = {path.name for path in (tmp_path / ".chares" / "app").iterdir()}
    assert left <= {"status.json", "metrics.jsonl", ".chares-run", ".chares-lock"}


def test_one_rank_is_supervised_too(shell, app):
    app("if step == 3 and once('hit'): os.abort()", after="assert 'mpi4py' not in sys.modules")
    assert shell("chares -n 1 run app.py").stdout == "from 0 on 1\nfrom 3 on 1\ndone\n"


def test_a_rank_that_holds_the_gil_is_not_taken_for_dead(shell, app):
    app("if (self.index, step) == (3, 1): import ctypes; ctypes.PyDLL(None).sleep(2)")
    done = shell("chares -n 2 --timeout 1 run app.py")
    assert (done.stdout, done.stderr) == ("from 0 on 2\ndone\n", "")


@pytest.mark.parametrize(
    "where", [{"during": "if step == 2: 1 / 0"}, {"after": "1 / (chares.rank() - 1)"}]
)
def test_an_exception_is_reported_and_not_retried(shell, app, where):
    app(**where)
    done = shell("chares -n 2 run app.py", status=1)
    assert done.stdout.count("from") == 1
    assert done.stderr.endswith("ZeroDivisionError: division by zero\n")


def test_retries_that_save_nothing_new_are_bounded(shell, write):
    program = """
        import os
        import chares

        class Main(chares.Chare):
            async def main(self):
                print("try")
                await chares.checkpoint()
                os._exit(3)

        chares.run(Main)
    """
    write(program, "app.py")
    done = shell("chares -n 1 run app.py", status=1)
    assert done.stdout == "try\n" * 5
    assert "giving up" in done.stderr.splitlines()[-1]


def test_retries_that_get_on_are_not(shell, app):
    app("if step % 3 == 2 and once(f'hit {step}'): os._exit(3)")
    assert shell("chares -n 1 run app.py").stdout.count("from") == 7


def test_a_loss_after_main_has_returned_does_not_start_it_all_again(shell, app):
    app(after="if chares.rank() == 0 and once('hit'): os._exit(0)")
    assert shell("chares -n 2 run app.py").stdout == "from 0 on 2\ndone\nfrom 20 on 2\ndone\n"


def test_with_no_sound_checkpoint_a_recovery_starts_from_the_beginning(shell, app):
    harm = "os.truncate('.chares/app/checkpoints/1/part-0', 5)"
    app(f"if step == 1 and once('hit'): {harm}; os._exit(0)")
    done = shell("chares -n 1 run app.py")
    assert done.stdout == "from 0 on 1\nfrom 0 on 1\ndone\n"
    assert "falling back to the beginning" in done.stderr


@pytest.mark.parametrize(
    ("call", "restart"),
    [
        ("chares.run(Main, name)", "a 4\nb 3"),
        ("chares.run(Main)", "a 4\nb 3"),
        ("os.path.exists(name) or (chares.run(Main, name), open(name, 'w'))", "b 3"),
    ],
    ids=["by argument", "by a global", "skipping the finished"],
)
def test_each_of_a_programs_jobs_resumes_its_own_checkpoint(shell, write, tmp_path, call, restart):
    program = f"""
        import os
        import chares

        class Main(chares.Chare):
            def __init__(self, *_):
                self.name, self.step = name, 0

            async def main(self):
                print(self.name, self.step)
                while self.step < 4:
                    self.step += 1
                    await chares.checkpoint()
                    if (self.name, self.step) == ("b", 3):
                        os._exit(0)

        for name in "abc":
            {call}
    """
    write(program, "app.py")
    assert shell("chares -n 1 run app.py").stdout == f"a 0\nb 0\n{restart}\nc 0\n"
    assert not (tmp_path / ".chares" / "app" / "checkpoints").exists()


def test_a_job_never_takes_the_checkpoint_of_one_that_failed(shell, app, tmp_path):
    app("assert step < 2")
    path = tmp_path / "app.py"
    twice = "try: chares.run(Main)\nexcept AssertionError: sys.argv.append('b'), chares.run(Main)"
    path.write_text(path.read_text().replace("chares.run(Main)", twice))
    assert "the arguments changed" in shell("chares -n 1 run app.py", status=2).stderr


@pytest.mark.parametrize(
    "call", ["run(Main, resumable=False)", "launch(resumable=False); chares.run(Main)"]
)
def test_a_job_that_is_not_resumable_is_not_retried(shell, app, tmp_path, call):
    app("os._exit(0)")
    path = tmp_path / "app.py"
    path.write_text(path.read_text().replace("run(Main)", call))
    assert shell("chares -n 1 run app.py", status=1).stdout == "from 0 on 1\n"


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_ranks_stray_child_neither_holds_the_job_nor_outlives_it(shell, app, ranks):
    app(after="import subprocess; subprocess.Popen(['sleep', '600'])")
    assert shell(f"chares -n {ranks} run app.py").stdout.endswith("done\n")


def test_a_slow_reader_gets_all_that_was_printed_before_a_stop(shell, app):
    app("if (self.index, step) == (0, 0): print('x' * 120_000)", every=1000, held=True)
    job = shell.start("chares -n 1 run app.py")
    shell.wait_for(job, "app")
    job.terminate()
    while "Stopped at" not in job.stderr.readline():
        pass
    time.sleep(1.5)
    assert shell.finish(job, 75).stdout.count("x") == 120_000


@pytest.mark.parametrize("kind", ["pipe", "file"])
def test_every_attempt_reads_the_whole_input(shell, write, kind):
    program = """
        import os, sys
        import chares

        class Main(chares.Chare):
            async def main(self):
                if not os.path.exists("hit"):
                    open("hit", "w").write(sys.stdin.read(100_000))
                    os._exit(0)
                print(sum(map(int, sys.stdin)))

        chares.run(Main)
    """
    write(program, "app.py")
    text = "".join(f"{number}\n" for number in range(100_000))
    if kind == "pipe":
        done = shell("chares -n 2 run app.py", feed=text)
    else:
        with write("skipped\n" + text).open("rb", buffering=0) as file:
            file.read(8)
            done = shell.finish(shell.start("chares -n 2 run app.py", stdin=file))
    assert done.stdout == f"{sum(range(100_000))}\n"


@pytest.mark.slow
def test_a_rank_that_never_joins_is_named(shell, app, tmp_path):
    app()
    path = tmp_path / "app.py"
    path.write_text("import chares\nif chares.rank(): raise SystemExit\n" + path.read_text())
    assert "every rank must call chares.run" in shell("chares -n 2 run app.py", status=1).stderr


@pytest.mark.parametrize("ranks", [1, 2])
def test_no_rank_outlives_the_supervisor_and_its_lock_goes_too(shell, app, write, ranks):
    app("if step == 0: os.system('sleep 600 &')", held=True)
    job = shell.start(f"chares -n {ranks} run app.py")
    status = shell.wait_for(job, "app", lambda status: status["progress"].get("steps", 0) > 1)
    os.kill(status["ranks"][-1]["pid"], signal.SIGSTOP)
    job.kill()
    shell.finish(job, -signal.SIGKILL)
    shell.expect_ended([rank["pid"] for rank in status["ranks"]])
    assert "killed" in shell("chares status").stdout
    write("", "go")
    assert "Resuming from checkpoint" in shell("python app.py").stderr


def test_a_reader_that_leaves_ends_the_job(shell, app):
    app("print('a line')", held=True)
    job = shell.start("chares -n 2 run app.py")
    job.stdout.readline()
    job.stdout.close()
    assert job.wait(30) == 1
    assert "Recovering" not in job.stderr.read()
    shell.expect_none_left()


@pytest.mark.slow
def test_a_short_chaos_run_ends_with_the_undisturbed_bits(shell, write):
    write((ROOT / "benchmarks" / "chaos.py").read_text(), "chaos.py")
    for name in ("churn.py", "churn_spec.py"):
        write((ROOT / "benchmarks" / "faults" / name).read_text(), f"faults/{name}")
    assert "all with the undisturbed bits" in shell("python chaos.py 7").stdout
