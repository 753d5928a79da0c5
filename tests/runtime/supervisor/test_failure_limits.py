"""A supervisor retries a job that makes progress, obeys a second signal, and names a crash."""

import signal
import time
from pathlib import Path

import pytest

from chares.runtime.job.mpi_installation import chosen_mpi
from chares.runtime.supervisor.cause_of_death import cause_of_death

COUNTING = """
    import os
    import chares

    class Main(chares.Chare):
        step = 0

        async def main(self):
            for _ in range(3):
                {work}
            os._exit(9)

    chares.run(Main)
"""

SPEC = """
    import ctypes, itertools, os
    from chares.learners import SVM, discrete, learn, read

    calls = itertools.count()

    def parse(text):
        {fault}
        return text.split()

    @discrete
    def words(message):
        return parse(message.text)

    spam = learn(using=words, data=read.table("*.tsv", columns="label text"), learner=SVM())
"""


def test_a_job_that_is_lost_before_each_save_is_due_saves_sooner(shell, write):
    work = "self.step += 1; self.step > 8 and exit(print('done')); await chares.checkpoint(3600)"
    write(COUNTING.format(work=work), "app.py")
    assert shell("chares -n 1 run app.py").stdout == "done\n"


@pytest.mark.parametrize(("is_new", "status", "tries"), [(True, 0, 8), (False, 1, 5)])
def test_only_new_milestones_count_as_progress(shell, write, tmp_path, is_new, status, tries):
    work = (
        "open('tries', 'a').write('.'); n = os.path.getsize('tries'); n == 8 and exit(); "
        f"chares.milestone(str(n * {is_new})); break"
    )
    write(COUNTING.format(work=work), "app.py")
    shell("chares -n 1 run app.py", status=status)
    assert (tmp_path / "tries").stat().st_size == tries


@pytest.mark.slow
def test_extraction_that_keeps_a_piece_at_each_try_finishes(shell, write):
    for number in range(8):
        padding = "x" * 30  # Smaller files would be joined into one piece.
        write("".join(f"{x % 2}\tw{x} f{number}{padding}\n" for x in range(3000)), f"{number}.tsv")
    write(SPEC.format(fault="next(calls) == 5000 and os._exit(9)"), "spec.py")
    assert shell("chares -n 1 train spec.py").stderr.count("Recovering") >= 5


@pytest.mark.parametrize(
    ("flags", "status"), [("", -signal.SIGSEGV), pytest.param("-n 2", 1, marks=pytest.mark.slow)]
)
def test_a_crash_in_a_feature_names_it(shell, write, flags, status):
    write("a\tone\nb\ttwo\n" * 300 + "a\tPOISON\n", "train.tsv")
    write(SPEC.format(fault="text == 'POISON' and ctypes.string_at(0)"), "spec.py")
    said = shell(f"chares {flags} train spec.py", status=status).stderr
    named = "in parse (spec.py, line 8), called from words (spec.py, line 13)"
    assert (named if flags else 'spec.py", line 13 in words') in said


def test_a_kill_is_not_blamed_on_a_stack():
    stack = 'File "/home/a/spec.py", line 3 in words\n'
    assert "words" not in cause_of_death(-signal.SIGTERM, stack)
    assert cause_of_death(-signal.SIGABRT, stack).endswith("in words (spec.py, line 3)")


@pytest.mark.parametrize("command", ["python", "chares -n 2 run"])
def test_a_second_sigterm_ends_a_stuck_job(shell, app, tmp_path, command):
    app("if step == 2 and once('stuck'): import re; re.fullmatch('(a+)+', 'a' * 99 + '!')")
    job = shell.start(f"{command} app.py")
    while not (tmp_path / "stuck").exists():
        assert job.poll() is None
        time.sleep(0.01)
    while job.poll() is None:
        job.terminate()
        time.sleep(0.2)
    assert shell.finish(job, 143).stderr.endswith("Terminated\n")
    assert "stopped" in shell("chares status").stdout
    assert shell("python app.py").stdout == "from 2 on 1\ndone\n"


@pytest.mark.parametrize("fails", ["[ ! -e tried ]", "true"])
def test_a_launch_that_starts_no_rank_is_tried_once_more(shell, app, write, fails):
    app()
    mpi = chosen_mpi()
    script = f"""\
        #!/bin/sh
        if [ "$1" != --version ] && {fails}; then touch tried; exit 9; fi
        exec {mpi.launcher} "$@"
    """
    write(script, "bin/mpiexec").chmod(0o755)
    library = mpi.library or str(next(Path(mpi.launcher).parents[1].glob("lib/libmpi.so.12")))
    command, status = "chares --mpi bin/mpiexec -n 2 run app.py", int(fails == "true")
    done = shell(command, status=status, MPI4PY_LIBMPI=library)
    assert done.stderr.count("Recovering") == 1
    assert done.stderr.endswith("try chares doctor\n") if status else done.stdout.endswith("done\n")


def test_a_rank_that_mpi_fails_to_connect_is_started_again(shell, app, tmp_path):
    app()
    failing = """
from chares.runtime.transport import mpi
if chares.rank() == 0 and once("hit"):
    mpi._start = lambda ranks: 1 / 0
chares.run(Main)"""
    path = tmp_path / "app.py"
    path.write_text(path.read_text().replace("chares.run(Main)", failing))
    done = shell("chares -n 2 run app.py")
    assert "could not join the others" in done.stderr
    assert done.stdout == "from 0 on 2\ndone\n"
