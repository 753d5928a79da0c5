"""Pang and Lee's sentence polarity, without and with word vectors: chares train sentiment.py"""

import re

from chares.learners import SVM, SkipGram, discrete, embed, grid, learn, ngrams, read

vectors = learn(data=read.text("text/enwiki-17m.txt.gz"), learner=SkipGram(100, sample=1e-4))


def sentences():
    for label in ("pos", "neg"):
        with open(f"textcat/sentence-polarity/rt-polarity.{label}", encoding="utf-8") as file:
            yield from ({"text": line, "label": label} for line in file)


@discrete
def words(sentence):
    return re.findall(r"\w+|[^\w\s]", sentence.text)


lexical = [words, ngrams(words, 2)]
setup = {"data": list(sentences()), "learner": SVM(C=grid(0.03, 0.1, 0.3)), "cv": 10}
polarity = learn(using=lexical, **setup)
polarity_with_vectors = learn(using=[lexical, embed(words, vectors)], **setup)
