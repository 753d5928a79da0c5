"""Graphs as NetworkX, R, KONECT, Matrix Market and spreadsheets write them."""

import csv
import io
import itertools
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from chares import InputError
from chares.learners import read


@pytest.fixture(params=[1, 1 << 17], ids=["a piece a line", "one piece"])
def edges(request, cut_every, write):
    """The edges of a file, as `a>b`, with `=weight` where the graph is weighted."""
    cut_every(request.param)

    def of(text, name="graph", **options):
        pieces = read.edges(write(text.encode(), name).name, **options).split(Path("spool"))
        weighted = options.get("weighted")
        found = (edge for piece in pieces for edge in piece.edges())
        return " ".join(f"{a}>{b}" + f"={weight:g}" * bool(weighted) for a, b, weight in found)

    return of


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# tags\nsource,target\nal,#x\n#y,bo\n", "al>#x #y>bo"),
        ("#x al\n#y bo\n", "#x>al #y>bo"),
        ("#x,al\n#y,bo\nal,bo\n", "#x>al #y>bo al>bo"),
        ("al bo\n#x al\n# a note\n#####\n", "al>bo #x>al"),
        ("# from a crawl\nRome\tParis\n%C3%85land\tRome\n", "Rome>Paris %C3%85land>Rome"),
        ("of %\n% of\n% three more words\n", "of>% %>of"),
        ("1 #7\n#8 2\n", "1>#7 #8>2"),
        # These are comments.
        ("1 2\n#2 3\n#old data\n3 1\n", "1>2 3>1"),
        ("al,bo\n#bo,al\n", "al>bo"),
        ("#my graph\n% of\nal bo\n", "al>bo"),
        ('#source,target\n# it, "is\nal,bo\n', "al>bo"),
    ],
)
def test_a_mark_starts_a_name_or_a_comment(edges, text, expected):
    assert edges(text) == expected


def test_comments_are_counted_and_their_marks_can_be_named(edges, capsys):
    assert edges("# one\n1 2\n%3 4\n") == "1>2"
    assert capsys.readouterr().err == "graph: skipped 2 comment lines\n"
    assert edges("1 2\n#3 4\n", comments="") == "1>2 #3>4"
    assert edges("al,#x\n#y,bo\n!z,al\n", comments="#!") == "al>#x"


def test_a_name_with_a_mark_is_found_far_into_a_file(write):
    path = write("".join(f"u{at} u{at + 1}\n" for at in range(30_000)) + "#tag u7\n")
    *_, last = read.edges(path).split(Path("spool"))
    assert list(last.edges())[-1] == ("#tag", "u7", 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 2 3 4\n2 3\n3 4\n4\n", "1>2 1>3 1>4 2>3 3>4 4>"),
        ("1 2 3\n2 1 3\n3 1 2\n", "1>2 1>3 2>1 2>3 3>1 3>2"),
        ("a,b,c\nb,c,\nc,a,\n", "a>b a>c b>c c>a"),
        ("a: b c\nb: d\n", "a>b a>c b>d"),
        ("#write.py\n# GMT Mon Jan  5 2026\n# \n0 1\n1\n", "0>1 1>"),
        # These are edges, with weights or times.
        ("1 2 1\n2 3 1\n3 1 1\n", "1>2 2>3 3>1"),
        ("1 2 1 1700000\n2 3 1 1700001\n", "1>2 2>3"),
        ("1 2 5\n1 3\n", "1>2 1>3"),
    ],
)
def test_an_adjacency_list_is_told_from_edges_with_more_cells(edges, text, expected):
    assert edges(text) == expected


def test_the_user_can_say_which_it_is(edges):
    assert edges("1 2 3\n", adjacency=True) == edges("1 2 3\n", "g.adjlist") == "1>2 1>3"
    assert edges("a b likes it\n", adjacency=False) == "a>b"
    with pytest.raises(InputError, match="an adjacency list, which has no weights"):
        edges("1 2 3\n", "g.adjlist", weighted=True)


@pytest.mark.parametrize(
    "text",
    [
        "a b {'weight': 2}\nb c {'kind': 'x, y', 'weight': np.float64(0.5)}\nc a {}\n",
        "a,b,{'weight': 2, 'n': 1}\nb,c,{'n': 1, 'weight': 0.5}\nc,a,{'n': 3}\n",
        'a\tb\t{"weight": 2}\nb\tc\t{"weight": 5e-1}\nc\ta\t{"weight": 1}\n',
        "a;b;2\nb;c;0,5\nc;a;1,000\n",
        "Friends,,\n,,\nfrom,to,strength\na,b,2\nb,c,.5\nc,a,1\n",
        "year,count,target_id,source_id\n1999,2,b,a\n2000,.5,c,b\n2001,1,a,c\n",
        "head relation tail score\na is b 2\nb has c .5\nc is a 1\n",
        '"from" "to" "weight"\n"1" "a" "b" 2\n"2" "b" "c" 0.5\n"3" "c" "a" 1\n',
        "# weight source target\n2 a b\n.5 b c\n1 c a\n",
        'Source,Target,Label,Weight\na,b,"two\nlines",2\nb,c,,.5\nc,a,x,1\n',
    ],
)
def test_weights_as_programs_write_them(edges, text):
    assert edges(text, weighted=True) == "a>b=2 b>c=0.5 c>a=1"
    assert edges(text) == "a>b b>c c>a"


