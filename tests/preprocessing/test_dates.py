"""Dates in their usual spellings, against the standard library."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.preprocessing.dates import dates_of_numbers, format_date, parse_date, parse_dates
from nearkin.tables.string_pool import StringPool

MOMENTS = st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)).map(
    lambda moment: moment.replace(microsecond=0, tzinfo=UTC)
)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m"),
        *("%d.%m.%Y", "%d/%m/%y", "%m/%d/%Y %I:%M %p", "%d-%b-%y", "%B %d, %Y", "%b %Y"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%Y%m%dT%H%M%S", "%Y%m%d"),
    ],
)
@given(moment=MOMENTS)
def test_a_date_is_what_strptime_reads(form, moment):
    text = moment.strftime(form)
    expected = datetime.strptime(text, form).replace(tzinfo=UTC).timestamp() / 86_400
    assert parse_date(text, not form.startswith("%m")) == pytest.approx(expected, abs=1e-9)


def test_a_zone_moves_the_time():
    assert parse_date("2024-01-01T00:00-05:30", False) == parse_date("2024-01-01 05:30", False)


@pytest.mark.parametrize(
    "text", ["May", "1.2", "2024", "2024-13-01", "30/02/2024", "1.2.3", "12:30"]
)
def test_other_text_is_no_date(text):
    assert np.isnan(parse_date(text, True))


@pytest.mark.parametrize(
    "text", ["Octane 95", "Market 12", "Junior 10", "3 Decks 20", "Novel 5, 21"]
)
def test_a_word_that_only_begins_like_a_month_is_none(text):
    assert np.isnan(parse_date(text, True))


@pytest.mark.parametrize("month", ["Sep", "Sept.", "September"])
def test_a_month_may_be_cut_short(month):
    assert format_date(parse_date(f"3 {month} 2024", True), False) == "2024-09-03"


@pytest.mark.parametrize("number", [1.7e18, -1e300, -900_000])
def test_a_number_outside_the_calendar_is_refused_as_a_date(client, number):
    data = {"when": [45322, 45100, number], "size": [1, 2, 3]}
    fields = {"column_types": {"when": "date"}, "include": "*", "n_clusters": 2}
    assert client.post("/kmeans/fit", json={"data": data, **fields}).json()["code"] == "not_a_date"


def test_many_iso_dates_are_read_as_one_is():
    texts = [format_date(days, True) for days in np.linspace(-9000, 30_000, 300)]
    expected = [parse_date(text, False) for text in texts]
    assert parse_dates(StringPool.of(texts), False).tolist() == expected


def test_numbers_are_read_by_their_size():
    days = dates_of_numbers(np.array([20240131, 45322, 1706659200, 1706659200_000], float))
    assert {format_date(each, False) for each in days} == {"2024-01-31"}
