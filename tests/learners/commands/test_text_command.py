"""`chares text train` finds the label and the text in a file, and its model needs no spec."""

import csv
import gzip
import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest

from chares import InputError
from chares.learners import load
from chares.learners.commands import evaluate, predict, text

pytestmark = pytest.mark.usefixtures("no_syncing")

NEW = {"ripe plum fig": "fruit", "saw nail drill": "tools"}


@pytest.fixture
def run(capfd):
    def output(command, line):
        capfd.readouterr()
        command.main(line.split())
        return capfd.readouterr().out

    return output


def lines(template, header=""):
    def write(path, rows):
        data = (header + "".join(template.format(**each) + "\n" for each in rows)).encode()
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)

    return write


def folders(path, rows):
    for at, row in enumerate(rows):
        (path / row["label"]).mkdir(parents=True, exist_ok=True)
        (path / row["label"] / f"{at}.txt").write_text(row["text"])


FORMATS = {
    "plain.tsv": lines("{label}\t{text}"),
    "reversed.tsv": lines("{text}\t{label}"),
    "packed.tsv.gz": lines("{label}\t{text}"),
    "header.csv": lines('7,"{text}",{label}', "id,Text,Label\n"),
    "other-names.csv": lines("{text};{label}", "Message;Category\n"),
    "one-name.tsv": lines("{label}\t{text}", "class\ttext\n"),
    "fasttext.txt": lines("__label__{label} {text}"),
    "rows.jsonl": lines('{{"text": "{text}", "label": "{label}"}}'),
    "rows.parquet": lambda path, rows: pd.DataFrame(rows).to_parquet(path),
    "rows.xlsx": lambda path, rows: pd.DataFrame(rows).to_excel(path, index=False),
    "classes": folders,
}


@pytest.mark.parametrize("name", FORMATS)
def test_it_trains_on_each_format_and_its_model_reads_that(name, texts, run):
    FORMATS[name](Path(name), rows := texts(40))
    report = json.loads(run(text, f"train {name} model --test {name} --json"))
    assert (report["examples"], sorted(report["labels"])) == (40, ["fruit", "tools"])
    assert load("model").predict(list(NEW)) == list(NEW.values())
    figures = json.loads(run(evaluate, f"model {name} --json"))
    assert (figures["examples"], figures["accuracy"]) == (40, report["test"]["accuracy"])
    answers = [line.split()[-1] for line in run(predict, f"model {name}").splitlines()]
    assert sorted(answers) == sorted(load("model").predict([each["text"] for each in rows]))
    assert sorted(each.name for each in Path().iterdir() if each.name != "run") == sorted(
        [name, "model"]
    )


@pytest.mark.parametrize(
    "trained_on", ["plain.tsv", "header.csv", "fasttext.txt", "rows.parquet", "classes"]
)
def test_a_model_reads_plain_lines_and_the_other_formats(trained_on, texts, run, write):
    FORMATS[trained_on](Path(trained_on), texts(40))
    run(text, f"train {trained_on} model")
    if trained_on != "classes":  # To that model, a file of text is one example.
        write("".join(f"{each}\n" for each in NEW), "new.txt")
        assert run(predict, "model new.txt").split() == list(NEW.values())
    rows = [{"label": label, "text": each} for each, label in NEW.items()]
    names = ["header.csv", "fasttext.txt", "rows.jsonl", "rows.parquet"]
    if trained_on not in ("header.csv", "rows.parquet"):  # Those expect a table to have a header.
        names.append("plain.tsv")
    for name in names:
        FORMATS[name](Path(f"new-{name}"), rows)
        assert run(predict, f"model new-{name}").split() == list(NEW.values()), name
        assert json.loads(run(evaluate, f"model new-{name} --json"))["accuracy"] == 1, name


@pytest.mark.parametrize(
    ("header", "template", "flags"),
    [
        ("a,b,c,d\n", "1,{label},{text},x", "--label B --text c,d"),
        ("", "1,{label},{text}", "--columns id,label,text"),
        ("body,topic\n", "{text},{label}", "--label topic"),
        ("body,topic\n", "{text},{label}", "--text body"),
    ],
)
def test_flags_name_the_columns(header, template, flags, texts, run):
    lines(template, header)(Path("rows.csv"), texts(30))
    report = json.loads(run(text, f"train rows.csv model --json {flags}"))
    assert (report["examples"], sorted(report["labels"])) == (30, ["fruit", "tools"])


