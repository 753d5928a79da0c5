"""The `chares` command: the global flags, and the choice of subcommand."""

import argparse
import faulthandler
import gc
import importlib
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import chares
from chares.runtime.job import exit_handling
from chares.runtime.job.settings import (
    JobSettings,
    parse_network,
    parse_ranks,
    parse_seconds,
    parse_seed,
    parse_timeout,
)

T = TypeVar("T")

# Each module has `main(arguments)`, and is imported only when its command is used.
_COMMANDS = {
    "run": ("chares.cli.run", "run an actor program"),
    "train": ("chares.learners.commands.train", "build what is out of date in a spec"),
    "plan": ("chares.learners.commands.plan", "show a spec's stages and chares"),
    "eval": (
        "chares.learners.commands.evaluate",
        "score a trained spec or a model on labelled data",
    ),
    "predict": ("chares.learners.commands.predict", "apply a trained spec or a model to new data"),
    "linear": (
        "chares.learners.commands.linear",
        "train or predict with LIBLINEAR's flags and files",
    ),
    "word2vec": (
        "chares.learners.commands.word2vec",
        "train word vectors, with word2vec.c's flags",
    ),
    "node2vec": ("chares.learners.commands.node2vec", "train node vectors, with node2vec's flags"),
    "rnnlm": (
        "chares.learners.commands.rnnlm",
        "train or apply an RNN, with the RNNLM toolkit's flags",
    ),
    "ngram": (
        "chares.learners.commands.ngram",
        "train or apply an n-gram model, with KenLM's flags",
    ),
    "text": ("chares.learners.commands.text", "train a text classifier"),
    "tag": ("chares.learners.commands.tag", "train or apply a tagger for column files"),
    "vision": ("chares.learners.commands.vision", "train or apply a model of images"),
    "status": ("chares.cli.status", "show a run's state, ranks, progress and checkpoints"),
    "stop": ("chares.cli.stop", "ask a running job to save and exit"),
    "resize": ("chares.cli.resize", "ask a running job to go on with N ranks"),
    "report": ("chares.cli.report", "write a page about a run: curves, timelines and findings"),
    "inspect": ("chares.cli.inspect", "describe a checkpoint or a model, and run none of its code"),
    "doctor": ("chares.cli.doctor", "say which MPI and kernels are in use, and try a job"),
}
_OBJECTS_AT_START = 100_000
_TAKE_FLAGS_ANYWHERE = "status", "stop", "resize", "report", "inspect", "doctor"


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        # The locale may lack a character that we print.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _parser()
    options = parser.parse_args()
    if options.command in _TAKE_FLAGS_ANYWHERE:
        options.arguments = _flags().parse_known_args(options.arguments, options)[1]
    settings = JobSettings(*(getattr(options, name) for name in JobSettings._fields))
    if settings.is_simulated and options.command not in ("run", "train"):
        parser.error("--simulate and --network go with the commands run and train")
    # The word may be the command or its first argument, as in `chares linear predict`.
    words = {options.command, *options.arguments[:1]}
    if settings.trace and words & {"eval", "predict"}:
        parser.error("eval and predict keep no run, and so cannot be traced")
    settings.export()
    if not faulthandler.is_enabled():  # A crash in a feature's C code then names the feature.
        faulthandler.enable(2, all_threads=False)
    if options.command in ("text", "predict", "linear"):
        # They run on one BLAS thread, and the others would take a core by spinning as they start.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _put_off_first_collection()
    try:
        if options.command in ("train", "eval", "predict") and settings.asks_for_ranks:
            _launch_before_loading(options.command, options.arguments)
        import_without_gc(_COMMANDS[options.command][0]).main(options.arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader has left, as in `chares predict … | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Exception, KeyboardInterrupt) as error:
        return exit_handling.handle_uncaught(error)
    if options.command != "run":  # A program's own objects may rely on the collection at exit.
        gc.freeze()
    return 0


def _launch_before_loading(command: str, arguments: list[str]) -> None:
    """Starts the ranks of `chares -n N COMMAND SPEC.py`, and leaves it to them to import the spec.

    The supervisor then loads neither NumPy nor the learners. With less usual arguments, this
    returns at once, and the command launches its job after it has checked them.
    """
    words = [word for word in arguments if word != "--json"]
    for flag in ("--name",) if command == "train" else ("--name", "--model"):
        if flag in words[:-1]:
            at = words.index(flag)
            del words[at : at + 2]
    if not words or any(word.startswith("-") and word != "-" for word in words):
        return
    spec, *data = words
    if not (spec.endswith(".py") and os.path.isfile(spec)):
        return
    directory = chares.directory(spec)
    if command == "train" and not data:
        chares.launch(directory=directory)
    # If the directory is missing or read-only, the command finds another place to work.
    elif command != "train" and len(data) <= 1 and os.access(directory, os.W_OK):
        chares.launch(directory=directory, resumable=False)


def _put_off_first_collection() -> None:
    """Keeps the garbage collector out of the imports that a command makes as it goes."""
    usual = gc.get_threshold()

    def restore(phase: str, _: object) -> None:
        if gc.get_threshold()[0] == _OBJECTS_AT_START:
            gc.set_threshold(*usual)
        gc.callbacks.remove(restore)

    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(restore)


def import_without_gc(name: str) -> ModuleType:
    """Imports a module, and keeps the garbage collector from searching it, now and at exit."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def _parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<10}{summary}" for name, (_, summary) in _COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="chares",
        description="Actors and declarative learners on MPI. Global flags come before the command.",
        allow_abbrev=False,
        epilog=f"commands (each takes --help):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        parents=[_flags()],
    )
    parser.add_argument("command", choices=_COMMANDS, metavar="COMMAND")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="…", help=argparse.SUPPRESS)
    return parser


def _flags() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="chares", add_help=False, allow_abbrev=False)
    parser.add_argument(
        "-n", "--ranks", type=explained(parse_ranks), help="default: one for each usable core"
    )
    parser.add_argument(
        "--dir",
        type=lambda text: Path(text).absolute(),
        help="for checkpoints, caches and models; default: under .chares/ beside the program",
    )
    parser.add_argument(
        "--dir-link",
        type=lambda text: Path(text).absolute(),
        metavar="PATH",
        help="make PATH a link to the run's directory, so that a script can find the run",
    )
    parser.add_argument(
        "--checkpoint-every",
        type=explained(parse_seconds),
        metavar="SECONDS",
        help="overrides the program's interval; 0 saves at every chance",
    )
    parser.add_argument(
        "--balance-every",
        type=explained(parse_seconds),
        metavar="SECONDS",
        help="move chares by their measured load this often",
    )
    parser.add_argument(
        "--time-limit",
        type=explained(parse_seconds),
        metavar="SECONDS",
        help="save and exit within this time; default: the end of the Slurm job; 0 for none",
    )
    parser.add_argument(
        "--timeout",
        type=explained(parse_timeout),
        metavar="SECONDS",
        help="take a rank for dead once it has been frozen this long; default: 60",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--hosts", metavar="HOST[:SLOTS],…", help="default: the scheduler's, or else this one"
    )
    where.add_argument("--hostfile", type=Path, metavar="FILE", help="a host on each line")
    parser.add_argument(
        "--mpi", metavar="MPIEXEC", help="the launcher of a site's own MPI, by name or path"
    )
    parser.add_argument(
        "--trace",
        action="store_const",
        const=True,
        help="record every call and message, for chares report and Perfetto",
    )
    simulation = parser.add_mutually_exclusive_group()
    simulation.add_argument(
        "--simulate",
        type=explained(parse_seed),
        metavar="SEED",
        help="run the ranks in this process, in an order that the seed repeats",
    )
    simulation.add_argument(
        "--network",
        type=explained(parse_network),
        metavar="MODEL",
        help="likewise, and predict the time on this network: 'default', or latency=2e-6,…",
    )
    start = parser.add_mutually_exclusive_group()
    for name, effect in [
        ("fresh", "ignore checkpoints and caches, and start again"),
        ("resume", "go on from a checkpoint although the program has changed"),
    ]:
        start.add_argument(f"--{name}", dest="start", action="store_const", const=name, help=effect)
    return parser


def command_parser(
    name: str, description: str, *, has_json: bool = False
) -> argparse.ArgumentParser:
    """Returns a subcommand's parser. It takes no abbreviated flag, which a new flag could break."""
    parser = argparse.ArgumentParser(f"chares {name}", description=description, allow_abbrev=False)
    if has_json:
        parser.add_argument("--json", action="store_true", help="print JSON in place of text")
    return parser


def explained(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Wraps a parsing function, so that argparse prints its error and not a generic one."""

    def convert(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert
