"""IMDB with a tokeniser in Python, beside an earlier chares: [OTHER_PYTHON [RUNS]]

OTHER_PYTHON is the interpreter of an environment that has the other version installed. By default
it is this one, which shows the noise.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from text_speed import SHORT, lines_of, run

SPEC = r"""
import re
from chares.learners import SVM, column, discrete, learn, ngrams, read

WORD = re.compile(r"\w+(?:'\w+)*|[^\w\s]")

@discrete
def words(review):
    return WORD.findall(review.text.lower())

model = learn(
    column("label"),
    using=[words, ngrams(words, 2)],
    data=read.table("train.tsv", columns="label text"),
    learner=SVM(C=0.01),
)
"""
CALL = f"""
import timeit
from spec import model
print(min(timeit.repeat(lambda: model({{"text": {SHORT!r}}}), number=500, repeat=9)) / 500e-6)
"""


def measure(python: str, folder: Path) -> tuple[float, float]:
    """Returns the seconds to train, and the microseconds of a call."""
    run(["rm", "-rf", ".chares"], folder)
    seconds, _ = run([python, "-P", "-m", "chares", "-n", "2", "train", "spec.py"], folder)
    return seconds, float(run([python, "-c", CALL], folder)[1])


def main(other: str, runs: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.tsv").write_bytes(b"".join(lines_of("imdb", "train")))
        (folder / "spec.py").write_text(SPEC)
        rounds = [(measure(sys.executable, folder), measure(other, folder)) for _ in range(runs)]
    print("| | This version | The other | Ratio |\n|---|---|---|---|")
    for at, title in enumerate(["Training, s", "One call, µs"]):
        ours, theirs = (statistics.median(each[side][at] for each in rounds) for side in (0, 1))
        ratio = statistics.median(y[at] / x[at] for x, y in rounds)
        print(f"| {title} | {ours:.1f} | {theirs:.1f} | {ratio:.1f} |")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else sys.executable, int(sys.argv[2]) if sys.argv[2:] else 3)