@pytest.mark.parametrize(
    ("contents", "labels"),
    [
        ("1\tgood\n0\tbad\n0\tpoor\n", ["0", "1"]),
        ("positive\tok\nnegative\tno\npositive\tyes\nnegative\tbad\n", ["negative", "positive"]),
        ("rare\tthis is the first example\nb\tsecond one\nb\tthird one\n", ["b", "rare"]),
        (
            "sentiment,review\npositive,ok\nnegative,no\npositive,yes\nnegative,bad\n",
            ["negative", "positive"],
        ),
    ],
    ids=["numbers", "short texts", "a lone first label", "short texts and a header"],
)
def test_two_columns_are_told_apart_and_no_example_is_taken_for_a_header(
    contents, labels, write, run
):
    report = json.loads(run(text, f"train {write(contents)} model --json"))
    assert sorted(map(str, report["labels"])) == labels
    assert report["examples"] == contents.count("\n") - contents.startswith("sentiment")


def test_a_large_table_is_judged_by_its_start_even_if_that_ends_within_a_cell(texts, run):
    rows = [(each["label"], (each["text"] + "\n") * 200) for each in texts(40)]
    csv.writer(table := io.StringIO()).writerows([("topic", "body"), *rows])
    Path("long.csv").write_text(table.getvalue())
    assert json.loads(run(text, "train long.csv model --json"))["examples"] == 40


@pytest.mark.parametrize(
    ("template", "flags"),
    [("__label__{label} __label__any {text}", ""), ("{label},any\t{text}", "--multilabel")],
)
def test_an_example_may_have_several_labels(template, flags, texts, run):
    lines(template)(Path("rows.txt"), texts(40))
    run(text, f"train rows.txt model {flags}")
    assert load("model")("ripe plum fig") == ["any", "fruit"]
    assert json.loads(run(evaluate, "model rows.txt --json"))["micro_f1"] > 0.9


def test_sets_of_labels_that_never_repeat_are_neither_a_header_nor_the_text(write, run):
    write("a,b\tred plum\nb\tfig\na, c\tred saw\nc\tnail\nb,c\tfig\n", "rows.tsv")
    report = json.loads(run(text, "train rows.tsv model --multilabel --json"))
    assert (report["examples"], report["classes"]) == (5, 3)
    assert load("model")("red plum") == ["a", "b"]


def test_an_item_of_a_list_keeps_its_commas(write, run):
    rows = [{"label": ["Paris, Texas", "town"], "text": "dust"}, {"label": [], "text": "rain"}]
    write("".join(json.dumps(each) + "\n" for each in rows * 5), "rows.jsonl")
    run(text, "train rows.jsonl model")
    assert load("model")("dust") == ["Paris, Texas", "town"]


@pytest.mark.parametrize(
    ("labels", "flags", "strategy"),
    [
        (120, "", "Nodes"),
        (120, "--no-tree", "Chain"),
        (120, "--balanced", "Chain"),
        (20, "--tune-thresholds", "Chain"),
        (20, "--tree --tune-thresholds", "Nodes"),
    ],
)
def test_many_labels_get_a_tree(labels, flags, strategy, tagged, write, run):
    rows = tagged(700, labels)
    write(
        "label,text\n" + "".join(f'"{",".join(x["label"])}",{x["text"]}\n' for x in rows), "a.csv"
    )
    report = json.loads(run(text, f"train a.csv model --multilabel --json {flags}"))
    assert (report["training"]["strategy"], report["classes"]) == (strategy, labels)
    best = [line.split(" ") for line in run(predict, "model a.csv --top 3").splitlines()]
    assert {len(each) for each in best} == {3}
    assert sum(x[0] in y["label"] for x, y in zip(best, rows, strict=True)) > 0.9 * len(rows)


