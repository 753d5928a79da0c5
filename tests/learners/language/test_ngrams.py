import gzip
import math
import random
from collections import Counter

import numpy as np
import pytest

import chares
from chares.learners import KneserNey, LanguageModel, learn, read

ARPA = r"""
A note before the data.

\data\
ngram 1=5
ngram  2 = 3
ngram 3=2

\1-grams:
-99 <s> -0.5
-0.6 </s>
-0.4 a -0.25
-0.7 b
-0.9 c -0.1

\2-grams:
-0.2 <s> a -0.3
-0.35 a b -0.15
-0.01 </s> <s>

\3-grams:
-0.05 <s> a b
-0.02 a b c

\end\
"""


def random_sentences(seed, count):
    draw = random.Random(seed)
    return [
        [f"w{int(90 * draw.random() ** 4)}" for _ in range(draw.randint(1, 7))]
        for _ in range(count)
    ]


def as_text(sentences):
    return "".join(" ".join(each) + "\n" for each in sentences)


def textbook(sentences, order, size):
    """Chen and Goodman's equations, on tuples."""
    padded = [("<s>", *each, "</s>") for each in sentences]
    seen = Counter(
        each[max(end - n, 0) : end]
        for each in padded
        for end in range(2, len(each) + 1)
        for n in range(1, min(order, end) + 1)
    )
    after = Counter(gram[1:] for gram in seen)
    counts = {x: seen[x] if len(x) == order or x[0] == "<s>" else after[x] for x in seen}
    discounts = {}
    for n in range(1, order + 1):
        times = Counter(count for gram, count in counts.items() if len(gram) == n)
        usable = all(times[k] for k in range(1, 5))
        y = usable and times[1] / (times[1] + 2 * times[2])
        found = [k - (k + 1) * y * times[k + 1] / times[k] for k in (1, 2, 3) if usable]
        discounts[n] = [0, *found] if found and min(found) > 0 else [0, 0.5, 1, 1.5]

    def chance(context, word):
        lower = chance(context[1:], word) if context else 1 / size
        following = {gram[-1]: count for gram, count in counts.items() if gram[:-1] == context}
        if not following:
            return lower
        taken = {x: discounts[len(context) + 1][min(y, 3)] for x, y in following.items()}
        own = following.get(word, 0) - taken.get(word, 0)
        return (own + sum(taken.values()) * lower) / sum(following.values())

    def score(sentence):
        words = ("<s>", *sentence, "</s>")
        places = range(1, len(words))
        return sum(math.log10(chance(words[max(x - order + 1, 0) : x], words[x])) for x in places)

    return score


@pytest.mark.parametrize(("order", "count"), [(1, 150), (2, 3), (3, 300), (5, 200), (12, 20)])
def test_the_model_is_the_textbooks_in_any_number_of_parts(trained, monkeypatch, order, count):
    monkeypatch.setattr("chares.learners.language.kneser_ney._PART_TOKENS", 90)
    sentences = random_sentences(order, count)
    model, asked = trained(as_text(sentences), KneserNey(order)), random_sentences(99, 12)
    asked += [*sentences[:3], [], ["never", "w0"]]
    expected = map(textbook(sentences, order, len(model.words)), asked)
    assert model.scores(asked).tolist() == pytest.approx(list(expected), abs=1e-4)
    for sentence in asked:
        assert model.next_word(sentence[:4]).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("order", [1, 2, 4, 10])
def test_an_arpa_file_gives_the_model_back(trained, tmp_path, order):
    model = trained(as_text(random_sentences(0, 200)) + "é \u00a0 \\end\\\n", KneserNey(order))
    model.save_arpa("first.arpa")
    model.save_arpa(packed := f"first.arpa.{ {1: 'gz', 2: 'bz2', 4: 'xz', 10: 'zst'}[order] }")
    assert (tmp_path / packed).stat().st_size < (tmp_path / "first.arpa").stat().st_size
    again, asked = LanguageModel.load(packed), [*random_sentences(1, 50), ["\u00a0", "new"]]
    np.testing.assert_allclose(again.scores(asked), model.scores(asked), atol=1e-4)
    assert "<unk>" not in again
    again.save_arpa("second.arpa")
    assert (tmp_path / "first.arpa").read_bytes() == (tmp_path / "second.arpa").read_bytes()


