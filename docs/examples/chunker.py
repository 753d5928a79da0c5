"""A chunker that reads a file's parts of speech, and one that is stacked on a tagger.

The second needs only the words: `chunk(["Dogs", "bark"])`.
"""

from spelling import ending, shape, spelling, word

from chares.learners import (
    AveragedPerceptron,
    column,
    history,
    learn,
    ngrams,
    offset,
    read,
    valid_bio,
    window,
)

train = read.conll("conll/conll2000/train.txt.gz", columns="form pos chunk")
test = read.conll("conll/conll2000/test.txt.gz", columns="form pos chunk")
settings = {"data": train, "test": test, "learner": AveragedPerceptron()}


def around(tag):
    words = [window(word, -2, 2), ngrams(window(word, -1, 1), 2), ending, shape]
    tags = [ngrams(window(tag, -2, 2), size) for size in (1, 2, 3)]
    both = [pair for by in (-1, 1) for pair in (word & offset(tag, by), tag & offset(word, by))]
    return [words, tags, both, history(1)]


given = learn(column("chunk"), using=around(column("pos")), subject_to=valid_bio, **settings)

pos = learn(column("pos"), using=[spelling, history(1)], **settings)
chunk = learn(column("chunk"), using=around(pos), subject_to=valid_bio, **settings)
