"""`load` opens a model of any family without its spec, unless that has code of the user's."""

from pathlib import Path

import numpy as np
import pytest

from chares import InputError
from chares.learners import (
    SVM,
    AveragedPerceptron,
    LinearSGD,
    SkipGram,
    SparseAutoencoder,
    Vectors,
    char_ngrams,
    column,
    constraint,
    discrete,
    embed,
    gazetteer,
    history,
    learn,
    load,
    multilabel,
    ngrams,
    offset,
    pixels,
    read,
    real,
    scaled,
    tfidf,
    tokens,
    valid_bio,
    window,
)
from chares.learners.commands import evaluate, predict

pytestmark = pytest.mark.usefixtures("no_syncing")

WORDS = tokens("text")
STORED = Path(__file__).parents[1] / "stored" / "models-1"


def reloaded(part, examples):
    """Returns the part as `load` gives it, having checked that nothing about it has changed."""
    part.train()
    part.save("model")
    loaded = load("model")
    assert loaded.predict(examples) == part.predict(examples)
    ours, theirs = (each.scores(examples[0]) for each in (loaded, part))
    # A tagger adds up its features in the order in which they were declared.
    assert ours == ([*map(pytest.approx, theirs)] if isinstance(theirs, list) else theirs)
    assert loaded.heaviest(3) == part.heaviest(3)
    loaded.save("again")
    assert Path("again").read_bytes() == Path("model").read_bytes()
    return loaded


def printed(command, line, capfd):
    capfd.readouterr()
    command.main(line.split())
    return capfd.readouterr().out


@pytest.mark.parametrize(
    "name",
    ["vectors", "rnn", "ngram", "mixture", "network", "machines", "atoms", "ica", "leabra"],
)
def test_a_model_of_another_family_is_the_one_that_its_part_opens(stored_parts, name):
    part, _, path = stored_parts[name]
    loaded, own = load(path), part.load(path).trained()
    assert type(loaded) is type(own)
    assert loaded.to_stored().checksum() == own.to_stored().checksum()


def test_clusters_can_be_asked_once_loaded(stored_parts):
    part, _, path = stored_parts["clusters"]
    assert load(path)("fig") == part.load(path)("fig")


def test_the_commands_apply_language_and_image_models(stored_parts, write, capfd):
    write("ripe plum\n", "lines.txt")
    np.save("x.npy", x := np.arange(128, dtype=np.uint8).reshape(2, 8, 8))
    for name in ("rnn", "ngram", "mixture"):
        path = STORED / f"{name}.model"
        found = printed(predict, f"{path} lines.txt", capfd)
        assert float(found) == pytest.approx(load(path).score("ripe plum"), abs=1e-4)
        assert "perplexity" in printed(evaluate, f"{path} lines.txt", capfd)
    write("flat\nupright\n", "y.txt")
    for name in ("network", "leabra"):
        path = STORED / f"{name}.model"
        assert printed(predict, f"{path} x.npy", capfd).split() == list(load(path).predict(x))
        assert "accuracy" in printed(evaluate, f"{path} x.npy --labels y.txt", capfd)
    with pytest.raises(InputError, match="set of vectors, which predicts nothing"):
        predict.main([str(STORED / "vectors.model"), "lines.txt"])
    with pytest.raises(InputError, match="--model and --name go with a spec"):
        predict.main([str(STORED / "rnn.model"), "lines.txt", "--name", "rnn"])


def test_every_feature_of_a_table_is_loaded(texts):
    rows = [row | {"size": at % 5, "Kind of it": at % 2} for at, row in enumerate(texts(40, 3))]
    size, kind = column("size"), column("kind of it")
    using = [size, real(size), scaled(real(size)), discrete(kind), kind & real(size), "text"]
    using += [ngrams(WORDS, 2), tokens(kind & size), *(char_ngrams("text", n) for n in range(1, 9))]
    loaded = reloaded(learn(using=using, data=rows, learner=SVM(), calibrate=False), rows)
    with pytest.raises(InputError, match="pass it to learn as start="):
        loaded.train()


def test_vectors_clusters_and_classifiers_below_travel_in_the_file(write, messages, texts):
    rows, text = texts(40), read.text(write(messages(40)))
    vectors = learn(data=text, learner=SkipGram(4, min_count=1), name="vectors")
    given = Vectors.load(STORED / "vectors.model")
    lowest = learn(using=embed(WORDS, vectors), data=rows, learner=SVM(), name="lowest")
    tags = multilabel(column("label"))
    middle = learn(tags, using=["text", lowest], data=rows, learner=LinearSGD(), name="middle")
    using = [middle & lowest, scaled(embed(WORDS, given)), embed(WORDS, vectors), tfidf(WORDS)]
    reloaded(learn(using=using, data=rows, learner=SVM(), name="top"), rows)


