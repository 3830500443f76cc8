"""Sketched rows in tiles, in an order that k-means is free to change."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Cube32, Floats32, Ints, Ints32, Matrix32
from nearkin.kernels.jit import kernel
from nearkin.kernels.lanes import LANES, lesser
from nearkin.kernels.transfer import gather, prefetch_row
from nearkin.runtime.threads import map_chunks
from nearkin.search.norms import UNBOUNDED, aligned
from nearkin.search.sketch import Sketch

_STRATA = 16  # of gaps


class Layout(NamedTuple):
    """Row `order[i]` is in lane `i % 64` of tile `i // 64`. Spare lanes repeat the last row."""

    order: Ints
    tiles: Cube32
    slack: Matrix32


def lay_out(sketch: Sketch) -> Layout:
    """The rows in their own order."""
    rows, width = sketch.points.shape
    tiles = -(-rows // LANES)
    layout = Layout(np.arange(rows), aligned(tiles, width, LANES), aligned(tiles, LANES))
    _fill(layout, sketch)
    return layout


def regroup(layout: Layout, sketch: Sketch, owners: Matrix32, gaps: Matrix32) -> None:
    """Sorts the rows by their owner, and then roughly by their gap.

    A tile then meets few centres, and the rows that are far from changing sides sit together.
    """
    count = int(owners.max()) + 1
    sample = np.sort(gaps.ravel()[:: gaps.size // 500 + 1])
    wide_gap = float(sample[np.searchsorted(sample, UNBOUNDED / 2) * 4 // 5]) + 1e-30

    def sort(start: int, stop: int) -> None:
        order = layout.order[start * LANES : stop * LANES]
        keys, starts = np.empty(len(order), np.int32), np.zeros(count * _STRATA + 1, np.int64)
        their_owners, their_gaps = owners[start:stop].ravel(), gaps[start:stop].ravel()
        _sort(their_owners, their_gaps, 1 / wide_gap, order.copy(), keys, starts, order)

    # Runs are short enough for the cache, if that leaves each cluster many tiles.
    map_chunks(sort, len(owners), max(2**10, 32 * count))
    _fill(layout, sketch)


def _fill(layout: Layout, sketch: Sketch) -> None:
    tiles, width, _ = layout.tiles.shape
    fill = partial(_fill_tiles, layout, sketch.points, sketch.slack[:, None])
    map_chunks(fill, tiles, 1 + 2**12 // width)


@kernel
def _sort(
    owners: Floats32,
    gaps: Floats32,
    per_gap: float,
    rows: Ints,
    keys: Ints32,
    starts: Ints,
    order: Ints,
) -> None:
    """A counting sort of `rows` into `order`, which takes their owners along."""
    for old in range(len(keys)):
        depth = np.sqrt(lesser(gaps[old] * np.float32(per_gap), np.float32(1)))
        keys[old] = np.int32(owners[old]) * _STRATA + np.int32(depth * np.float32(_STRATA - 0.5))
    for key in keys:
        starts[np.uint32(key + 1)] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for old, key in enumerate(keys):
        new = np.uint64(starts[np.uint32(key)])
        order[new], owners[new], starts[np.uint32(key)] = rows[old], key // _STRATA, new + 1


@kernel
def _fill_tiles(layout: Layout, points: Matrix32, slack: Matrix32, start: int, stop: int) -> None:
    for tile in range(start, stop):
        members = layout.order[tile * LANES : (tile + 1) * LANES]
        if points.shape[1] >= 8:
            for row in layout.order[(tile + 1) * LANES : (tile + 2) * LANES]:
                prefetch_row(points, row)
        gather(points, members, layout.tiles[tile])
        gather(slack, members, layout.slack[tile : tile + 1])
