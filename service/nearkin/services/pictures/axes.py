"""Chooses the plane in which a model's rows are drawn."""

from typing import Literal

import numpy as np

from nearkin.arrays import Matrix
from nearkin.base.clustering import NOISE
from nearkin.errors import InvalidInput
from nearkin.messages import listing, quote
from nearkin.models.sample import Sample
from nearkin.models.stored import StoredModel
from nearkin.plots.neighbour_layout import of_neighbours
from nearkin.plots.places import of_places
from nearkin.plots.plane import Components, Plane, main_columns, of_columns, of_components
from nearkin.preprocessing.coordinates import typed_pair
from nearkin.preprocessing.preparation import Preparation
from nearkin.preprocessing.splines import interpolate
from nearkin.search.embedding import embed
from nearkin.search.index import Index
from nearkin.search.metrics import Metric
from nearkin.tables.table import fold

Layout = Literal["auto", "components", "neighbors"]

# Components are kept if the rows are fewer or narrower than this, or if they show this much.
_MANY_ROWS, _MANY_COLUMNS = 100, 16
_ENOUGH_VARIANCE = 0.6
_ENOUGH_AGREEMENT = 0.8  # the share of rows that are drawn next to one of their own group


def plane_of(
    stored: StoredModel,
    sample: Sample,
    x: str | None = None,
    y: str | None = None,
    layout: Layout = "auto",
    *,
    needs_centres: bool = False,
    crop: bool = True,
) -> Plane:
    """Chooses the plane: a map, features in the caller's units, or a layout of all features."""
    features = stored.preparation.features
    names = list(features.sources if stored.preparation.splines else features.names)
    asked = [_column(names, name) for name in (x, y) if name is not None]
    if asked and layout != "auto":
        raise InvalidInput("Send `x` and `y`, or `layout`, but not both.")
    if len(asked) == 1 < len(names):
        raise InvalidInput("Send both `x` and `y`, or neither.")
    if needs_centres and layout == "neighbors":
        raise InvalidInput("A neighbour layout has no place for centres. Leave `layout` out.")
    if not asked and (len(names) > 2 or layout != "auto"):
        return _flattened(stored, sample, "components" if needs_centres else layout)
    columns, unscale = asked or list(range(len(names))), stored.preparation.unscale_points
    types = {name: encoder.type for name, encoder in features.encoders.items()}
    is_sphere = stored.metric.name == "haversine"
    pair = [0, 1] if is_sphere else [names.index(name) for name in typed_pair(types)]
    if sorted(pair) == sorted(columns):
        places = unscale(sample.rows)[:, pair]
        if (np.abs(places) <= [90, 360]).all():  # `column_types` may call any column a latitude
            return of_places(sample.rows, lambda rows: unscale(rows)[:, pair], crop)
    return of_columns(names, columns, unscale, [n for n in types if types[n] == "date"])


def _flattened(stored: StoredModel, sample: Sample, layout: Layout) -> Plane:
    """Makes the plane of two principal components, or of a neighbour layout that starts there."""
    splines = stored.preparation.splines

    def prepared(rows: Matrix) -> Matrix:
        return splines.apply(rows) if splines else rows

    def embedded(rows: Matrix) -> Matrix:
        points = embed(stored.metric, prepared(rows))
        return np.pad(points, ((0, 0), (0, 1))) if points.shape[1] == 1 else points

    points = embedded(sample.rows)
    components = Components.of(points)
    flat = components.project(points)
    if layout == "neighbors" or (
        layout == "auto" and _shows_little(stored, components, flat, sample)
    ):
        return of_neighbours(sample.rows, prepared, stored.metric, flat)
    is_sphere = stored.metric.name == "haversine"  # whose three axes are no columns
    meanings = ["", ""] if is_sphere else _meanings(stored.preparation, sample, components)
    return of_components(components, embedded, meanings)


def _shows_little(
    stored: StoredModel, components: Components, flat: Matrix, sample: Sample
) -> bool:
    """Tells whether wide rows' components lose most of the variance, and mix any groups up."""
    is_wide = len(flat) >= _MANY_ROWS and len(stored.preparation.features.sources) >= _MANY_COLUMNS
    if not is_wide or components.shares.sum() >= _ENOUGH_VARIANCE:
        return False
    target = sample.target
    labels = target.values if target and target.classes else sample.labels
    if labels is None or len(np.unique(labels[labels != NOISE])) < 2:
        return True
    nearest = Index(flat, Metric()).nearest_others(1).indices[:, 0]
    return bool((labels[nearest] == labels)[labels != NOISE].mean() < _ENOUGH_AGREEMENT)


def _meanings(preparation: Preparation, sample: Sample, components: Components) -> list[str]:
    """Words each component by its main columns."""
    features, splines = preparation.features, preparation.splines
    if splines:  # a learnt function of a column need not rise or fall, so only its spread counts
        table = splines.table @ components.directions[: splines.table.shape[1]]
        positions = splines.knots.locate(sample.rows).T
        spreads = np.array([interpolate(each[:, None].copy(), table).std(0) for each in positions])
        return [main_columns(features.sources, each, signed=False) for each in spreads.T]
    # One number of an embedding says nothing to a reader.
    names = np.where(features.of_type("vector"), "", np.array(features.names, object)).tolist()
    return [main_columns(names, each) for each in components.directions[: len(names)].T]


def _column(names: list[str], name: str) -> int:
    alike = [name] if name in names else [other for other in names if fold(other) == fold(name)]
    if len(alike) != 1:
        raise InvalidInput(
            f"An axis is {quote(name)}, but the model's features are {listing(names)}.",
            code="unknown_column",
        )
    return names.index(alike[0])
