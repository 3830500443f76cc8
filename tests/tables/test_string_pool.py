"""The quick ways through many words, against the plain ones."""

from hypothesis import example, given
from hypothesis import strategies as st

from nearkin.tables import numerals
from nearkin.tables.string_pool import StringPool


@given(st.lists(st.text("a\0é\n", max_size=3), max_size=4))
def test_words_are_stored_as_utf_8_with_a_mark_after_each(words):
    assert StringPool.of(words).encoded.tobytes() == b"".join(w.encode() + b"\xff" for w in words)


@given(st.lists(st.text("0189 ", max_size=25), max_size=4))
@example(["5", ""])
@example(["", ""])
@example(["1 2", ""])
@example(["010", str(2**53 + 1), str(2**64 + 5)])
def test_digits_are_parsed_as_float_does(words):
    try:
        expected = list(map(float, words))
    except ValueError:
        expected = None
    numbers = numerals.parse_plain(words, ".")
    assert (None if numbers is None else numbers.tolist()) == expected


def test_a_code_is_found_however_late():
    assert not numerals.has_codes(["7"] * 10_000)
    assert numerals.has_codes(["7"] * 10_000 + ["007"])
