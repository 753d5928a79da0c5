"""Named entities in two levels, after Ratinov and Roth (2009), with no pretrained network.

python collect_cased_text.py cased.txt && chares train entities.py

A perceptron tags each document. A CRF then tags it again, and also sees what the perceptron made of
the same names, and of their like, anywhere in the document.
"""

import itertools
from collections import Counter, defaultdict
from pathlib import Path

from chares.learners import (
    CRF,
    AveragedPerceptron,
    KMeans,
    SkipGram,
    column,
    discrete,
    gazetteer,
    learn,
    ngrams,
    offset,
    read,
    valid_bio,
    window,
    word_lower,
    word_shape,
)

SEED = 0

# A narrow window groups words by their syntax, and a wide one by their topic.
wikipedia = {"data": read.text("text/enwiki-17m.txt.gz"), "seed": SEED}
narrow = learn(learner=SkipGram(64, window=2, min_count=3), **wikipedia)
wide = learn(learner=SkipGram(64, window=8, min_count=3), **wikipedia)
cased = learn(
    data=read.text("cased.txt"), learner=SkipGram(48, window=1, min_count=3), epochs=10, seed=SEED
)
classes = learn(data=narrow, learner=KMeans(32, 128, 512, 2048), seed=SEED)
topics = learn(data=wide, learner=KMeans(32, 128, 512, 2048), seed=SEED)
cased_classes = learn(data=cased, learner=KMeans(32, 128, 512), seed=SEED)

senna = {path.name: path.absolute() for path in sorted(Path("gazetteers/senna").glob("*.lst"))}
freebase = {path.name: path.absolute() for path in sorted(Path("gazetteers/freebase").iterdir())}
lists = [
    gazetteer(senna, ignore_case=True, encoding="latin-1"),
    gazetteer(freebase, ignore_case=True),
]


@discrete(of="form")
def word_class(form):
    return classes(form.lower())


@discrete(of="form")
def topic(form):
    return topics(form.lower())


@discrete(of="form")
def halves(form):
    """Gives the parts of a word such as Ohio-based, and their classes."""
    parts = enumerate(form.lower().split("-") if "-" in form else ())
    return [f"{at > 0} {each}" for at, part in parts for each in (part, *classes(part)[1:3])]


@discrete(of="form")
def cased_class(form):
    return cased_classes(form)


@discrete(of="form")
def known_as(form):
    """Says whether plain text has a capitalised word in lower case, and with a capital."""
    found = cased_classes(form.lower()), cased_classes(form.title()), classes(form.lower())
    return str(list(map(bool, found))) if form[0].isupper() else None


def is_headline(words):
    return "".join(words).isupper()


def for_names(document, seen):
    return [
        seen[form.lower()] if form[0].isupper() else None for words in document for form in words
    ]


@discrete(of="form", over="document")
def company(document):
    """Gives the words beside a name wherever it occurs, their classes, and the first word."""
    seen = defaultdict(lambda: {f"^{document[0][0].lower()}"})
    for words in document:
        lower = ["", *map(str.lower, words), ""]
        for before, word, after in zip(lower, lower[1:], lower[2:], strict=False):
            for side, other in ("<", before), (">", after):
                seen[word] |= {side + each for each in (other, *classes(other)[1:2])}
    return for_names(document, seen)


@discrete(of="form", over="document")
def full_names(document):
    """Describes the runs of capitalised words that a word is in, anywhere in the document."""
    seen = defaultdict(set)
    for words in itertools.filterfalse(is_headline, document):
        runs = itertools.groupby(words, lambda form: form[0].isupper())
        for name in ([form.lower() for form in run] for is_name, run in runs if is_name):
            for at, word in enumerate(name if name[1:] else ()):
                role = "B" if at == 0 else "I" if name[at + 1 :] else "E"
                seen[word].add(role)
                seen[word] |= {f"{role}< {x}" for x in classes(name[0])[1:3] if role != "B"}
                seen[word] |= {f"{role}> {x}" for x in classes(name[-1])[1:3] if role != "E"}
    return for_names(document, seen)


