import json
import math
import os
import re
import signal
import threading

import pytest

from chares.learners import LanguageModel
from chares.learners.commands import rnnlm

SPEC = """
    from chares.learners import *

    rnn = learn(data=read.text("train"), learner=RNNLM(8, 4), shards=2, epochs=30)
    lstm = learn(data=read.text("train"), learner=RNNLM(8, cell="lstm"), shards=2, epochs=30)
    ngrams = learn(data=read.text("train"), learner=KneserNey(3))
    text = read.text("valid")
    both = learn(data=[rnn, lstm, ngrams], dev=text, test=text, learner=Interpolation(cache=9))
"""


@pytest.fixture
def run(trained, capsys):
    """Applies a model that knows `a` and `b`."""
    trained("a b\nb\n").save("model")

    def call(flags):
        capsys.readouterr()
        rnnlm.main(["-rnnlm", "model", *flags.split()])
        return capsys.readouterr().out

    return call


def test_it_trains_and_tests_with_the_toolkits_flags(shell, write, grammar, tmp_path):
    write(grammar(4200), "train"), write(grammar(99, seed=1), "valid")
    flags = "-hidden 15 -class 4 -bptt 4 -alpha 0.1 -beta 1e-6 -min-improvement 1.01 -rand-seed 2"
    files = "-train train -valid valid -test valid -rnnlm model"
    out = shell(f"chares -n 2 rnnlm {files} {flags} -independent").stdout
    expected = LanguageModel.load("model").perplexity(grammar(99, seed=1).splitlines())
    assert "15 hidden units and 4 classes" in out
    assert out.endswith(f"probability: {expected.log10:f}\n\nPPL net: {expected.perplexity:f}\n")
    assert expected.perplexity < 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "train", "valid"]
    scores = shell("chares rnnlm -rnnlm model -test - -nbest -debug 0", feed="1 a0\n1\n").stdout
    assert len(list(map(float, scores.split()))) == 2


def test_a_job_that_reads_a_pipe_ends_well(shell, write, grammar, tmp_path):
    write(grammar(99), "valid"), os.mkfifo(tmp_path / "train")
    flags = "-train train -test valid -rnnlm model --epochs 1 --json"
    job = shell.start(f"chares -n 1 rnnlm {flags}")
    threading.Thread(target=write, args=(grammar(99), "train"), daemon=True).start()
    found = json.loads(shell.finish(job).stdout)
    assert (found["tokens"], list(found["perplexity"])) == (495, ["net"])
    assert not (tmp_path / ".chares").exists()


def test_nbest_prints_a_score_a_line(run, write):
    write("7 a b\n7 a new\n8\n", "lists")
    expected = LanguageModel.load("model").scores(["a b", "a new", ""], unknown=-5)
    assert run("-test lists -nbest -debug 0") == "".join(f"{each:f}\n" for each in expected)


def test_another_models_probabilities_are_mixed_in(run, write):
    write("a new\nlost\n", "text"), write("0.5\n0.25 ignored\n0.5\n0\n0.5\n", "other")
    model = LanguageModel.load("model")
    own = [
        model.next_word(x)[model.words.index(y)]
        for x, y in [("", "a"), ("a new", "</s>"), ("lost", "</s>")]
    ]
    found = dict(re.findall(r"PPL (\w+): (\S+)", run("-test text -lm-prob other -lambda 0.6")))
    mixed = 0.4 * 0.25 * math.prod(0.6 * each + 0.4 * 0.5 for each in own)
    chances = {"net": 1e-8 * math.prod(own), "other": 0.5**5, "combine": mixed}
    assert {x: float(y) ** -4 for x, y in found.items()} == pytest.approx(chances, rel=1e-4)


def test_gen_prints_so_many_tokens_by_the_seed(run):
    text = run("-gen 50 -rand-seed 3")
    assert len(text.split()) + text.count("\n") == 50
    assert run("-gen 50") != text == run("-gen 50 -rand-seed 3")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-test text -direct 2", "-direct is not supported"),
        ("-test text -bptt-block 10", "-bptt-block is not supported"),
        ("-test text -binary", "-binary is not supported"),
        ("-test text -lambda 2", "-lambda is a number from 0 to 1"),
        ("-train text", "-train needs -valid"),
        ("-train text -valid text -class 0", "-class takes a whole number from 1"),
        ("-train text -valid text -test lost", "lost: no such file"),
        ("-train model -valid text", "model is also an input"),
        ("-test text -lm-prob text", "text, line 1: expected a probability"),
        ("-test text -lm-prob other", "has 1 probabilities, but the text has 3 tokens"),
        ("-train text -valid text --layers 2", "--layers needs a gated cell"),
        ("-train text -valid text --cell gru -bptt 4", "-bptt is for the sigmoid cell"),
        ("-nbest", "one of -train, -test and -gen"),
    ],
)
def test_a_bad_flag_is_named(run, write, capsys, flags, message):
    write("a b\n", "text"), write("0.5\n", "other")
    with pytest.raises(BaseException) as raised:  # noqa: PT011
        run(flags)
    assert message in str(raised.value) + capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("part", ["rnn", "lstm"])
