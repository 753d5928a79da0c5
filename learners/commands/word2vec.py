"""`chares word2vec -train FILE -output FILE [FLAGS]`"""

import argparse
import dataclasses
from pathlib import Path
from typing import Any, cast

import chares
from chares.learners import CBOW, Hogwild, SkipGram, console, learn, read
from chares.learners.commands.embedders import NAME, parser_for, without_device, write_out
from chares.learners.commands.flags import CompatibleParser, given
from chares.learners.commands.launching import job_beside
from chares.learners.data.outputs import check_outputs
from chares.learners.data.source import TextSource
from chares.learners.embedding.corpus import write_counts
from chares.learners.embedding.preparation import CorpusStages
from chares.learners.embedding.recipe import EmbeddingRecipe
from chares.learners.engine import driver
from chares.learners.engine.planner import Planner
from chares.learners.engine.stages import Build


def main(arguments: list[str]) -> None:
    parser = _parser()
    flags = parser.parse_args(arguments)
    if flags.hs:
        parser.error("-hs 1 is not supported; use -hs 0 and -negative")
    if flags.classes:
        parser.error("-classes is not supported; cluster the vectors with another tool")
    if flags.cbow and flags.device == "cuda":
        parser.error("--device cuda trains skip-gram; add -cbow 0")
    outputs = [each for each in (flags.output, flags.save_vocab) if each]
    if not outputs:
        parser.error("-output is needed, or else -save-vocab")
    with parser.naming_flags():
        recipe = _recipe_for(flags)
    if flags.output == flags.save_vocab:
        parser.error("-output and -save-vocab name the same file")
    check_outputs(outputs, [recipe.data, recipe.counts])

    @chares.saved_as("chares:VocabularyDriver")
    class VocabularyDriver(driver.Driver):
        async def work(self, build: Build, planner: Planner) -> object:
            if flags.save_vocab:
                stages = cast(CorpusStages, planner.plan(NAME).pipeline)
                await driver.run_stages(build, lambda: [stages.encode])
                write_counts(flags.save_vocab, stages.vocabulary(), stages.token_files().lines)
            return await super().work(build, planner) if flags.output else None

    with (
        job_beside(outputs[0], without_device(arguments), recipe, flags.threads) as directory,
        console.showing("warnings" if flags.debug == 0 else "all"),
    ):
        if reports := driver.build({NAME: recipe}, directory, driver=VocabularyDriver):
            write_out(reports[NAME], flags, quiet=flags.debug == 0)


def _recipe_for(flags: argparse.Namespace) -> EmbeddingRecipe:
    kind: Any = CBOW if flags.cbow else SkipGram
    text = read.text(flags.data, encoding=flags.encoding, errors=flags.errors)
    declared = learn(
        data=text.beside(Path.cwd()),
        learner=kind(**given(flags, kind)),
        parallel=Hogwild(deterministic=flags.deterministic),
        epochs=flags.epochs,
        seed=flags.seed,
    )
    counts = flags.read_vocab and TextSource(
        flags.read_vocab, folder=Path.cwd(), errors=flags.errors
    )
    recipe: Any = declared.recipe
    with_counts: EmbeddingRecipe = dataclasses.replace(recipe, counts=counts)
    return with_counts


def _parser() -> CompatibleParser:
    parser = parser_for("word2vec", "Trains word vectors, with the flags and files of word2vec.c.")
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
    return parser
