"""`chares linear train` and `chares linear predict`"""

import importlib

from chares.learners.commands.flags import Parser


def main(arguments: list[str]) -> None:
    parser = Parser(
        prog="chares linear", description="LIBLINEAR's two programs. Each takes --help."
    )
    parser.add_argument("program", choices=["train", "predict"])
    program = parser.parse_args(arguments[:1]).program
    importlib.import_module(f"chares.learners.commands.linear_{program}").main(arguments[1:])
