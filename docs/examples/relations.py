"""SemEval-2010 task 8, without and with word vectors: chares train relations.py"""

import gzip
import re
from collections import Counter

from chares.learners import (
    SVM,
    KMeans,
    SkipGram,
    column,
    discrete,
    embed,
    grid,
    learn,
    ngrams,
    read,
)

vectors = learn(data=read.text("text/enwiki-17m.txt.gz"), learner=SkipGram(100, sample=1e-4))
classes = learn(data=vectors, learner=KMeans(64, 512))

MIDDLE = "first", "between", "second"


def records(name):
    """The words of each sentence, cut at its two marked nominals."""
    with gzip.open(f"textcat/semeval2010-task8/{name}.TXT.gz", "rt", encoding="utf-8") as file:
        for text, label in re.findall(r'^\d+\t"(.*)"\n(\S+)', file.read(), re.MULTILINE):
            parts = [re.findall(r"\w+", part) for part in re.split("</?e[12]>", text.lower())]
            yield dict(zip(["before", *MIDDLE, "after"], parts, strict=True), label=label)


def official_f1(truth, predicted):
    """The mean F1 of the nine relations, without Other. The wrong direction is a wrong answer."""
    right = [label for label, answer in zip(truth, predicted, strict=True) if label == answer]
    hits, met = (Counter(x.split("(")[0] for x in each) for each in (right, [*truth, *predicted]))
    scores = [2 * hits[relation] / met[relation] for relation in met if relation != "Other"]
    return sum(scores) / len(scores)


@discrete
def context(row):
    yield "before", *row.before[-1:]
    yield "after", *row.after[:1]
    yield "opens", *row.between[:1]
    yield "closes", *row.between[-1:]
    yield "path", *row.between
    yield "length", min(len(row.between), 8)
    yield from (("stem", word[:5]) for word in row.between)


@discrete
def word_classes(row):
    return [(part, x) for part in MIDDLE for word in row[part] for x in classes(word)]


words = [column(part) for part in MIDDLE]
lexical = [words, ngrams(column("between"), 2), context]
learned = [word_classes, [embed(each, vectors) for each in words]]
setup = {
    "data": list(records("TRAIN_FILE")),
    "test": list(records("TEST_FILE_FULL")),
    "learner": SVM(C=grid(0.1, 0.3)),
    "cv": 5,
    "metric": official_f1,
}
relation = learn(using=lexical, **setup)
relation_with_vectors = learn(using=[lexical, learned], **setup)
