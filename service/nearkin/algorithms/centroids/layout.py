"""Sketched rows in tiles, in an order that k-means is free to change."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Cube32, Floats32, Ints, Ints32, Matrix32, aligned
from nearkin.kernels.jit import kernel
from nearkin.kernels.lanes import LANES
from nearkin.kernels.transfer import gather, prefetch_row
from nearkin.runtime.threads import map_chunks
from nearkin.search.norms import UNBOUNDED
from nearkin.search.sketch import Sketch

_STRATA = 16  # levels of margin that the sort tells apart


class Layout(NamedTuple):
    """Holds sketches as tiles. Row `order[i]` is in lane `i % 64` of tile `i // 64`.

    Spare lanes repeat the last row.
    """

    order: Ints
    tiles: Cube32
    error_bounds: Matrix32


def lay_out(sketch: Sketch, members: Ints | None = None) -> Layout:
    """Lays out the sketches of `members` as tiles, or else all of them in the rows' own order."""
    rows, width = sketch.points.shape
    order = np.arange(rows) if members is None else members
    tiles = -(-len(order) // LANES)
    layout = Layout(order, aligned(tiles, width, LANES), aligned(tiles, LANES))
    _fill(layout, sketch)
    return layout


def regroup(layout: Layout, sketch: Sketch, tile_labels: Matrix32, margins: Matrix32) -> None:
    """Sorts the rows by label, and then roughly by their margin over the second nearest centre.

    A tile then meets few centres, and the rows that are far from changing sides sit together.
    """
    count = int(tile_labels.max()) + 1
    sample = np.sort(margins.ravel()[:: margins.size // 500 + 1])
    wide_margin = sample[np.searchsorted(sample, UNBOUNDED / 2) * 4 // 5] + 1e-30

    def sort(start: int, stop: int) -> None:
        order = layout.order[start * LANES : stop * LANES]
        keys, starts = np.empty(len(order), np.int32), np.zeros(count * _STRATA + 1, np.int64)
        depths = np.minimum(margins[start:stop].ravel(), wide_margin) / wide_margin
        _sort(tile_labels[start:stop].ravel(), depths, order.copy(), keys, starts, order)

    # Runs are short enough for the cache, if that leaves each cluster many tiles.
    map_chunks(sort, len(tile_labels), max(2**10, 32 * count))
    _fill(layout, sketch)


def _fill(layout: Layout, sketch: Sketch) -> None:
    tiles, width, _ = layout.tiles.shape
    fill = partial(_fill_tiles, layout, sketch.points, sketch.error_bounds[:, None])
    map_chunks(fill, tiles, 1 + 2**12 // width)


@kernel
def _sort(
    labels: Floats32, margins: Floats32, rows: Ints, keys: Ints32, starts: Ints, order: Ints
) -> None:
    """Sorts `rows` into `order` by counting, and reorders their labels. `margins` are 0 to 1."""
    for old in range(len(keys)):
        depth = np.sqrt(margins[old])
        keys[old] = np.int32(labels[old]) * _STRATA + np.int32(depth * np.float32(_STRATA - 0.5))
    for key in keys:
        starts[np.uint32(key + 1)] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for old, key in enumerate(keys):
        new = np.uint64(starts[np.uint32(key)])
        order[new], labels[new], starts[np.uint32(key)] = rows[old], key // _STRATA, new + 1


@kernel
def _fill_tiles(layout: Layout, points: Matrix32, errors: Matrix32, start: int, stop: int) -> None:
    for tile in range(start, stop):
        members = layout.order[tile * LANES : (tile + 1) * LANES]
        if points.shape[1] >= 8:
            for row in layout.order[(tile + 1) * LANES : (tile + 2) * LANES]:
                prefetch_row(points, row)
        gather(points, members, layout.tiles[tile])
        gather(errors, members, layout.error_bounds[tile : tile + 1])
