"""`chares ngram` trains an n-gram model with the flags of KenLM's lmplz, or scores a text."""

import argparse
from pathlib import Path

from chares.learners.commands.flags import Parser, add_decoding


def main(arguments: list[str]) -> None:
    flags = _parser().parse_args(arguments)
    # Each program imports only what it needs, since scoring is over in a moment.
    if flags.program == "train":
        from chares.learners.commands.ngram_train import train

        train(flags, arguments)
    else:
        from chares.learners.commands.ngram_score import score

        score(flags)


def _parser() -> argparse.ArgumentParser:
    parser = Parser("chares ngram", "Trains or applies an n-gram language model.")
    programs = parser.add_subparsers(dest="program", required=True)

    summary = "estimate a modified Kneser-Ney model, with the flags of KenLM's lmplz"
    train = programs.add_parser("train", help=summary, description=f"E{summary[1:]}.")
    train.add_argument("-o", "--order", type=int, default=5, metavar="N", help="default: 5")
    train.add_argument(
        "-S",
        "--memory",
        default="50%",
        type=lambda size: f"{size}K" if size[-1:].isdigit() else size,
        metavar="SIZE",
        help="the limit for a host, such as 2G; default: 50%%",
    )
    train.add_argument(
        "--prune",
        type=int,
        nargs="+",
        default=[0],
        metavar="COUNT",
        help="for each order, drop the n-grams that are seen no more often; the last is repeated",
    )
    train.add_argument("--text", default="-", metavar="FILE", help="default: stdin")
    train.add_argument("--arpa", type=Path, metavar="FILE", help="default without --model: stdout")
    train.add_argument("--model", type=Path, metavar="FILE", help="the model, ready to score with")
    train.add_argument("--quantise", action="store_true", help="keep each value in 8 bits")
    train.add_argument("--discount_fallback", action="store_true", help="this is always on")
    train.add_json()

    summary = "print each line's log10 probability, tokens, unknown words and perplexity"
    score = programs.add_parser("score", help=summary, description=f"P{summary[1:]}.")
    score.add_argument("model", type=Path, metavar="MODEL", help="a saved model or an ARPA file")
    score.add_argument("text", nargs="?", default="-", metavar="TEXT", help="default: stdin")
    score.add_json()

    for each in train, score:
        add_decoding(each, "of the text; default UTF-8")
    return parser
