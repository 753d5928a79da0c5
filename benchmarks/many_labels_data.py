"""The data sets of the multi-label benchmarks, as LIBSVM files that start with their counts.

Each row has the length 1, and the real sets are weighted by tf-idf. They are kept under build/.
"""

import gzip
from pathlib import Path

import numpy as np
from harness import data_file
from scipy import sparse
from sklearn.datasets import load_svmlight_files
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import MultiLabelBinarizer, normalize

HOME = Path(__file__).absolute().parents[1] / "build" / "many-labels"
REAL = ["cooking", "bibtex", "delicious"]

EXAMPLES, TEST_EXAMPLES, LABELS, FEATURES = 500_000, 10_000, 100_000, 200_000
LABELS_A_ROW, NONZEROS_A_ROW = 5, 75
TOPICS, WORDS_A_TOPIC, WORDS_A_LABEL = 2_000, 200, 20


def cooking() -> tuple:
    texts, tags = [], []
    for part in ("train", "valid"):
        with gzip.open(data_file(f"textcat/cooking/cooking.{part}.gz"), "rt") as file:
            lines = [line.split() for line in file]
        texts.append([" ".join(x for x in line if "__label__" not in x) for line in lines])
        tags.append([[x for x in line if "__label__" in x] for line in lines])
    words = TfidfVectorizer().fit(texts[0])
    return list(map(words.transform, texts)), indicators(tags)


def numbered(name: str) -> tuple:
    paths = [str(data_file(f"multilabel/{name}.{part}.gz")) for part in ("train", "test")]
    found = load_svmlight_files(paths, multilabel=True)
    return list(map(TfidfTransformer().fit(found[0]).transform, found[::2])), indicators(
        found[1::2]
    )


def indicators(tags: list) -> list:
    labels = MultiLabelBinarizer(sparse_output=True).fit([*tags[0], *tags[1]])
    return list(map(labels.transform, tags))


def generated() -> tuple:
    """Labels and words follow Zipf's law, and every label occurs.

    Each label has a topic, and a row's labels mostly share one. A third of its words are its
    labels' own, a third are their topics', and the rest are noise.
    """
    dice, count = np.random.default_rng(0), EXAMPLES + TEST_EXAMPLES

    def zipf(size: int, shape: tuple) -> np.ndarray:
        return ((size + 1.0) ** dice.random(shape)).astype(np.int32) - 1

    first = zipf(LABELS, (count, 1))
    first[dice.choice(EXAMPLES, LABELS, replace=False), 0] = np.arange(LABELS)
    draws = count, 4 * LABELS_A_ROW
    related = first % TOPICS + TOPICS * zipf(LABELS // TOPICS, draws)
    others = np.where(dice.random(draws) < 0.4, related, zipf(LABELS, draws))
    labels = first_distinct(np.hstack([first, others]), LABELS_A_ROW)
    of_labels = dice.integers(FEATURES, size=(LABELS, WORDS_A_LABEL), dtype=np.int32)
    of_topics = dice.integers(FEATURES, size=(TOPICS, WORDS_A_TOPIC), dtype=np.int32)
    parts = []
    for some in np.array_split(labels, 50):
        draws = len(some), 3 * NONZEROS_A_ROW
        owners = np.take_along_axis(some, dice.integers(LABELS_A_ROW, size=draws), axis=1)
        own = of_labels[owners, zipf(WORDS_A_LABEL, draws)]
        topical = of_topics[owners % TOPICS, zipf(WORDS_A_TOPIC, draws)]
        words = np.choose(dice.integers(3, size=draws), [own, topical, zipf(FEATURES, draws)])
        parts.append(first_distinct(words, NONZEROS_A_ROW))
    rows = as_rows(np.vstack(parts), FEATURES)
    rows.data = dice.geometric(0.7, rows.nnz).astype(np.float32)
    rows, tags = normalize(TfidfTransformer().fit_transform(rows)), as_rows(labels, LABELS)
    return [rows[:EXAMPLES], rows[EXAMPLES:]], [tags[:EXAMPLES], tags[EXAMPLES:]]


def first_distinct(table: np.ndarray, count: int) -> np.ndarray:
    """Returns the first distinct numbers of each row, in sorted order."""
    order = np.argsort(table, axis=1, kind="stable")
    ordered, is_repeat = np.take_along_axis(table, order, axis=1), np.zeros(table.shape, bool)
    np.put_along_axis(is_repeat, order[:, 1:], ordered[:, 1:] == ordered[:, :-1], axis=1)
    assert (~is_repeat).sum(axis=1).min() >= count
    firsts = np.argsort(is_repeat, axis=1, kind="stable")[:, :count]
    return np.sort(np.take_along_axis(table, firsts, axis=1), axis=1)


def as_rows(ids: np.ndarray, columns: int) -> sparse.csr_matrix:
    offsets = np.arange(len(ids) + 1) * ids.shape[1]
    ones = np.ones(ids.size, np.float32)
    return sparse.csr_matrix((ones, ids.ravel(), offsets), (len(ids), columns))


def load(name: str) -> tuple[Path, Path]:
    """Returns the files of a set's training and test data."""
    paths = HOME / f"{name}.train", HOME / f"{name}.test"
    if not paths[1].exists():
        HOME.mkdir(parents=True, exist_ok=True)
        rows, tags = {"cooking": cooking, "generated": generated}.get(
            name, lambda: numbered(name)
        )()
        for path, x, y in zip(paths, rows, tags, strict=True):
            write(path, x.tocsr(), y.tocsr())
    return paths


def write(path: Path, rows: sparse.csr_matrix, tags: sparse.csr_matrix) -> None:
    rows.sort_indices()
    with path.open("w") as file:
        print(*rows.shape, tags.shape[1], file=file)
        for at in range(rows.shape[0]):
            own, labels = slice(*rows.indptr[at : at + 2]), slice(*tags.indptr[at : at + 2])
            pairs = zip(rows.indices[own].tolist(), rows.data[own].tolist(), strict=True)
            features = " ".join(map("%d:%.4f".__mod__, pairs))
            print(",".join(map(str, tags.indices[labels].tolist())), features, file=file)
