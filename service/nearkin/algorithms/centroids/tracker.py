"""Follows the rows' labels from one set of centres to the next."""

import numpy as np

from nearkin.algorithms.centroids.assignment import (
    MOST_CENTRES,
    RowState,
    new_centre_state,
    new_scratch,
    reassign,
    update_centre_state,
)
from nearkin.algorithms.centroids.layout import lay_out, regroup
from nearkin.algorithms.centroids.schedule import Schedule
from nearkin.arrays import AnyMatrix, Floats, Ints, Ints32, Matrix, Matrix32, aligned
from nearkin.errors import InvalidInput
from nearkin.kernels.lanes import LANES
from nearkin.kernels.rows import words_of
from nearkin.runtime.threads import map_chunks
from nearkin.search.norms import UNBOUNDED
from nearkin.search.sketch import Sketch, Sketcher

_NO_MARGINS = np.empty((0, LANES), np.float32)
_HORIZON = 8  # moves of the present size, over which a sort should stay good


class Tracker:
    """Keeps each row's label exact as the centres move, measuring as little as it can."""

    def __init__(
        self,
        rows: AnyMatrix,
        sketcher: Sketcher,
        sketch: Sketch,
        members: Ints | None = None,
        labels: Ints32 | None = None,
    ) -> None:
        """Follows all rows, or only `members`, whose entries in the shared `labels` must be 0."""
        self.rows, self.sketcher, self.sketch = rows, sketcher, sketch
        self.layout = lay_out(self.sketch, members)
        self.labels = np.zeros(len(rows), np.int32) if labels is None else labels
        self._tile_labels = np.zeros(self.layout.error_bounds.shape, np.float32)
        self._count = 1  # of centres
        self._margins = _NO_MARGINS  # to sort by before the next step

    def _start(self, centres: Matrix) -> None:
        (count, width), tiles = centres.shape, len(self._tile_labels)
        if count > MOST_CENTRES:
            raise InvalidInput(f"k-means can find at most {MOST_CENTRES:,} clusters.")
        if count < self._count:  # the kernel relies on every label naming a centre
            for labels in (self.labels, self._tile_labels):
                np.minimum(labels, count - 1, out=labels)
        self._count = count
        padded = count + -count % LANES
        # Tiles share bound gaps if these would outweigh them, or take too much memory.
        bundle = min(padded // (4 * width + 4), tiles // (3 * count))
        unshared = 4 * -(-len(self.rows) // LANES) * padded
        bundle = max(bundle, -(-unshared // bound_gaps_memory(len(self.rows), count)))
        bound_gaps = aligned(-(-tiles // bundle), padded)
        error = self.sketcher.distance_bounds.relative_error
        self._state = RowState(
            words_of(self.rows),
            self.layout,
            error,
            self.labels,
            self._tile_labels,
            bound_gaps,
            bundle,
        )
        self._centre_state = new_centre_state(centres)
        self._reset_bound_gaps()
        self._schedule = Schedule(width, count)

    def follow(self, before: Matrix, centres: Matrix) -> Ints | None:
        """Relabels the rows for new centres, and returns the changes as `old_label << 32 | row`.

        `before` are the centres of the last call. If their shape differs, this is a new start, and
        the result is None.
        """
        if len(self._margins):
            regroup(self.layout, self.sketch, self._tile_labels, self._margins)
            self._reset_bound_gaps()
            self._schedule.note_sort()
        if fresh := before.shape != centres.shape:
            self._start(centres)
        bounds, points = self.sketcher.distance_bounds, self.sketcher.sketch(centres).points
        step = self._centre_state = self._centre_state._replace(centres=centres, points=points)
        scale = bounds.scale * (1 + bounds.relative_error)
        update_centre_state(centres if fresh else before, scale, step)
        horizon, self._margins = 0.0, _NO_MARGINS
        if self._schedule.wants_sort():
            horizon = _HORIZON * float(step.moves[: len(centres)].mean())
            self._margins = self._new_margins()
        changes = self._reassign(horizon, self._margins, listed=not fresh)
        return None if fresh else changes

    def margins(self) -> Floats:
        """Computes each row's squared distance to its second centre less that to its own.

        The result is in the sketch's units, and 0 for a row that is no member.
        """
        margins, by_row = self._new_margins(), np.zeros(len(self.rows))
        self._centre_state.moves[:] = 0
        self._reassign(UNBOUNDED, margins, listed=False)
        by_row[self.layout.order] = margins.ravel()[: len(self.layout.order)]
        return by_row

    def _reset_bound_gaps(self) -> None:
        bound_gaps, count = self._state.bound_gaps, self._count
        bound_gaps[:, :count], bound_gaps[:, count:] = 0, np.inf

    def _new_margins(self) -> Matrix32:
        return np.full(self._tile_labels.shape, UNBOUNDED, np.float32)

    def _reassign(self, horizon: float, margins: Matrix32, *, listed: bool) -> Ints:
        """Runs the kernel over all bundles. Returns the changes if they are to be `listed`."""
        state, step = self._state, self._centre_state._replace(horizon=horizon)

        def reassign_chunk(start: int, stop: int) -> tuple[Ints, int, int]:
            scratch = new_scratch((stop - start) * state.bundle * LANES, *step.centres.shape)
            changed, visited, measured = reassign(state, step, start, stop, margins, scratch)
            return scratch.changes[: changed if listed else 0].copy(), visited, measured

        size = 1 + self._schedule.chunk(len(self._tile_labels)) // state.bundle
        done = map_chunks(reassign_chunk, len(state.bound_gaps), size)
        changes, visited, measured = zip(*done, strict=True)
        tiles = len(self._tile_labels)
        self._schedule.note_step(sum(visited) / tiles, sum(measured) / tiles)
        return np.concatenate(changes)


def bound_gaps_memory(rows: int, centres: int) -> int:
    """Budgets the bytes of bound gaps: a number for each tile and centre, up to 32 bytes a row."""
    unshared = 4 * -(-rows // LANES) * (centres + -centres % LANES)
    return min(unshared, max(32 * rows, 2**25))
