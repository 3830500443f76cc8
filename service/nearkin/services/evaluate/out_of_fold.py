"""Scores k-NN by cross-validation, and gives what it predicted for each row."""

from typing import Any

from numpy.typing import NDArray

from nearkin.algorithms import knn
from nearkin.arrays import Ints
from nearkin.base.neighbours import PREDICTIONS, PROBABILITIES, NeighbourParams
from nearkin.errors import InvalidInput
from nearkin.models.reply_size import NUMBER_BYTES, check_reply
from nearkin.models.results import ResultColumn, RowResults, columns_of
from nearkin.preprocessing.row_map import RowMap
from nearkin.preprocessing.training import params_of, prepare_table
from nearkin.scores.scorer import Scorer
from nearkin.selection.cross_validation import CrossValidation
from nearkin.services.evaluate.predictions import add_predictions, can_score_probabilities
from nearkin.services.evaluate.request import FEATURES, ROWS, VOTE, EvaluateRequest, allow, require
from nearkin.services.evaluate.scorecard import Scorecard
from nearkin.services.replies import kept_columns
from nearkin.store import Store
from nearkin.tables.table import Table

_OWN = {"cv", "groups", "sample_weight", "class_weight", "positive_class"}


def of_folds(_: Store, table: Table | None, request: EvaluateRequest) -> Scorecard:
    """Scores the pooled predictions of all folds."""
    table = require(table, "cv", "`data` too")
    allow(request, "`cv`", _OWN | FEATURES | VOTE | ROWS)
    inputs, params = kept_columns(table, request.keep), params_of(request, NeighbourParams)
    prepared = prepare_table(table, request, params)
    validation = CrossValidation(prepared, knn.ALGORITHM, params, request.cv)
    card = Scorecard(validation.notes(), fields=validation.preparation.describe())
    tested = validation.tested
    if request.return_probabilities:
        if validation.target.classes is None:
            raise InvalidInput("`return_probabilities` needs classes. Send `task`: classification.")
        check_reply(len(tested) * len(validation.target.classes) * NUMBER_BYTES)
    wanted = request.return_probabilities or can_score_probabilities(
        card, len(tested), validation.target
    )
    (scorer,) = validation.run(None, wanted)
    add_predictions(card, scorer, request.positive_class, not params.class_weight)
    if columns := _columns(scorer, validation.folds[tested], request):
        row_map = prepared.row_map
        if len(tested) < len(prepared.rows):
            row_map = RowMap(row_map.total, row_map.renumber(tested))
        classes = {"classes": scorer.truth.classes} if request.return_probabilities else {}
        id_name = prepared.preparation.id_name
        card.rows = RowResults(row_map, prepared.ids, id_name, columns, classes, inputs)
    return card


def _columns(scorer: Scorer, folds: Ints, request: EvaluateRequest) -> tuple[ResultColumn, ...]:
    outputs: dict[str, NDArray[Any]] = {}
    if request.return_predictions:
        outputs[PREDICTIONS.name] = scorer.truth.decode(scorer.predicted)
    if request.return_probabilities and scorer.probabilities is not None:
        outputs[PROBABILITIES.name] = scorer.probabilities
    more = (ResultColumn("folds", "fold", folds),) if request.return_folds else ()
    return columns_of((PREDICTIONS, PROBABILITIES), outputs) + more
