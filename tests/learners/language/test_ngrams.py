import contextlib
import functools
import gzip
import math
import random
from collections import Counter

import numpy as np
import pytest

import chares
from chares.learners import KneserNey, LanguageModel, learn, read
from chares.learners.language import ngram_training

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


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("chares.learners.language.ngram_tables._SEGMENT_SIZE", 90)
    monkeypatch.setattr("chares.learners.language.ngram_tables._EVEN_SEGMENTS", 8)
    monkeypatch.setattr("chares.learners.language.kneser_ney._BATCH_WINDOWS", 70)
    monkeypatch.setattr("chares.learners.language.kneser_ney._SCANNED_TOKENS", 700)
    monkeypatch.setattr("chares.learners.language.arpa_writing._BATCH", 50)


def random_sentences(seed, count):
    draw = random.Random(seed)
    return [
        [f"w{int(90 * draw.random() ** 4)}" for _ in range(draw.randint(1, 7))]
        for _ in range(count)
    ]


def as_text(sentences):
    return "".join(" ".join(each) + "\n" for each in sentences)


def textbook(sentences, order, size, thresholds=(0,) * 16):
    """Chen and Goodman's equations, on tuples. A pruned n-gram's whole count is discounted."""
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
        for x, count in following.items():
            if seen[*context, x] <= thresholds[len(context)] and (context or x != "</s>"):
                taken[x] = count
        own = following.get(word, 0) - taken.get(word, 0)
        return (own + sum(taken.values()) * lower) / sum(following.values())

    def score(sentence):
        known = (x if seen[x,] > thresholds[0] else "<unk>" for x in sentence)
        words = ("<s>", *known, "</s>")
        places = range(1, len(words))
        return sum(math.log10(chance(words[max(x - order + 1, 0) : x], words[x])) for x in places)

    return score


@pytest.mark.parametrize(("order", "count"), [(1, 150), (2, 3), (3, 300), (5, 200), (12, 20)])
def test_the_model_is_the_textbooks_in_any_number_of_parts(trained, small_parts, order, count):
    sentences = random_sentences(order, count)
    model, asked = trained(as_text(sentences), KneserNey(order)), random_sentences(99, 12)
    asked += [*sentences[:3], [], ["never", "w0"]]
    expected = map(textbook(sentences, order, len(model.words)), asked)
    assert model.scores(asked).tolist() == pytest.approx(list(expected), abs=1e-4)
    for sentence in asked:
        assert model.next_word(sentence[:4]).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("prune", [[0, 1], [0, 0, 1, 2], [1], [2, 2, 5], [0, 999], [9999]], ids=str)
def test_pruning_gives_the_counts_of_rare_ngrams_to_their_contexts(trained, small_parts, prune):
    sentences, learner = random_sentences(0, 400), KneserNey(4, prune=prune)
    model, asked = trained(as_text(sentences), learner), random_sentences(1, 12) + sentences[:5]
    counts = Counter(word for each in sentences for word in each)
    assert set(model.words[2:]) == {word for word in counts if counts[word] > prune[0]}
    expected = map(textbook(sentences, 4, len(model.words), learner.thresholds), asked)
    assert model.scores(asked).tolist() == pytest.approx(list(expected), abs=1e-4)
    assert model.next_word("w0 w0 w0").sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("order", [2, 3, 6, 9])
def test_the_bytes_depend_on_neither_the_memory_nor_the_ranks(
    build, write, small_parts, monkeypatch, order
):
    text = read.text(write(as_text(random_sentences(2, 300)) + "w0 " * 500))
    monkeypatch.setenv("CHARES_START", "fresh")

    def checksum(ranks):
        report = build(learn(data=text, learner=KneserNey(order)), ranks=ranks)
        return LanguageModel.load(report.model).to_stored().checksum()

    expected = checksum(1)
    # This leaves a rank the room for a few dozen windows.
    monkeypatch.setattr(ngram_training, "_RANK_BYTES", 1 << 60)
    monkeypatch.setattr(ngram_training, "_LEAST_BUFFER_BYTES", 600)
    assert checksum(3) == expected


