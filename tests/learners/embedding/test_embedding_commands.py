import json
import os
import signal

import pytest

from chares.learners import Vectors

SPEC = """
    from chares.learners import *

    pairs, rows = read.similarities("pairs"), read.table("rows.tsv", "label text")
    vectors = learn(data=read.text("text"), learner=SkipGram(20, sample=0), test=pairs)
    words = discrete(lambda message: message.text.split())
    topic = learn(using=embed(words, vectors), data=rows, learner=SVM())
"""


def test_word2vec_takes_the_originals_flags_and_leaves_only_its_files(
    shell, write, topics, purity, tmp_path
):
    write(topics(), "text")
    flags = "-size 12 -window 3 -negative 4 -sample 0 -min-count 2 -iter 3 -alpha 0.05 -hs 0"
    done = shell(
        f"chares word2vec -train text -output out {flags} -threads 9 -binary 1 -save-vocab counts"
    )
    assert "60 vectors of 12, from 18,000 tokens" in done.stdout
    assert "epoch 3: loss" in done.stderr
    assert sorted(os.listdir(tmp_path)) == ["counts", "out", "text"]
    vectors, counts = Vectors.load("out"), (tmp_path / "counts").read_text().splitlines()
    assert purity(vectors) == 1
    assert counts[0] == "</s> 1500"
    assert [line.split()[0] for line in counts[1:]] == vectors.words

    write("\n".join([*counts[:9], "#absent 5"]), "fewer")
    quiet = shell(
        "chares word2vec -train text -output /dev/stdout -read-vocab fewer -sample 0 -debug 0"
    )
    assert Vectors.load(write(quiet.stdout)).words == [*vectors.words[:8], "#absent"]
    assert quiet.stderr == ""


def test_a_deterministic_run_has_the_same_bits_on_any_ranks(shell, write, topics, tmp_path):
    write(topics(300), "text")
    shell("chares word2vec -train text -output one -cbow 0 --deterministic")
    shell("chares -n 3 word2vec -train - -output three -cbow 0 --deterministic", feed=topics(300))
    assert (tmp_path / "one").read_bytes() == (tmp_path / "three").read_bytes()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("word2vec -train text -output out -hs 1", "-hs 1 is not supported"),
        ("word2vec -train text -output out -classes 5", "-classes is not supported"),
        ("word2vec -train text -output out -loss 5", "-loss is not supported"),
        ("word2vec -train text -output out -negative 0", "-negative takes a whole number from 1"),
        ("word2vec -train text -output text", "is also an input"),
        ("node2vec --input text --output out --q 0", "--q is a number from"),
        ("node2vec --input text --output out --iter 0", "--iter takes a whole number"),
    ],
)
def test_a_bad_flag_is_named(shell, write, line, message):
    write("a b\n", "text")
    assert message in shell(f"chares {line}", status=2).stderr


def test_node2vec_takes_the_originals_flags(shell, write, purity):
    edges = (f"{g}{a},{g}{b},{a + 1}\n" for g in "xyz" for a in range(9) for b in range(9))
    write("from,to,weight\n" + "".join(edges) + "x0,y0,1\ny0,end,1\n", "graph.csv")
    flags = "--dimensions 16 --walk-length 20 --num-walks 30 --window-size 4 --iter 2 --p 2 --q .5"
    line = (
        f"chares -n 2 node2vec --input graph.csv --output out {flags} --weighted --directed --json"
    )
    report = json.loads(shell(line).stdout)
    assert (report["vectors"], report["dimension"], len(report["curve"])) == (28, 16, 2)
    assert purity(Vectors.load("out")) > 0.85


@pytest.mark.slow
def test_a_killed_rank_costs_no_quality(shell, write, topics, purity, tmp_path):
    write(topics(), "text")
    flags = "-train text -output out -cbow 0 -sample 0 -size 16 -iter 120 --json"
    job = shell.start(f"chares -n 2 --dir .chares/run --checkpoint-every 0.1 word2vec {flags}")
    status = shell.wait_for(
        job, "run", lambda _: any(tmp_path.glob(".chares/run/checkpoints/[0-9]*"))
    )
    os.kill(status["ranks"][-1]["pid"], signal.SIGKILL)
    done = shell.finish(job)
    losses = [each["loss"] for each in json.loads(done.stdout)["curve"]]
    assert "Resuming from checkpoint" in done.stderr
    assert len(losses) == 120
    assert max(losses[1:]) < losses[0]
    assert purity(Vectors.load("out")) == 1


def test_one_spec_builds_vectors_and_a_classifier_on_them(shell, write, topics):
    write(SPEC, "spec.py"), write(topics(), "text"), write("a1 a2 9\na1 b2 1\n", "pairs")
    write("".join(f"{letter}\t{letter}{n}\n" for letter in "ab" for n in range(5)), "rows.tsv")
    assert "will run after vectors" in shell("chares plan spec.py").stdout
    shell("python -c __import__('spec').topic.train(ranks=2)")
    assert shell("chares train spec.py").stderr.count("is up to date") == 2
    assert shell("chares predict spec.py", feed="b9\na9\n").stdout == "b\na\n"
    assert "spearman 1.000, on 2 of 2" in shell("chares eval spec.py --name vectors").stdout


def test_two_unnamed_embeddings_are_not_taken_for_one(shell, write):
    unnamed = "embed(words, learn(data=read.text('text'), learner=SkipGram()))"
    write(
        f"{SPEC}    two = learn(using=[{unnamed}, {unnamed}], data=rows, learner=SVM())", "spec.py"
    )
    assert "two learned parts are named skipgram" in shell("chares train spec.py", status=2).stderr


def test_missing_input_does_not_cost_a_stopped_run_its_work(shell, write, topics, tmp_path):
    text, line = write(topics(), "text"), "word2vec -train text -output out -iter 99999"
    job = shell.start(f"chares -n 1 {line}")
    next(said for said in job.stderr if said.startswith("epoch"))
    job.terminate()
    shell.finish(job, 75)
    text.unlink()
    assert "no such file" in shell(f"chares {line}", status=2).stderr
    assert any(tmp_path.glob(".chares/*/cache/model/count-*"))
