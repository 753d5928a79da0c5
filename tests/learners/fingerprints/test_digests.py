import pytest

from chares.learners.fingerprints.digests import digest, portable_digests

SPEC = """
import functools, re
STOP = {"a", "the", "of"}
PATTERN = re.compile("[a-z]+")
SIZE = 3
LAZY = None
SEEN = {}
PLACE = "/data/stems"

class Stemmer:
    def __init__(self, ending):
        self.ending = ending
    def stem(self, word):
        return word.removesuffix(self.ending).strip()

STEMMER = Stemmer("s")

@functools.cache
def helper(word, upper=False):
    return helper(word[1:]) if len(word) > 9 else STEMMER.stem(word)[:SIZE]

def make(prefix):
    def feature(row):
        global LAZY
        LAZY = LAZY or 1
        SEEN[row.id] = PLACE
        return [prefix + helper(w) for w in PATTERN.findall(row.text) if w not in STOP]
    return feature

feature = make("w")
"""


def feature_of(source, file="spec.py"):
    space = {"__name__": "__main__"}
    exec(compile(source, file, "exec"), space)
    return space["feature"]


@pytest.mark.parametrize(
    ("old", "new", "is_portable"),
    [
        ("row.text", "row.body", True),
        ("> 9", "> 8", True),
        ("SIZE = 3", "SIZE = 4", True),
        ("[a-z]+", "[a-y]+", True),
        ("upper=False", "upper=True", True),
        ('"of"', '"in"', True),
        ('Stemmer("s")', 'Stemmer("ed")', False),
        (".strip()", ".lower()", True),
        ('make("w")', 'make("x")', True),
        ("/data/stems", "/served/stems", False),
        ("SEEN = {}", "SEEN = {'cat': 1}", False),
    ],
)
def test_a_change_to_anything_that_a_feature_uses_is_seen(old, new, is_portable):
    before, after = feature_of(SPEC), feature_of(SPEC.replace(old, new))
    assert digest(before) != digest(after)
    assert (portable_digests([before]) != portable_digests([after])) == is_portable


def test_comments_places_and_scratch_globals_are_not():
    edited = "# hello\nUNUSED = 1\n" + SPEC.replace("LAZY = None", "LAZY = 1")
    edited = edited.replace("        global", "        # why\n\n        global")
    assert digest(feature_of(SPEC)) == digest(feature_of(edited, "elsewhere/other.py"))


def test_the_digest_is_the_same_in_every_process(shell, write):
    write(
        SPEC + "from chares.learners.fingerprints.digests import digest\nprint(digest(feature))",
        "a.py",
    )
    assert len({shell("python a.py", PYTHONHASHSEED=seed).stdout for seed in "123"}) == 1


@pytest.mark.parametrize("call", ["from kit.cut import cut; cut", "import kit.cut; kit.cut.cut"])
@pytest.mark.slow
def test_a_helper_imported_inside_a_feature_counts(shell, write, call):
    program = f"""
        import sys
        from chares.learners.fingerprints.digests import digest

        def feature(row):
            import sklearn, not_installed
            {call}(row)

        print(digest(feature), "sklearn" in sys.modules)
    """
    write(program, "a.py")
    printed = set()
    for size in (2, 30):
        write(f"def cut(text): return text[:{size}]", "kit/cut.py")
        printed.add(shell("python a.py").stdout)
    assert [line.split()[1] for line in printed] == ["False", "False"]


@pytest.mark.parametrize(
    ("plain", "commented"),
    [
        ("def feature(x):\n return x or None", "def feature(x):\n 'Why.'\n return x or None"),
        ("def feature(x):\n def f(): return 1", "def feature(x):\n def f(): 'Why.'; return 1"),
        ("def feature(x):\n class C: a = 1", "def feature(x):\n class C: 'Why.'; a = 1"),
        (
            "def feature(x):\n try: x()\n except OSError: pass",
            "def feature(x):\n try:\n  x()\n except OSError:\n  pass",
        ),
    ],
)
def test_nor_are_docstrings_and_line_breaks(plain, commented):
    assert digest(feature_of(plain)) == digest(feature_of(commented))


@pytest.mark.parametrize(
    "source",
    [
        "class C:\n @staticmethod\n def f(): return 1\ndef feature(x): return C.f()",
        "class C:\n @classmethod\n def f(cls): return 1\ndef feature(x): return C.f()",
        "class C:\n @cached_property\n def f(self): return 1\ndef feature(x): return C().f",
        "f = singledispatch(lambda x: 0)\nf.register(str, lambda x: 1)\nfeature = lambda x: f(x)",
        "def feature(x): return round(x, ndigits=1)",
        "def feature(x): return x.split(**dict(a1=0))",
        "def feature(x):\n '1'\n return '1'",
        "w = [1]\ndef f(w): w.append(0)\ndef feature(x): return f([]), w",
    ],
)
def test_no_way_of_writing_a_helper_hides_it(source):
    head = "from functools import cached_property, singledispatch\n"
    before, after = (feature_of(head + each) for each in (source, source.replace("1", "2")))
    assert digest(before) != digest(after)
    assert portable_digests([before]) != portable_digests([after])