@pytest.mark.parametrize(
    "saved",
    [
        ARPA.encode(),
        ARPA.replace(" ", "\t").replace("\n", "\r\n").encode("utf-8-sig"),
        ARPA.replace("\n", "\r").encode(),
        gzip.compress(ARPA.encode()),
    ],
    ids=["spaces", "windows", "old mac", "gzip"],
)
def test_a_pruned_arpa_file_backs_off_by_the_formats_rule(write, saved):
    model = LanguageModel.load(write(saved))
    assert model.score("a b c") == pytest.approx(-0.2 - 0.05 - 0.02 + (-0.1 - 0.6))
    assert model.score("b c") == pytest.approx((-0.5 - 0.7) - 0.9 + (-0.1 - 0.6))
    assert model.score("a a") == pytest.approx(-0.2 + (-0.3 - 0.25 - 0.4) + (-0.25 - 0.6))
    assert model.score("new") == pytest.approx(-0.5 - 99 - 0.6)
    assert "<unk>" not in model
    model.save("own")
    assert LanguageModel.load("own").score("a b c") == model.score("a b c")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "", "neither a chares model nor an ARPA file"),
        ("\\end\\", "", "is cut short"),
        ("-0.7 b\n", "", "line 17: 'b' is not among the 1-grams"),
        ("-0.02 a b c\n", "", "promises 2 3-grams, but holds 1"),
        ("-0.02 a b c", "-0.02 <s> a b", "one of its 3-grams twice"),
        ("-0.02 a b c", "-0.02 a b", "line 23: expected a log probability, a 3-gram"),
        ("-0.02 a b c", "0.5 a b c", "line 23: expected"),
        ("-0.7 b", "nan b", "line 13: expected"),
        ("-0.7 b", "-0.7 b c", "line 13: expected"),
        ("\\3-grams", "\\4-grams", "line 21: did not expect"),
        ("</s>", "d", "no sentence could end"),
    ],
)
def test_a_bad_arpa_file_is_refused_with_its_fault(write, old, new, message):
    with pytest.raises(chares.InputError, match=message):
        LanguageModel.load(write(ARPA.replace(old, new)))


def test_the_treebanks_5_gram_has_its_published_perplexity(build, real_data):
    train, test = (read.text(real_data(f"ptb/ptb.{part}.txt")) for part in ("train", "test"))
    [score] = build(learn(data=train, test=test, learner=KneserNey())).test
    assert (score.tokens, score.unknown) == (82_430, 0)
    assert 141 < score.perplexity < 141.5


SMALL = r"""\data\
ngram 1=4
ngram 2=2
\1-grams:
-99 <s> -0.5
-0.6 </s>
-2 <unk>
-0.4 a -0.1
\2-grams:
-0.3 <unk> a
-0.2 </s> <s>
\end\
"""


@pytest.mark.parametrize("marks", ["", "<unk>", "<unk> <s> </s>"])
def test_the_marks_of_an_arpa_file_may_be_capitals(write, marks, capsys):
    text = SMALL + "more\n"
    for mark in marks.split():
        text = text.replace(mark, mark.upper())
    model = LanguageModel.load(write(text, "m").name)
    assert model.words == ["</s>", "<unk>", "a"]
    assert model.score("new a") == pytest.approx((-0.5 - 2) - 0.3 + (-0.1 - 0.6))
    logged = capsys.readouterr().err
    assert "skipped 1 n-gram across the end of a sentence" in logged
    assert "skipped 1 line after \\end\\" in logged


def test_beside_the_usual_mark_a_capital_one_is_a_word(write):
    assert LanguageModel.load(write(SMALL.replace(" a", " <UNK>"))).words[2] == "<UNK>"


def test_a_variant_of_arpa_with_other_numbers_is_refused_by_name(write):
    with pytest.raises(chares.InputError, match="line 1: this is IRSTLM's iARPA"):
        LanguageModel.load(write("iARPA\n" + SMALL))
