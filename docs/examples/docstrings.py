"""Which package of the standard library does a docstring come from? `make demo` trains this."""

import re

from chares.learners import SVM, column, discrete, learn, ngrams, read


@discrete
def words(docstring):
    return re.findall(r"[a-z0-9]+", docstring.text.lower())


package = learn(
    column("package"),
    using=[words, ngrams(words, 2)],
    data=read.table("build/docstrings/train.csv"),
    test=read.table("build/docstrings/test.csv"),
    learner=SVM(C=0.1),
    cv=5,
)
