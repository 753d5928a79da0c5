"""Text, edge lists and tests of vectors, as people save them."""

import gzip
import itertools
from pathlib import Path

import numpy as np
import pytest

import chares
from chares.learners import Node2Vec, SkipGram, grid, learn, read
from chares.learners.data import source
from chares.learners.data.lexicon import open_keys
from chares.learners.data.text import words_of
from chares.learners.embedding.graph import open_graph

EDGES = "1 2\n2 3\n3 1\n3 10\n"


def tokens_of(text, spool):
    pieces = map(words_of, text.split(spool))
    return [each.keys.key(at) if at >= 0 else None for each in pieces for at in each.tokens]


def test_one_long_line_is_shared_out_and_a_long_word_is_kept_whole(write, tmp_path):
    text = read.text(write(b"ab cd " * 100_000 + b"x" * 300_000 + b" end"))
    assert len(text.split(tmp_path)) > 4
    assert tokens_of(text, tmp_path) == [b"ab", b"cd"] * 100_000 + [b"x" * 300_000, b"end", None]


def test_a_text_as_saved_gives_the_same_model(write, topics, monkeypatch):
    monkeypatch.setattr(source, "_SMALLEST_PIECE", 999)
    clean = topics(99)
    texts = [
        read.text(write(clean)),
        read.text(write(clean.replace("\n", " \n\n").replace(" ", "\t "))),
        read.text(write(clean.replace("\n", " </s> ").removesuffix(" </s> "))),
    ]
    reports = (learn(data=each, learner=SkipGram(4, sample=0)).train() for each in texts)
    assert len({Path(report.model).read_bytes() for report in reports}) == 1


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"a b c\n", "occurs 5 times; lower the minimum"),
        (b"a\n" * 9, "no line has two words"),
    ],
)
def test_a_bad_text_is_explained(write, contents, message):
    with pytest.raises(chares.InputError, match=message):
        learn(data=read.text(write(contents)), learner=SkipGram()).train()


