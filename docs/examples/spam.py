"""A spam filter over `label TAB text` files: chares train spam.py"""

from chares.learners import SVM, discrete, learn, ngrams, read


@discrete
def words(message):
    yield from message.text.lower().split()


@discrete
def kind(message):
    return message.label


spam = learn(
    kind,
    using=[words, ngrams(words, 2)],
    data=read.table("train.tsv", columns="label text"),
    test=read.table("test.tsv", columns="label text"),
    learner=SVM(C=1.0),
    cv=5,
)
