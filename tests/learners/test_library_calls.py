"""An estimator's `fit` depends on its arguments alone, and so do loading and predicting."""

import numpy as np
import pytest

import chares
from chares.learners.estimators import LinearRegressor

X = np.random.default_rng(0).normal(size=(200, 2))
SLOPE = """
import os, sys
import numpy as np
import chares
from chares.learners.estimators import LinearRegressor, training

training._WORTH_A_JOB = 0

def fitted(slope, jobs=None):
    x = np.random.default_rng(slope).normal(size=(200, 2))
    return round(LinearRegressor(n_jobs=jobs).fit(x, x @ [slope, 0]).coef_[0])
"""
SURROUNDINGS = {
    "PMI_SIZE": "4",
    "PMI_RANK": "3",
    "PALS_RANKID": "3",
    "SLURM_JOB_END_TIME": "1",
    "PBS_NODEFILE": "missing",
    "CHARES_RANKS": "3",
    "CHARES_HOSTFILE": "missing",
    "CHARES_TIME_LIMIT": "0.001",
    "CHARES_SIMULATE": "7",
    "CHARES_START": "nonsense",
}


def coefficients(jobs=None):
    return LinearRegressor(n_jobs=jobs).fit(X, X @ [3, 0]).coef_.tolist()


@pytest.mark.parametrize("jobs", [1, 2])
def test_no_variable_changes_a_fit(monkeypatch, capfd, run_directory, jobs):
    monkeypatch.setattr("chares.learners.estimators.training._WORTH_A_JOB", 0)
    expected = coefficients()
    for name, value in SURROUNDINGS.items():
        monkeypatch.setenv(name, value)
    assert coefficients(jobs) == expected
    assert capfd.readouterr() == ("", "")
    assert not run_directory.exists()


@pytest.mark.slow
def test_each_task_of_a_launcher_fits_its_own_data(shell, write, tmp_path):
    last = "n = chares.rank() + 1; open(f'slope{n - 1}', 'w').write(str(fitted(n, jobs=n)))"
    write(SLOPE + last, "fit.py")
    shell("mpirun -n 2 python fit.py")
    assert [(tmp_path / f"slope{rank}").read_text() for rank in (0, 1)] == ["1", "2"]


def test_a_fit_on_ranks_leaves_standard_input_alone(shell, write):
    write(SLOPE + "print(fitted(3, 2), sys.stdin.read())", "fit.py")
    assert shell("python fit.py", feed="for the script").stdout == "3 for the script\n"


def test_a_method_can_fit_while_its_job_goes_on():
    class Main(chares.Chare):
        async def main(self):
            return await chares.create(Main).fit(), str(chares.directory())

        def fit(self):
            return coefficients()

    assert chares.run(Main) == (coefficients(), str(chares.directory()))


@pytest.mark.slow
def test_the_ranks_of_a_supervised_job_can_fit_before_it_and_in_it(shell, write):
    program = """
before = fitted(5)

class Main(chares.Chare):
    async def main(self):
        print(before, await chares.create_group(Main).fit())
        if not os.path.exists("lost"):
            open("lost", "w").close()
            os._exit(0)

    def fit(self):
        return fitted(chares.rank() + 1, chares.rank() + 1)

chares.run(Main)
"""
    write(SLOPE + program, "app.py")
    assert shell("chares -n 2 run app.py").stdout == "5 [1, 2]\n" * 2


def test_loading_and_predicting_under_a_launcher_never_start_mpi(shell, write):
    write("dogs N\nbark V\n\n" * 20, "tags")
    spec = """
        from chares.learners import AveragedPerceptron, column, learn, read

        rows = read.conll("tags", columns="form tag")
        tagger = learn(column("tag"), using=column("form"), data=rows, learner=AveragedPerceptron())
    """
    write(spec, "spec.py")
    write("from spec import tagger\ntagger.train()\ntagger.save('model')", "train.py")
    serve = """
        import sys
        from spec import tagger

        answers = tagger.load("model").predict([["dogs", "bark"]] * 20_000)
        print(*answers[-1], "mpi4py" in sys.modules)
    """
    write(serve, "serve.py")
    shell("python train.py")
    assert shell("python serve.py", PALS_RANKID="1", CHARES_RANKS="2").stdout == "N V False\n"


def test_a_flag_or_a_launcher_requests_a_job(monkeypatch):
    assert chares.job_requested()  # The tests set CHARES_DIR.
    monkeypatch.delenv("CHARES_DIR")
    assert not chares.job_requested()
    monkeypatch.setenv("PMI_RANK", "0"), monkeypatch.setenv("PMI_SIZE", "2")
    assert chares.job_requested()
