"""`chares word2vec` trains word vectors. `chares node2vec` shares its extra flags and output."""

import argparse
import dataclasses
from pathlib import Path
from typing import cast

import chares
from chares.learners import CBOW, Hogwild, SkipGram, console, learn, read
from chares.learners.commands.flags import CompatibleParser, settings_from
from chares.learners.commands.launching import job_beside
from chares.learners.data.outputs import check_outputs
from chares.learners.data.source import TextSource
from chares.learners.data.store import copy_file, is_stream
from chares.learners.embedding.corpus import write_counts
from chares.learners.embedding.preparation import CorpusStages
from chares.learners.embedding.recipe import EmbeddingRecipe
from chares.learners.embedding.settings import EmbeddingReport
from chares.learners.embedding.vectors import Vectors
from chares.learners.engine import driver
from chares.learners.engine.planner import Planner
from chares.learners.engine.stages import Build

NAME = "model"
_SUBWORDS = 3, 6


def main(arguments: list[str]) -> None:
    parser = _parser()
    flags = parser.parse_args(arguments)
    if flags.hs:
        parser.error("-hs 1 is not supported; use -hs 0 and -negative")
    if flags.classes:
        parser.error("-classes is not supported; cluster the vectors with another tool")
    if flags.cbow and flags.device == "cuda":
        parser.error("--device cuda trains skip-gram; add -cbow 0")
    outputs = [each for each in (flags.output, flags.model, flags.save_vocab) if each]
    if not outputs:
        parser.error("-output is needed, or else --model or -save-vocab")
    # As in fastText, -maxn 0 turns subwords off.
    if flags.maxn != 0 and (flags.minn, flags.maxn, flags.buckets) != (None, None, None):
        longest = flags.maxn or max(flags.minn or 0, _SUBWORDS[1])
        flags.subwords = min(_SUBWORDS[0], longest) if flags.minn is None else flags.minn, longest
    with parser.naming_flags():
        recipe = _recipe_for(flags)
    if flags.output and flags.output == flags.save_vocab:
        parser.error("-output and -save-vocab name the same file")
    check_outputs(outputs, [recipe.data, recipe.counts])

    @chares.saved_as("chares:VocabularyDriver")
    class VocabularyDriver(driver.Driver):
        async def work(self, build: Build, planner: Planner) -> object:
            if flags.save_vocab:
                stages = cast(CorpusStages, planner.plan(NAME).pipeline)
                await driver.run_stages(build, lambda: [stages.encode])
                write_counts(flags.save_vocab, stages.vocabulary(), stages.token_files().lines)
            return await super().work(build, planner) if flags.output or flags.model else None

    with (
        job_beside(outputs[0], without_device(arguments), recipe, flags.threads) as directory,
        console.showing("warnings" if flags.debug == 0 else "all"),
    ):
        if reports := driver.build({NAME: recipe}, directory, driver=VocabularyDriver):
            write_vectors(reports[NAME], flags, quiet=flags.debug == 0)


def _recipe_for(flags: argparse.Namespace) -> EmbeddingRecipe:
    kind = CBOW if flags.cbow else SkipGram
    text = read.text(flags.data, encoding=flags.encoding, errors=flags.errors)
    declared = learn(
        data=text.beside(Path.cwd()),
        learner=kind(**settings_from(flags, kind)),
        parallel=Hogwild(deterministic=flags.deterministic),
        epochs=flags.epochs,
        seed=flags.seed,
    )
    counts = None
    if flags.read_vocab:
        counts = TextSource(flags.read_vocab, folder=Path.cwd(), errors=flags.errors)
    assert isinstance(declared.recipe, EmbeddingRecipe)
    return dataclasses.replace(declared.recipe, counts=counts)


def _parser() -> CompatibleParser:
    parser = embedding_parser(
        "word2vec", "Trains word vectors, with the flags and files of word2vec.c."
    )
    parser.add_argument("-train", dest="data", required=True, metavar="FILE", help="the text")
    parser.add_argument("-output", type=Path, metavar="FILE", help="for the vectors")
    parser.number("-size", "dimension", int, "of each vector; default 100")
    parser.number("-window", "window", int, "the farthest neighbour; default 5")
    parser.number("-negative", "negatives", int, "noise words for each true pair; default 5")
    parser.number(
        "-sample", "sample", float, "thins out words more frequent than this; default 1e-3"
    )
    parser.number("-min-count", "min_count", int, "drops rarer words; default 5")
    parser.number("-iter", "epochs", int, "epochs; default 5")
    parser.number("-alpha", "rate", float, "the first rate; default 0.05, or 0.025 for skip-gram")
    parser.add_argument(
        "-cbow", type=int, choices=[0, 1], default=1, help="0 for skip-gram; default 1"
    )
    parser.add_argument("-binary", type=int, choices=[0, 1], default=0, help="default 0")
    parser.add_argument("-save-vocab", type=Path, metavar="FILE", help="for the words and counts")
    parser.add_argument("-read-vocab", metavar="FILE", help="takes the words and counts from here")
    parser.number("-threads", "threads", int, "the most ranks, unless -n is given")
    parser.number("-debug", "debug", int, "0 shows only warnings")
    parser.number("-hs", "hs", int, "only 0")
    parser.number("-classes", "classes", int, "only 0")
    parser.number("--max-vocab", "max_vocab", int, "keeps only the commonest words")
    for flag, setting, summary in [
        ("-minn", "minn", "the characters of the shortest subword; default 3, given -maxn"),
        ("-maxn", "maxn", "those of the longest; default 6, given -minn"),
        ("-bucket", "buckets", "that subwords are hashed into; default 2,000,000"),
    ]:
        parser.number(flag, setting, int, summary)
    parser.extras.add_argument(
        "--model", type=Path, metavar="FILE", help="for the whole model, with its subwords"
    )
    return parser


def embedding_parser(command: str, description: str) -> CompatibleParser:
    parser = CompatibleParser(command, description)
    parser.extras.add_argument("--seed", type=int, default=0)
    parser.extras.add_argument(
        "--deterministic", action="store_true", help="the same bits on any number of ranks"
    )
    parser.extras.add_argument("--device", choices=["cpu", "cuda"], help="default: cpu")
    return parser


def without_device(arguments: list[str]) -> list[str]:
    """Returns the arguments that name the run, which can be resumed on another device."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--device")
    return parser.parse_known_args(arguments)[1]


def write_vectors(report: EmbeddingReport, flags: argparse.Namespace, quiet: bool) -> None:
    if chares.rank() != 0:
        return
    if flags.output:
        Vectors.load(report.model, mmap=True).save_word2vec(flags.output, binary=bool(flags.binary))
    if model := vars(flags).get("model"):
        copy_file(Path(report.model), model, may_move=True)
    output = flags.output or flags.model
    report = dataclasses.replace(report, name=flags.data, model=str(output))
    if flags.json or not (quiet or is_stream(output)):
        console.print_result(flags.json, dataclasses.asdict(report), str(report))