def test_training_goes_on_from_every_file_that_it_writes(write, small_parts, monkeypatch, tmp_path):
    text, learner = write(as_text(random_sentences(3, 60))), KneserNey(3, quantise=True)
    whole, broken = (learn(data=read.text(text), learner=learner, name=x) for x in "ab")
    whole.train()
    written = []

    def die(name):
        if "/train/" in name:
            written.append(name)
            raise InterruptedError

    monkeypatch.setattr("chares.learners.data.store.milestone", die)
    for _ in range(100):
        with contextlib.suppress(InterruptedError):
            broken.train()
            break
    assert broken.model.to_stored().checksum() == whole.model.to_stored().checksum()
    assert len(written) == len(set(written)) > 12
    assert not [*tmp_path.glob("run/cache/b/train-*/*ed-*")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prune": [0, 2, 1]}, "cannot be 0 2 1"),
        ({"prune": [0] * 6}, "up to 5 orders"),
        ({"prune": -1}, "prune takes a whole number"),
        ({"memory": "lots"}, "a size such as 500M"),
        ({"memory": 4000}, "at least 128M"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(chares.InputError, match=message):
        KneserNey(**settings)


def test_a_limit_that_the_ranks_cannot_share_is_refused(build, write):
    declared = learn(data=read.text(write("a b")), learner=KneserNey(memory="200M"))
    with pytest.raises(chares.InputError, match="too little for 2 ranks"):
        build(declared, ranks=2)


def test_every_way_of_scoring_agrees(trained, small_parts):
    long = ["a-word-of-many-bytes", "a-word-of-many-bites", "é\x01", "12345678", "<unk>"]
    sentences = [*random_sentences(4, 300), long, ["w0"] * 300]
    model, draw = trained(as_text(sentences), KneserNey(4)), random.Random(0)
    pool = [*long, "new", "a-word-of-many-bytes!", *model.words[2:12]]
    asked = [draw.choices(pool, k=size) for size in (0, 1, 5, 254, 255, 256, 257, 600)] + sentences
    expected = model.scores(asked).tolist()
    spaced = ["\t<s> " + draw.choice([" ", " \t", " </s> "]).join(each) for each in asked]
    assert list(map(model.score, asked)) == pytest.approx(expected)
    assert list(map(model.score, spaced)) == pytest.approx(expected)
    assert [model.score(x, unknown=-7) for x in spaced] == pytest.approx(
        model.scores(asked, unknown=-7)
    )
    assert model.score(["w0 w0"]) == model.score("new")
    for end in "\n", "\r\n", "\r":
        logs, tokens, unknown = model.score_lines(end.join(spaced).encode()).T
        assert logs.tolist() == pytest.approx(expected)
        assert tokens.tolist() == [len(each) + 1 for each in asked]
        assert unknown.tolist() == [sum(x not in model for x in each) for each in asked]
    for sentence, total in zip(asked[:20], expected, strict=False):
        state, logs = model.start(), []
        for word in [*sentence, "</s>"]:
            log, state = model.advance(state, word)
            logs.append(log)
        assert (sum(logs), state) == (pytest.approx(total), model.start())


def test_states_that_score_alike_are_equal_and_a_foreign_one_is_refused(trained):
    model = trained("a b c\nx b c\nb d\n", KneserNey(3))

    def after(text):
        return functools.reduce(lambda x, y: model.advance(x, y)[1], text.split(), model.start())

    assert after("a b c") == after("x b c") == after("d b c") != after("a c")
    assert after("a b") != after("x b")
    for state in (0, -1), (99, -1, -1), (2, 10**6, -1):
        with pytest.raises(chares.InputError, match="is not a state"):
            model.advance(state, "a")


def test_a_quantised_model_is_smaller_and_nearly_the_same(trained, small_parts, tmp_path):
    text, asked = as_text(random_sentences(5, 6000)), random_sentences(6, 300)
    exact = trained(text, KneserNey(4))
    for model in exact.quantised(), trained(text, KneserNey(4, quantise=True)):
        assert model.to_stored().size() < 0.7 * exact.to_stored().size()
        expected = exact.perplexity(asked).perplexity
        assert model.perplexity(asked).perplexity == pytest.approx(expected, rel=2e-3)
        model.save("own"), model.save_arpa("arpa")
        assert LanguageModel.load("own").scores(asked).tolist() == model.scores(asked).tolist()
        np.testing.assert_allclose(
            LanguageModel.load("arpa").scores(asked), model.scores(asked), atol=1e-5
        )


@pytest.mark.parametrize("seed", range(8))
def test_any_arpa_file_backs_off_by_the_formats_rule(write, small_parts, seed):
    """Its n-grams are drawn at random, so many lack their contexts or their suffixes."""
    draw, words = random.Random(seed), list("abcd")
    grams = {(word,) for word in ["<s>", "</s>", *words]}
    for n in range(2, 5):
        for _ in range(draw.choice([0, 10, 60])):
            ends = draw.choice([*words, "<s>"]), draw.choice([*words, "</s>"])
            grams.add((ends[0], *draw.choices(words, k=n - 2), ends[1]))
    values = {x: (-draw.randint(1, 99) / 32, draw.randint(-9, 3) / 8) for x in sorted(grams)}
    text = "\\data\\\n"
    text += "".join(f"ngram {n}={sum(len(x) == n for x in grams)}\n" for n in range(1, 5))
    for n in range(1, 5):
        lines = (f"{y[0]} {' '.join(x)} {y[1]}\n" for x, y in values.items() if len(x) == n)
        text += f"\\{n}-grams:\n" + "".join(lines)

    def log(gram):
        if gram in values:
            return values[gram][0]
        return values.get(gram[:-1], (0, 0))[1] + log(gram[1:])

    model = LanguageModel.load(write(text + "\\end\\\n"))
    model.quantised().save_arpa("again")
    for each in model, model.quantised(), LanguageModel.load("again"):
        for _ in range(40):
            padded = ("<s>", *draw.choices(words, k=draw.randrange(8)), "</s>")
            expected = sum(log(padded[max(x - 4, 0) : x]) for x in range(2, len(padded) + 1))
            assert each.score(padded) == pytest.approx(expected)


@pytest.mark.parametrize("order", [1, 2, 4, 10])
def test_an_arpa_file_gives_the_model_back(trained, small_parts, tmp_path, order):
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
