import random

import numpy as np
import pytest

from chares.learners import Interpolation, KneserNey, grid, learn, read
from chares.learners.language.cache import CacheModel
from chares.learners.language.corpus import EncodedText
from chares.native.lexicon import Keys


def topics(articles, seed):
    """Each article keeps to three of 60 words, in any order."""
    draw = random.Random(seed)
    chosen = (draw.sample(range(60), 3) for _ in range(articles))
    lines = (draw.choices(own, k=5) for own in chosen for _ in range(20))
    return "".join(" ".join(f"w{x}" for x in line) + "\n" for line in lines)


def test_a_cache_learns_the_topic_of_a_running_text(write):
    train, dev = (read.text(write(topics(*each))) for each in ((200, 0), (10, 1)))
    unigrams = learn(data=train, learner=KneserNey(1), name="unigrams")
    mixed = learn(data=[unigrams], dev=dev, learner=Interpolation(cache=grid(2, 100)), name="mixed")
    report = mixed.train()
    assert report.summary.endswith("a cache of 100 words")
    assert report.weights[1] > 0.5
    assert report.dev[0].perplexity < unigrams.model.perplexity(dev).perplexity / 3
    assert mixed.model.words == unigrams.model.words
    alone, later = mixed.model.scores(["w1 w2", "w1 w2"])
    assert alone == later


@pytest.mark.parametrize("size", [1, 5, 40])
def test_running_text_scores_as_its_words_do_one_by_one(size):
    cache = CacheModel(Keys.of([b"</s>", b"<unk>", b"a", b"b"]), False, size)
    draw = random.Random(0)
    text = EncodedText.of(draw.choices(["a", "b", "new"], k=draw.randrange(5)) for _ in range(40))
    words = [text.words[each] for each in text.tokens[1:]]
    rows = cache.indices_of(text)[1:]
    chances = np.array([cache.next_word()] * len(words))
    for at in range(len(words)):
        chances[at] = cache._next_probabilities(cache._state_after(words[:at]))
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    expected = chances[np.arange(len(words)), np.where(rows < 0, 1, rows)]
    np.testing.assert_allclose(10 ** cache.score_tokens(text, is_running=True)[0], expected)


def test_a_run_of_unknown_words_gains_nothing():
    cache = CacheModel(Keys.of([b"</s>", b"<unk>", b"a"]), True, 50)
    assert cache.score("new " * 9) == pytest.approx(10 * np.log10(1 / 3))
    assert cache.next_word("<unk> " * 9)[1] > 0.9
