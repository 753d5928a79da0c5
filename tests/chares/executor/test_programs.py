"""Whole programs that use an executor: their global variables, lost ranks, Ctrl-C and joblib."""

import signal
import time
from concurrent.futures import Future

import pytest

from chares.executor.task_queue import Task, TaskQueue


def test_a_script_runs_once_shares_its_variables_and_waits_at_exit(shell, write):
    write(
        """
        import chares, dataclasses, sqlite3, sys, time
        from sklearn.dummy import DummyRegressor
        print("once")
        chares.register(DummyRegressor)
        table, settings, database = None, {"scale": 2}, sqlite3.connect(":memory:")

        @dataclasses.dataclass
        class Row:
            size: int

        def connect(size):
            global table, database
            table, database = Row(size), sqlite3.connect(":memory:")

        def look_up(row):
            database.execute("select 1")
            return Row(table.size + settings["scale"] * row.size)

        pool = chares.Executor(2, initializer=connect, initargs=[100])
        assert list(pool.map(look_up, map(Row, range(50)))) == [Row(100 + 2 * x) for x in range(50)]
        settings["scale"] = 3
        assert list(pool.map(look_up, map(Row, range(50)))) == [Row(100 + 3 * x) for x in range(50)]
        print(pool.submit(DummyRegressor().fit, [[0]], [4]).result().predict([[0]]), input())
        sys.stdout.flush()
        pool.submit(lambda: (time.sleep(0.3), print("at exit")))
        """,
        "app.py",
    )
    done = shell("python app.py", feed="its input\n")
    assert (done.stdout, done.stderr) == ("once\n[4.] its input\nat exit\n", "")


KILLS = {
    "its worker": "os._exit(1)",
    "its rank": "os.kill(os.getppid(), 9), time.sleep(100)",
}


@pytest.mark.parametrize("victim", KILLS)
def test_a_death_repeats_only_unfinished_tasks_and_a_killer_fails_alone(victim, shell, write):
    write(
        f"""
        import chares, os, time

        def task(number):
            with open("log", "a") as log:
                print(number, file=log)
            time.sleep(0.02)
            if number == 3 or (number == 20 and not os.path.exists("killed")):
                open("killed" if number == 20 else os.devnull, "w").close()
                {KILLS[victim]}
            return number

        with chares.Executor(2) as pool:
            first = list(pool.map(task, range(3)))
            futures = [pool.submit(task, x) for x in range(3, 30)]
            print(futures[0].exception())
            assert first + [x.result() for x in futures[1:]] == [0, 1, 2, *range(4, 30)]
            assert pool.submit(task, 99).result() == 99
        runs = open("log").read().split()
        print([runs.count(x) for x in "012"], len(runs))
        """,
        "app.py",
    )
    failure, counts = shell("python app.py").stdout.splitlines()
    assert "the task task killed its rank 3 times" in failure
    assert counts.startswith("[1, 1, 1]")
    if victim == "its worker":
        assert failure.endswith("exited without a word, with status 1")
        assert counts == "[1, 1, 1] 34"


def test_only_the_killer_in_a_batch_is_blamed():
    queue, tasks = TaskQueue(1), [Task(Future(), abs, (x,), {}) for x in range(6)]
    queue.note_seconds(tasks[0].kind, 1e-6)
    for each in tasks:
        queue.add(each)
    queue.close()
    sizes = []
    while batch := queue.take(lambda: False):
        sizes.append(len(batch))
        if tasks[2] in batch:
            queue.note_death(batch, "died")
        else:
            batch[0].future.set_result(None)
            queue.give_back([], ends_batch=True)
    assert sizes == [6, *[1] * 8]
    assert [bool(each.future.exception(0)) for each in tasks] == [x == 2 for x in range(6)]


def test_an_initializer_that_kills_its_rank_breaks_the_executor(shell, write):
    write(
        "import chares, os\nchares.Executor(1, initializer=os.abort).submit(int).result()", "a.py"
    )
    assert "BrokenExecutor: rank 0 cannot start" in shell("python a.py", status=1).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_rank_outlives_its_driver(number, shell, write, tmp_path):
    write(
        """
        import chares, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may have it ignored.
        with chares.Executor(2) as pool:
            list(pool.map(lambda x: (open("began", "w"), time.sleep(1000)), range(9)))
        """,
        "app.py",
    )
    job = shell.start("python app.py", TMPDIR=str(tmp_path))
    while not (tmp_path / "began").exists():
        assert job.poll() is None, job.communicate()
        time.sleep(0.01)
    job.send_signal(number)
    shell.finish(job, -number)


