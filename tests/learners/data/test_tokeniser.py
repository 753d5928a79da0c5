"""Raw text is cut into sentences and tokens, which keep their places."""

import itertools

import pytest
from hypothesis import given, strategies as st

from chares import InputError
from chares.learners import tokens
from chares.learners.data.tokeniser import LONGEST_RUN, tokenised
from chares.native.features.characters import role_of


def shown(text, tokeniser=None):
    found = tokenised(text, tokeniser)
    return " | ".join(" ".join(found.words[x:y]) for x, y in itertools.pairwise(found.starts))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        (" \r\n ", ""),
        ("Ada left. Did she?! Yes", "Ada left . | Did she ? ! | Yes"),
        (
            "Mr. J. K. Smith of the U.S. Army, e.g. here.",
            "Mr. J. K. Smith of the U.S. Army , e.g. here .",
        ),
        ('"Go." Then (he went.) It was 3. ok', '" Go . " | Then ( he went . ) | It was 3 . ok'),
        (
            "Ada\u2019s dog's O'Brien don't d'Orsay dogs'",
            "Ada \u2019s dog 's O'Brien don't d ' Orsay dogs '",
        ),
        ("1,234.5 kg, 3.x and A.Smith-Jones", "1,234.5 kg , 3 . x and A . Smith - Jones"),
        ("A title\r\n\r\nwrapped\r\nline\n \nend\r\rold", "A title | wrapped line | end | old"),
        ("東京へ。「行く。」abc語12", "東 京 へ 。 | 「 行 く 。 」 | abc 語 12"),
        ("안녕. 반갑다. नमस्ते। दुनिया", "안녕 . | 반갑다 . | नमस्ते । | दुनिया"),
        ("กินข้าว", "กิ น ข้ า ว"),
        ("Zoe\u0308 co\xadop \ufeffa\u200e", "Zoe\u0308 co\xadop a"),
        ("hi👩🏽\u200d🚀🇫🇷🇩🇪❤\ufe0fyou", "hi 👩🏽\u200d🚀 🇫🇷 🇩🇪 ❤\ufe0f you"),
    ],
)
def test_the_built_in_rules(text, expected):
    assert shown(text) == expected


@given(st.text("aAsS1.,'!\" \r\n\u0301\u200d\xad語。😀🇫") | st.text())
def test_the_tokens_are_in_order_and_cover_all_that_can_be_seen(text):
    found = tokenised(text)
    places = list(zip(found.firsts, found.ends, strict=True))
    assert [text[x:y] for x, y in places] == found.words
    edges = [0, *itertools.chain(*places), len(text)]
    assert edges == sorted(edges)
    assert all(found.words)
    between = "".join(text[x:y] for x, y in zip(edges[::2], edges[1::2], strict=True))
    assert set(map(role_of, between)) <= {"space", "ignored"}
    assert found.starts.tolist() == sorted({0, *found.starts, len(places)})


@given(
    st.text("abé1 -(\n\u0301語😀").filter(
        lambda text: " \u0301" not in f" {text}".replace("\n", " ")
    )
)
def test_plain_text_has_the_tokens_of_the_built_in_feature(text):
    feature = tokens("text")
    assert [x for word in tokenised(text).words for x in feature({"text": word})] == feature(
        {"text": text}
    )
    assert len(tokenised(text).words) == len(feature({"text": text}))


def test_text_without_an_end_is_cut():
    assert tokenised("a " * (2 * LONGEST_RUN + 1)).starts.tolist() == [0, 1000, 2000, 2001]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["a-b", "a"], "a-b a"),
        ([["a-b"], [], [" ", "a"]], "a-b | a"),
        ([[(0, 1)], [(2, 3), (4, 5)]], "a | b a"),
        ([(0, 3), (4, 5)], "a-b a"),
        (iter([iter(["a", "-"])]), "a -"),
    ],
)
def test_a_tokeniser_gives_pieces_or_places(given, expected):
    assert shown("a-b a", lambda text: given) == expected


@pytest.mark.parametrize(
    "given", [["A"], ["b", "-"], [(0, 3), (2, 4)], [(4, 9)], [[1.5]], "a", None, [3]]
)
def test_a_tokeniser_that_strays_from_the_text_is_refused(given):
    with pytest.raises(InputError, match="tokeniser"):
        tokenised("a-b a", lambda text: given)
