"""JSON Lines and Python's iterables, as examples and as sentences."""

import json
from types import SimpleNamespace

import pandas as pd
import pytest

from chares import InputError
from chares.learners import AveragedPerceptron, column, history, learn, read
from chares.learners.data import iterable

ROWS = [{"label": "ab"[at % 2], "text": f"café\u2028{at}"} for at in range(5)]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS).encode()
SENTENCES = [[("the", "D"), ("dog", "N"), ("runs", "V")], [("a", "D"), ("cat", "N")]] * 3


@pytest.fixture
def rows(monkeypatch, tmp_path):
    monkeypatch.setattr(iterable, "_PIECE_ITEMS", 2)

    def of(source):
        source.fingerprint(tmp_path)
        found = [x for piece in source.split(tmp_path) for _, x in source.examples(piece)]
        return [{"label": each.label, "text": each.text} for each in found]

    return of


def one_dict_refilled():
    shared = {}
    for row in ROWS:
        shared.update(row)
        yield shared


SOURCES = {
    "dicts": lambda: read.iterable(ROWS),
    "a generator": lambda: read.iterable(row for row in ROWS),
    "one dict refilled": lambda: read.iterable(one_dict_refilled()),
    "objects": lambda: read.iterable(SimpleNamespace(**row) for row in ROWS),
    "some objects": lambda: read.iterable([*ROWS[:2], SimpleNamespace(**ROWS[2]), *ROWS[3:]]),
    "tuples": lambda: read.iterable([tuple(row.values()) for row in ROWS], "label text"),
    "an array": lambda: read.iterable(pd.DataFrame(ROWS).to_numpy(), "label text"),
    "a frame": lambda: read.iterable(pd.DataFrame(ROWS)),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_an_iterable_gives_its_examples_every_time(kind, rows):
    source = SOURCES[kind]()
    assert rows(source) == rows(source) == ROWS


def test_two_parts_can_share_a_generator(rows):
    generator = (row for row in ROWS)
    first, second = read.iterable(generator), read.iterable(generator)
    assert rows(first) == rows(second) == ROWS


def test_a_list_that_has_changed_is_read_again(rows):
    source = read.iterable(items := ROWS[:3])
    assert rows(source) == ROWS[:3]
    items += ROWS[3:]
    assert rows(source) == ROWS


def test_the_rest_of_a_failed_generator_is_not_taken_for_the_whole(rows):
    source = read.iterable(ROWS[at] for at in range(9))
    with pytest.raises(IndexError):
        rows(source)
    with pytest.raises(InputError, match="the generator failed partway"):
        rows(source)


def test_objects_that_differ_on_another_rank_are_refused(tmp_path):
    here, same, other = (read.iterable([SimpleNamespace(x=x)]) for x in (1, 1, 2))
    [piece] = here.split(tmp_path)
    assert [each.x for _, each in same.examples(piece)] == [1]
    with pytest.raises(InputError, match="differs from rank to rank"):
        list(other.examples(piece))


def test_a_tuple_of_another_length_is_named(rows):
    with pytest.raises(InputError, match=r"the list, item 2: expected 2 values .* found 1"):
        rows(read.iterable([("a", "x"), ("b", "y"), ("a",)], "label text"))


@pytest.mark.parametrize(
    "line",
    [b"{", b'{"a": 1},', b'[{"a": 1}]', b"null", b"[" * 100_000],
    ids=["cut", "comma", "array", "null", "deep"],
)
def test_a_line_that_is_no_json_object_is_named(line, write, rows):
    with pytest.raises(InputError, match=r"bad.jsonl, line 6: expected one"):
        rows(read.jsonl(write(LINES + line, "bad.jsonl")))


def test_every_form_of_sentences_gives_one_model(write, tmp_path):
    def as_lines(sentences):
        return read.jsonl(write("\n".join(map(json.dumps, sentences))))

    by_column = [{"form": [x for x, _ in each], "tag": [y for _, y in each]} for each in SENTENCES]
    forms = [
        SENTENCES,
        [zip(each["form"], each["tag"], strict=True) for each in by_column],
        as_lines([[], *SENTENCES]),
        as_lines([*by_column, {"form": [], "tag": []}]),
    ]
    sources = [read.sentences(each, "form tag") for each in forms]
    text = "\n\n".join("\n".join(map(" ".join, each)) for each in SENTENCES)
    models = set()
    for at, data in enumerate([*sources, read.conll(write(text), "form tag")]):
        using, learner = [column("form"), history(1)], AveragedPerceptron()
        tagger = learn(column("tag"), using=using, data=data, learner=learner, cv=2, name=f"t{at}")
        tagger.train()
        assert tagger.predict([["a", "dog"], []]) == [["D", "N"], []]
        tagger.save(tmp_path / "model")
        models.add((tmp_path / "model").read_bytes())
    assert len(models) == 1


@pytest.mark.parametrize("data", ["train.jsonl", read.conll("train.conllu")], ids=["path", "conll"])
def test_read_sentences_says_what_to_use_in_its_place(data):
    with pytest.raises(TypeError, match=r"read\.jsonl|leave out"):
        read.sentences(data)


def test_generators_of_plain_data_and_of_tuples_train_on_two_ranks(shell, write):
    spec = """
        import chares
        from chares.learners import AveragedPerceptron, column, learn, read

        def pairs():
            return ((f"w{at % 7}", at % 7 % 2) for at in range(5000))

        def dicts():
            assert chares.rank() == 0
            return ({"form": form, "tag": tag} for form, tag in pairs())

        def lazily():
            yield from dicts()

        options = {"using": column("form"), "learner": AveragedPerceptron(), "epochs": 1}
        test = read.iterable(pairs(), "form tag")
        parity = learn(column("tag"), data=lazily(), test=test, **options)
    """
    write(spec, "spec.py")
    report = json.loads(shell("chares -n 2 train spec.py --json").stdout)["parity"]
    assert (report["test"]["examples"], report["test"]["accuracy"]) == (5000, 1)
