import numpy as np

from nearkin.base.contract import Target
from nearkin.models.sample import SIZE, blend, draw

ROWS = np.arange(200_000.0)[:, None]


def test_small_clusters_are_in_the_sample():
    labels = np.zeros(len(ROWS), np.int64)
    labels[[5, 77, 9000]], labels[100:160] = -1, 1
    sample = draw(ROWS, labels, None)
    assert sample.labels.tolist() == labels[sample.rows[:, 0].astype(int)].tolist()
    assert [np.count_nonzero(sample.labels == label) for label in (-1, 1)] == [3, 20]
    assert SIZE <= len(sample.rows) <= SIZE + 23


def test_the_sample_is_bounded_when_every_row_is_a_class():
    sample = draw(ROWS, None, Target(ROWS[:, 0], tuple(range(len(ROWS)))))
    assert sample.target.values.tolist() == sample.rows[:, 0].tolist()
    assert len(sample.rows) == SIZE


def test_a_batch_gets_its_share_of_a_blend():
    old = draw(ROWS[:150_000], None, None).rows
    rows = blend(old, 150_000, ROWS[150_000:])
    assert (len(rows), np.count_nonzero(rows >= 150_000)) == (SIZE, SIZE // 4)