def test_a_loaded_classifier_is_a_feature_of_one_that_loads_too(texts):
    below = load(learn(using="text", data=texts(40), learner=SVM(), name="below").train().model)
    reloaded(learn(using=[below, WORDS], data=texts(40, seed=1), learner=SVM()), texts(5))


@pytest.mark.parametrize("with_codes", [False, True])
def test_pixels_and_codes_are_loaded(images, bars, with_codes, capfd):
    coder = learn(data=images(32), learner=SparseAutoencoder(3), epochs=1, name="coder")
    using = [scaled(pixels), coder] if with_codes else pixels
    x, part = bars(6, 1)[0], learn(using=using, data=images(32), learner=SVM(), calibrate=False)
    answers = reloaded(part, examples := [{"image": each} for each in x]).predict(examples)
    np.save("x.npy", x)
    assert printed(predict, "model x.npy", capfd).split() == answers


def test_a_tagger_keeps_its_lists_its_history_and_its_rule(write, capfd):
    names = ["Ana B-PER", "New B-LOC\nYork I-LOC", "the O"]
    path = write("".join(f"{x}\nsaw O\n{y}\n\n" for x in names for y in names), "tags.txt")
    form = column("form")
    lists = gazetteer({"city": write("New York\nSan José\n")}, ignore_case=True)
    using = [ngrams(window(form, -1, 1), 1, 2), offset(lists, 0), history(1) & form]
    tagger = learn(
        column("tag"),
        using=[*using, lists, tokens("form"), char_ngrams("form", 2)],
        data=read.conll(path, "form tag"),
        learner=AveragedPerceptron(),
        subject_to=valid_bio,
    )
    sentences = [["san", "josé", "saw", "York"], ["York"]]
    tags = reloaded(tagger, sentences)(sentences[0])
    write("\n".join(sentences[0]), "new.txt")
    assert printed(predict, "model new.txt", capfd).split()[1::2] == tags
    assert "F1" in printed(evaluate, "model tags.txt", capfd)


def test_a_model_of_libsvm_data_is_loaded(clusters, capfd):
    path = clusters(3, 60)
    part = learn(data=read.libsvm(path), test=read.libsvm(path), learner=SVM())
    reloaded(part, [{1: 0.5, 7: -1}, {99: 1}])
    truth = [line.split()[0] for line in path.read_text().splitlines()]
    answers = printed(predict, f"model {path}", capfd).split()
    assert np.mean(np.array(truth) == answers) == pytest.approx(part.train().test.accuracy)


def test_a_label_of_the_users_own_is_not_needed_to_answer(texts, write, messages):
    label = discrete(lambda row: row.label.upper())
    loaded = reloaded(learn(label, using="text", data=texts(40), learner=SVM()), texts(5))
    assert loaded("plum") == "FRUIT"
    with pytest.raises(InputError, match="label is a function of your own"):
        evaluate.main(["model", str(write("label\ttext\n" + messages(5), "test.tsv"))])


@pytest.mark.parametrize("own", ["feature", "inner feature", "part below", "constraint"])
def test_a_model_with_code_of_the_users_says_that_it_needs_its_spec(texts, own):
    words, settings = discrete(str.split, of="text"), {"data": texts(20), "learner": SVM()}
    options = {
        "feature": {"using": ["text", words]},
        "inner feature": {"using": tfidf(ngrams(words, 2))},
        "part below": {"using": learn(using=words, name="below", **settings)},
        "constraint": {"using": "text", "subject_to": constraint(lambda row: True)},
    }
    model = learn(calibrate=False, **options[own], **settings).train().model
    with pytest.raises(InputError, match="needs its spec"):
        load(model)


def test_what_is_no_loadable_model_is_refused(write):
    for name in ("linear", "tagger", "custom"):
        with pytest.raises(InputError, match=r"needs its spec.* earlier release"):
            load(STORED / f"{name}.model")
    whole = (STORED / "vectors.model").read_bytes()
    for contents in (b"", b"label\ttext\n", whole[:-1], whole[:-1] + bytes([whole[-1] ^ 1])):
        with pytest.raises(InputError, match=r"damaged|not a chares model"):
            load(write(contents))
    with pytest.raises(InputError, match=r"absent\.model"):
        load("absent.model")