def test_an_unpacked_file_and_its_digests_outlast_a_restart(write, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_DIGEST_BYTES", 9)
    text, spool = read.text(write(gzip.compress(b"a b"), "a.gz")), tmp_path / "spool"
    fingerprint, [span] = text.fingerprint(spool), text.spans(spool)
    source.clear_spool(spool)
    with monkeypatch.context() as patch:
        patch.setattr(source, "file_digest", None)
        assert (text.fingerprint(spool), span.read()) == (fingerprint, b"a b")
    write(gzip.compress(b"a b c"), "a.gz")
    assert text.fingerprint(spool) != fingerprint
    assert text.spans(spool)[0].read() == b"a b c"


@pytest.fixture
def graph_of(write, run_directory):
    def build(contents, **options):
        edges = read.edges(write(contents.encode()), **options)
        learn(data=edges, learner=Node2Vec(2, walks=1, length=4), name="nodes").train()
        [folder] = run_directory.glob("cache/nodes/graph-*")
        graph = open_graph(folder / "graph")
        names = [*map(bytes.decode, open_keys(folder / "nodes"))]
        sources = np.repeat(names, np.diff(graph.offsets))
        shares = itertools.repeat(None) if graph.sums is None else np.diff(graph.sums).round(6)
        return {(a, names[b]): x for a, b, x in zip(sources, graph.targets, shares, strict=False)}

    return build


@pytest.mark.parametrize(
    "saved",
    [
        "# about\n% it\n" + EDGES + "\n\n",
        EDGES.replace(" ", ","),
        EDGES.replace(" ", "\t"),
        EDGES.replace(" ", " ; "),
        EDGES.replace("\n", " {}\n"),
        EDGES + "2 1\n3 2\n1 1\n1  2\n",
        'Source,Target\n"1","2"\n2,3\n3,1\n3,10\n',
        EDGES.replace(" ", ";").replace("\n", ";0,5\n"),
        EDGES.replace("\n", " # one, two\n"),
        EDGES.replace(" ", ' ,"').replace("\n", '"\n'),
        ",target,source\n0,2,1\n1,3,2\n2,1,3\n3,10,3\n",
        '"from" "to"\r"1" "2"\r"2" "3"\r"3" "1"\r"3" "10"',
        "FROM to\n" + EDGES,
        "sep=|\n" + EDGES.replace(" ", "|"),
        "A small graph\nnode1 node2\n" + EDGES,
        "src dst\n1 2\nsrc dst\n" + EDGES,
        ",,\n,paper,cites\n0,1,2\n1,2,3\n2,3,1\n3,3,10\n",
        EDGES.replace("\n", " 0,5\n"),
        "author paper\n" + EDGES,
        "%%MatrixMarket matrix coordinate pattern symmetric\n10 11 4\n" + EDGES,
    ],
)
def test_an_edge_list_as_saved_gives_the_same_graph(graph_of, saved):
    pairs = [tuple(line.split()) for line in EDGES.splitlines()]
    assert graph_of(saved) == dict.fromkeys(pairs + [pair[::-1] for pair in pairs])


def test_a_header_is_announced_and_can_be_overruled(graph_of, capsys):
    assert set(graph_of("src dst\na b\n", directed=True)) == {("a", "b")}
    assert "took 'src dst' for a header" in capsys.readouterr().err
    assert ("src", "dst") in graph_of("src dst\na b\n", header=False)
    assert set(graph_of("one,other,score\na,b,1\n", directed=True)) == {("a", "b")}
    assert graph_of("Weight,Source,Target\n1,a,b\n3,a,c\n", weighted=True)["a", "c"] == 0.75
    assert ("a", "b") not in graph_of("a b\nc d\n", header=True)


def test_weights_directions_and_names_are_kept(graph_of):
    edges = f'New York,"Zürich, ZH",3\nNew York,{2**70},1e-0\nNew York,x,0\nNew York,{2**70},.5\n'
    assert graph_of(edges, weighted=True, directed=True) == {
        ("New York", "Zürich, ZH"): 0.75,
        ("New York", str(2**70)): 0.25,
    }


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("# none\n", "has no edges"),
        ("a a 1\n", "no edge between two different nodes"),
        ("a b 1\n\nb c\n", "line 3: expected two nodes and a weight"),
        ("a b 1\nb c -2\n", "line 2: a weight is a finite number of at least 0"),
        ("a\tb\t1\nNew York 2\t\n", "line 2: expected two nodes"),
        ("a\tb\t1\n\tb\t3\t4\n", "line 2: expected two nodes"),
        ("a b nan\n", "line 1: a weight is a finite"),
        ('a,b,1\n"b,c,1\n', "line 2: a quoted cell is not closed"),
    ],
)
def test_a_bad_edge_list_is_explained(graph_of, contents, message):
    with pytest.raises(chares.InputError, match=message):
        graph_of(contents, weighted=True)


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        ("a b 7.5\nc d 1\n", {}),
        ("Ratings\t\t\nWord 1\tWord 2\tPOS\tmean\tsd\na\tb\tN\t7.5\t2\nc\td\tV\t1\t3\n", {}),
        ("a;b;7,5;4\nc;d;1;3\n", {}),
        ("id,Score,Word 1,Word 2\n1,7.5,a,b\n2,1,c,d\n", {}),
        ("word1 word2 frequency similarity\na b 300 7.5\nc d 20 1\n", {}),
        ("# Word 1\tWord 2\tcount\tHuman (mean)\na\tb\t13\t7.5\nc\td\t16\t1\n", {}),
        ("a\tb\t7,5\nc\td\t1\n", {"decimal": ","}),
        (",w1,w2,mean\n0,a,b,7.5\n1,c,d,1\n", {}),
        ("0|1|2\na|b|7.5\nc|d|1\n", {"header": True, "delimiter": "|"}),
    ],
)
def test_similarities_as_saved(write, tmp_path, saved, options):
    found = read.similarities(write(saved), **options).questions(tmp_path)
    assert found == [("a", "b", 7.5), ("c", "d", 1)]


