"""`save(path, max_bytes=…)` keeps within the limit, and says what that has cost."""

from pathlib import Path

import numpy as np
import pytest

from chares import InputError
from chares.learners import (
    SVM,
    SVR,
    AveragedPerceptron,
    column,
    discrete,
    learn,
    load,
    read,
    real,
    tokens,
)

pytestmark = pytest.mark.usefixtures("no_syncing")


@pytest.fixture
def topic(write, messages):
    data, test = (read.table(write(messages(400, 3, x), f"{x}.tsv"), "label text") for x in (0, 1))
    topic = learn(using="text", data=data, test=test, learner=SVM())
    topic.train()
    return topic


def test_every_limit_is_kept_and_its_cost_is_reported(topic, texts, capsys):
    rows, kept = texts(400, 3, 1), []

    def accuracy(part):
        return np.mean([x == row["label"] for x, row in zip(part.predict(rows), rows, strict=True)])

    for limit in (15_000, 8000, 3000):
        report = topic.save("small", max_bytes=limit)
        assert 0.9 * limit < report.bytes == Path("small").stat().st_size <= limit
        assert (report.before, report.after) == (accuracy(topic), accuracy(load("small")))
        assert report.after > report.before - 0.03
        assert f"goes from {report.before:.4f} to {report.after:.4f}" in capsys.readouterr().err
        kept.append(report.kept)
    assert report.features > kept[0] > kept[1] > kept[2]


def test_nothing_is_lost_if_the_model_fits_as_it_is_or_compressed(topic):
    topic.save("plain")
    size = Path("plain").stat().st_size
    assert topic.save("same", max_bytes=size).is_exact
    assert Path("same").read_bytes() == Path("plain").read_bytes()
    assert topic.save("packed", max_bytes=size - 1).bytes == Path("packed").stat().st_size < size
    load("packed").save("unpacked")
    assert Path("unpacked").read_bytes() == Path("plain").read_bytes()


@pytest.mark.parametrize("limit", [0, 1, 500])
def test_a_limit_that_nothing_fits_is_refused_and_the_old_file_stays(topic, write, limit):
    with pytest.raises(InputError, match=r"max_bytes=.*(too small: with one feature|at least 1)"):
        topic.save(path := write("earlier"), max_bytes=limit)
    assert path.read_text() == "earlier"


def test_a_small_model_shrinks_again_with_no_data_to_measure_on(topic):
    topic.save("small", max_bytes=20_000)
    report = load("small").save("smaller", max_bytes=4000)
    assert "the cost is unknown" in str(report)
    assert load("smaller")("ripe plum") == "fruit"


def test_the_data_is_never_overwritten_and_need_not_be_there(topic):
    with pytest.raises(InputError, match=r"1\.tsv"):
        topic.save("1.tsv", max_bytes=4000)
    Path("1.tsv").unlink()
    assert topic.save("small", max_bytes=4000).after is None


def test_unscaled_numbers_are_kept_first_and_never_rounded(texts):
    rows = [row | {"area": 900 + 37 * at} for at, row in enumerate(texts(200))]
    rows = [row | {"label": 0.0011 * row["area"] + (row["label"] == "fruit")} for row in rows]
    using = ["text", real(column("area"))]
    part = learn(real(column("label")), using=using, data=rows, learner=SVR())
    part.train()
    assert not part.save("small", max_bytes=3000).is_exact
    assert load("small")({"text": "", "area": 1e6}) == part({"text": "", "area": 1e6})


def test_a_model_of_the_users_features_and_of_another_part_still_loads_with_its_spec(texts):
    below = learn(using="text", data=texts(30), learner=SVM(), name="below")
    words = discrete(
        lambda text: [*text.split(), *(text[at : at + 9] for at in range(30))], of="text"
    )
    above = learn(using=[words, below], data=texts(150), learner=SVM(), name="above")
    above.train()
    expected, whole = above.predict(texts(9)), above.save("whole", max_bytes=1 << 30).bytes
    assert not above.save("small", max_bytes=whole // 5).is_exact
    assert above.load("small").predict(texts(9)) == expected


def test_a_tagger_is_compressed_and_never_pruned(texts):
    data = read.sentences([texts(5, seed=each) for each in range(20)])
    tagger = learn(using=tokens("text"), data=data, learner=AveragedPerceptron())
    tagger.train()
    whole = tagger.save("whole", max_bytes=1 << 30).bytes
    assert tagger.save("packed", max_bytes=whole - 1).is_exact
    assert load("packed").scores(texts(5)) == tagger.scores(texts(5))
    with pytest.raises(InputError, match="only a linear model can be pruned"):
        tagger.save("small", max_bytes=1500)