@pytest.mark.parametrize(
    "titles", ["Our club,\n,\n", "Date:,today\n", "Our,club\n", "A\nlong, long, title\n"]
)
def test_titles_above_named_nodes_are_skipped_and_counted(edges, titles, capsys):
    assert edges(titles + "source,target\nal,bo\nbo,cy\n") == "al>bo bo>cy"
    assert "title row" in capsys.readouterr().err


def test_words_that_could_be_a_header_are_nodes_where_the_rows_show_that(edges):
    assert edges("a b\nfrom to\nc d\n") == "a>b from>to c>d"
    assert edges("a b\nhead tail\nc d\n") == "a>b head>tail c>d"
    assert edges("a b 1\nto from 3\n") == "a>b to>from"
    assert edges("start end\nend again\n") == "start>end end>again"


def test_quotes_hold_a_name_together_or_else_are_text(edges):
    assert edges('"New York" Rome\nRome "San José"\n') == "New York>Rome Rome>San José"
    assert edges('" the\nof "\n') == '">the of>"'


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("% bip unweighted\n% 2 2 2\n1 1\n2 1\n", {}),
        ("%%MatrixMarket matrix coordinate pattern general\n% note\n2 1 2\n1 1\n2 1\n", {}),
        ("user,film\n1,1\n2,1\n", {"bipartite": True, "header": True}),
    ],
)
def test_a_bipartite_graph_has_two_sets_of_nodes(edges, text, options):
    assert edges(text, **options) == "left:1>right:1 left:2>right:1"
    assert edges(text, **options | {"bipartite": False}) == "1>1 2>1"


@pytest.mark.parametrize(
    "start", ["% sym unweighted\n", "%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n"]
)
def test_a_file_that_lists_half_of_a_symmetric_graph_gives_all_of_it(edges, start):
    assert edges(start + "2 1\n", directed=True) == "2>1 1>2"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Al Roe Bo Day\nBo Day Cy Orr\n", "line 1: .* if names hold spaces"),
        ("1 2\n" * 300 + "Route 66 3\n", "line 301: .* more cells than an edge"),
        ("source,target\nRome,Paris\nParis, Texas,Rome\n", "line 3: .* more cells than an edge"),
        ("New York\tRome\nRome\tParis\nSan José\n", "line 3: expected two nodes"),
        ("(0, 0) (0, 1) {}\n(0, 1) (1, 1) {}\n", "has tuples, lists or dicts"),
        ("0 1 1\n1 0 0\n1 0 0\n", "is an adjacency matrix"),
        ("1\t2,3\n2\t3\n", "adjacency list with two delimiters"),
        ("a\tis\tb\nb\tis\tc\nc\thas\ta\na\thas\td\n", "seems to hold triples"),
        ("*Vertices 2\n1 a\n2 b\n*Edges\n1 2\n", "is a Pajek file"),
        ("graph [\n  node [\n", "is a GML file"),
        ("digraph G {\n a -> b\n}\n", "is a Graphviz DOT file"),
        ("c note\np edge 2 1\ne 1 2\n", "is a DIMACS file"),
        ("%%MatrixMarket matrix array real general\n1 1\n2\n", "is a dense Matrix Market"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 3\n1 2 1\n", "promises 3 entries"),
    ],
)
def test_what_would_give_another_graph_is_refused_by_name(edges, text, message):
    with pytest.raises(InputError, match=f"^graph.*{message}"):
        edges(text)


def test_a_weight_that_is_unclear_is_refused(edges):
    with pytest.raises(InputError, match=r"line 1: found '1\.250', which may be 1\.250 or 1250"):
        edges("a;b;1.250\nb;c;0,5\n", weighted=True)
    assert edges("a;b;1.250\nb;c;0,5\n", weighted=True, decimal=",") == "a>b=1250 b>c=0.5"
    with pytest.raises(InputError, match="no 'weight' among their attributes"):
        edges("a b {'cost': 3}\n", weighted=True)


NAMES = st.text("ab#%é1 ,;'\"", min_size=1, max_size=4).map("{}z".format).map(str.strip)


@given(
    graph=st.lists(st.tuples(NAMES, NAMES, st.integers(1, 9)), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t"),
    order=st.sampled_from(list(itertools.permutations(range(3)))),
    title=st.sampled_from(["", "A title\r\n\r\n"]),
)
def test_any_graph_that_is_written_with_quotes_reads_back(write, graph, delimiter, order, title):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_ALL)
    writer.writerows([row[at] for at in order] for row in [("source", "target", "weight"), *graph])
    source = read.edges(write((title + text.getvalue()).encode()), weighted=True)
    assert [edge for piece in source.split(Path("spool")) for edge in piece.edges()] == graph
