"""Predictions from lists of neighbours that a filter has left short, or empty."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.arrays import Ints, Matrix
from nearkin.base.contract import Options, Outputs
from nearkin.base.neighbours import NeighbourAlgorithm, NeighbourModel, first_of
from nearkin.errors import InvalidRow
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint
from nearkin.search.index import NO_ROW, Neighbours


def outputs_and_lengths(
    algorithm: NeighbourAlgorithm[Any],
    model: NeighbourModel,
    rows: Matrix,
    found: Neighbours,
    options: Options,
) -> tuple[Outputs, Ints | None]:
    """Predicts each row from the neighbours that it has, and counts those if any list is short.

    Lists of one length vote together, so no vote meets NO_ROW. What a row lacks is padded with 0.
    """
    if found.indices[:, -1].max(initial=0) < NO_ROW:
        return algorithm.outputs_from(model, rows, found, options), None
    lengths = np.count_nonzero(found.indices != NO_ROW, axis=1)

    def outputs_of(own: Ints, length: int) -> Outputs:
        try:
            return algorithm.outputs_from(model, rows[own], first_of(found, own, length), options)
        except InvalidRow as error:
            raise InvalidRow(int(own[error.row]), error.reason) from None

    empty = outputs_of(lengths[:0], found.indices.shape[1])
    shapes = {name: (len(rows), *values.shape[1:]) for name, values in empty.items()}
    reserve(rows.nbytes + 8 * sum(int(np.prod(shape)) for shape in shapes.values()), "The vote")
    outputs: dict[str, NDArray[Any]] = {n: np.zeros(shapes[n], v.dtype) for n, v in empty.items()}
    for length in np.unique(lengths[lengths > 0]).tolist():
        checkpoint()
        own = np.flatnonzero(lengths == length)
        with scratch():
            for name, values in outputs_of(own, length).items():
                whole = outputs[name] if values.ndim == 1 else outputs[name][:, : values.shape[1]]
                whole[own] = values
    return outputs, lengths
