"""What holds for every reader of text: files as people save them read like clean ones, on any
number of ranks, and a fault is named with its file and line."""

import bz2
import gzip
import io
import itertools
import lzma
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from xopen import xopen

import chares
from chares import InputError
from chares.learners import (
    SVM,
    AveragedPerceptron,
    Hogwild,
    KneserNey,
    Node2Vec,
    column,
    learn,
    read,
)
from chares.learners.commands import linear

from ...formats import FORMATS, spool


def zstandard(data):
    """As pzstd writes it: in several frames, each after a skippable one."""
    frames = []
    for part in (data[:9], data[9:]):
        with xopen("frame.zst", "wb", threads=0) as file:
            file.write(part)
        frames += [b"\x50\x2a\x4d\x18\4\0\0\0size", Path("frame.zst").read_bytes()]
    return b"".join(frames)


FORMS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "no final newline": bytes.rstrip,
    "blank last lines": lambda data: data + b"\n \n\n",
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zstandard": zstandard,
}
SHARED = [name for name, each in FORMATS.items() if each.items]


class Reader(chares.Chare):
    def take(self, name, path, piece):
        form = FORMATS[name]
        return chares.rank(), repr(form.items(form.reader(path), piece))[1:-1]


class Sharing(chares.Chare):
    def __init__(self, name, paths):
        self.name, self.paths, self.readers = name, paths, chares.create_group(Reader)

    async def main(self):
        found = {}
        for path in self.paths:
            pieces = FORMATS[self.name].reader(path).split(spool())
            readers = itertools.cycle([self.readers[at] for at in range(chares.rank_count())])
            calls = (next(readers).take(self.name, path, piece) for piece in pieces)
            found[path] = list(await chares.gather(*calls))
        return found


@pytest.fixture
def saved(write, pipe):
    """The paths of a sample in every form."""

    def of(form):
        paths = [write(change(form.sample), name).name for name, change in FORMS.items()]
        paths += [write(form.sample, name).name for name in ("my données [1]", "not packed.gz")]
        write((form.head + form.first).encode(), "part 1")
        if form.rest:
            write(b"", "part 2"), write(gzip.compress((form.head + form.rest).encode()), "part 3")
        return [*paths, "part *", pipe(form.sample), pipe(gzip.compress(form.sample))]

    return of


@pytest.mark.parametrize("name", FORMATS)
def test_every_form_reads_like_a_clean_file(name, write, saved, cut_every):
    form = FORMATS[name]
    clean, paths = form.values(write(form.sample)), saved(form)
    assert clean
    cut_every(1 << 17 if form.items else 1)
    assert {path: form.values(path) for path in paths} == dict.fromkeys(paths, clean)


@pytest.mark.parametrize("name", SHARED)
def test_three_ranks_share_every_form(name, write, saved, cut_every, simulate):
    form = FORMATS[name]
    clean, paths = repr(form.values(write(form.sample)))[1:-1], saved(form)
    cut_every(1)
    for path, parts in simulate(Sharing, name, paths, ranks=3).items():
        assert {rank for rank, _ in parts} == {0, 1, 2}, path
        assert ", ".join(text for _, text in parts if text) == clean, path


@pytest.mark.parametrize("name", [name for name, each in FORMATS.items() if each.has_encoding])
def test_another_encoding_is_refused_until_it_is_named(name, write):
    form = FORMATS[name]
    # Only a comment of LIBSVM's can be other than ASCII, and it is never decoded.
    for encoding in ["cp1252"] * (name != "libsvm") + ["utf-16", "utf-16-le"]:
        path = write(form.sample.decode().encode(encoding))
        with pytest.raises(InputError, match=rf"^{path}, line \d+: .*encoding="):
            form.values(path)
        assert form.values(path, encoding=encoding) == form.values(write(form.sample))
    with pytest.raises(InputError, match=rf"^{path}, line 1: .*BOM.*encoding="):
        form.values(path, encoding="utf-16")


@pytest.mark.parametrize("name", FORMATS)
def test_a_bad_byte_is_placed_on_its_line(name, write, cut_every):
    form = FORMATS[name]
    *lines, last = form.sample.splitlines()
    for size, end, byte in [(1 << 17, b"\n", b"\xff"), (1, b"\r", b"\xff"), (3, b"\r\n", b"\0")]:
        cut_every(size)
        path = write(end.join([*lines, last[:1] + byte + last[1:]]))
        with pytest.raises(InputError, match=rf"^{path}, line {len(lines) + 1}: .*byte.*; if"):
            form.values(path)


@pytest.mark.parametrize("name", [name for name, each in FORMATS.items() if each.has_encoding])
@pytest.mark.parametrize("errors", ["replace", "ignore"])
def test_a_few_broken_bytes_cost_only_their_own_characters(name, errors, write):
    form = FORMATS[name]
    broken = b"\xef\xbb\xbf" + re.sub(rb"(?<=\xc3\xa9|\xc3\xbc)", b"\xd0", form.sample)
    mended = form.values(write(broken.decode(errors=errors).encode()))
    assert form.values(write(gzip.compress(broken)), errors=errors) == mended
    if name != "libsvm":
        with pytest.raises(InputError, match='errors="replace"') as refusal:
            form.values(write(broken))
        assert "latin" not in str(refusal.value)


