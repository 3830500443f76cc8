import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin.tables.statistics import Statistics
from tests.preprocessing.helpers import gappy


@settings(
    max_examples=30,
)
@given(cuts=st.sets(st.integers(1, 39), max_size=5), offset=st.sampled_from([0, 1.7e9]))
def test_the_statistics_of_parts_merge_into_those_of_the_whole(cuts, offset):
    matrix = gappy(40) + offset
    merged = Statistics.merge([Statistics.of(part) for part in np.split(matrix, sorted(cuts))])
    np.testing.assert_array_equal(merged.low, np.nanmin(matrix, axis=0))
    np.testing.assert_allclose(merged.mean, np.nanmean(matrix, axis=0), rtol=1e-14)
    np.testing.assert_allclose(
        merged.deviation, np.nanstd(matrix, axis=0), rtol=1e-4 if offset else 1e-12
    )
