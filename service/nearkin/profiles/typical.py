"""Finds each cluster's most typical rows: those nearest to its mean."""

import numpy as np

from nearkin.arrays import Flags, Floats, Ints, Matrix
from nearkin.preprocessing.preparation import Prepared
from nearkin.profiles.membership import Membership
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint
from nearkin.scores.dispersion import Dispersion
from nearkin.search.embedding import embed
from nearkin.search.metrics import Metric

_COUNT = 3


def typical_rows(prepared: Prepared, members: Membership, metric: Metric) -> list[Ints]:
    """Gives the numbers of each group's typical rows, the nearest or else the earliest first."""
    errors, found = _squared_errors(prepared, members, metric), []
    for group in range(members.count):
        checkpoint()
        rows = members.members(group)
        if len(rows) > _COUNT:
            values = errors[rows]
            rows = rows[values <= np.partition(values, _COUNT)[_COUNT]]
        nearest = rows[np.argsort(errors[rows], kind="stable")[:_COUNT]]
        found.append(prepared.row_map.renumber(nearest))
    return found


def dispersion_of(rows: Matrix, groups: Ints, metric: Metric) -> Dispersion:
    """Measures the groups' spread in a space where plain distances follow the metric's."""
    if metric.name not in ("euclidean", "manhattan"):
        reserve(2 * rows.nbytes, "The profile")
    points = embed(metric, rows) if metric.whitening is None else rows @ metric.whitening.T
    return Dispersion.of(points, groups)


def _squared_errors(prepared: Prepared, members: Membership, metric: Metric) -> Floats:
    """Gives each row's squared distance to its cluster's mean.

    A row with a blank feature is put beyond all others, as filling that in has made it look usual.
    """
    with scratch():
        errors = dispersion_of(prepared.rows, members.groups, metric).errors
        unfit: Flags = members.weights == 0
        if not (table := prepared.table).complete:
            reserve(2 * table.numbers.size, "The profile")
            names = prepared.preparation.features.match(table)
            is_feature = np.isin(list(table.slots), names)
            blank = np.isnan(table.numbers) @ is_feature
            unfit |= blank if prepared.row_map.rows is None else blank[prepared.row_map.rows]
    return np.where(unfit, errors + 2 * errors.max() + 1, errors)
