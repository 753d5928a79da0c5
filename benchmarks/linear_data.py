"""The data sets of the linear benchmarks. Those that are generated are kept under build/."""

import gzip
import tarfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from harness import data_file
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

HOME = Path(__file__).absolute().parents[1] / "build" / "linear"


def news() -> tuple:
    return load_svmlight_file(str(data_file("libsvm/20news_tfidf.gz")), zero_based=False)


def chunks() -> tuple:
    """Makes the task of CoNLL-2000's 22 chunk tags, with 21 features of nearby words and tags."""
    templates = [(0, [at]) for at in range(-2, 3)] + [(0, [-1, 0]), (0, [0, 1]), (2, [0]), (3, [0])]
    templates += [(1, range(at, at + n)) for n in (1, 2, 3) for at in range(-2, 4 - n)]
    rows, tags = _windows(["conll/conll2000/train.txt.gz"], templates)
    return rows, np.unique(tags, return_inverse=True)[1] + 1.0


def phrases() -> tuple:
    """Makes the task of finding noun phrases in CoNLL-2000 and 2003, with 40 such features."""
    files = [f"conll/conll2000/{part}.txt.gz" for part in ("train", "test")]
    files += [f"conll/conll2003/eng.{part}.gz" for part in ("train", "testa", "testb")]
    templates = [(column, [at]) for column in range(4) for at in range(-2, 3)]
    templates += [(column, [at, at + 1]) for column in (0, 1, 3) for at in range(-2, 2)]
    templates += [(1, range(at, at + 3)) for at in range(-2, 1)] + [(2, [-1, 0])]
    templates += [(column, [at]) for column in (0, 1) for at in (-3, 3)]
    rows, tags = _windows(files, templates)
    return rows, np.array([1.0 if tag.endswith("NP") else -1.0 for tag in tags])


def ngrams() -> tuple:
    """Sets odd newsgroups against even, with tf-idf of words, word pairs and character 4-grams."""
    texts, groups = [], []
    with tarfile.open(data_file("textcat/20news-bydate.tar.gz")) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            texts.append(tar.extractfile(member).read().decode("latin-1"))
            groups.append(member.name.split("/")[1])
    kinds = {"ngram_range": (1, 2)}, {"analyzer": "char", "ngram_range": (4, 4)}
    parts = [TfidfVectorizer(min_df=2, **kind).fit_transform(texts) for kind in kinds]
    order = np.random.default_rng(0).permutation(len(texts))
    labels = np.unique(groups, return_inverse=True)[1] % 2 * 2.0 - 1
    return normalize(sparse.hstack(parts, "csr"))[order], labels[order]


def load(name: str) -> tuple:
    """Returns the set's LIBSVM file, and the rows and labels that are in it."""
    path = HOME / name
    if not path.with_suffix(".npy").exists():
        HOME.mkdir(parents=True, exist_ok=True)
        rows, labels = globals()[name]()
        rows.sort_indices()
        rows.data = rows.data.round(7)
        rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
        dump_svmlight_file(rows, labels, str(path), zero_based=False)
        sparse.save_npz(path.with_suffix(".npz"), rows, compressed=False)
        np.save(path.with_suffix(".npy"), labels)
    return path, sparse.load_npz(path.with_suffix(".npz")), np.load(path.with_suffix(".npy"))


def _windows(files: list[str], templates: list) -> tuple:
    ids, tags, numbers = [], [], defaultdict(lambda: len(numbers))
    for name in files:
        for sentence in gzip.decompress(data_file(name).read_bytes()).decode().split("\n\n"):
            lines = [line.split() for line in sentence.splitlines() if line]
            tokens = [(word, pos, word[-3:].lower(), _shape(word)) for word, pos, *_ in lines]
            padded = [("",) * 4] * 3 + tokens + [("",) * 4] * 3
            for at, line in enumerate(lines, 3):
                tags.append(line[2])
                ids += (
                    numbers[kind, *(padded[at + offset][column] for offset in offsets)]
                    for kind, (column, offsets) in enumerate(templates)
                )
    offsets = np.arange(len(tags) + 1) * len(templates)
    return sparse.csr_matrix((np.ones(len(ids)), ids, offsets)), tags


def _shape(word: str) -> str:
    return "".join(
        "X" if c.isupper() else "x" if c.islower() else "9" if c.isdigit() else c for c in word[:3]
    )