def test_the_other_flags_reach_the_model(write, messages, run):
    (
        write(messages(150), "train.tsv"),
        write(messages(60, seed=1) + "tools\tplum fig pear\n", "dev.tsv"),
    )
    flags = "--dev dev.tsv --cv 3 --balanced --tune-thresholds -c 2 --max-bytes 5000 --json"
    report = json.loads(run(text, f"train train.tsv model {flags}"))
    assert len(report["cv"]["folds"]) == 3
    assert report["size"]["bytes"] == Path("model").stat().st_size <= 5000
    assert report["size"]["before"] == report["dev"]["accuracy"]
    listed = run(evaluate, "model dev.tsv --mistakes 1").splitlines()
    assert re.fullmatch(r".*dev.tsv, line 61: fruit \(.*%\), not tools", listed[-2])
    assert listed[-1] == "    plum fig pear"


@pytest.mark.parametrize(
    ("contents", "flags", "message"),
    [
        ("", "model", "no examples|too few examples|empty"),
        ("a\tonly one example here\n", "model", "too few examples"),
        ("a,b,c\n1,2,3\n", "model", "no column 'label', only 'a', 'b', 'c'; name one with --label"),
        ("label,b,c\n1,2,3\n", "model", "name one with --text"),
        ("label,text\na,x\na,y\n", "model", "a classifier needs two or more"),
        ("label,text\na,x\nb,y\n", "model --tree --balanced", "takes no --balanced"),
        ("label,text\na,x\nb,y\n", "model -c 0", "C is a number"),
        ("label,text\na,x\nb,y\n", "rows.csv", "rows.csv"),
    ],
)
def test_what_cannot_be_trained_on_is_refused(contents, flags, message, write, run):
    write(contents, "rows.csv")
    with pytest.raises(InputError, match=message):
        run(text, f"train rows.csv {flags}")
    assert Path("rows.csv").read_text() == contents
    assert not Path("model").exists()


def test_large_data_is_calibrated_on_examples_that_are_set_aside(
    write, messages, monkeypatch, capfd
):
    monkeypatch.setattr("chares.learners.classifier.stages._ENOUGH_TO_SPARE", 3000)
    (
        write(messages(3000) + "rare\tkiwi quince\n" * 3, "train.tsv"),
        write(messages(300, seed=1), "test.tsv"),
    )
    text.main(["train", "train.tsv", "model", "--test", "test.tsv", "--json"])
    printed = capfd.readouterr()
    assert re.search(r"\b7\d examples are set aside", printed.err)
    assert json.loads(printed.out)["test"]["log_loss"] < 0.2
    assert load("model")("kiwi quince") == "rare"


@pytest.mark.slow
def test_a_pipe_on_three_ranks_gives_the_model_of_a_file_on_one(write, messages, shell):
    write(rows := messages(6000, 3), "train.tsv")
    shell("chares -n 1 text train train.tsv one.model")
    shell("chares -n 3 text train - three.model", feed=rows)
    assert Path("one.model").read_bytes() == Path("three.model").read_bytes()
    assert shell("chares predict one.model", feed="\n".join(NEW)).stdout.split() == [*NEW.values()]
    one, three = (shell(f"chares -n {n} eval one.model train.tsv --mistakes 5") for n in (1, 3))
    assert one.stdout == three.stdout


def test_a_data_file_is_not_taken_for_the_model(write, messages):
    write(messages(40), "train.tsv")
    test = write(contents := messages(20, seed=1), "test.tsv")
    with pytest.raises(InputError, match=r"test\.tsv is not a model"):
        text.main(["train", "train.tsv", "test.tsv"])
    assert test.read_text() == contents


@pytest.mark.parametrize("training", ["classes", "header.csv"])
def test_any_model_of_one_text_takes_plain_lines_and_pairs_with_no_header(training, write, capfd):
    rows = [("fruit", "ripe plum"), ("tools", "saw nail")] * 6
    folders(Path("classes"), [{"label": x, "text": y} for x, y in rows])
    write("kind,message\n" + "".join(f"{x},{y}\n" for x, y in rows), "header.csv")
    text.main(["train", training, "model"])
    write("saw\nplum\n", "lines.txt"), write("x\tsaw\ny\tplum\n", "pairs.tsv")
    for name in "lines.txt", "pairs.tsv":
        capfd.readouterr()
        predict.main(["model", name])
        printed = capfd.readouterr()
        assert printed.out == "tools\nfruit\n"
        assert ("none of the model's labels" in printed.err) == (name == "pairs.tsv")
