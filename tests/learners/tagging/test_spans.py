"""Raw text with spans goes in, and the same spans come out."""

import json
import random

import pytest
from hypothesis import given, strategies as st

from chares import InputError
from chares.learners import CRF, column, learn, load, read

NAMES = {
    "Zoë": "PER",
    "Jose\u0301 Núñez": "PER",
    "東京": "LOC",
    "กรุง": "LOC",
    "🦊 Labs": "ORG",
    "\U0001d400cme": "ORG",
}
FILLERS = [
    "met",
    "é",
    "😀",
    "👩🏽\u200d🚀",
    "に",
    "ที่",
    ",",
    ".",
    "。",
    "\r\n",
    "\r\n\r\n",
    "\t",
    "\ufeff",
    "\U0001d7d7",
]
SPELLINGS = {
    "Prodigy": lambda text, x: {
        "text": text,
        "spans": [{"start": a, "end": b, "label": c} for a, b, c in x],
    },
    "doccano": lambda text, x: {"id": 1, "text": text, "label": x, "Comments": []},
    "doccano with relations": lambda text, x: {
        "text": text,
        "entities": [{"id": 1, "label": c, "start_offset": a, "end_offset": b} for a, b, c in x],
    },
    "spaCy": lambda text, x: [text, {"entities": x}],
    "Label Studio": lambda text, x: {
        "data": {"text": text},
        "annotations": [
            {
                "result": [
                    {"value": {"choices": ["news"]}},
                    *(
                        {"value": {"start": a, "end": b, "text": text[a:b], "labels": [c]}}
                        for a, b, c in x
                    ),
                ]
            }
        ],
    },
    "Label Studio's short form": lambda text, x: {
        "text": text,
        "label": [{"start": a, "end": b, "labels": [c]} for a, b, c in x],
    },
}


def text_of(pieces):
    """Joins names and fillers. Scripts without spaces get none."""
    text, spans = "", []
    for piece in pieces:
        is_unspaced = any(
            "\u0e00" <= each <= "\u9fff" and each != "\u200d" for each in text[-1:] + piece[0]
        )
        text += "" if is_unspaced else " "
        spans += [[len(text), len(text) + len(piece), NAMES[piece]]] if piece in NAMES else []
        text += piece
    return text, spans


def corpus(count, spelling="doccano"):
    dice = random.Random(0)
    return [
        SPELLINGS[spelling](*text_of(dice.choices([*NAMES, *FILLERS], k=12))) for _ in range(count)
    ]


def write_lines(write, records, name="train.jsonl"):
    return write("".join(f"{json.dumps(each)}\n" for each in records), name)


def tagged(source, tmp_path):
    [sentences] = map(source.sentences, source.split(tmp_path))
    pairs = list(zip(sentences.cells("form"), sentences.cells("label"), strict=True))
    return sentences.cut(pairs)


def test_a_spans_offsets_give_the_entity():
    tagger = learn(data=read.spans(corpus(300)), using=column("form"), learner=CRF())
    tagger.train()

    @given(st.lists(st.sampled_from([*NAMES, *FILLERS])))
    def finds_the_names(pieces):
        text, spans = text_of(pieces)
        assert [[x.start, x.end, x.label] for x in tagger.spans(text)] == spans

    @given(st.text() | st.text("".join([*NAMES, *FILLERS])))
    def keeps_to_any_text(text):
        end = 0
        for span in tagger.spans(text):
            assert end <= span.start < (end := span.end) <= len(text)
            assert text[span.start : span.end] == span.text == span.text.strip()
            assert 0 <= span.probability <= 1

    finds_the_names()
    keeps_to_any_text()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_tools_export_reads_the_same(write, tmp_path, spelling, capsys):
    expected = tagged(read.spans(corpus(20)), tmp_path)
    assert tagged(read.spans(write_lines(write, corpus(20, spelling))), tmp_path) == expected
    assert tagged(read.spans(corpus(20, spelling)), tmp_path) == expected
    assert ("東", "B-LOC") in [token for line in expected for token in line]
    assert not capsys.readouterr().err


SPAN = {"start": 0, "end": 3, "label": "P"}
DONE, SKIPPED = {"result": [{"value": SPAN}]}, {"was_cancelled": True, "result": []}


@pytest.mark.parametrize(
    ("fields", "tags"),
    [
        ({"data": {"text": "Ada"}, "annotations": [DONE, SKIPPED]}, ["B-P"]),
        ({"data": {"text": "Ada"}, "annotations": [DONE, {"result": []}]}, ["O"]),
        ({"data": {"text": "Ada"}, "completions": [DONE]}, ["B-P"]),
        ({"data": {"text": "Ada"}, "annotations": [SKIPPED]}, []),
        ({"data": {"text": "Ada"}, "annotations": []}, []),
        ({"text": "Ada", "annotations": []}, ["O"]),
        ({"text": "Ada", "spans": SPAN, "data": {"id": 1}}, ["B-P"]),
        ({"text": "Ada", "spans": {"sc": [SPAN]}}, ["B-P"]),
        ({"text": "Ada", "ents": [SPAN], "tokens": [{"start": 0, "end": 3}]}, ["B-P"]),
        ({"text": "Ada", "label": "news", "tokens": [{"start": 0, "end": 3}]}, ["O"]),
    ],
)
def test_no_annotation_is_lost_or_made_up(tmp_path, fields, tags):
    _, *found = tagged(read.spans([{"text": "ok"}, fields]), tmp_path)
    assert found == [[("Ada", tag)] for tag in tags]


