"""Learners as supervised jobs: from Python, through lost ranks, and stopped in any stage."""

import json
import os
import pickle  # noqa: TID251
import threading

import pytest

from chares.learners import span_f1

SPEC = """
import os, time
from chares.learners import SVM, discrete, learn, read

@discrete
def words(message):
    {during}
    yield from message.text.split()

def declare(C):
    return learn(using=words, data=read.table({data!r}, columns="label text"), learner=SVM(C=C))

spam = declare(1)
"""
ROWS = "".join(f"{'ab'[n % 2]}\t{'xy'[n % 2]} w{n} {'pad ' * 20}\n" for n in range(8000))
DIE_ONCE = """if "w7000" in message.text and not os.path.exists("hit"):
        open("hit", "w"), os._exit(0)"""


@pytest.fixture
def spec(write):
    def make(during="", data="train.tsv", after="", name="spec.py"):
        write(ROWS, "train.tsv")
        write(SPEC.format(during=during, data=data) + after, name)

    return make


def test_a_script_trains_an_imported_spec_through_a_lost_rank(shell, spec, write):
    spec(DIE_ONCE)
    script = "from spec import spam\nprint(spam.train(ranks=2).examples, spam({'text': 'y'}))"
    write(script, "script.py")
    done = shell("python script.py")
    assert done.stdout == "8000 b\n"
    assert "Recovering on 2 ranks" in done.stderr


@pytest.mark.slow
def test_a_spec_that_trains_itself_runs_each_line_once(shell, spec, tmp_path):
    after = """
print("before")
for C in (0.001, 10):
    print(round(declare(C).train(ranks=2).training.objective, 3))
open("log", "a").write("after")
"""
    spec(after=after)
    first, *objectives = shell("python spec.py").stdout.splitlines()
    assert first == "before"
    assert len(objectives) == len(set(objectives)) == 2
    assert (tmp_path / "log").read_text() == "after"
    assert "are skipped when a spec is imported" in shell("chares plan spec.py").stderr
    assert (tmp_path / "log").read_text() == "after"


def test_a_spec_in_a_package_keeps_its_relative_imports(shell, spec, write):
    spec(after="from .other import ANSWER", name="kit/spec.py")
    write("ANSWER = 42", "kit/other.py")
    write("from kit.spec import spam\nprint(spam.train(ranks=1).classes)", "script.py")
    assert shell("python script.py").stdout == "2\n"


@pytest.mark.parametrize("where", ["prompt", "guard"])
def test_a_part_that_the_ranks_cannot_import_is_sent_to_them(shell, spec, tmp_path, where):
    once = "print('once', file=open('log', 'a'))\n"
    spec(after=f"{once}if __name__ == '__main__':\n    print(declare(2).train(ranks=2).classes)\n")
    feed = (tmp_path / "spec.py").read_text()
    done = shell("python", feed=feed) if where == "prompt" else shell("python spec.py")
    assert (done.stdout, (tmp_path / "log").read_text()) == ("2\n", "once\n")


def test_a_script_whose_feature_cannot_be_pickled_is_imported(shell, spec, tmp_path):
    after = "import threading\nlock = threading.Lock()\nprint(spam.train(ranks=2).classes)"
    spec("lock.locked()", after=after)
    done = shell("python spec.py")
    assert done.stdout == "2\n"
    assert "the ranks run spec.py again, since the global variable lock" in done.stderr
    refused = shell("python", feed=(tmp_path / "spec.py").read_text(), status=1)
    assert "the global variable lock cannot be sent" in refused.stderr


def test_a_script_that_sets_up_a_module_is_imported(shell, spec, write, tmp_path):
    write("SKIPPED = {'y'}", "kit.py")
    after = "import kit\nkit.SKIPPED.add('x')\nprint(spam.train(ranks=1).features)"
    spec("if message.text[0] in kit.SKIPPED: yield 'skipped'; return", after=after)
    assert shell("python spec.py").stdout == "1\n"
    refused = shell("python", feed=(tmp_path / "spec.py").read_text(), status=1)
    assert "kit.SKIPPED is not what a fresh import of its module gives" in refused.stderr


