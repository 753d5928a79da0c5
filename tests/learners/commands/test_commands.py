"""Specs through the command, in processes of their own and on real MPI."""

import json
import shutil
import time
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
MODEL = ".chares/spec/models/spam.model"


@pytest.mark.slow
def test_the_example_spec_gives_one_model_under_every_launcher(shell, spam_spec, tmp_path):
    models, tables = set(), set()
    for command in ("chares -n 1", "chares -n 5", "mpirun -n 1 chares", "mpirun -n 2 chares"):
        tables.add(shell(f"{command} train spec.py").stdout)
        models.add((tmp_path / MODEL).read_bytes())
        shutil.rmtree(tmp_path / ".chares")
    assert len(models) == len(tables) == 1
    table = tables.pop()
    assert table.count("precision") == table.count("over 5 folds") == 1


def test_train_from_a_script_under_mpirun(shell, spam_spec, write):
    write("from spec import spam\nspam.train()\nprint(spam({'text': 'saw nail'}))", "script.py")
    assert shell("mpirun -n 2 python script.py").stdout == "tools\ntools\n"


def test_plan_eval_and_predict(shell, spam_spec, write, tmp_path):
    def states():
        stages = json.loads(shell("chares plan spec.py --json").stdout)["spam"]["stages"]
        return {stage["stage"]: stage["state"] for stage in stages}

    assert set(states().values()) == {"will run: never built"}
    assert not (tmp_path / ".chares").exists()
    assert "chares train spec.py" in shell("chares eval spec.py", status=2).stderr
    report = json.loads(shell("chares train spec.py --json").stdout)["spam"]
    assert report["test"]["accuracy"] > 0.9
    assert json.loads(shell("chares -n 2 eval spec.py --json").stdout) == report["test"]
    assert json.loads(shell("chares eval spec.py train.tsv --json").stdout)["examples"] == 400

    predicted = shell("chares -n 2 predict spec.py test.tsv").stdout.split()
    truth = [line.split()[0] for line in (tmp_path / "test.tsv").read_text().splitlines()]
    right = sum(a == b for a, b in zip(predicted, truth, strict=True))
    assert right / 100 == report["test"]["accuracy"]
    lines = "saw nail drill , fig\nripe plum pear , saw\n"
    assert shell("chares predict spec.py", feed=lines).stdout == "tools\nfruit\n"
    scored = json.loads(shell("chares predict spec.py --json", feed="saw nail").stdout)
    assert scored["scores"]["tools"] == -scored["scores"]["fruit"] > 0

    write(spam_spec.read_text().replace("C=1.0", "C=2.0"), "spec.py")
    assert states()["lexicon"] == "up to date"
    assert states()["train"] == "will run: learner= changed"
    assert "ChainWorker" in shell("chares plan spec.py").stdout


def test_eval_and_predict_take_data_in_another_encoding(shell, spam_spec, write):
    write("tools\tsaw nail drill café\n".encode("cp1252"), "new.tsv")
    shell("chares train spec.py")
    assert "--encoding" in shell("chares predict spec.py new.tsv", status=2).stderr
    assert shell("chares predict spec.py new.tsv --encoding cp1252").stdout == "tools\n"
    assert "accuracy 100" in shell("chares eval spec.py new.tsv --encoding cp1252").stdout


def test_a_large_pipe_reaches_a_job_of_several_ranks(shell, spam_spec, write, messages):
    write(
        spam_spec.read_text().replace('"train.tsv"', '"-"').replace("cv=5", "epochs=1"), "spec.py"
    )
    done = shell("chares -n 2 train spec.py --json", feed=messages(30_000))
    assert json.loads(done.stdout)["spam"]["examples"] == 30_000


def test_a_spec_and_a_saved_model_are_all_that_a_server_needs(shell, spam_spec, write, tmp_path):
    shell("chares -n 2 train spec.py")
    shell("python " + write("from spec import spam\nspam.save('server/spam.bin')", "save.py").name)
    shutil.copy(spam_spec, tmp_path / "server")
    shutil.rmtree(tmp_path / ".chares")
    for data in tmp_path.glob("*.tsv"):
        data.unlink()
    server = """
        import sys
        from spec import spam
        print(spam.load("spam.bin")({"text": "sweet pear"}), "mpi4py" in sys.modules)
    """
    write(server, "server/serve.py")
    assert shell("python serve.py", cwd=tmp_path / "server").stdout == "fruit False\n"
    done = shell("chares predict spec.py --model spam.bin", feed="saw", cwd=tmp_path / "server")
    assert done.stdout == "tools\n"
    assert not (tmp_path / "server" / ".chares").exists()


