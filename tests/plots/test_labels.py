from itertools import combinations

import numpy as np
import pytest

from nearkin.plots.groups import Groups
from nearkin.plots.plane import Plane
from nearkin.plots.scatter import Scatter
from tests.helpers import post
from tests.plots.helpers import axes_of, drawn


@pytest.mark.parametrize(("count", "far", "least"), [(8, 100, 8), (140, 0, 100), (140, 30, 24)])
def test_no_number_covers_another(client, count, far, least):
    rows = np.random.default_rng(0).uniform(size=(1400, 2)) * 2
    rows[:100] += far
    axes = drawn(client, post(client, "/kmeans/fit", data=rows.tolist(), n_clusters=count))
    boxes = [text.get_bbox_patch().get_window_extent() for text in axes.texts]
    assert len(boxes) >= least
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_a_number_without_rows_is_skipped_and_changes_no_colour():
    centres = np.array([[0.0, 0], [5, 5], [9, 0]])

    def legend(labels):
        groups = Groups("Cluster", range(3), np.bincount(labels, minlength=3))
        scatter = Scatter("", Plane("x", "y", lambda rows: rows), centres[labels])
        axes = axes_of(lambda figure: scatter.of_groups(figure, groups, np.array(labels), centres))
        assert {text.get_text() for text in axes.texts} == set(map(str, labels))
        return {key.get_label(): key.get_color() for key in axes.figure.legends[0].legend_handles}

    whole, gapped = legend([0, 1, 2]), legend([0, 2])
    assert gapped == {label: whole[label] for label in ("0 (1)", "2 (1)", "centre")}