def test_words_do_not_pass_for_another_column():
    data = read.sentences([[("a", "DT", "B-X"), ("b", "NN", "O")]] * 3, "form pos label")
    tagger = learn(data=data, using=column("pos"), learner=CRF())
    tagger.train()
    with pytest.raises(InputError, match="pos"):
        tagger.spans("a b")


def test_spans_that_do_not_fit_the_tokens_are_reported(write, tmp_path, capsys):
    records = [
        {"text": "Yahoo! Japan won. Ok", "label": [[0, 13, "ORG"], [7, 12, "LOC"], [17, 18, "X"]]},
        {"text": "Bad", "label": [[0, 3, "X"]], "answer": "reject"},
        {"text": "", "label": []},
        {"text": "Germans and Dutchmen", "label": [[0, 6, "N"], [12, 17, "N"]]},
        {"text": "Fine", "label": ["a class of the whole text"]},
    ]
    assert tagged(read.spans(path := write_lines(write, records)), tmp_path) == [
        [("Yahoo", "B-ORG"), ("!", "I-ORG"), ("Japan", "I-ORG"), ("won", "O"), (".", "O")],
        [("Ok", "O")],
        [("Germans", "B-N"), ("and", "O"), ("Dutchmen", "B-N")],
        [("Fine", "O")],
    ]
    assert capsys.readouterr().err.replace(f"warning: {path}, ", "").splitlines() == [
        "line 1: the span 'Japan' overlaps one that is at least as long, and is left out",
        "line 1: the span ' ' has no token, and is left out",
        "line 4: the span 'German' of 'Germans' cuts a token, and is widened to whole ones, and so "
        "for 1 more span after it",
    ]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"body": "Ada"}, "found no text"),
        ([{"text": "Ada"}], "found a JSON array"),
        ({"text": "Ada", "names": [[0, 3, "P"]]}, "'names' seems to have the spans"),
        ({"text": "Ada", "spans": '[[0, 3, "P"]]'}, "a start, an end and one label"),
        ({"text": "Ada", "annotations": [{"result": 5}]}, "a start, an end and one label"),
        ({"text": "Ada", "label": [[0, 4, "P"]]}, "not within the text's 3 characters"),
        ({"text": "Ada", "label": [[2, 1, "P"]]}, "not within"),
        ({"text": "Ada", "label": [["0", 3, "P"]]}, "a start, an end and one label"),
        ({"text": "Ada", "spans": [{"start": 0, "end": 3}]}, "a start, an end and one label"),
        (
            {"text": "😀 Ada b", "spans": [{"start": 3, "end": 6, "text": "Ada", "label": "P"}]},
            "UTF-16",
        ),
    ],
)
def test_a_bad_record_is_named_by_its_line(write, tmp_path, record, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        tagged(read.spans(write_lines(write, [{"text": "ok"}, record])), tmp_path)


def test_a_tokeniser_of_ones_own_is_used_again_and_needs_the_spec(tmp_path):
    records = [{"text": "x a-b c-d", "label": [[2, 5, "P"]]}] * 5
    tagger = learn(data=read.spans(records, tokeniser=str.split), using="form", learner=CRF())
    tagger.train()
    assert [each.text for each in tagger.spans("x a-b")] == ["a-b"]
    assert tagger.spans("x a-b", tokeniser=lambda text: []) == []
    tagger.save(tmp_path / "own.model")
    with pytest.raises(InputError, match="needs its spec"):
        load(tmp_path / "own.model")


def test_the_commands_go_from_annotations_to_spans(shell, write, tmp_path):
    write_lines(write, corpus(200))
    write("Zoë\nAda Byron\n", "people.txt")
    write("2 2\nzoë 1 0\nmet 0 1\n", "vectors.txt")
    flags = "--crf --gazetteer people.txt --vectors vectors.txt --test train.jsonl --json"
    report = json.loads(shell(f"chares tag train train.jsonl my.model {flags}").stdout)
    assert report["test"]["spans"]["f1"] == 1
    (tmp_path / "people.txt").unlink()
    piped = shell("chares tag train train.jsonl x --gazetteer /dev/stdin", feed="Ada", status=2)
    assert "is a pipe" in piped.stderr

    texts = ["😀 met Zoë", "", "に東京に"]
    (tmp_path / "new.txt").write_bytes("\r\n".join(texts).encode("utf-8-sig"))
    write_lines(write, [{"text": each} for each in texts], "new.jsonl")
    model = load(tmp_path / "my.model")
    expected = [{"text": x, "spans": list(map(vars, model.spans(x)))} for x in texts]
    assert [[x["text"] for x in each["spans"]] for each in expected] == [["Zoë"], [], ["東京"]]
    for command in (
        "tag predict --raw my.model new.txt",
        "-n 2 tag predict my.model new.jsonl",
        "predict my.model new.txt",
    ):
        assert list(map(json.loads, shell(f"chares {command}").stdout.splitlines())) == expected
    assert "100.00" in shell("chares eval my.model train.jsonl").stdout
    assert shell("chares tag predict my.model", feed="met\nZoë\n").stdout == "met O\nZoë B-PER\n"


def test_a_model_that_needs_other_columns_refuses_raw_text(shell, column_file, sentences):
    column_file(sentences(20), "train.txt")
    shell("chares tag train train.txt my.model")
    said = shell("chares tag predict --raw my.model train.txt", status=2).stderr
    assert "learned from 2 columns, and raw text has only words" in said