@pytest.mark.parametrize(
    "launcher", ["chares -n 3", pytest.param("mpirun -n 3 chares", marks=pytest.mark.slow)]
)
def test_a_fault_gives_one_message_and_keeps_the_model(
    shell, spam_spec, write, messages, tmp_path, launcher
):
    shell("chares train spec.py")
    model, spec = (tmp_path / MODEL).read_bytes(), spam_spec.read_text()

    def message(status):
        errors = shell(f"{launcher} train spec.py", status=status).stderr
        assert (tmp_path / MODEL).read_bytes() == model
        assert errors.count("chares: ") == 1
        assert "Traceback" not in errors
        return errors[errors.index("chares: ") :]

    write(messages(6000) + "no tab\n" + messages(6000) + "nor here\n", "train.tsv")
    assert "train.tsv, line 6001: expected 2 columns (label, text), found 1" in message(2)
    write(messages(6000), "train.tsv")
    write(spec.replace("message.text.lower()", "message.txt.lower()"), "spec.py")
    assert "line 1: in the feature words, the example has no field 'txt'" in message(2)
    write(spec.replace("message.text.lower()", "message.text.lowr()"), "spec.py")
    raised = message(1)
    assert "train.tsv, line 1: the feature words raised AttributeError" in raised
    assert 'spec.py", line 8, in words' in raised
    write(spec, "spec.py")
    (tmp_path / "test.tsv").unlink()
    assert "test.tsv: no such file" in message(2)


@pytest.mark.parametrize("strategy", [pytest.param("Chain", marks=pytest.mark.slow), "CoCoA"])
def test_sigkill_and_another_rank_count_give_the_same_bits(
    shell, write, messages, tmp_path, strategy
):
    write(messages(6000, classes=5), "train.tsv")
    spec = f"""
        import itertools, time
        import chares
        from chares.learners import *
        from chares.learners.classifier.fitting import FitGroup
        from chares.learners.strategies import fit

        fit._STEP_WORK = 2_000_000
        steps, progress = itertools.count(1), FitGroup.progress

        # On two ranks it goes no further than its third step, however late the kill comes.
        def holding(fitting):
            if next(steps) == 3 and chares.rank_count() == 2 and not fitting.is_done():
                open("held", "w").close()
                time.sleep(600)
            return progress(fitting)

        FitGroup.progress = holding
        spam = learn(
            using=discrete(lambda row: row.text.split()),
            data=read.table("train.tsv", "label text"),
            learner=SVM(C=100, tolerance=1e-6),
            parallel={strategy}(),
            shards=4,
            epochs=80,
        )
    """
    write(spec, "spec.py")
    shell("chares -n 1 --dir calm train spec.py")

    job = shell.start("chares -n 2 --checkpoint-every 0 train spec.py")
    while not (tmp_path / "held").exists():
        assert job.poll() is None
        time.sleep(0.005)
    shell.kill_all()
    job.communicate(timeout=30)
    assert not (tmp_path / MODEL).exists()

    assert "Resuming from checkpoint" in shell("chares -n 3 train spec.py").stderr
    assert (tmp_path / MODEL).read_bytes() == (tmp_path / "calm/models/spam.model").read_bytes()


@pytest.mark.slow
def test_the_demo_learns_where_docstrings_come_from(shell, write):
    for name in ("collect_docstrings.py", "docstrings.py"):
        write((EXAMPLES / name).read_text(), name)
    shell("python collect_docstrings.py build/docstrings")
    report = json.loads(shell("chares -n 2 train docstrings.py --json").stdout)["package"]
    assert report["classes"] == 10
    assert report["test"]["accuracy"] > 0.7


def test_results_are_all_that_standard_output_holds(shell, spam_spec, write):
    noisy = spam_spec.read_text().replace("    yield from", "    print('noise')\n    yield from")
    write(noisy + "print('loaded')\n", "spec.py")
    for command in ("train", "eval"):
        assert json.loads(shell(f"chares -n 2 {command} spec.py --json").stdout)
    lines = "saw nail\ntext\nripe plum\n"
    assert shell("chares predict spec.py", feed=lines).stdout.split()[::2] == ["tools", "fruit"]


def test_a_wrong_argument_in_a_spec_is_one_line_with_its_place(shell, spam_spec, write):
    write(spam_spec.read_text().replace("SVM(C=1.0)", "SVM"), "spec.py")
    [message] = shell("chares train spec.py", status=2).stderr.splitlines()
    assert message.startswith("chares: spec.py, line 16: learner= takes an object")
    assert "before the command" in shell("chares train spec.py -n 2", status=2).stderr


def test_a_feature_that_calls_a_classifier_follows_its_model(shell, spam_spec, write):
    second = "echo = learn(using=discrete(lambda m: spam(m)), data=train, learner=SVM())\n"
    source = f"{spam_spec.read_text()}train = read.table('train.tsv', 'label text')\n{second}"
    write(source, "spec.py")
    for setting in ("C=1.0", "C=0.001"):
        write(source.replace("C=1.0", setting), "spec.py")
        assert "up to date" not in shell("chares train spec.py --name echo").stderr
