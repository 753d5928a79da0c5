"""LitBank's gold mentions, and two measures of coreference: MUC and B³."""

import gzip
import re
from collections import Counter, defaultdict

PRONOUNS = {
    "he": "he him his himself",
    "she": "she her hers herself",
    "they": "they them their theirs themselves",
    "it": "it its itself",
    "i": "i me my mine myself",
    "we": "we us our ours ourselves",
    "you": "you your yours yourself yourselves thou thee thy",
}
PLAIN_FORMS = {form: pronoun for pronoun, forms in PRONOUNS.items() for form in forms.split()}
MODIFIER = re.compile(r" (?:,|of|in|at|on|with|who|whom|whose|which|that) ")


class Mention:
    """Its true `entity`, and the fields that a resolver may see, which `seen` holds too."""

    def __init__(self, entity, text, **place):
        word = MODIFIER.split(text)[0].split()[-1].lower()
        head = PLAIN_FORMS.get(word, word)
        shape = head if head in PRONOUNS else "name" if text.split()[-1].istitle() else "noun"
        self.entity = entity
        self.seen = {"text": text.lower(), "head": head, "shape": shape, **place}
        vars(self).update(self.seen)


def read_splits(path):
    """The documents to train, tune and test on: eight, one and one of every ten."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        documents = [mentions_in(text) for text in file.read().split("#begin document")[1:]]
    return [x for at, x in enumerate(documents) if at % 10 < 8], documents[8::10], documents[9::10]


def mentions_in(text):
    """Those of one document in the CoNLL-2012 layout, in the order that they start."""
    words, places, spans, opened = [], [], [], defaultdict(list)
    sentence, quotes, in_quote = 0, 0, False
    for cells in (line.split("\t") for line in text.splitlines() if "\t" in line):
        sentence += cells[2] == "0"
        if cells[3] in ('"', "“", "”"):
            in_quote = not in_quote if cells[3] == '"' else cells[3] == "“"
            quotes += in_quote
        for opens, entity, closes in re.findall(r"(\(?)(\d+)(\)?)", cells[-1]):
            if opens:
                opened[entity].append(len(words))
            if closes:
                spans.append((opened[entity].pop(), len(words) + 1, int(entity)))
        words.append(cells[3])
        places.append({"sentence": sentence, "quote": quotes * in_quote})
    spans.sort(key=lambda span: (span[0], -span[1]))
    return [
        Mention(
            entity,
            " ".join(words[start:stop]),
            before=" ".join(words[start - 1 : start]).lower(),
            after=" ".join(words[stop : stop + 1]).lower(),
            number=number,
            start=start,
            stop=stop,
            **places[start],
        )
        for number, (start, stop, entity) in enumerate(spans)
    ]


def entities_from(links, mentions):
    """An entity for each mention, such that those whose numbers are linked have the same."""
    entities = list(range(len(mentions)))
    for one, other in links:
        if (old := entities[one]) != (new := entities[other]):
            entities = [new if each == old else each for each in entities]
    return entities


# Each takes the true and the predicted entity of every mention, and gives the recall. With the two
# swapped, that is the precision.


def muc(truth, predicted):
    """The share of the links that the true entities need that are there (Vilain et al., 1995)."""
    pieces = set(zip(truth, predicted, strict=True))
    return (len(truth) - len(pieces)) / max(len(truth) - len(set(truth)), 1)


def b_cubed(truth, predicted):
    """The mean share of a mention's true entity that is put with it (Bagga and Baldwin, 1998)."""
    sizes, pieces = Counter(truth), Counter(zip(truth, predicted, strict=True))
    return sum(size**2 / sizes[entity] for (entity, _), size in pieces.items()) / len(truth)


def f1(measure, truth, predicted):
    """Over the mentions of all the documents together, each of which has a list of entities."""
    truth, predicted = (
        [(at, entity) for at, document in enumerate(documents) for entity in document]
        for documents in (truth, predicted)
    )
    recall, precision = measure(truth, predicted), measure(predicted, truth)
    return 2 * recall * precision / (recall + precision or 1)


def print_scores(systems, splits):
    """A system is a function that gives an entity for each mention of a document."""
    print(f"{'F1':30}" + "".join(f"{name + ' MUC':>10}{name + ' B³':>10}" for name in splits))
    for name, system in systems.items():
        scores = []
        for documents in splits.values():
            truth = [[each.entity for each in mentions] for mentions in documents]
            predicted = list(map(system, documents))
            scores += [f1(measure, truth, predicted) for measure in (muc, b_cubed)]
        print(f"{name:30}" + "".join(f"{100 * score:10.1f}" for score in scores))
