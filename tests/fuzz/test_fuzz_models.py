"""Damages each kind of model, and signs it again, so that the damage gets past the checksum.

Loading and using it must then work, or raise InputError. `make fuzz` runs many more cases, with the
kernels under the sanitizers.
"""

import contextlib
import copy
import dataclasses
import json
import os
import random
import resource
import warnings
from pathlib import Path

import numpy as np
import pytest

from chares import InputError
from chares.learners import (
    SVM,
    KneserNey,
    LabelTree,
    Vectors,
    char_ngrams,
    column,
    learn,
    load,
    read,
    real,
    scaled,
    tfidf,
    tokens,
)
from chares.learners.commands import inspect, predict
from chares.learners.data import model_file

CASES = int(os.environ.get("CHARES_FUZZ_CASES", 30))
NAMES = json.loads((Path(__file__).parents[1] / "stored/models-1/answers.json").read_text())
NUMBERS = [0, 1, -1, 2, 3, 17, 255, 4096, 2**16, 2**24, 2**31 - 1, 2**31, 2**63, -(2**63), 10**400]
VALUES = [*NUMBERS, 0.5, -1e30, 1e300, float("nan"), None, True, "", "x", "O", [], [[]], {}, [1, 1]]
TYPES = [np.uint8, np.int32, np.int64, np.float16, np.float32, np.float64, np.bool_]


