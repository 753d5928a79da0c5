"""Sentences from memory or from a column train as the same sentences in a file do."""

import json
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest

from chares import InputError
from chares.learners import Hogwild, KneserNey, SkipGram, learn, read


@pytest.fixture
def sentences_of(tmp_path):
    return lambda text: [line.decode().split() for _, _, line in text.lines(tmp_path / "spool")]


def test_every_form_gives_the_same_sentences(sentences_of, write):
    lines = ["a b", "é\nc 7", "", "d"]
    lists, frame = [x.split() for x in lines], pd.DataFrame({"n": range(4), "body": lines})
    frame.to_csv("rows.csv", index=False)
    records = [{"body": each} for each in lists]
    write("".join(json.dumps(each) + "\n" for each in records), "rows.jsonl")
    forms = [lines, lists, iter(lists), map(tuple, lists), frame.body, [*lines, None, np.nan]]
    forms += [
        [np.array(x) for x in lists],
        [["a", " ", "b"], ["é", "c", 7], ["d"]],
        pl.Series(lines),
    ]
    tables = [frame, pl.DataFrame({"body": lists}), records, "rows.csv", "rows.jsonl"]
    texts = [*map(read.text, forms), read.text(read.table("rows.csv"), column="body")]
    for text in texts + [read.text(each, column="body") for each in tables]:
        assert sentences_of(text) == list(filter(None, lists))


def test_a_list_trains_as_its_file_does_and_again_when_it_changes(build, write, topics):
    lines = topics(300).splitlines()

    def trained(data):
        words = learn(data=data, learner=SkipGram(8), parallel=Hogwild(deterministic=True))
        return words.load(build(words, ranks=3).model).vectors

    expected = trained(read.text(write(topics(300))))
    assert np.array_equal(trained(read.text(each.split() for each in lines)).array, expected.array)
    text = read.text(lines)
    assert "new" not in trained(text)
    lines.append("new " * 9)
    assert "new" in trained(text)


def test_the_tokeniser_is_that_of_the_tokens_feature(sentences_of, write):
    for data in ["Hello, World!", "字体"], write("Hello, World!\r\n字体"):
        found = sentences_of(read.text(data, tokenise=True))
        assert found == [["hello", ",", "world", "!"], ["字", "体"]]


@pytest.mark.parametrize("seed", range(4))
def test_phrases_are_joined_by_their_score_from_the_left(sentences_of, seed):
    draw, chunks = random.Random(seed), ["new york", "a b c d", "é", *map(str, range(20))]
    lines = [" ".join(draw.choices(chunks, k=draw.randint(1, 6))).split() for _ in range(200)]
    counts, expected = Counter(word for line in lines for word in line), []
    pairs = Counter(pair for line in lines for pair in pairwise(line))
    for line in map(list, lines):
        expected.append([])
        while line:
            a, b = [*line, None][:2]
            joins = b and (pairs[a, b] - 5) * counts.total() / counts[a] / counts[b] > 3
            expected[-1].append("_".join(line.pop(0) for _ in range(2 if joins else 1)))
    assert sentences_of(read.text(lines, phrases=3)) == expected
    assert {"new_york", "a_b", "c_d"} <= {word for line in expected for word in line}
    assert sentences_of(read.text(["few words"], phrases=True)) == [["few", "words"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (read.text([["a"], ["new york"]]), "item 1: the word 'new york' has white space"),
        (read.text([[1.5]]), "item 0: a word is a string or a whole number"),
        (read.text([b"a"]), "a sentence is a string or a list of words"),
        (read.text([{"body": "a"}]), "with column="),
        (read.text([{"body": "a"}], column="text"), "cannot read the column text"),
        (read.text([]), "the list has no words"),
    ],
)
def test_what_is_no_sentence_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        learn(data=text, learner=SkipGram(8)).train()


def test_a_language_model_takes_sentences_but_does_not_prepare_them():
    lines = ["a b", "b a c"]
    report = learn(data=read.text(lines), test=read.text(lines[:1]), learner=KneserNey(2)).train()
    assert (report.tokens, report.test[0].tokens) == (7, 3)
    with pytest.raises(InputError, match="takes no tokenise="):
        learn(data=read.text(lines, tokenise=True), learner=KneserNey(2)).train()