def test_a_killed_spec_resumes_on_other_ranks_to_the_same_bits(
    shell, write, grammar, tmp_path, part
):
    write(grammar(600), "train"), write(grammar(99, seed=1), "valid")
    write(SPEC, "spec.py")
    assert "will run after lstm, ngrams, rnn" in shell("chares plan spec.py").stdout
    job = shell.start("chares -n 2 --checkpoint-every 0 train spec.py")
    next(said for said in job.stderr if said.startswith(f"{part}, epoch 12"))
    os.kill(job.pid, signal.SIGKILL)
    shell.finish(job, -signal.SIGKILL)
    assert f"{part}, epoch 2:" not in shell("chares -n 3 train spec.py").stderr
    report = json.loads(shell("chares -n 1 --dir calm train spec.py --json").stdout)["both"]
    killed, calm = (tmp_path / each / "models/both.model" for each in (".chares/spec", "calm"))
    assert killed.read_bytes() == calm.read_bytes()
    assert json.loads(shell("chares eval spec.py --json").stdout)["test"] == report["test"]
    expected = LanguageModel.load(calm).scores(["a0 b1", "", "open0"])
    printed = shell("chares predict spec.py", feed="a0 b1\n\nopen0").stdout
    assert printed == "".join(f"{each:f}\n" for each in expected)


def test_nbest_scores_a_blank_line_and_the_words_of_a_line_of_moses(run, write):
    write("7 a b\n\n7 ||| b ||| LM0= -1 ||| -2\n\n", "lists"), write("7 a b\n7 b\n", "clean")
    found, clean = (json.loads(run(f"-test {x} -nbest --json")) for x in ("lists", "clean"))
    assert found["scores"] == pytest.approx(LanguageModel.load("model").scores(["a b", "", "b"]))
    assert found["perplexity"] == clean["perplexity"]


def test_debug_2_lists_each_token_and_a_blank_line_is_a_sentence(run, write):
    write("\r\n<s> a new </s>\r\n \r\n", "text"), write("0.5\n0.25\n0\n0.125\n1\n", "other")
    model = LanguageModel.load("model")
    a = model.words.index("a")
    blank, first, end = (model.next_word(x)[y] for x, y in [("", 0), ("", a), ("a new", 0)])
    head, rule, *rows = run("-test text -debug 2").split("\n\n")[0].splitlines()
    assert (head, rule) == ("Index   P(NET)          Word", "-" * 34)
    assert rows.pop(2) == "-1\t0\t\tOOV"
    indices, chances, words = zip(*(each.split("\t") for each in rows), strict=True)
    assert (indices, words) == (("0", str(a), "0", "0"), ("</s>", "a", "</s>", "</s>"))
    assert list(map(float, chances)) == pytest.approx([blank, first, end, blank], rel=1e-5)
    mixed = run("-test text -debug 2 -lm-prob other").splitlines()
    assert mixed[0] == "Index   P(NET)          P(LM)           Word"
    assert mixed[3:5] == [f"{a}\t{chances[1]}\t0.2500000000\ta", "-1\t0\t\t0\t\tOOV"]


@pytest.mark.parametrize("cell", ["sigmoid", "gru"])
def test_it_learns_the_blank_lines_of_its_text(shell, write, cell):
    write("\na b\n \n\n" * 1500, "train"), write("a b\n\n\n\n", "valid")
    flags = f"-train train -valid valid -rnnlm model -hidden 16 -independent --cell {cell}"
    report = json.loads(shell(f"chares -n 1 rnnlm {flags} --epochs 3 --json").stdout)
    assert report["tokens"] == 9000
    assert ("16 GRU units" in report["summary"]) == (cell == "gru")
    assert report["curve"][-1]["dev"] == pytest.approx((0.25 * 0.75**3) ** (-1 / 6), rel=0.03)
    assert 10 ** LanguageModel.load("model").score("") == pytest.approx(0.75, abs=0.05)
