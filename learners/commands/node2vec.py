"""`chares node2vec` trains node vectors, with the flags and files of node2vec."""

import argparse
import dataclasses
from pathlib import Path

from chares.learners import Hogwild, Node2Vec, learn, read
from chares.learners.commands.flags import CompatibleParser, settings_from
from chares.learners.commands.launching import job_beside
from chares.learners.commands.word2vec import NAME, embedding_parser, without_device, write_vectors
from chares.learners.data.outputs import check_outputs
from chares.learners.engine import driver


def main(arguments: list[str]) -> None:
    parser = _parser()
    flags = parser.parse_args(arguments)
    options = ["weighted", "directed", "adjacency", "bipartite", "header", "delimiter"]
    options += ["decimal", "comments", "encoding", "errors"]
    edges = read.edges(flags.data, **{name: getattr(flags, name) for name in options})
    with parser.naming_flags():
        recipe = learn(
            data=dataclasses.replace(edges, folder=Path.cwd()),
            learner=Node2Vec(**settings_from(flags, Node2Vec)),
            parallel=Hogwild(deterministic=flags.deterministic),
            epochs=flags.epochs,
            seed=flags.seed,
        ).recipe
    check_outputs([flags.output], recipe.inputs())
    with job_beside(flags.output, without_device(arguments), recipe, flags.workers) as directory:
        write_vectors(driver.build({NAME: recipe}, directory)[NAME], flags, quiet=False)


def _parser() -> CompatibleParser:
    parser = embedding_parser(
        "node2vec", "Trains node vectors, with the flags and files of node2vec."
    )
    parser.add_argument("--input", dest="data", required=True, metavar="FILE", help="the edges")
    parser.add_argument(
        "--output", type=Path, required=True, metavar="FILE", help="for the vectors"
    )
    parser.number("--dimensions", "dimension", int, "of each vector; default 128")
    parser.number("--walk-length", "length", int, "default 80")
    parser.number("--num-walks", "walks", int, "from each node; default 10")
    parser.number("--window-size", "window", int, "the farthest neighbour on a walk; default 10")
    parser.number("--iter", "epochs", int, "epochs; default 1")
    parser.number("--p", "p", float, "a walk turns back with the weight 1 / p; default 1")
    parser.number("--q", "q", float, "and moves away with the weight 1 / q; default 1")
    for name, summary in (
        ("weighted", "a third column holds weights"),
        ("directed", "edges are one-way"),
    ):
        parser.add_argument(f"--{name}", action="store_true", help=summary)
        parser.add_argument(f"--un{name}", dest=name, action="store_false", help="the default")
    parser.number("--workers", "workers", int, "the most ranks, unless -n is given")
    parser.extras.add_argument(
        "--no-smooth", dest="smooth", action="store_false", help="keeps node2vec's own vectors"
    )
    layout = parser.add_argument_group("flags for what is otherwise worked out from the file")
    for name, summary in (
        ("header", "a row names the columns"),
        ("adjacency", "a line holds a node and its neighbours"),
        ("bipartite", "the two columns are separate sets of nodes"),
    ):
        layout.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, help=summary)
    layout.add_argument("--delimiter", metavar="CHARACTER", help="between the cells")
    layout.add_argument("--decimal", metavar="CHARACTER", help="the weights' decimal mark")
    layout.add_argument("--comments", metavar="CHARACTERS", help="the marks that start a comment")
    parser.set_defaults(binary=False)
    return parser
