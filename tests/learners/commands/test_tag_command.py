"""`chares tag`, and `chares predict` and `chares eval` on taggers."""

import json
import os
import tempfile
from pathlib import Path

import pytest

from chares import InputError
from chares.learners.commands import evaluate, predict, tag, train
from chares.learners.data import conll, model_file
from chares.learners.engine import applying

TEXT = """\
-DOCSTART- -X- O

Ana N B-PER
vio V O
San N B-LOC
José N I-LOC

José N B-PER
corre V O

"""
TAGS = ["O", "B-PER", "O", "B-LOC", "I-LOC", "B-PER", "O"]
CONLLU = "# text = Ana\n1\tAna\t_\tPROPN" + "\t_" * 6 + "\n2\tvio\t_\tVERB" + "\t_" * 6 + "\n\n"


@pytest.fixture
def run(capsys):
    def command(line, module=tag):
        capsys.readouterr()
        module.main(line.split())
        return capsys.readouterr().out

    return command


@pytest.fixture
def model(run, write):
    write(TEXT * 3, "train.txt")
    run("train train.txt my.model")
    return Path("my.model")


def first_columns(text, count):
    return "".join(" ".join(line.split()[:count]) + "\n" for line in text.splitlines())


def last_column(text):
    return [line.split()[-1] for line in text.splitlines() if line]


@pytest.mark.parametrize("count", [3, 2], ids=["with gold", "without"])
def test_predict_prints_the_file_with_one_more_column(count, model, run, write):
    write(text := first_columns(TEXT, count), "new.txt")
    printed = run(f"predict {model} new.txt")
    assert last_column(printed) == TAGS
    assert first_columns(printed, count) == text


@pytest.mark.parametrize(
    ("words", "tags"),
    [
        ("我 在 北 京", "O O B-LOC I-LOC"),
        ("我 在 北 京", "S S B E"),
        ("ذهب الولد إلى المدرسة", "فعل اسم حرف اسم"),
    ],
    ids=["chinese names", "chinese words", "arabic"],
)
def test_two_columns_in_any_script_give_a_tagger_of_bare_words(words, tags, run, write):
    lines = [f"{x}\t{y}\t\n" for x, y in zip(words.split(), tags.split(), strict=True)]
    write(("".join(lines) + "\n") * 4, "train.txt")
    write(words.replace(" ", "\n"), "words.txt")
    run("train train.txt my.model")
    assert last_column(run("predict my.model words.txt")) == tags.split()


def test_conllu_and_plain_files_can_be_tagged_by_each_others_models(run, write):
    write(CONLLU * 4, "ud.txt")
    write("Ana PROPN\nvio VERB\n\n" * 4, "plain.txt")
    for learned, tagged in ("ud", "plain"), ("plain", "ud"):
        run(f"train {learned}.txt my.model")
        assert last_column(run(f"predict my.model {tagged}.txt"))[-2:] == ["PROPN", "VERB"]


def test_the_model_depends_on_neither_the_cuts_nor_the_encoding(model, run, write, monkeypatch):
    monkeypatch.setattr(conll, "_SMALLEST_PIECE", 1)
    monkeypatch.setattr(conll, "piece_size", lambda total: 1)
    write((TEXT * 3 + "-DOCSTART-\n").replace("\n", "\r\n").encode("latin-1"), "old.txt")
    with pytest.raises(InputError, match=r"old.txt, line 6: .* such as --encoding"):
        run("train old.txt other.model")
    report = json.loads(run("train old.txt other.model --encoding latin-1 --test old.txt --json"))
    assert Path("other.model").read_bytes() == model.read_bytes()
    assert report["test"]["accuracy"] == 1
    assert last_column(run(f"predict {model} old.txt --encoding latin-1")) == [*TAGS * 3, "O"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "bad.txt has no examples"),
        ("-DOCSTART- O\n\n", "bad.txt has no examples"),
        ("a\nb\n", "bad.txt has one column"),
        ("a X\nb Y\n\nc\n", "bad.txt, line 4: expected 2 columns"),
        ("a\tX\nb\t\n", "bad.txt, line 2: the label .* is missing"),
    ],
)
def test_bad_training_data_leaves_nothing(text, message, run, write, monkeypatch):
    monkeypatch.delenv("CHARES_DIR")
    write(text, "bad.txt")
    with pytest.raises(InputError, match=message):
        run("train bad.txt my.model")
    assert os.listdir() == ["bad.txt"]


def test_predict_refuses_data_that_does_not_fit(model, run, write):
    for text, message in [
        (first_columns(TEXT, 1), "new.txt: expected the 3 columns that the model learned from"),
        ("a N O O\n", "new.txt, line 1: expected 3 columns"),
        ("\n", "new.txt has no examples"),
    ]:
        write(text, "new.txt")
        with pytest.raises(InputError, match=message):
            run(f"predict {model} new.txt")