def test_a_handler_of_errors_counts_in_the_fingerprint_only_when_given(write):
    path = str(write("a b\n"))
    assert read.text(path).options() == "['Text', [None]]"
    handlers = None, "replace", "ignore"
    assert len({read.text(path, errors=each).fingerprint(spool()) for each in handlers}) == 3
    with pytest.raises(InputError, match="errors= is one of 'strict', 'replace'"):
        read.text(path, errors="surrogateescape")


def workbook():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
    return file.getvalue()


@pytest.mark.parametrize("name", FORMATS)
def test_what_cannot_be_read_is_named_with_the_way_out(name, write):
    form = FORMATS[name]
    write(form.sample, "folder/file")
    for path, message in {
        write(gzip.compress(form.sample)[:-12]): "the file is cut off .*; copy",
        write(bz2.compress(form.sample)[:-12]): "the file is cut off .*; copy",
        write(workbook(), "book.xlsx"): "a workbook.*; save it as|a zip or .npz archive; save",
        write(b"\x80\4}.", "pickle"): "a pickle, which is never loaded; save",
        write(b"\xba\x16\x4f\x2f\x0c\0\0\0", "ft.bin"): "a fastText model(; Vec|, but is cut)",
        write(b"mmap lm http://kheafield.com/code format version 5\n\0", "lm"): "binary KenLM",
        "folder": "is a folder; name a file",
        "nowhere": "no such file",
    }.items():
        with pytest.raises(InputError, match=f"^{path}.*({message})"):
            form.values(path)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in FORMATS
        # Any line is sound in these, or the count of lines is what is checked.
        if name not in ("csv", "text", "gazetteer", "node labels", "references", "links")
    ],
)
def test_another_format_is_refused(name, write):
    path = write("Dear reader\nthis is a letter and no kind of data\nat all\n")
    with pytest.raises(InputError, match=str(path)):
        FORMATS[name].values(path)


def model_of(name, path):
    data = FORMATS[name].reader(str(path))
    if name in ("csv", "tsv", "jsonl", "fasttext"):
        return learn(using=column("text"), data=data, learner=SVM(), name="model")
    if name in ("conll", "conllu", "sentences"):
        tagger = {"using": column("form"), "learner": AveragedPerceptron(), "epochs": 1}
        return learn(column("upos"), data=data, **tagger, name="model")
    learner = {"libsvm": SVM(), "text": KneserNey(2), "edges": Node2Vec(2, walks=1, length=4)}[name]
    parallel = Hogwild(deterministic=True) if name == "edges" else None
    return learn(data=data, learner=learner, parallel=parallel, name="model")


@pytest.mark.parametrize("name", SHARED)
def test_three_ranks_make_one_ranks_model_from_a_file_as_saved(
    name, write, build, cut_every, run_directory
):
    sample = FORMATS[name].sample
    clean = Path(build(model_of(name, write(sample)), ranks=1).model).read_bytes()
    shutil.rmtree(run_directory)
    cut_every(1)
    for form in ("no final newline", "crlf", "byte-order mark", "gzip"):
        sample = FORMS[form](sample)
    assert Path(build(model_of(name, write(sample)), ranks=3).model).read_bytes() == clean


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "vocabulary"])
@pytest.mark.parametrize("contents", [b"", b"\xef\xbb\xbf \r\n"])
def test_an_empty_file_is_named(name, contents, write, build):
    path = write(contents)
    with pytest.raises(InputError, match=rf"{path} (has|is) "):
        build(model_of(name, path)) if name in SHARED else FORMATS[name].values(path)


def test_real_ranks_share_a_pipe(shell, write, messages):
    write(text := messages(300), "train.tsv")
    spec = """
        from chares.learners import SVM, discrete, learn, read
        from chares.learners.data import source

        source._SMALLEST_PIECE = 1
        words = discrete(lambda row: row.text.split())
        model = learn(using=words, data=read.table("{}", "label text"), learner=SVM())
    """
    write(spec.format("train.tsv"), "filed.py"), write(spec.format("-"), "piped.py")
    shell("chares --dir one train filed.py")
    shell("chares -n 3 --dir three train piped.py", feed="\ufeff" + text.replace("\n", "\r\n"))
    one, three = (Path(each, "models/model.model").read_bytes() for each in ("one", "three"))
    assert one == three


def test_a_packed_liblinear_model_remembers_that_its_indices_start_from_0(write):
    write("1 0:1\n-1 1:1\n", "data")
    linear.main(["train", "-q", "data", "model.gz"])
    linear.main(["predict", "data", "model.gz", "out"])
    assert Path("out").read_text() == "1\n-1\n"
