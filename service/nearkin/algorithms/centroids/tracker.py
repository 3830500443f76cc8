"""Follows the rows' labels from one set of centres to the next."""

import numpy as np

from nearkin.algorithms.centroids.assignment import (
    MOST_CENTRES,
    Assignment,
    Scratch,
    new_aim,
    new_scratch,
    reassign,
    take_aim,
)
from nearkin.algorithms.centroids.layout import lay_out, regroup
from nearkin.algorithms.centroids.schedule import LARGEST_CHUNK, Schedule
from nearkin.arrays import Floats, Ints, Matrix, Matrix32
from nearkin.errors import InvalidInput
from nearkin.kernels.lanes import LANES
from nearkin.runtime.threads import map_chunks
from nearkin.search.norms import UNBOUNDED, aligned
from nearkin.search.sketch import Sketcher

_NO_GAPS = np.empty((0, LANES), np.float32)
_FORESIGHT = 8  # moves of the present size, over which a sort should stay good


class Tracker:
    def __init__(self, rows: Matrix, sketcher: Sketcher) -> None:
        self.rows, self.sketcher, self.sketch = rows, sketcher, sketcher.sketch(rows)
        self.layout = lay_out(self.sketch)
        self.labels = np.zeros(len(rows), np.int32)
        self._owners = np.zeros(self.layout.slack.shape, np.float32)
        self._count = 1  # of centres
        self._gaps = _NO_GAPS  # to sort by before the next step

    def follow(self, before: Matrix, centres: Matrix) -> Ints | None:
        """Returns the rows that changed, each as its old label above its number.

        `before` are the centres of the last call. If their shape differs, this is a new start, and
        the result is None.
        """
        if len(self._gaps):
            regroup(self.layout, self.sketch, self._owners, self._gaps)
            self._forget_leads()
            self._schedule.note_sort()
        if fresh := before.shape != centres.shape:
            self._start(centres)
        self._take_aim(centres if fresh else before, centres)
        horizon, self._gaps = 0.0, _NO_GAPS
        if self._schedule.wants_sort():
            horizon = _FORESIGHT * float(self._aim.moves[: len(centres)].mean())
            self._gaps = self._new_gaps()
        changes = self._reassign(horizon, self._gaps, listed=not fresh)
        return None if fresh else changes

    def gaps(self) -> Floats:
        """Each row's squared distance to its second centre less that to its own, in some unit."""
        gaps, by_row = self._new_gaps(), np.empty(len(self.rows))
        self._aim.moves[:] = 0
        self._reassign(UNBOUNDED, gaps, listed=False)
        by_row[self.layout.order] = gaps.ravel()[: len(by_row)]
        return by_row

    def _start(self, centres: Matrix) -> None:
        (count, width), tiles = centres.shape, len(self._owners)
        if count > MOST_CENTRES:
            raise InvalidInput(f"k-means can find at most {MOST_CENTRES:,} clusters.")
        if count < self._count:  # the kernel relies on every label naming a centre
            for labels in (self.labels, self._owners):
                np.minimum(labels, count - 1, out=labels)
        self._count = count
        padded = count + -count % LANES
        # Tiles share leads if these would outweigh them, or take too much memory.
        bundle = min(padded // (4 * width + 4), tiles // (3 * count))
        bundle = max(bundle, -(-4 * tiles * padded // leads_memory(len(self.rows), count)))
        leads = aligned(-(-tiles // bundle), padded)
        margin = self.sketcher.gauge.margin
        self._state = Assignment(
            self.rows, self.layout, margin, self.labels, self._owners, leads, bundle
        )
        self._aim = new_aim(centres)
        self._spare: list[Scratch] = []
        self._forget_leads()
        self._schedule = Schedule(width, count)

    def _forget_leads(self) -> None:
        leads, count = self._state.leads, self._count
        leads[:, :count], leads[:, count:] = 0, np.inf

    def _take_aim(self, before: Matrix, centres: Matrix) -> None:
        gauge, points = self.sketcher.gauge, self.sketcher.sketch(centres).points
        self._aim = self._aim._replace(centres=centres, points=points)
        take_aim(before, gauge.scale * (1 + gauge.margin), self._aim)

    def _new_gaps(self) -> Matrix32:
        return np.full(self._owners.shape, UNBOUNDED, np.float32)

    def _reassign(self, horizon: float, gaps: Matrix32, *, listed: bool) -> Ints:
        """The changes, if they are to be `listed`."""
        state, aim, spare = self._state, self._aim, self._spare

        def reassign_chunk(start: int, stop: int) -> tuple[Ints, int, int]:
            try:
                scratch = spare.pop()
            except IndexError:
                rows = min((LARGEST_CHUNK + state.bundle) * LANES, len(self.rows))
                scratch = new_scratch(rows, len(aim.centres))
            changed, met, measured = reassign(state, aim, start, stop, horizon, gaps, scratch)
            changes = scratch.changes[: changed if listed else 0].copy()
            spare.append(scratch)
            return changes, met, measured

        size = 1 + self._schedule.chunk(len(self._owners)) // state.bundle
        done = map_chunks(reassign_chunk, len(state.leads), size)
        changes, met, measured = zip(*done, strict=True)
        self._schedule.note_step(sum(met) / len(self._owners), sum(measured) / len(self._owners))
        return np.concatenate(changes)


def leads_memory(rows: int, centres: int) -> int:
    """The bytes that leads may take: a number for each tile and centre, up to 32 bytes a row."""
    unshared = 4 * -(-rows // LANES) * (centres + -centres % LANES)
    return min(unshared, max(32 * rows, 2**25))