def test_tags_in_the_place_of_a_missing_column_get_a_warning(model, write, capsys):
    for text, is_warned in (TEXT.replace(" N ", " ").replace(" V ", " "), True), (TEXT, False):
        write(first_columns(text * 3, 2).replace("-X-", "O"), "new.txt")
        tag.main(["predict", str(model), "new.txt"])
        assert ("looks like tags" in capsys.readouterr().err) == is_warned


def test_predict_refuses_other_models_and_damaged_ones(model, run, write):
    model_file.StoredModel("tagger", {}, {}).save(Path("other"))
    data = model.read_bytes()
    for contents, message in [
        (Path("other").read_bytes(), "was not made by `chares tag train`"),
        (TEXT, "is not a chares model"),
        (data[:-9], "is cut short"),
        (data.replace(b"has_spans", b"has_spins"), "is damaged"),
    ]:
        write(contents, "bad.model")
        with pytest.raises(InputError, match=f"bad.model .*{message}"):
            run("predict bad.model train.txt")


def test_pipes_on_two_ranks_give_the_same_and_leave_nothing(model, run, shell):
    before = {*os.listdir()}
    shell("chares -n 2 tag train - piped.model", feed=TEXT * 3)
    assert Path("piped.model").read_bytes() == model.read_bytes()
    printed = shell("chares -n 2 tag predict piped.model", feed=TEXT * 3).stdout
    assert {*os.listdir()} == before | {"piped.model"}
    assert printed == run(f"predict {model} train.txt")


def test_a_fault_in_a_pipe_is_named_by_the_pipe(run):
    reader, writer = os.pipe()
    os.write(writer, b"a X\nb Y\nc\n")
    os.close(writer)
    with pytest.raises(InputError, match=f"^/dev/fd/{reader}, line 3: "):
        run(f"train /dev/fd/{reader} my.model")
    os.close(reader)


def test_prediction_needs_no_folder_that_it_can_write(tmp_path, monkeypatch):
    assert applying.workplace(tmp_path / ".chares" / "tag") == tmp_path
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert applying.workplace(tmp_path) == Path(tempfile.gettempdir())


def test_a_specs_tagger_predicts_and_is_scored(run, write, capsys):
    spec = """
        from chares.learners import AveragedPerceptron, column, discrete, learn, read

        @discrete(of="tag")
        def kind(tag):
            return tag.lower()

        columns = read.conll("train.txt", "tag form")
        lines = read.sentences(read.jsonl("train.jsonl"))
        first = learn(kind, using=column("form"), data=columns, learner=AveragedPerceptron())
        second = learn(kind, using=column("form"), data=lines, learner=AveragedPerceptron())
    """
    write(spec, "taggers.py")
    write("D the\nN dog\n\n" * 4, "train.txt")
    write('{"form": ["the", "dog"], "tag": ["D", "N"]}\n' * 4, "train.jsonl")
    write("dog\nthe\n", "new.txt")
    write('["dog", "the"]\n[]\n{"form": ["the"]}\n', "new.jsonl")
    run("taggers.py", train)
    assert run("taggers.py new.txt --name first", predict) == "dog n\nthe d\n"
    assert run("taggers.py new.jsonl --name second", predict) == "n\td\n\nd\n"
    for arguments in "train.txt --name first", "train.jsonl --name second":
        scores = json.loads(run(f"taggers.py {arguments} --json", evaluate))
        assert (scores["examples"], scores["accuracy"]) == (8, 1)
    predict.main(["taggers.py", write("the dog\n").name, "--name", "first"])
    assert "put each word on its own line" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("corre V O", "corre V 0"), "line 9: .* '0'"),
        (TEXT.replace("V O", "V U"), "line 4: .* 'U'"),
    ],
)
def test_an_odd_tag_among_spans_is_named_unless_spans_are_turned_off(text, message, run, write):
    write(text, "train.txt")
    with pytest.raises(InputError, match=f"^train.txt, {message}; .* or pass --no-spans"):
        run("train train.txt my.model")
    report = json.loads(run("train train.txt my.model --no-spans --test train.txt --json"))
    assert (report["test"]["spans"], report["test"]["examples"]) == (None, 6)


def test_a_few_broken_bytes_can_be_replaced(run, write):
    write(TEXT.encode().replace(b"vio", b"vio\xed\xa0"), "train.txt")
    with pytest.raises(InputError, match='pass --errors "replace"'):
        run("train train.txt my.model")
    run("train train.txt my.model --test train.txt --errors replace")
    assert "José N I-LOC I-LOC" in run("predict my.model train.txt --errors replace")