def places_in(value):
    """Each container in some JSON, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    return [place for key in keys for place in [(value, key), *places_in(value[key])]]


def damage_a_field(draw, fields):
    if not (places := places_in(fields)):
        return
    holder, key = draw.choice(places)
    (other, name), way = draw.choice(places), draw.randrange(5)
    if way == 0:
        del holder[key]
    elif way == 1:
        holder[key] = copy.deepcopy(other[name])
    elif way == 2 and type(holder[key]) is int:
        holder[key] += draw.choice([-1, 1])
    elif way == 2 and isinstance(holder, list):
        holder.insert(key, copy.deepcopy(holder[key]))
    else:
        holder[key] = copy.deepcopy(draw.choice(VALUES))


def damage_an_array(draw, arrays):
    name, way = draw.choice(sorted(arrays)), draw.randrange(10)
    array = arrays[name] = arrays[name].copy()
    axis, at = draw.randrange(array.ndim), draw.randrange(array.size or 1)
    if way == 0:
        del arrays[name]
    elif way == 1:
        arrays[name] = array.astype(draw.choice(TYPES))
    elif way == 2:
        arrays[name] = draw.choice([array.T, array[None], array.ravel(), array[:0]])
    elif way == 3:
        size = max(array.shape[axis] + draw.choice([-1, 1]), 0)
        arrays[name] = array.take(range(size * bool(array.shape[axis])), axis, mode="wrap")
    elif array.size and array.dtype.kind == "f":
        where = draw.choice([at, slice(at, None)])
        array.flat[where] = draw.choice([0, -1, 3e38, -3e38, 1e-44, np.inf, np.nan])
    elif array.size:
        near = int(array.flat[at]) + draw.choice([-1, 1])
        array.flat[at] = np.array(draw.choice([near, near, *NUMBERS[:12]])).astype(array.dtype)


def damaged(draw, stored):
    fields, arrays = copy.deepcopy(stored.fields), dict(stored.arrays)
    for _ in range(draw.choice([1, 1, 1, 2, 3])):
        if arrays and draw.random() < 0.5:
            damage_an_array(draw, arrays)
        else:
            damage_a_field(draw, fields)
    return dataclasses.replace(stored, fields=fields, arrays=arrays)


@pytest.fixture(autouse=True)
def quietly(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    with warnings.catch_warnings(action="ignore"):
        yield


@pytest.mark.timeout(120 + CASES)
@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_model_works_or_is_refused(name, stored_parts, tmp_path):
    (part, ask, source), path, refused = stored_parts[name], tmp_path / "model", 0
    stored, peak = model_file.read(source), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for case in range(CASES):
        damaged(random.Random(f"{name} {case}"), stored).save(path)
        print("case", case)
        with contextlib.suppress(InputError):
            list(inspect.lines(inspect.describe(path)))
        try:
            ask(part.load(path))
        except InputError:
            refused += 1
        except KeyError as error:
            assert "has no vector" in str(error)  # noqa: PT017
    assert 0 < refused < CASES
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak < 1 << 20  # in KiB


@pytest.mark.timeout(120 + CASES)
def test_damaged_bytes_are_refused_or_change_nothing(stored_parts, write):
    """Mapped vectors skip the checksum, so there the header alone must hold."""
    whole = stored_parts["vectors"][2].read_bytes()
    expected, draw = model_file.read(stored_parts["vectors"][2]).checksum(), random.Random(0)
    for _ in range(10 * CASES):
        at = draw.randrange(len(whole))
        byte = bytes([draw.choice([*b'0129-[]{},"', draw.randrange(256)])])
        path = write(whole[:at] + byte + whole[at + draw.choice([0, 1, 1, 1, 2]) :], "model")
        with contextlib.suppress(InputError):
            assert model_file.read(path).checksum() == expected
        with contextlib.suppress(InputError):
            vectors = Vectors.load(path, mmap=True)
            assert len(vectors.words) == len(vectors.array)


@pytest.mark.timeout(120 + CASES)
@pytest.mark.parametrize("quantise", [False, True])
def test_damaged_ngram_tables_work_or_are_refused(quantise, write, tmp_path, monkeypatch):
    monkeypatch.setattr("chares.learners.language.ngram_tables._SEGMENT_SIZE", 40)
    lines, refused = [row["text"] for row in text_rows()], 0
    part = learn(data=read.text(write("\n".join(lines))), learner=KneserNey(3, quantise=quantise))
    part.train()
    for case in range(CASES):
        damaged(random.Random(case), part.model.to_stored()).save(tmp_path / "model")
        try:
            model = load(tmp_path / "model")
        except InputError:
            refused += 1
            continue
        assert len(model.scores(lines)) == len(model.score_lines("\n".join(lines).encode()))
        model.next_word("plum fig"), model.quantised().save_arpa(tmp_path / "arpa")
    assert 0 < refused < CASES


def text_rows():
    draw, words = random.Random(0), {"a": "plum fig é", "b": "saw nail 字", "c": "owl wren"}
    texts = [(x, " ".join(draw.choices(words[x].split(), k=3))) for x in "abc" * 9]
    return [{"label": x, "text": y, "size": len(y)} for x, y in texts]


@pytest.fixture
def text_model():
    """It has every field of format 3, and a classifier inside it."""
    rows, words = text_rows(), tokens("text")
    below = learn(using="text", data=rows, dev=rows, learner=SVM(), name="below")
    using = [tfidf(char_ngrams("text", 1, 2)), scaled(real(column("size"))), below & words]
    part = learn(using=using, data=rows, dev=rows, learner=SVM(), tune_thresholds=True)
    return model_file.read(Path(part.train().model))


def ask_of_text(part, path):
    rows = text_rows()[:3]
    part(rows[0]), part.predict(rows), part.explain(rows[2]), part.heaviest(2)
    if "calibration" in model_file.read(path).fields:
        part.top(rows[1])
    part.mistakes(rows)
    predict.main([str(path), "rows.csv"])


@pytest.mark.timeout(120 + CASES)
@pytest.mark.parametrize("form", ["plain", "compressed", "damaged, then compressed"])
def test_a_damaged_model_of_text_works_or_is_refused_without_its_spec(text_model, form, write):
    path, refused = write("text,size\nplum saw,3\n", "rows.csv").with_name("model"), 0
    stored = text_model.compressed() if form == "compressed" else text_model
    for case in range(3 * CASES):
        broken = damaged(random.Random(f"{form} {case}"), stored)
        (broken.compressed() if "then" in form else broken).save(path)
        print("case", case)
        with contextlib.suppress(InputError):
            list(inspect.lines(inspect.describe(path)))
        try:
            ask_of_text(part := load(path), path)
            if case % 10 == 0:
                part.save("smaller", max_bytes=path.stat().st_size // 2)
        except InputError:
            refused += 1
    assert 0 < refused < 3 * CASES


@pytest.mark.timeout(120 + CASES)
@pytest.mark.parametrize("kind", ["label tree", "sparse linear model"])
def test_a_damaged_model_of_many_labels_works_or_is_refused(kind, write):
    rows = [row | {"label": f"{row['label']}{at % 3}"} for at, row in enumerate(text_rows() * 2)]
    rows += [{"label": f"x{at}", "text": f"x{at}"} for at in range(9)] * 2
    settings = {"learner": LabelTree(leaf_size=9)}
    if kind != "label tree":
        settings = {"learner": SVM(), "min_weight": 0.3}
    stored = model_file.read(Path(learn(using="text", data=rows, **settings).train().model))
    path, refused = write("text\nplum saw x3\n", "rows.csv").with_name("model"), 0
    assert stored.kind == kind
    for case in range(5 * CASES):
        damaged(random.Random(f"{kind} {case}"), stored).save(path)
        print("case", case)
        try:
            ask_of_text(load(path), path)
        except InputError:
            refused += 1
    assert 0 < refused < 5 * CASES


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("calibration", {"slope": 1.0, "offsets": [0.0]}),
        ("calibration", {"slope": "1", "offsets": [0.0] * 3}),
        ("calibration", {"slope": -1.0, "offsets": [0.0] * 3}),
        ("thresholds", [0.0, 1.0]),
        ("thresholds", [0.0, 1.0, None]),
        ("unit_length", {"text": 0.0}),
        ("declaration", {}),
        ("compressed", {"weights": ["<f4", [3]]}),
        ("compressed", {"key_bytes": ["O", [1]]}),
    ],
    ids=str,
)
def test_a_field_of_format_3_that_cannot_be_right_is_refused_as_damage(text_model, name, value):
    dataclasses.replace(text_model, fields=text_model.fields | {name: value}).save(Path("model"))
    with pytest.raises(InputError, match="model is damaged"):
        load("model")
