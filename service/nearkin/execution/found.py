"""Neighbours that were found in several places, as one answer and a model of just their rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Flags, Ints, Matrix
from nearkin.base.neighbours import NeighbourModel
from nearkin.search.index import NO_ROW, Neighbours


@dataclass(frozen=True)
class FoundNeighbours(NeighbourModel):
    """A model of only those rows that some queries found. Its `rows` are just their trend."""

    found: Neighbours
    seen: Sequence[Flags]  # as in `Found`

    def nearest(self, queries: Matrix, count: int) -> Neighbours:
        """Gives the neighbours of the queries that this was made for."""
        return self.found


def among_themselves(found: Neighbours) -> tuple[Ints, Neighbours]:
    """Lists the rows that were found, in order, and gives the neighbours as places in that list."""
    rows, places = np.unique(found.indices, return_inverse=True)
    places = places.reshape(found.indices.shape)
    places[found.indices == NO_ROW] = NO_ROW
    return rows[rows != NO_ROW], Neighbours(places, found.distances)
