"""An earlier clustering, as a new fit sees it: where its clusters lie among the new rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Flags, Floats, Ints, Matrix, widened
from nearkin.base.clustering import NOISE, ClusterFit
from nearkin.base.contract import Report
from nearkin.base.prototypes import Prototypes
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.lazy import lazy
from nearkin.messages import listing
from nearkin.models.results import RowResults
from nearkin.models.stored import Clusters, StoredModel
from nearkin.preprocessing.preparation import Preparation
from nearkin.preprocessing.row_map import RowMap
from nearkin.preprocessing.translation import Translation
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint
from nearkin.scores.transitions import Overlap, Overlaps, match_clusters
from nearkin.search.embedding import embed
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.tables.column import Column, join_columns

_CHUNK_VALUES = 2**21
_REACH = 0.99  # of a cluster's rows are within its reach
_GONE = 0.1  # of the rows that an old cluster should get; with fewer within reach, it has gone
_STILL_WITHIN = 0.9  # of the rows; with fewer within reach, the old clusters leave something out
_STRETCHED = 1.9  # times a column's old weight, or a part of it


class OldLabels(NamedTuple):
    """Holds the old cluster of each new row, and whether the row is within that cluster's reach."""

    labels: Ints
    in_reach: Flags


@dataclass(frozen=True, eq=False)
class Previous:
    """Relates an earlier clustering to rows that were prepared by `preparation`."""

    stored: StoredModel
    preparation: Preparation
    ids: Column | None  # of the old training rows
    labels: Ints  # one for each of `ids`

    @classmethod
    def of(
        cls, stored: StoredModel, preparation: Preparation, rows: RowResults | None = None
    ) -> "Previous":
        """Keeps what a new fit needs of a model, and of its training results if ids matter."""
        lean = replace(stored, training_rows=RowResults(RowMap(0)))  # it may be sent to workers
        if rows is None or rows.ids is None:
            return cls(lean, preparation, None, np.empty(0, np.int64))
        return cls(lean, preparation, _ids_of(rows), rows.labels())

    @property
    def clusters(self) -> Clusters:
        """Gives the old clusters."""
        return self.stored.require_clusters()

    def old_labels(self, rows: Matrix) -> OldLabels:
        """Predicts new rows with the old model."""
        predicted = OldLabels(np.full(len(rows), NOISE), np.zeros(len(rows), bool))
        if not (len(self._backward.target_columns) and len(self.clusters.numbers)):
            return predicted
        width = max(rows.shape[1], len(self.stored.preparation.means))
        size = min(1 + _CHUNK_VALUES // width, max(len(rows), 1))
        for start in range(0, len(rows), size):
            checkpoint()
            span = slice(start, start + size)
            with scratch():
                reserve(size * (48 * width + 64), "Comparing with `previous`")
                old = self._backward.apply(widened(rows[span]))
                predicted.labels[span] = labels = self._predict(old)
                predicted.in_reach[span] = self._distances(old, labels) <= self._reaches[labels]
        return predicted

    def still_fits(self, predicted: OldLabels) -> bool:
        """Tells whether each old cluster is among some new rows, and few lie beyond them all."""
        labels, in_reach = predicted
        expected = self.clusters.sizes * (len(labels) / self.stored.n_samples)
        found = np.bincount(labels[in_reach], minlength=len(expected))
        is_gone = found < np.floor(_GONE * expected)
        return not is_gone.any() and bool(found.sum() >= _STILL_WITHIN * expected.sum())

    def start(self, rows: Matrix, predicted: OldLabels) -> tuple[Matrix, Floats]:
        """Gives the old centres among the new rows, and how many of those each one reaches.

        In a column that the old model lacks, a centre has the mean of the rows that it reaches.
        """
        numbers = self.clusters.numbers
        forward = Translation.between(self.stored.preparation, self.preparation)
        centres = forward.apply(self.clusters.centers[numbers])
        labels = np.where(predicted.in_reach, predicted.labels, NOISE)
        sizes = np.bincount(labels + 1, minlength=len(self.clusters.sizes) + 1)[numbers + 1]
        for column in np.setdiff1d(np.arange(rows.shape[1]), forward.target_columns):
            sums = np.bincount(labels + 1, rows[:, column], len(self.clusters.sizes) + 1)
            centres[:, column] = sums[numbers + 1] / np.maximum(sizes, 1)
        return centres, sizes.astype(np.float64)

    def compare(self, rows: Matrix, labels: Ints, results: RowResults, count: int) -> Overlaps:
        """Compares one partition's rows, which a fit has put in `count` clusters, with the old."""
        with scratch():
            reserve(96 * (len(rows) + len(self.labels)), "Comparing with `previous`")
            predicted = self.old_labels(rows)
            back, old = self._returning(_ids_of(results), len(rows))
            return Overlaps(
                Overlap.of(old, labels[back]),
                Overlap.of(predicted.labels[back], labels[back]),
                Overlap.of(predicted.labels[~back], labels[~back]),
                np.bincount(labels[predicted.in_reach] + 1, minlength=count + 1)[1:],
            )

    def carry_over(
        self, found: ClusterFit[Any], report: type[Report], sizes: Ints, overlaps: Overlaps
    ) -> ClusterFit[Any]:
        """Gives a fit's clusters, of these sizes, the old numbers, and adds `transitions`."""
        can_predict = bool(len(self._backward.target_columns))
        if not (len(overlaps.by_ids.rows) or can_predict):
            raise InvalidInput(
                "The rows cannot be compared with `previous`, as they have none of its ids and "
                f"none of its features: {listing(self.stored.preparation.features.columns)}.",
                code="nothing_in_common",
            )
        old_shares = self.clusters.sizes / self.stored.n_samples
        numbering, transitions, notes = match_clusters(overlaps, old_shares, sizes, can_predict)
        found = found.renumbered(numbering, report)
        details = {**found.details, "transitions": transitions}
        return replace(found, details=details, notes=(*found.notes, *self._notes(), *notes))

    @lazy
    def _backward(self) -> Translation:
        return Translation.between(self.preparation, self.stored.preparation)

    def _notes(self) -> list[str]:
        notes, stretches = [], self._backward.stretches()
        if shifted := [name for name, s in stretches.items() if max(s, 1 / s) > _STRETCHED]:
            notes.append(
                f"The scaling weighs {listing(shifted, 5)} very differently than in `previous`, "
                "which moves rows between clusters."
            )
        if not (absent := self._backward.absent):
            return notes
        how = "the other features" if len(self._backward.target_columns) else "their ids alone"
        return [
            *notes,
            f"`previous` counted {listing(absent, 5)}, which this fit lacks or takes as another "
            f"type. Rows were compared by {how}.",
        ]

    def _predict(self, old: Matrix) -> Ints:
        """Labels translated rows: by the model if it can take them, and else by its sample."""
        stored = self.stored
        try:
            if not self._backward.absent:
                stored.metric.check(old)
                return stored.predict_labels(old)
        except InvalidRow:
            pass
        return self._prototypes.predict(self._shared(old)).labels

    @property
    def _sample(self) -> tuple[Matrix, Ints]:
        """Gives some old rows and their labels, which every clustering in the store has kept."""
        sample = self.stored.sample
        assert sample and sample.labels is not None  # noqa: PT018
        return sample.rows, sample.labels

    @lazy
    def _prototypes(self) -> Prototypes:
        rows, labels = self._sample
        return Prototypes(self._shared(rows), labels, Metric())

    def _shared(self, old: Matrix) -> Matrix:
        """Keeps what both fits have of old rows, in a space where distance is Euclidean."""
        if self._backward.absent:
            return old.take(self._backward.target_columns, axis=1)
        return embed(self.stored.metric, old)

    @lazy
    def _centres(self) -> Matrix:
        return self._shared(np.nan_to_num(self.clusters.centers))

    def _distances(self, old: Matrix, labels: Ints) -> Floats:
        distances: Floats = np.linalg.norm(self._shared(old) - self._centres[labels], axis=1)
        return distances

    @lazy
    def _reaches(self) -> Floats:
        """Gives how far from its centre each old cluster reaches, and last that noise does not.

        That is as far as nearly all its rows, and at least a third of the way to the next centre.
        """
        rows, labels = self._sample
        distances, numbers = self._distances(rows, labels), self.clusters.numbers
        reaches = np.full(len(self._centres) + 1, -1.0)
        for number in numbers:
            own = distances[labels == number]
            reaches[number] = np.quantile(own, _REACH) * (1 + 1e-9) if len(own) else np.inf
        if len(numbers) > 1:
            gaps = Index(centres := self._centres[numbers], Metric()).nearest(centres, 2).distances
            reaches[numbers] = np.maximum(reaches[numbers], gaps[:, 1] / 3)
        return reaches

    def _returning(self, ids: Column | None, count: int) -> tuple[Flags, Ints]:
        """Marks the new rows whose id named just one old row, and gives those rows' old labels."""
        if ids is None or self.ids is None:
            return np.zeros(count, bool), self.labels[:0]
        spelt = len(ids) + len(self.ids) if ids.strings or self.ids.strings else 0
        reserve(4 * (ids.size + self.ids.size) + 160 * spelt, "Comparing with `previous`")
        both = join_columns([self.ids, ids])
        keys, filled = np.zeros(len(both), np.int64), np.flatnonzero(~both.blank())
        keys[filled] = both.take(filled).distinct()[0] + 1
        old, new = keys[: len(self.ids)], keys[len(self.ids) :]
        labels = np.empty(len(both) + 1, np.int64)
        labels[old] = self.labels
        back = (np.bincount(old, minlength=len(labels))[new] == 1) & (new > 0)
        return back, labels[new[back]]


def _ids_of(results: RowResults) -> Column | None:
    """Gives the ids of the rows that were not dropped."""
    ids, kept = results.ids, results.row_map.rows
    return ids if ids is None or kept is None else ids.take(kept)
