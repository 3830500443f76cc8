"""Chooses the picture of an evaluation: the confusion matrix, or predicted against true amounts."""

from functools import partial

from nearkin.errors import InvalidInput
from nearkin.plots.amounts import draw_amounts
from nearkin.plots.canvas import Drawing, plain
from nearkin.plots.confusion import draw_confusion
from nearkin.services.evaluate.predictions import MOST_CLASSES
from nearkin.services.evaluate.scorecard import Scorecard
from nearkin.tables.column import Column


def picture_of(card: Scorecard, target: Column | str | None) -> Drawing:
    """Works out the picture of the predictions that were scored."""
    if (scorer := card.scorer) is None:
        raise InvalidInput(
            "Only the scores of predictions have a picture. Ask for JSON, or draw a clustering "
            "with /models/{id}/plot."
        )
    name = plain(target, 40) if isinstance(target, str) else ""
    if scorer.truth.classes is None:
        return partial(draw_amounts, name=name or "amount", scorer=scorer)
    if "confusion" not in card.fields:
        raise InvalidInput(f"Over {MOST_CLASSES} classes are too many to draw. Ask for JSON.")
    return partial(
        draw_confusion, name=name or "class", scorer=scorer, counts=card.fields["confusion"]
    )
