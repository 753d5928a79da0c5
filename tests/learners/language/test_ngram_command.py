"""`chares ngram` takes lmplz's flags, and prints one line of scores for each line."""

import json
import random

import pytest

from chares import InputError
from chares.learners import KneserNey, LanguageModel
from chares.learners.commands import ngram


def test_it_writes_a_model_and_the_same_as_arpa(shell, write, grammar, trained, tmp_path):
    write(text := grammar(500) + "rare words\n", "text")
    flags = "-o 4 -S 1G --prune 0 0 1 --discount_fallback"
    shell(f"chares -n 2 --dir own ngram train {flags} --text text --model model --arpa arpa")
    expected = trained(text, KneserNey(4, prune=[0, 0, 1]))
    assert LanguageModel.load("model").to_stored().checksum() == expected.to_stored().checksum()
    expected.save_arpa("expected")
    printed = shell(f"chares ngram train {flags}", feed=text).stdout
    assert printed == (tmp_path / "arpa").read_text() == (tmp_path / "expected").read_text()
    assert not (tmp_path / ".chares").exists()


def test_each_line_gets_its_scores_with_unknown_words_counted(trained, write, capfd):
    model = trained("a b\nb\n")
    model.save("model"), model.save_arpa("arpa")
    lines = ["a b", "", "junk junk junk", "  b"]
    for name in "model", "arpa":
        capfd.readouterr()
        ngram.main(["score", name, str(write("\r\n".join(lines)))])
        rows = [list(map(float, x.split("\t"))) for x in capfd.readouterr().out.splitlines()]
        logs, tokens, unknown, perplexities = zip(*rows, strict=True)
        assert logs == pytest.approx(model.scores(lines).tolist(), abs=1e-5)
        assert (tokens, unknown) == ((3, 1, 4, 2), (0, 0, 3, 0))
        assert perplexities[2] == pytest.approx(10 ** (-logs[2] / 4), rel=1e-4)
        assert perplexities[2] > perplexities[0]
    ngram.main(["score", "model", "--json", str(write("a c"))])
    assert list(json.loads(capfd.readouterr().out).items())[1:3] == [("tokens", 3), ("unknown", 1)]


def test_scores_are_the_same_on_any_ranks(shell, trained, write, grammar):
    trained(grammar(200)).save("model")
    draw = random.Random(0)
    write(
        "".join(line[draw.randrange(9) :] + "\n" for line in grammar(70_000).splitlines()), "text"
    )
    one, two = (shell(f"chares -n {n} ngram score model text").stdout for n in (1, 2))
    assert one == two
    assert one.count("\n") == 70_000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o 17 --model m", "^-o takes a whole number from 1 to 16"),
        ("--prune 2 1 --model m", "^--prune has a count for each"),
        ("-S 100 --model m", "^-S must be at least 128M, not 100K"),
        ("--model text", "text is also an input"),
        ("--model m --arpa m", "are one file"),
        ("--json", "pass --model or --arpa"),
    ],
)
def test_bad_flags_are_refused_by_name(write, flags, message):
    write("a b\n", "text")
    with pytest.raises(InputError, match=message):
        ngram.main(["train", "--text", "text", *flags.split()])
