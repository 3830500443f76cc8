"""Predicts rows by k-NN from other rows alone. One search a fold serves every `n_neighbors`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Ints, Matrix
from nearkin.base.contract import Target, Training
from nearkin.base.fields import Auto
from nearkin.base.neighbours import NeighbourParams
from nearkin.base.vote import vote
from nearkin.errors import InvalidInput
from nearkin.messages import Note
from nearkin.preprocessing.learning import PreparedTraining
from nearkin.preprocessing.training import training_of
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import stage
from nearkin.runtime.threads import map_items
from nearkin.search.index import Index, Neighbours, index_memory, search_memory
from nearkin.search.metrics import Metric
from nearkin.selection.folds import NEVER, Scheme, assign_folds
from nearkin.selection.neighbour_count import choose_neighbours


class Predictions(NamedTuple):
    """What was predicted for some rows, beside what is true of them."""

    predicted: Matrix  # a row for each count, and a column for each row that was held out
    truth: Target


class CrossValidation:
    """Splits a prepared table into folds, and predicts each from the others."""

    def __init__(self, prepared: PreparedTraining, params: NeighbourParams, scheme: Scheme) -> None:
        self.training = training_of(prepared, params)
        if self.training.target is None:
            raise InvalidInput("Cross-validation needs a `target` to predict.")
        self._prepared, self._params, self._scheme = prepared, params, scheme
        self._target = self.training.target
        self.folds = assign_folds(self._target, scheme, params.random_state)
        # The training rows of the fold that has the fewest.
        self.fewest_rows = len(self.folds) - int(np.bincount(self.folds + 1)[1:].max())

    def run(self, counts: Sequence[int | Auto]) -> Predictions:
        """Predicts the held-out rows with each count. `auto` is chosen anew in each fold."""
        most = max(1 if count == "auto" else count for count in counts)
        if most > self.fewest_rows:
            raise InvalidInput(
                f"`n_neighbors` is {most}, but a fold has only {self.fewest_rows} training rows. "
                f"Send {self.fewest_rows} or fewer.",
                code="too_few_rows",
            )
        rows, width = self.training.rows.shape
        reserve(rows * (24 * len(counts) + 32), "Cross-validation", "Send fewer `candidates`.")
        predicted = np.empty((len(counts), rows))
        if self._scheme == "loo":
            predicted[:] = self._predict(self.training, None, np.arange(rows), counts)
        else:
            total = int(self.folds.max()) + 1
            for fold in range(total):
                with stage(fold / total, (fold + 1) / total), scratch():
                    reserve(rows * (8 * width + 40), "A fold of the cross-validation")
                    held = np.flatnonzero(self.folds == fold)
                    predicted[:, held] = self._predict(*self._split(fold, held), held, counts)
        tested = self.folds != NEVER
        return Predictions(
            predicted[:, tested], replace(self._target, values=self._target.values[tested])
        )

    def on_training_rows(self, counts: Sequence[int]) -> Predictions:
        """Predicts every row by a model of all rows, itself included."""
        rows = self.training.rows
        return Predictions(
            self._predict(self.training, rows, np.arange(len(rows)), counts), self._target
        )

    def notes(self) -> list[Note]:
        """Gives what the reader of the scores should know."""
        notes = list(self._prepared.notes)
        if self._scheme == "loo":
            notes.append("Leave-one-out learns the preparation once, from all rows.")
            if self._params.n_neighbors == "auto":
                notes.append(
                    "`n_neighbors` was chosen on these rows, so the scores are a little high."
                )
        elif isinstance(self._scheme, int) and self._target.classes:
            fewest = np.bincount(self._target.values.astype(np.int64)).min()
            if fewest < self._scheme:
                notes.append(f"The smallest class has fewer rows than there are folds: {fewest}.")
        return notes

    def _split(self, fold: int, held: Ints) -> tuple[Training, Matrix]:
        seen, whole = np.flatnonzero(self.folds != fold), self.training
        rows, queries = self._prepared.fold(seen, held)
        with self._prepared.restating(seen):
            metric = Metric.learn(self._params.metric, rows, self._params.p)
        with self._prepared.restating(held):
            metric.check(queries)
        weights = None if whole.weights is None else whole.weights[seen]
        target = replace(self._target, values=self._target.values[seen])
        return Training(rows, metric, weights, target), queries

    def _predict(
        self, known: Training, queries: Matrix | None, held: Ints, counts: Sequence[int | Auto]
    ) -> Matrix:
        """Predicts the queries or, without any, each known row from the others."""
        sizes = [choose_neighbours(known, self._params) if k == "auto" else k for k in counts]
        most, width = max(sizes), known.rows.shape[1]

        def predicted(found: Neighbours, count: int) -> Matrix:
            assert known.target
            return vote(
                found, known.target, self._params.weights, known.weights, count=count
            ).values

        with scratch(), self._prepared.restating(held):
            search = search_memory(len(held), width, most + 1) * (3 if queries is None else 1)
            reserve(index_memory(*known.rows.shape) + search, f"Finding {most} neighbours a row")
            index = Index(known.rows, known.metric)
            found = index.nearest_others(most) if queries is None else index.nearest(queries, most)
            return np.array(map_items(lambda count: predicted(found, count), sizes))