@pytest.mark.parametrize("imports", ["chares, joblib", "joblib, chares"])
def test_a_grid_search_that_loses_a_rank_gives_the_serial_result(imports, shell, write):
    write(
        f"""
        import {imports}, os
        from sklearn.datasets import load_iris
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.model_selection import GridSearchCV, cross_validate

        DRIVER = os.getpid()

        def score(model, X, y):
            if os.getpid() != DRIVER and model.max_depth == 3 and not os.path.exists("killed"):
                open("killed", "w").close()
                os.kill(os.get{"p" * imports.startswith("joblib")}pid(), 9)
            return model.score(X, y)

        X, y = load_iris(return_X_y=True)
        forest = RandomForestClassifier(5, random_state=0)
        grid = {{"max_depth": [1, 2, 3, 4]}}
        search = lambda: GridSearchCV(forest, grid, scoring=score).fit(X, y)
        serial = search()
        with joblib.parallel_config(backend="chares", n_jobs=2):
            parallel = search()
            fitted = cross_validate(forest, X, y, return_estimator=True)["estimator"]
            try:
                joblib.Parallel()(joblib.delayed(int)(x) for x in "1a")
            except ValueError:
                print(joblib.Parallel()(joblib.delayed(chares.rank_count)() for _ in "ab"))
        assert os.path.exists("killed") and parallel.best_params_ == serial.best_params_
        for name in (x for x in serial.cv_results_ if "score" in x and "time" not in x):
            assert list(parallel.cv_results_[name]) == list(serial.cv_results_[name])
        assert fitted[0].score(X, y) > 0.9
        """,
        "app.py",
    )
    assert shell("python app.py").stdout == "[2, 2]\n"


def test_tasks_see_the_programs_definitions_as_they_now_are(shell, write):
    write(
        """
        import chares, functools
        MISSING, max = object(), 3

        def is_missing(value=MISSING):
            return value is MISSING

        @functools.singledispatch
        def kind(value):
            return "any"

        kind.register(int, lambda value: "int")

        class Row:
            version = 1

        old = Row()

        class Row:
            version = 2

        with chares.Executor(1) as pool:
            ask = lambda *call: pool.submit(*call).result()
            print(ask(is_missing), ask(is_missing, MISSING), ask(is_missing, object()))
            print(*pool.map(kind, [1, "a"]), ask(lambda: (Row(), old.version))[0].version)
            print(ask(lambda: max))
            del max
            print(ask(lambda: max(1, 2)))
        """,
        "app.py",
    )
    assert shell("python app.py").stdout == "True True False\nint any 2\n3\n2\n"


def test_a_rank_that_is_slow_to_start_is_not_blamed_for_a_task(shell, write):
    write(
        """
        import chares, os, time

        def start():
            if chares.rank() == 1:
                open("starting", "w").close()
                time.sleep(100)

        def kill_all():
            while not os.path.exists("starting"):
                time.sleep(0.01)
            os.remove("starting"), os.kill(os.getppid(), 9), time.sleep(100)

        pool = chares.Executor(2, initializer=start)
        print(pool.submit(kill_all).exception(), pool.submit(abs, -1).result())
        pool.terminate_workers()
        kill_rank = lambda: (os.kill(os.getppid(), 9), time.sleep(100))
        print(chares.Executor(1, initializer=kill_rank).submit(int).exception())
        """,
        "app.py",
    )
    killer, starter = shell("python app.py").stdout.splitlines()
    assert killer.startswith("the task kill_all killed its rank 3 times")
    assert killer.endswith(" 1")
    assert starter == "the ranks cannot start: they were lost each time"


def test_a_program_that_ctrl_c_ends_does_not_wait_for_its_tasks(shell, write):
    write(
        """
        import chares, time
        pool = chares.Executor(1)
        pool.submit(int).result()  # An import in the pool's threads could reset Python's status.
        pool.submit(time.sleep, 1000)
        raise KeyboardInterrupt
        """,
        "app.py",
    )
    shell("python app.py", status=-signal.SIGINT)


def test_joblib_follows_a_reloaded_module_and_a_new_folder(shell, write):
    write("def answer():\n    return 1\n", "kit.py")
    write(
        """
        import chares, importlib, joblib, kit, os
        ask = lambda f: joblib.Parallel(2, backend="chares")([joblib.delayed(f)()])[0]
        print(ask(kit.answer))
        open("kit.py", "w").write("def answer(): return 22")
        print(ask(importlib.reload(kit).answer))
        os.mkdir("inner"), os.chdir("inner")
        print(ask(os.getcwd) == os.getcwd())
        """,
        "app.py",
    )
    assert shell("python app.py").stdout == "1\n22\nTrue\n"


def test_fitted_estimators_come_back_from_joblib(shell, write):
    write(
        """
        import chares, joblib
        from sklearn import ensemble, linear_model, model_selection, neighbors, pipeline
        from sklearn.datasets import load_iris
        from sklearn.preprocessing import SplineTransformer

        X, y = load_iris(return_X_y=True)
        nearest = neighbors.KNeighborsClassifier(algorithm="kd_tree")
        models = [
            ensemble.GradientBoostingClassifier(n_estimators=2, random_state=0),
            ensemble.HistGradientBoostingRegressor(max_iter=2),
            pipeline.make_pipeline(SplineTransformer(), linear_model.SGDClassifier(random_state=0)),
            model_selection.GridSearchCV(nearest, {"p": [1, 3]}, scoring="accuracy"),
        ]
        fitted = joblib.Parallel(2, backend="chares")(joblib.delayed(x.fit)(X, y) for x in models)
        for here, there in zip(models, fitted, strict=True):
            assert here is not there and list(here.fit(X, y).predict(X)) == list(there.predict(X))
        """,
        "app.py",
    )
    shell("python app.py")