@pytest.mark.parametrize("rating", ["", "#DIV/0!"])
def test_a_bad_first_rating_is_not_blamed_on_the_header(write, tmp_path, rating):
    with pytest.raises(chares.InputError, match="line 2: expected two words and a rating"):
        read.similarities(write(f"w1,w2,score\na,b,{rating}\nc,d,1\n")).questions(tmp_path)


def test_a_later_column_is_not_taken_for_a_rating_with_a_decimal_comma(write, tmp_path):
    with pytest.raises(
        chares.InputError, match=r"line 1: .* a rating such as 7\.5, found 'a b 7,5"
    ):
        read.similarities(write("a b 7,5 4\nc d 1 3\n")).questions(tmp_path)


@pytest.mark.parametrize(
    ("saved", "options"),
    [
        ("1 a b\n2 class\n", {}),
        ("Groups,,\nNode,Label 1,Label 2\n1,a,b\n2,class,\n", {}),
        (",label,id,remark\n0,a,1,x\n1,b,1,y\n2,class,2,z\n", {}),
        ("class1,class2,node\na,b,1\nclass,,2\n", {}),
        ("who|what\n1|a|b\n2|class\n", {"header": True, "delimiter": "|"}),
    ],
)
def test_node_labels_as_saved(write, tmp_path, saved, options):
    found = read.node_labels(write(saved), **options).questions(tmp_path)
    assert found == [("1", {"a", "b"}), ("2", {"class"})]


def test_a_column_for_each_label_is_read_as_that_label(write, tmp_path, capsys):
    path = write("node,class1,class2\n1,1,1\n2,0,1\n3,0,0\n")
    found = read.node_labels(path).questions(tmp_path)
    assert found == [("1", {"class1", "class2"}), ("2", {"class2"})]
    assert "skipped 1 node with no label (3)" in capsys.readouterr().err


def test_a_word_of_a_test_may_start_with_a_mark(write, tmp_path):
    labels = read.node_labels(write("# about\nbo,a\n#tea,a\n")).questions(tmp_path)
    assert labels == [("#tea", {"a"}), ("bo", {"a"})]
    pairs = read.similarities(write("tea #tea 9\n#tea cup 4\n")).questions(tmp_path)
    assert pairs == [("tea", "#tea", 9), ("#tea", "cup", 4)]
    analogies = read.analogies(write(": a b c\n#notes\n:) :( good bad\n")).questions(tmp_path)
    assert analogies == [[":)", ":(", "good", "bad"]]


def test_links_held_out_of_a_bipartite_graph_are_named_as_its_nodes(write, tmp_path):
    links = read.links(write("2 1\n"), known=read.edges(write("% bip unweighted\n1 1\n")))
    assert [question[:2] for question in links.questions(tmp_path)] == [("left:2", "right:1")]


def test_rows_that_give_no_edge_are_counted(graph_of, capsys):
    graph_of("a b 1\nb a 2\na a 1\nb c 0\nc d 0\n", weighted=True)
    counts = "1 edge; left out 1 self-loop, 2 zero-weight edges, 1 repeated edge"
    assert counts in capsys.readouterr().err


def test_a_node_with_no_neighbours_has_a_vector(write):
    nodes = learn(data=read.edges(write("a b\nb\nc\n", "g.adjlist")), learner=Node2Vec(2))
    nodes.train()
    assert sorted(nodes.vectors) == ["a", "b", "c"]


def test_links_take_the_options_of_edges(write, tmp_path):
    links = read.links(write("a|b\nc d|e\n"), header=True, delimiter="|")
    assert [question[:2] for question in links.questions(tmp_path)] == [("c d", "e")]


def test_a_grid_cannot_mix_the_learners_of_text_and_of_graphs():
    text, dev = read.text("text.txt"), read.similarities("pairs.tsv")
    with pytest.raises(chares.InputError, match="all read text, or all read edges"):
        learn(data=text, dev=dev, learner=grid(SkipGram(), Node2Vec()))
