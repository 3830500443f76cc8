"""Predicts rows by a model of other rows alone. One search a fold serves every `n_neighbors`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Cube, Ints, Matrix
from nearkin.base.contract import Options, Outputs, Target, Training
from nearkin.base.neighbours import (
    PROBABILITIES,
    VOTES,
    NeighbourAlgorithm,
    NeighbourModel,
    NeighbourParams,
)
from nearkin.errors import InvalidInput
from nearkin.messages import Note, counted
from nearkin.preprocessing.learning import PreparedTraining
from nearkin.preprocessing.training import training_of
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import stage
from nearkin.runtime.threads import map_items, thread_count
from nearkin.scores.scorer import Scorer
from nearkin.search.index import Neighbours
from nearkin.search.metrics import Metric
from nearkin.selection.copies import count_split_copies, find_copies
from nearkin.selection.folds import NEVER, Scheme, assign_folds, assign_group_folds
from nearkin.selection.learning.learner import tune
from nearkin.selection.leave_out import nearest_outside

_USUAL_FOLDS = 10
_BLOCK = 2**22  # neighbours or probabilities that are found at once


class _Results(NamedTuple):
    """Collects the predictions, by the count of neighbours and then by row."""

    counts: Sequence[int] | None  # None for the one count that the fit settles on
    predicted: Matrix
    probabilities: Cube  # with no columns if they are not wanted

    def write(self, position: int, places: Ints, outputs: Outputs) -> None:
        self.predicted[position, places] = outputs[VOTES]
        if self.probabilities.size:
            self.probabilities[position, places] = outputs[PROBABILITIES.name]

    def scorers(self, truth: Target, repeats: float = 1.0) -> list[Scorer]:
        return [
            Scorer(values, truth, shares if shares.size else None, repeats=repeats)
            for values, shares in zip(self.predicted, self.probabilities, strict=True)
        ]


class CrossValidation:
    """Splits a prepared table into folds, and predicts each from the others.

    The rows of one of the table's `groups` share a fold. If it has none, `join_copies` makes
    copies share one. Without a `scheme` there are ten folds, or as many as the table allows.
    """

    def __init__(
        self,
        prepared: PreparedTraining,
        algorithm: NeighbourAlgorithm[Any],
        params: NeighbourParams,
        scheme: Scheme | None,
        *,
        join_copies: bool = False,
    ) -> None:
        training = training_of(prepared, params)
        if training.target is None:
            raise InvalidInput("Cross-validation needs a `target` to predict.")
        self._prepared, self._algorithm, self._params = prepared, algorithm, params
        self.target, self.copies = training.target, find_copies(training)
        named = prepared.target("classification", "groups")
        self._joins_copies = join_copies and named is None and self.copies is not None
        groups = None if named is None else named.values.astype(np.int64)
        if self._joins_copies:
            groups = self.copies
        self._training = replace(training, groups=groups)
        units = len(training.rows) if groups is None else int(groups.max()) + 1
        self._scheme = scheme = scheme or max(min(_USUAL_FOLDS, units), 2)
        if scheme == "loo" and prepared.settings.fields.feature_weights == "auto":
            raise InvalidInput("`feature_weights` auto is learnt in each fold. Send `cv`: 10.")
        self._skips_learning = scheme == "loo" and training.values is not None
        if self._skips_learning:
            self._training = replace(self._training, values=None)
        with stage(0, 0), prepared.restating():
            self._whole = tune(self._training, prepared.preparation, params)
        self.preparation = self._whole.preparation  # what a fit of all rows would have
        seed = params.random_state
        if groups is None:
            self.folds = assign_folds(self.target, scheme, seed)
        else:
            strata = self.target if self._joins_copies else None
            self.folds = assign_group_folds(groups, strata, scheme, seed)
        self.tested = np.flatnonzero(self.folds != NEVER)
        # The training rows of the fold that has the fewest.
        self.fewest_rows = len(self.folds) - int(np.bincount(self.folds + 1)[1:].max())

    def run(self, counts: Sequence[int] | None, probabilities: bool) -> list[Scorer]:
        """Predicts the `tested` rows with each count, or else once, as the parameters say.

        What is `auto` is chosen anew in each fold.
        """
        most = max(counts) if counts else self._params.n_neighbors
        if most != "auto" and most > self.fewest_rows:
            raise InvalidInput(
                f"`n_neighbors` is {most}, but a fold has only {self.fewest_rows} training rows. "
                f"Send {self.fewest_rows} or fewer.",
                code="too_few_rows",
            )
        results = self._new_results(counts, len(self.tested), probabilities)
        rows, width = self._training.rows.shape
        if self._scheme == "loo":
            self._predict(self._training, None, self.tested, self.tested, results)
        else:
            total, folds = int(self.folds.max()) + 1, self.folds[self.tested]
            for fold in range(total):
                with stage(fold / total, (fold + 1) / total), scratch():
                    reserve(rows * (8 * width + 56), "A fold of the cross-validation")
                    places = np.flatnonzero(folds == fold)
                    held = self.tested[places]
                    self._predict(*self._split(fold, held), held, places, results)
        truth = self.target.take(self.tested)
        if self.copies is None:
            return results.scorers(truth)
        copies = self.copies[self.tested]
        return results.scorers(truth, float(np.bincount(copies)[copies].mean()))

    def on_training_rows(self, counts: Sequence[int], probabilities: bool) -> list[Scorer]:
        """Predicts every row by a model of all rows, itself included."""
        every = np.arange(len(self.folds))
        results = self._new_results(counts, len(every), probabilities)
        self._predict(self._whole.training, self._whole.training.rows, every, every, results)
        return results.scorers(self.target)

    def notes(self) -> list[Note]:
        """Gives what the reader of the scores should know."""
        notes = [*self._prepared.notes_for(self.preparation), *self._copy_notes()]
        if self._skips_learning:
            notes.append(
                "Leave-one-out scores the plain k-NN, where a fit would learn its distance. "
                "Send `cv`: 10 to score that."
            )
        if self._scheme == "loo":
            notes.append("Leave-one-out learns the preparation once, from all rows.")
            if self._params.n_neighbors == "auto":
                notes.append(
                    "`n_neighbors` was chosen on these rows, so the scores are a little high."
                )
        elif isinstance(self._scheme, int) and self.target.classes:
            fewest = np.bincount(self.target.values.astype(np.int64)).min()
            if fewest < self._scheme:
                notes.append(
                    f"The smallest class has {counted(int(fewest), 'row')}, so some folds lack it."
                )
        return notes

    def _copy_notes(self) -> list[str]:
        if self.copies is None:
            return []
        if self._joins_copies:
            repeats = counted(len(self.copies) - int(self.copies.max()) - 1, "row")
            return [
                f"Found {repeats} repeating an earlier one. Copies were held out together, "
                "or they would predict each other and favour `n_neighbors` 1."
            ]
        split = count_split_copies(self.copies, self.folds, self.tested)
        note = (
            f"The scores are too high for new rows, as {split:,} of the {len(self.tested):,} rows "
            "held out had a copy among the training rows. Remove the copies, or send `groups` "
            "that keep them in one fold."
        )
        return [note] if split else []

    def _new_results(
        self, counts: Sequence[int] | None, rows: int, probabilities: bool
    ) -> _Results:
        shape = len(counts) if counts else 1, rows
        classes = len(self.target.classes or ()) if probabilities else 0
        advice = "Send fewer `candidates`." if counts else ""
        reserve(rows * (8 * shape[0] * (1 + classes) + 64), "Cross-validation", advice)
        return _Results(counts, np.empty(shape), np.empty((*shape, classes)))

    def _split(self, fold: int, held: Ints) -> tuple[Training, Matrix]:
        """Gives the other folds' rows, prepared and tuned on their own, and this fold's queries."""
        seen, whole = np.flatnonzero(self.folds != fold), self._training
        rows, queries = self._prepared.fold(seen, held)
        with self._prepared.restating(seen):
            metric = Metric.learn(self._params.metric, rows, self._params.p)
        with self._prepared.restating(held):
            metric.check(queries)
        weights = None if whole.weights is None else whole.weights[seen]
        groups = None if whole.groups is None else whole.groups[seen]
        known = Training(rows, metric, weights, self.target.take(seen), groups)
        if whole.values is None:
            return known, queries
        with stage(0, 0):
            known = replace(known, values=whole.values[seen])
            known, preparation, _ = tune(known, self._prepared.preparation, self._params)
        splines = preparation.splines
        return known, splines.apply(whole.values[held]) if splines else queries

    def _predict(
        self, known: Training, queries: Matrix | None, held: Ints, places: Ints, results: _Results
    ) -> None:
        """Fits `known`, and predicts the queries or, without any, each known row from the others.

        `held` numbers those rows in the table, and `places` in the results.
        """
        with scratch():
            model, options = self._fit(known, results)
            most, classes = options["n_neighbors"], results.probabilities.shape[2]
            index, step = model.index, 1 + _BLOCK // max(most, classes)  # it outlasts the blocks
            for start in range(0, len(held), step):
                block = slice(start, start + step)
                done = start / len(held), min((start + step) / len(held), 1)
                with stage(*done), scratch(), self._prepared.restating(held[block]):
                    voting = min(thread_count(), len(results.predicted))
                    reserve(len(held[block]) * 8 * (classes + 3) * voting, "The votes")
                    rows = (known.rows if queries is None else queries)[block]
                    if queries is None:
                        found = nearest_outside(index, held[block], most, known.groups)
                    elif results.counts:
                        found = model.nearest(rows, most)
                    else:
                        outputs = self._algorithm.predict_outputs(model, rows, options)
                        results.write(0, places[block], outputs)
                        continue
                    vote = partial(self._vote, model, rows, found, options, places[block], results)
                    map_items(vote, enumerate(results.counts or [most]))

    def _fit(self, known: Training, results: _Results) -> tuple[NeighbourModel, Options]:
        params = self._params
        if results.counts:
            params = params.model_copy(update={"n_neighbors": max(results.counts)})
        with stage(0, 0):
            params, _ = self._algorithm.resolve(known, params)
            if results.counts:  # a learnt vote has come with a count of its own
                params = params.model_copy(update={"n_neighbors": max(results.counts)})
            fitted = self._algorithm.fit(known, params)
        wanted = {PROBABILITIES.flag: bool(results.probabilities.size)}
        return fitted.model, {**dict(params), **fitted.chosen, **wanted}

    def _vote(
        self,
        model: NeighbourModel,
        rows: Matrix,
        found: Neighbours,
        options: Options,
        places: Ints,
        results: _Results,
        candidate: tuple[int, int],
    ) -> None:
        position, count = candidate
        options = {**options, "n_neighbors": count}
        results.write(position, places, self._algorithm.outputs_from(model, rows, found, options))
