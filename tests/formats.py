"""Every format of text that users give us: a clean sample, and how to read it into plain values."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from chares.learners import LanguageModel, Vectors, gazetteer, read
from chares.learners.commands import rnnlm
from chares.learners.data.source import TextSource
from chares.learners.data.text import words_of
from chares.learners.embedding.corpus import read_counts
from chares.learners.liblinear import model_text


@dataclass(frozen=True)
class Format:
    """A sample is `head`, `first` and `rest`. As a glob it is two files, each with the `head`."""

    reader: Callable  # of a path and options; it returns the values, unless there are `items`
    first: str
    rest: str = ""
    head: str = ""
    items: Callable | None = None  # of a source and one of its pieces, which ranks share
    has_encoding: bool = True

    @property
    def sample(self):
        return (self.head + self.first + self.rest).encode()

    def values(self, path, **options):
        found = self.reader(str(path), **options)
        if not self.items:
            return found
        return [item for piece in found.split(spool()) for item in self.items(found, piece)]


def spool():
    return Path("spool").absolute()


def rows(source, piece):
    return [{name: row[name] for name in row} for _, row in source.examples(piece)]


def sentences(source, piece):
    found = source.sentences(piece)
    return found.cut(list(zip(found.cells("form"), found.cells("upos"), strict=True)))


def words(source, piece):
    found = words_of(piece)
    return [found.keys.key(at) if at >= 0 else None for at in found.tokens]


def edges(source, piece):
    return list(piece.edges())


def evaluation_set(reader):
    return lambda path, **options: reader(path, **options).questions(spool())


def image_labels(path, **options):
    pieces = read.images(np.zeros((4, 2, 2)), path, **options).split(spool())
    return [label for piece in pieces for label in piece.labels]


def hypotheses(path, **options):
    lists = read.nbest(path, **options).load(spool())
    return lists.texts, lists.scores


def references(path, encoding=None, errors=None):
    Path("lists").write_text("u1 1 -1 a\nu2 1 -1 b\nu3 1 -1 c\n", encoding or "utf-8")
    return read.nbest("lists", path, encoding=encoding, errors=errors).load(spool()).references


def vectors(path, **options):
    found = Vectors.load(path, **options)
    return found.words, found.array.tolist()


def arpa(path, **options):
    model = LanguageModel.load(path, **options)
    return list(model._keys), model._is_open, [model.score(x) for x in ("a é", "é a a", "new")]


def liblinear(path):
    model = model_text.read(Path(path))
    return model.solver.name, model.labels, model.weights.tolist(), model.intercepts.tolist()


def phrases(path, **options):
    table = gazetteer({"city": path}, **options).trained().table
    return sorted(table)


def counts(path):
    keys, numbers = read_counts(TextSource(path).spans(spool()))
    return list(keys), numbers.tolist()


def probabilities(path):
    return rnnlm._read_probabilities(TextSource(path), 3, spool()).tolist()


_NO_MORE = "\t_" * 6
FORMATS = {
    "csv": Format(
        read.table,
        'ham,see you at café\nspam,"win, now\nor never"\n',
        'ham,ok\nspam,"a ""prize"""\nham,bye\n',
        head="label,text\n",
        items=rows,
    ),
    "tsv": Format(
        lambda path, **options: read.table(path, "label text", **options),
        'ham\tsee you at café\nspam\t"win, now; or never\n',
        "ham\tok\nspam\ta prize\n",
        items=rows,
    ),
    "jsonl": Format(
        read.jsonl,
        '{"label": "ham", "text": "café"}\n{"label": "spam", "text": "a\\nb"}\n',
        '{"label": "ham", "text": "ok", "more": [1.5, null]}\n',
        items=rows,
    ),
    "fasttext": Format(
        read.fasttext,
        "__label__ham see you at café\nwin now __label__spam\n",
        "__label__ham ok\n__label__spam a prize\n",
        items=rows,
    ),
    "conll": Format(
        lambda path, **options: read.conll(path, "form upos", **options),
        "El DET\ncafé NOUN\n\n# SYM\n\n",
        "Dogs NOUN\nbark VERB\n\nNo INTJ\n",
        items=sentences,
    ),
    "conllu": Format(
        read.conll,
        f"# newdoc\n1-2\tdel\t_\t_{_NO_MORE}\n1\tde\t_\tADP{_NO_MORE}\n2\tél\t_\tDET{_NO_MORE}\n\n",
        f"# newdoc\n1\tNew York\t_\tPROPN{_NO_MORE}\n\n# newdoc\n1\t#\t_\tSYM{_NO_MORE}\n",
        items=sentences,
    ),
    "sentences": Format(
        lambda path, **options: read.sentences(read.jsonl(path, **options), "form upos"),
        '[["El", "DET"], ["café", "NOUN"]]\n[["No", "INTJ"]]\n',
        '{"form": ["Dogs", "bark"], "upos": ["NOUN", "VERB"]}\n',
        items=sentences,
    ),
    "libsvm": Format(
        read.libsvm, "+1 0:2 # é\n-1.0 qid:4 7:.5 3:1e-3\n", "# none\n1\n-1\t2:1  9:4\n", items=rows
    ),
    "text": Format(read.text, "the café\tis shut\n", "is the\u00a0café shut\nit is\n", items=words),
    "edges": Format(
        lambda path, **options: read.edges(path, weighted=True, **options),
        'a,é,1.5\n"b, c",a,2\n',
        "é,d,0.25\nd,a,3\n",
        head="source,target,weight\n",
        items=edges,
    ),
    "image labels": Format(image_labels, "cat\ncafé\n", "big dog\ncat\n"),
    "similarities": Format(
        evaluation_set(read.similarities),
        "tea\tcafé\t7.5\n",
        "a\tb\t1\nc\td\t0.25\n",
        head="w1\tw2\tscore\n",
    ),
    "analogies": Format(evaluation_set(read.analogies), ": one\na b c é\n", ": two\ne f g h\n"),
    "node labels": Format(
        evaluation_set(read.node_labels), "1,é\n2,b\n", "1,c\n", head="node,label\n"
    ),
    "links": Format(evaluation_set(read.links), "1 2\né 3\n", "3 1\n", head="src dst\n"),
    "n-best lists": Format(hypotheses, "u1 2 -3.5 a café\nu1 1 -2 a\n", "u2 1 -1e1\n"),
    "references": Format(references, "u2 a café\n", "u1 b\nu3\n"),
    "vectors": Format(vectors, "3 2\nNew York 1 2.5\ncafé -3 4e-2\n1984 5 6\n"),
    "glove": Format(vectors, "the 0.1 0.2\ncafé -3 4e-2\n"),
    "arpa": Format(
        arpa,
        "# Training never met <unk>.\n\\data\\\nngram 1=5\nngram 2=2\nngram 3=1\n\n\\1-grams:\n"
        "-99\t<s>\t-0.5\n-0.6\t</s>\n-2 <unk>\n-0.4 a -0.2\n-0.7\té\n\n\\2-grams:\n"
        "-0.2\t<s> a\t-0.3\n-0.1\ta é\n\n\\3-grams:\n-0.05\t<s> a é\n\n\\end\\\n",
    ),
    "liblinear": Format(
        liblinear,
        "solver_type L2R_LR\nnr_class 3\nlabel 3 1 2\nnr_feature 2\nbias 1\nw\n"
        "0.5 -1 2e-3 \n0 0 0 \n1 2 3 \n",
        has_encoding=False,
    ),
    "gazetteer": Format(phrases, "New York\nZürich\n", "Rome\n"),
    "vocabulary": Format(counts, "</s> 9\ncafé 7\n", "the 12\n", has_encoding=False),
    "probabilities": Format(probabilities, "0.5\n1e-3\n", "1\n", has_encoding=False),
}
