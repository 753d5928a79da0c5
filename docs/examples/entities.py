"""Named entities in two levels, after Ratinov and Roth (2009), with word classes from plain text.

The second level sees what the first made of the same word anywhere in the document.
"""

from collections import Counter, defaultdict

from spelling import shape, spelling, word

from chares.learners import (
    AveragedPerceptron,
    KMeans,
    SkipGram,
    column,
    discrete,
    history,
    learn,
    ngrams,
    offset,
    read,
    valid_bio,
    window,
)

vectors = learn(data=read.text("text/enwiki-17m.txt.gz"), learner=SkipGram(64, window=2))
classes = learn(data=vectors, learner=KMeans(32, 128, 512, 2048))


@discrete(of="form")
def word_class(form):
    return classes(form.lower())


@discrete(of="form", over="document")
def company(document):
    """The words beside a name wherever it occurs, and the document's first word."""
    seen = defaultdict(lambda: {f"^{document[0][0].lower()}"})
    for words in document:
        for before, form, after in zip(["", *words], words, [*words[1:], ""], strict=False):
            seen[form.lower()] |= {f"<{before.lower()}", f">{after.lower()}"}
    return [seen[x.lower()] if x[0].isupper() else None for words in document for x in words]


@discrete(of="form", over="document")
def elsewhere(document):
    """The type that the first level most often gave to the word's other occurrences."""
    tags = first.predict(document, as_document=True)
    pairs = [
        (form.lower(), tag[2:] or "none")
        for words, answers in zip(document, tags, strict=True)
        for form, tag in zip(words, answers, strict=True)
    ]
    votes = defaultdict(Counter)
    for form, kind in pairs:
        votes[form][kind] += 1
    for form, kind in pairs:
        yield [other for other, _ in (votes[form] - Counter([kind])).most_common(1)]


shapes = [ngrams(window(shape, -2, 2), 2), shape & offset(word, -1), shape & offset(word, 1)]
features = [spelling, shapes, window(word_class, -2, 2), company, history(1)]
settings = {
    role: read.conll(f"conll/conll2003/eng.{name}.gz", columns="form _ _ entity")
    for role, name in {"data": "train", "dev": "testa", "test": "testb"}.items()
}
settings |= {"learner": AveragedPerceptron(dropout=0.3), "subject_to": valid_bio, "patience": 5}

first = learn(column("entity"), using=features, **settings)
entities = learn(column("entity"), using=[features, elsewhere, elsewhere & shape], **settings)
