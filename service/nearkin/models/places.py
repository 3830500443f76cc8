"""The places of a clustering's training rows, which it keeps so that it can be mapped."""

from nearkin.arrays import widened
from nearkin.models.results import ResultColumn
from nearkin.preprocessing.preparation import Prepared

PLACES = "places"  # no `Output` has this name, so no reply selects the column


def places_of(prepared: Prepared) -> tuple[ResultColumn, ...]:
    """Gives the column of the rows' latitudes and longitudes, if those are all that counts."""
    if prepared.preparation.features.coordinates and not prepared.preparation.scaling:
        return (ResultColumn(PLACES, "", widened(prepared.rows)),)
    return ()
