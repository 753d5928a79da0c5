"""Checks a LIBSVM file against a first line that counts its examples, features and labels.

The files of the Extreme Classification Repository start with such a line.
"""

import dataclasses
import re
from codecs import BOM_UTF8
from typing import NamedTuple

import numpy as np

from chares import InputError
from chares.learners.data.span import Span, count_line_ends
from chares.native.parse import ParsedLibsvm

COUNTS = re.compile(rb"[ \t]*(\d+)[ \t]+(\d+)[ \t]+(\d+)[ \t]*(?:\r\n?|\n|\Z)")
_LONGEST, _PIECE_BYTES = 200, 1 << 20


class Counts(NamedTuple):
    examples: int
    features: int
    labels: int

    @staticmethod
    def of_file(span: Span) -> "Counts | None":
        """Reads the counts of the file that a span is part of, if it has any."""
        head = dataclasses.replace(span, start=0).read(_LONGEST).removeprefix(BOM_UTF8)
        found = COUNTS.match(head)
        return Counts(*map(int, found.groups())) if found else None

    def check_examples(self, body: Span) -> None:
        """Counts the lines after the first. A blank one may be an example with nothing in it."""
        lines, has_comments = 0, False
        for text in (piece.read() for piece in body.cut(_PIECE_BYTES)):
            lines += count_line_ends(text) + (text[-1] not in b"\r\n")
            has_comments |= b"#" in text
        if lines == self.examples and not has_comments:
            return
        filled = blank = 0
        for number, line in body.all_lines():
            filled += line.lstrip()[:1] not in (b"", b"#")
            blank += not line.strip()
            if filled > self.examples:
                raise InputError(
                    f"{body.place(number)}: this is example {filled:,}, and line 1 counts only "
                    f"{self.examples:,}; correct that line, or remove it"
                )
        if filled + blank < self.examples:
            raise InputError(
                f"{body.describe_line(lines + 1)}: the file ends after {filled:,} of the "
                f"{self.examples:,} examples that line 1 counts; if it was not cut short by "
                "accident, correct that line or remove it"
            )

    def check_numbers(self, parsed: ParsedLibsvm, piece: Span) -> None:
        """Refuses an index or a label that is past its count, even if they start from 1."""
        if parsed.rows.ids.max(initial=0) > self.features:
            at = int(np.argmax(parsed.rows.ids > self.features))
            line, fault = parsed.line_of_entry(at), f"index {parsed.rows.ids[at]}"
            counted = f"{self.features:,} features"
        elif found := parsed.first_label(lambda labels: labels > self.labels):
            line, fault, counted = found[0], f"label {found[1]:.17g}", f"{self.labels:,} labels"
        else:
            return
        raise InputError(
            f"{piece.place(line)}: the {fault} is past the {counted} that line 1 counts; "
            "correct that line, or remove it"
        )
