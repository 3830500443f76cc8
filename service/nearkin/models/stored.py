"""A fitted model as it is stored. Its values are in prepared units and rows.

These classes' fields are the file format: a new one needs a default, and any other change a
migration in `store.migrations`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any, NamedTuple

import numpy as np
import orjson
import xxhash

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.arrays import AnyMatrix, Ints, Matrix
from nearkin.base.clustering import ClusterFit, ClusteringAlgorithm
from nearkin.base.clusters import ClusterCounts
from nearkin.base.contract import Algorithm
from nearkin.base.neighbours import NeighbourModel
from nearkin.base.numbering import Numbering
from nearkin.errors import InvalidInput
from nearkin.lazy import lazy
from nearkin.messages import Note
from nearkin.models.partitions import PartitionedTable
from nearkin.models.results import RowResults
from nearkin.models.sample import Sample
from nearkin.models.segment import Segment
from nearkin.models.segmented_rows import SegmentedRows
from nearkin.preprocessing.preparation import Preparation
from nearkin.preprocessing.row_map import RowMap
from nearkin.search.metrics import Metric
from nearkin.tables.column import Column
from nearkin.tables.numbers import add_to_hash


class Clusters(NamedTuple):
    """The size and the centre of each cluster, by its number.

    After a fit with `previous` the numbers may have gaps, where the size is 0 and the centre NaN.
    """

    sizes: Ints
    centers: Matrix

    @property
    def numbers(self) -> Ints:
        """Gives the numbers that have a cluster, in rising order."""
        return np.flatnonzero(~np.isnan(self.centers[:, 0]))

    @classmethod
    def of(cls, fit: ClusterFit[Any]) -> "Clusters":
        """Counts the rows of each cluster of a fit."""
        return cls(ClusterCounts.of(fit.labels, len(fit.centers)).sizes, fit.centers)


class PagedRows(NamedTuple):
    """Stands for training rows whose results are in the store's result pages."""

    total: int


@dataclass(frozen=True, eq=False)
class PartitionedRows:
    """Stands for the rows of a neighbour model, which stay in their datasets."""

    source: PartitionedTable
    counts: tuple[int, ...]  # each partition's rows that were not dropped
    classes: Column | None  # a row of the target for each class
    class_sizes: Ints | None


TrainingRows = RowResults | PagedRows | PartitionedRows | SegmentedRows


@dataclass(frozen=True, eq=False)
class StoredModel:
    """An algorithm's model, with all that turns a caller's rows into its input and back."""

    model_id: str | None  # None if it is not in the store
    algorithm_name: str
    params: Mapping[str, Any]  # as resolved, with points in the caller's units
    preparation: Preparation
    metric: Metric
    model: Any  # the algorithm's own class
    n_samples: int
    notes: tuple[Note, ...]
    details: Mapping[str, Any]
    clusters: Clusters | None
    training_rows: TrainingRows  # after an update of a clustering, the last batch's
    sample: Sample | None  # for pictures, if the model is in the store and does not hold its rows
    numbering: Numbering | None = None  # from the labels inside `model` to those everywhere else
    earlier_places: Sample | None = None  # rows that span the outlines of the forgotten batches
    rows_digest: str | None = None  # of the prepared rows whose cluster labels it holds

    @lazy
    def algorithm(self) -> Algorithm[Any, Any]:
        """Gives the algorithm that fitted the model. It answers in the model's own numbers."""
        algorithm = ALGORITHMS[self.algorithm_name]
        if self.numbering and isinstance(algorithm, ClusteringAlgorithm):
            return algorithm.renumbered(self.numbering)
        return algorithm

    @lazy
    def segmented(self) -> SegmentedRows | None:
        """Gives the segments of a neighbour model that holds its own rows, or else None."""
        rows = self.training_rows
        if isinstance(rows, RowResults) and isinstance(self.model, NeighbourModel):
            sample = self.sample if self.preparation.splines else None
            return SegmentedRows((Segment(self.model, rows, sample),))
        return rows if isinstance(rows, SegmentedRows) else None

    @property
    def local_rows(self) -> RowResults:
        """Gives what the model itself holds of its training rows, unless they lie elsewhere."""
        rows = self.training_rows
        return rows if isinstance(rows, RowResults) else _NO_ROWS

    def require_clusters(self, purpose: str = "to show") -> Clusters:
        """Gives the clusters, or refuses a model of another kind. `purpose` ends the message."""
        if self.clusters is None:
            raise InvalidInput(
                f"A {self.algorithm_name} model has no clusters {purpose}.", code="no_labels"
            )
        return self.clusters

    def predict_labels(self, rows: Matrix) -> Ints:
        """Gives the cluster of each of these prepared rows, if the model is a clustering."""
        return self.algorithm.predict_outputs(self.model, rows, self.params)["predictions"]


_NO_ROWS = RowResults(RowMap(0))


def id_of(*ingredients: object) -> str:
    """Makes the id of a model or a result: a hash of all that it depends on."""
    return xxhash.xxh3_128_hexdigest(orjson.dumps(ingredients, option=orjson.OPT_SORT_KEYS))


def digest_of(rows: AnyMatrix) -> str:
    """Hashes prepared rows, so that a clustering knows its own when they are sent again."""
    add_to_hash(digest := xxhash.xxh3_128(), rows)
    return digest.hexdigest()


def array_bytes(value: object) -> int:
    """Adds up the bytes of the arrays in a model, a fit or a reply."""
    if isinstance(value, str):  # such as each name of a wide table
        return 0
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(array_bytes, value))
    return getattr(value, "nbytes", 0)