def test_a_feature_of_a_module_uses_that_modules_variables_on_the_ranks(shell, spec):
    spec("lock.locked()", after="import threading\nlock = threading.Lock()")
    script = "from spec import *\nprint(learn(using=words, data=spam.recipe.data, learner=SVM())"
    assert shell("python", feed=f"{script}.train(ranks=1).classes)").stdout == "2\n"


def test_a_script_trains_on_its_standard_input(shell, spec):
    spec(data="-", after="print(spam.train(ranks=1).examples)")
    assert shell("python spec.py", feed=ROWS).stdout == "8000\n"


def test_a_part_that_has_been_used_is_sent_as_it_was_declared(shell, write):
    write("+1 3:1\n-1 4:1\n" * 5, "train.svm")
    script = """
from chares.learners import *
memo = {}

@discrete
def stem(row):
    return memo.setdefault(row.text, row.text[:2])

rows = [{"label": x, "text": x * 3} for x in "abab"]
stems = learn(using=stem, data=rows, learner=SVM())
stems.train(), stems({"text": "new"}), stems.train(ranks=1)
print(load(learn(data=read.libsvm("train.svm"), learner=SVM()).train(ranks=1).model)({3: 1}))
"""
    done = shell("python", feed=script)
    assert done.stdout == "1\n"
    assert "stems is up to date" in done.stderr


def test_a_built_in_metric_is_itself_after_pickling():
    assert pickle.loads(pickle.dumps(span_f1)) is span_f1


def test_a_script_sends_a_part_with_those_below_it_whether_they_are_loaded_or_not(shell, spec):
    after = """
from chares.learners import SkipGram, embed
spam.train()
spam.save("spam.model")
loaded = learn(using=words, data=spam.recipe.data, learner=SVM(), name="other").load("spam.model")
vectors = learn(data=read.text("train.tsv"), learner=SkipGram(8), epochs=1)

@discrete
def opinion(message):
    return loaded(message)

top = learn(using=[opinion, embed(words, vectors)], data=spam.recipe.data, learner=SVM())
print(top.train(ranks=2).classes, top({"text": "y"}))
top.train()
"""
    spec(after=after)
    done = shell("python spec.py")
    assert done.stdout == "2 b\n"
    assert "top is up to date" in done.stderr


def test_a_feature_that_raises_fails_the_call(shell, spec):
    spec("1 / 0", after="spam.train(ranks=2)")
    done = shell("python spec.py", status=1)
    assert "RuntimeError: the job failed: train.tsv, line 1: the feature words" in done.stderr
    assert "Recovering" not in done.stderr


@pytest.mark.slow
def test_extraction_stops_in_the_middle_and_goes_on(shell, spec, tmp_path):
    spec("os.path.exists('go') or time.sleep(0.0005)")
    job = shell.start("chares -n 1 train spec.py")
    status = shell.wait_for(job, "spec", lambda status: status["progress"].get("title"))
    assert status["progress"]["title"] == "extract"
    job.terminate()
    shell.finish(job, 75)
    assert 0 < len(list(tmp_path.glob(".chares/spec/cache/spam/extract-*/block-*"))) < 6
    (tmp_path / "go").touch()
    assert json.loads(shell("chares train spec.py --json").stdout)["spam"]["examples"] == 8000


def test_standard_input_is_read_again_after_a_loss(shell, spec):
    spec(DIE_ONCE, data="-")
    done = shell("chares -n 2 train spec.py --json", feed=ROWS)
    assert json.loads(done.stdout)["spam"]["examples"] == 8000


def test_a_named_pipe_is_never_read_twice(shell, spec, tmp_path):
    spec(DIE_ONCE, data="pipe")
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[ROWS], daemon=True).start()
    assert "run the command again" in shell("chares -n 2 train spec.py", status=1).stderr


@pytest.mark.slow
def test_pieces_extracted_count_as_progress_however_often_a_rank_dies(shell, spec):
    spec("""row = int(message.text.split()[1][1:])
    if row % 2600 == 2599 and not os.path.exists(f"hit{row}"):
        open(f"hit{row}", "w"), os._exit(0)""")
    with open("train.tsv", "a") as file:
        file.writelines(f"a\tx w{n} {'pad ' * 20}\n" for n in range(8000, 16000))
    assert shell("chares -n 1 --checkpoint-every 0 train spec.py").stderr.count("Recovering") == 6