@discrete(of="form", over="document")
def true_case(document):
    """Gives the case that a word would have in the middle of an ordinary sentence."""
    seen = defaultdict(Counter)
    for words in itertools.filterfalse(is_headline, document):
        for form in words[1:]:
            seen[form.lower()][form] += 1
    for words in document:
        for at, form in enumerate(words):
            if (at == 0 and form[0].isupper()) or is_headline(words):
                usual = form.lower() if cased_classes(form.lower()) else form.title()
                form = max(seen[form.lower()], key=seen[form.lower()].get, default=usual)
            yield str([form.istitle(), form.isupper(), form.islower()])


word, shape = word_lower(), word_shape()
features = {
    "spelling": [
        "form",
        ngrams(window(shape, -2, 2), 2),
        shape & offset(word, -1),
        shape & offset(word, 1),
    ],
    "gazetteers": [[window(each, -1, 1), each & shape] for each in lists],
    "word classes": [window(word_class, -2, 2), topic, halves],
    "cased word classes": [window(cased_class, -1, 1), known_as],
    "the document": [
        company,
        full_names,
        window(true_case, -1, 1),
        ngrams(window(true_case, -1, 1), 3),
    ],
}
settings = {
    role: read.conll(f"conll/conll2003/eng.{name}.gz", columns="form _ _ entity")
    for role, name in {"data": "train", "dev": "testa", "test": "testb"}.items()
}
settings |= {"subject_to": valid_bio, "seed": SEED}
first = learn(
    column("entity"),
    using=[*features.values()],
    learner=AveragedPerceptron(dropout=0.3),
    patience=5,
    **settings,
)


def entities_in(tags):
    """Yields the start, the end and the type of each entity. Only touching ones start with B."""
    start = 0
    for end, (tag, following) in enumerate(itertools.pairwise([*tags, "O"]), 1):
        if following != f"I{tag[1:]}":
            if tag != "O":
                yield start, end, tag[2:]
            start = end


def setting_of(words, start, end):
    """Describes the marks and numbers around a name, which the rows of a table have in common."""
    sides = words[start - 1] if start else "^", words[end] if words[end:] else "$"
    return tuple("0" if x[0].isdigit() else "" if x[0].isalpha() else x for x in sides)


@discrete(of="form", over="document")
def elsewhere(document):
    """Gives the first level's votes on the same word, the same name, longer names that hold it, and
    names in the same setting. It also gives the types of the entities before and after."""
    votes, mentions = defaultdict(Counter), []
    answers, found = first.predict(document, as_document=True), []
    for words, tags in zip(document, answers, strict=True):
        lower, entities = tuple(map(str.lower, words)), list(entities_in(tags))
        found.append([[] for _ in words])
        for at, (word, tag) in enumerate(zip(lower, tags, strict=True)):
            mentions.append((("word", word), tag[2:] or "none", found[-1][at : at + 1]))
        for number, (start, end, kind) in enumerate(entities):
            name, own = lower[start:end], found[-1][start:end]
            mentions += [(("name", name), kind, own), (("part", name), None, own)]
            if any(setting := setting_of(words, start, end)):
                mentions.append((("setting", setting), kind, own))
            for low, high in itertools.combinations(range(len(name) + 1), 2):
                votes["part", name[low:high]][kind] += high - low < len(name)
            for values in own:
                values += [f"after {x}" for *_, x in entities[:number][-1:]]
                values += [f"before {x}" for *_, x in entities[number + 1 :][:1]]
    for key, kind, _ in mentions:
        votes[key][kind] += kind is not None
    for key, kind, own in mentions:
        others = votes[key] - Counter([kind])
        for best, count in others.most_common(1):
            for values in own:
                values.append(f"{key[0]} {best} {count > max(2, 0.8 * others.total())}")
    return itertools.chain.from_iterable(found)


entities = learn(
    column("entity"),
    using=[*features.values(), elsewhere],
    learner=CRF(l2=1.5, margin=8, tolerance=0.03),
    **settings,
)
