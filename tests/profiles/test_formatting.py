"""Figures are rounded as a person would."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.profiles import formatting


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (27.31, 11, "27"),
        (3.94, 8, "3.9"),
        (286_543.2, 80_000, "287,000"),
        (14.98, 2, "15"),
        (42.05149, 0.018, "42.051"),
        (-0.00004, 1, "0"),
        (0.4, 1200, "0"),
        (0.012345, 0.01, "0.012"),
        (-1234.5, 900, "-1,230"),
        (3.21e20, 1e20, "3.21e+20"),
    ],
)
def test_amounts(value, spread, text):
    assert formatting.amount(value, spread) == text


@given(st.floats(-1e300, 1e300), st.floats(1e-100, 1e300))
def test_an_amount_reads_back_within_its_spread(value, spread):
    read = float(formatting.amount(value, spread).replace(",", ""))
    assert abs(read - value) <= max(spread / 8, abs(value) * 1e-15)


def test_only_all_is_a_hundred_percent():
    shares = [0, 0.0001, 0.006, 0.5, 0.994, 0.999, 1]
    texts = ["0%", "under 0.1%", "0.6%", "50%", "99%", "over 99%", "100%"]
    assert list(map(formatting.percentage, shares)) == texts


def test_dates_are_as_exact_as_their_spread_calls_for():
    texts = ["2 Jan 1970 12:00", "3 Jan 1970", "Jan 1970", "1970"]
    assert [formatting.date(1.5, spread) for spread in (0.2, 10, 300, 4000)] == texts
