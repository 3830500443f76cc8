"""Labels for rows in groups that lie far apart, each of which is sketched from its own origin.

Far from the origin, float32 cannot tell a group's rows apart. No bound gap then holds, and every
step measures each of those rows against all the group's centres in float64. The grouping steers
the effort and never a label.
"""

from dataclasses import replace

import numpy as np

from nearkin.algorithms.centroids.tracker import Tracker
from nearkin.arrays import AnyMatrix, Floats, Ints, Matrix, widened
from nearkin.runtime.threads import map_chunks
from nearkin.search.metrics import Metric
from nearkin.search.projection import spaced_sample
from nearkin.search.sketch import Sketch, Sketcher

_FEWEST_ROWS = 4096  # fewer do not repay the search for groups
_SAMPLE, _SMALLEST_GROUP, _MOST_GROUPS = 128, 3, 8
_BLUR = 0.01  # the share of the way to a sampled neighbour that a rounding error may be


class GroupTracker:
    """Does a `Tracker`'s job with one tracker for the rows nearest to each sketcher's origin."""

    def __init__(self, rows: AnyMatrix, sketchers: list[Sketcher]) -> None:
        self.labels, groups = np.zeros(len(rows), np.int32), np.empty(len(rows), np.int8)
        sketch = Sketch(np.empty(rows.shape, np.float32), np.empty(len(rows), np.float32))
        origins = np.stack([sketcher.origin for sketcher in sketchers])

        def sketch_chunk(start: int, stop: int) -> None:
            some = widened(rows[start:stop])
            groups[start:stop] = nearest = Metric().between(some, origins).argmin(axis=1)
            for group, sketcher in enumerate(sketchers):
                own = np.flatnonzero(nearest == group)
                found = sketcher.sketch(some.take(own, axis=0))
                sketch.points[start + own], sketch.error_bounds[start + own] = found

        map_chunks(sketch_chunk, len(rows), 16 + 2**16 // rows.shape[1])
        self._trackers = [
            Tracker(rows, sketcher, sketch, members, self.labels)
            for group, sketcher in enumerate(sketchers)
            if len(members := np.flatnonzero(groups == group))
        ]

    def follow(self, before: Matrix, centres: Matrix) -> Ints | None:
        """Relabels the rows, as `Tracker.follow` does."""
        found = [tracker.follow(before, centres) for tracker in self._trackers]
        changes = [some for some in found if some is not None]
        return np.concatenate(changes) if changes else None

    def margins(self) -> Floats:
        """Computes the rows' margins, as `Tracker.margins` does. All groups have one scale."""
        margins = np.zeros(len(self.labels))
        for tracker in self._trackers:
            margins += tracker.margins()
        return margins


def new_tracker(rows: AnyMatrix, sketcher: Sketcher, sketch: Sketch) -> Tracker | GroupTracker:
    """Makes the tracker that suits these rows, whose `sketch` is by `sketcher`."""
    more = _far_sketchers(rows, sketcher) if len(rows) >= _FEWEST_ROWS else []
    return GroupTracker(rows, [sketcher, *more]) if more else Tracker(rows, sketcher, sketch)


def _far_sketchers(rows: AnyMatrix, sketcher: Sketcher) -> list[Sketcher]:
    """Makes a sketcher for each group of sampled rows that `sketcher` blurs."""
    sample = spaced_sample(rows, _SAMPLE)
    apart = Metric().between(sample, sample)
    spacing = apart.min(axis=1, where=apart > 0, initial=np.inf)

    def blurred_by(one: Sketcher) -> np.ndarray:
        return np.asarray(one.sketch(sample).error_bounds / np.float64(one.scale) > _BLUR * spacing)

    found: list[Sketcher] = []
    with np.errstate(over="ignore"):
        blurred = blurred_by(sketcher)
        for row in np.flatnonzero(blurred):
            if blurred[row] and len(found) < _MOST_GROUPS - 1:
                moved = replace(sketcher, origin=sample[row].copy())
                if np.count_nonzero(mended := blurred & ~blurred_by(moved)) >= _SMALLEST_GROUP:
                    found.append(moved)
                    blurred &= ~mended
    return found
