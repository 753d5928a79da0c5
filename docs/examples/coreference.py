"""A mention-pair resolver for LitBank's gold mentions: python coreference.py

One classifier links pairs of mentions, and another tells whether a mention is a he, a she, a they
or an it. A constraint over each whole document makes the two agree.
"""

from collections import Counter, defaultdict

import litbank
from litbank import PRONOUNS

from chares.learners import LogisticRegression, constraint, discrete, exists, implies, learn

GENDERS = {"he": "he", "she": "she", "they": "they", "we": "they", "it": "it"}


def pairs(documents):
    """Each mention with the ten before it, and with a few farther back that are likely."""
    for number, mentions in enumerate(documents):
        for b in mentions:
            ranks = Counter()
            for a in reversed(mentions[: b.number]):
                kind = "same head" if a.head == b.head else a.shape
                kind = "same text" if a.text == b.text and b.shape not in PRONOUNS else kind
                ranks[kind] += 1
                is_likely = kind.startswith("same") or (kind == "name" and b.shape != "noun")
                if b.number - a.number <= 10 or (is_likely and ranks[kind] <= 2):
                    pair = {"a": a.seen, "b": b.seen, "kind": kind, "rank": min(ranks[kind], 4)}
                    yield {**pair, "document": number, "label": a.entity == b.entity}


def gendered(documents):
    """The mentions of each entity whose pronouns give it away."""
    for mentions in documents:
        votes = defaultdict(list)
        for each in mentions:
            votes[each.entity] += [GENDERS[each.head]] if each.head in GENDERS else []
        for each in mentions:
            for label, _ in Counter(votes[each.entity]).most_common(1):
                yield {**each.seen, "label": label}


@discrete
def wording(mention):
    ending = mention.head[-1] + mention.shape
    return {"head": mention.head, "first": mention.text.split()[0], "ending": ending}


@discrete
def evidence(pair):
    a, b = pair.a, pair.b
    first, second, gap = a["text"].split(), b["text"].split(), b["start"] - a["stop"]
    yield f"heads {a['head']} {b['head']}"
    yield f"first head {a['head']} {b['shape']}"
    yield f"second head {a['shape']} {b['head']}"
    for name, value in {
        "kind": (pair.kind, pair.rank),
        "mentions": (b["number"] - a["number"]).bit_length(),
        "sentences": ((b["sentence"] - a["sentence"]).bit_length(), pair.kind),
        "gap": gap.bit_length() if gap >= 0 else "inside",
        "quotes": min(b["quote"] - a["quote"], 3) if a["quote"] and b["quote"] else None,
        "quoted": (a["quote"] > 0, b["quote"] > 0),
        "starts": (first[0], second[0], pair.kind.startswith("same")),
        "within": (set(first) <= set(second), set(second) <= set(first)),
        "before": a["before"],
        "after": (a["after"], 0 <= gap < 4),
    }.items():
        yield f"{a['shape']} {b['shape']} {name} {value}"


@constraint(by="document")
def coherent(pairs):
    """Linked mentions have one gender, and every "he" or "she" refers to something before it."""
    links = defaultdict(list)
    for pair in pairs:
        yield implies(linked(pair), gender(pair.a) == gender(pair.b))
        if pair.b["shape"] in ("he", "she"):
            links[pair.b["number"]].append(linked(pair))
    yield from map(exists, links.values())


train, dev, test = litbank.read_splits("conll/litbank/litbank-coref.conll.gz")
gender = learn(using=wording, data=gendered(train), learner=LogisticRegression())
linked = learn(
    using=evidence,
    data=pairs(train),
    learner=LogisticRegression(C=0.3),
    prune=3,
    subject_to=coherent,
)


def resolve(mentions, decide=linked.predict):
    """An entity for each mention of a document."""
    asked = list(pairs([mentions]))
    chosen = (pair for pair, is_linked in zip(asked, decide(asked), strict=True) if is_linked)
    return litbank.entities_from([(x["a"]["number"], x["b"]["number"]) for x in chosen], mentions)


def unconstrained(pairs):
    return [linked.scores(pair)[True] > 0 for pair in pairs]


if __name__ == "__main__":
    linked.train()
    systems = {
        "same string": lambda mentions: [x.text for x in mentions],
        "same string, but for pronouns": lambda mentions: [
            x.number if x.shape in PRONOUNS else x.text for x in mentions
        ],
        "pairs": lambda mentions: resolve(mentions, unconstrained),
        "pairs, constrained": resolve,
    }
    litbank.print_scores(systems, {"dev": dev, "test": test})
