"""Writes text that keeps its capitals, for the word classes of entities.py.

python collect_cased_text.py cased.txt
"""

import gzip
import re
import sys
import tarfile
from pathlib import Path

TOKEN = re.compile(r"\w+(?:[-.,]\w+)*|'s|\S")
QUOTATION = re.compile(r"(?m)^[>|: ]*>.*$")

with Path(sys.argv[1]).open("w", encoding="utf-8") as output:
    with tarfile.open("textcat/20news-bydate.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            body = archive.extractfile(member).read().decode("latin-1").partition("\n\n")[2]
            for paragraph in QUOTATION.sub("", body).split("\n\n"):
                print(*TOKEN.findall(paragraph), file=output)
    # Only the words of these training sets are used. The nearest to the task counts twice.
    for name in "conll2000/train.txt.gz", "conll2003/eng.train.gz", "conll2003/eng.train.gz":
        with gzip.open(f"conll/{name}", "rt", encoding="utf-8") as file:
            for sentence in file.read().split("\n\n"):
                print(
                    *(line.split()[0] for line in sentence.splitlines() if line.strip()),
                    file=output,
                )
