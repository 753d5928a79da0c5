"""A classifier loads only what it uses, but each rank loads all that it may be sent."""

import re
from pathlib import Path

import pytest

import chares.learners

UNUSED = """
    classifier.application classifier.folding classifier.fresh_processes classifier.held_out
    classifier.outputs classifier.predictor classifier.probes classifier.serving
    constraints.declared constraints.logic custom online tagging
    embedding language leabra vision
    data.conll data.folders data.frame data.images data.iterable data.table
    liblinear.cost_search linear.lasso linear.one_class linear.owlqn
    strategies.downpour strategies.hogwild strategies.merge_weights strategies.sis_sgd
"""
UNUSED_LIBRARIES = "concurrent csv decimal logging numpy.random scipy statistics subprocess"
LISTING = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"


@pytest.fixture
def loaded_by(shell, write):
    def run(script):
        write(f"{LISTING}\n{script}", "script.py")
        return set(shell("python script.py").stdout.split())

    return run


@pytest.mark.parametrize("flags", [[], ["--dir", "kept"]])
def test_a_plain_linear_model_loads_no_more_than_it_uses(loaded_by, write, flags):
    write("1 1:1 2:0.5\n-1 1:-1\n1 2:1\n-1 1:-0.5 2:-1\n", "data")
    modules = loaded_by(
        f"sys.argv[1:] = *{flags}, 'linear', 'train', '-q', 'data'\n"
        "import chares.cli; chares.cli.main()"
    )
    assert Path("data.model").exists()
    assert ("chares.learners.engine" in modules) == bool(flags)
    assert not modules & {f"chares.learners.{each}" for each in UNUSED.split()}
    assert not modules & set(UNUSED_LIBRARIES.split()) - loaded_by("import numpy")


@pytest.mark.parametrize(
    ("arguments", "needed"),
    [
        ("learner=SVM()", "linear.newton strategies.sum_gradients strategies.chain"),
        ("learner=grid(SVM(), SVM(penalty='l1')), cv=2", "linear.lasso linear.owlqn"),
        ("learner=OneClassSVM()", "linear.one_class"),
        ("learner=SVM(), subject_to=constraint(bool)", "classifier.application"),
        ("learner=SVM(), cv=folds(2, groups='author')", "classifier.folding"),
        ("learner=SVM(), data=read.conll('data', 'form label')", "tagging.model"),
    ],
)
def test_declaring_a_part_loads_the_classes_that_its_ranks_are_sent(loaded_by, arguments, needed):
    data = "" if "data=" in arguments else ", data=read.table('data')"
    modules = loaded_by(
        "from chares.learners import SVM, OneClassSVM, column, constraint, folds, grid, learn\n"
        "from chares.learners import read\n"
        f"learn(using=column('form'), {arguments}{data})"
    )
    assert modules >= {f"chares.learners.{each}" for each in needed.split()}


def test_resuming_loads_every_class_that_a_spec_can_leave_in_a_checkpoint(loaded_by):
    root, names = Path(chares.learners.__file__).parent, []
    for path in root.rglob("*.py"):
        if path.parent.name not in ("commands", "liblinear"):  # These have drivers of their own.
            names += re.findall(r'(?m)^@(?:chares\.)?saved_as\("(.+)"\)', path.read_text())
    assert "chares:LassoProblem" in names
    Path("checkpoints").mkdir()
    loaded_by(
        "import pathlib, chares.learners, chares.runtime.class_names as known\n"
        "chares.learners.migration.prepare_to_resume(pathlib.Path())\n"
        f"list(map(known.find_class, {names}))"
    )
