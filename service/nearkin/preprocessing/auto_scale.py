"""Chooses a scale under which no column drowns in another's unit, or in its own extremes."""

import re
from collections.abc import Callable

import numpy as np

from nearkin.arrays import Flags, Floats, Ints, Matrix
from nearkin.messages import Note, listing
from nearkin.preprocessing.features import Features
from nearkin.preprocessing.fields import FitSettings, Scale
from nearkin.tables.names import words_of
from nearkin.tables.statistics import Statistics

# Says which row has the most extreme value in a column of the matrix, if that is known.
FindExtreme = Callable[[int], str]

_UNEVEN = 5  # times; the narrower column then has under 4% of the squared distance
_SERIES = 16  # columns, such as pixels, whose names differ only in a number
_UNEVEN_IN_SERIES = 10  # times the typical column's spread
# A tail is long if this share of the rows holds that share of the variance...
_TAIL_ROWS, _TAIL_SHARE = 0.01, 0.35
_FAR = 5  # ...and one is this many standard deviations out
_UNIT = re.compile(r"[mck]?m|in|ft|[mk]?g|lbs?|m?s|min|usd|eur|gbp|pct|percent")
_AXIS = re.compile(r"\b([xyz]|easting|northing|(pca?|umap|tsne|dim|component) \d+)$")
_STANDARDISED = (
    "The columns were standardised, so that none drowns in another's unit. "
    "Send `scale`: none to keep their units."
)


def choose_scale(
    features: Features,
    statistics: Statistics,
    sample: Matrix,
    settings: FitSettings,
    find_extreme: FindExtreme,
) -> tuple[Scale, list[Note]]:
    """Gives the scale that `auto` stands for in a table whose columns have their own units."""
    if settings.states_distance or not settings.is_scalable or features.coordinates:
        return "none", []
    numbers = features.of_type("number", "latitude", "longitude")
    compared = numbers if numbers.any() else features.of_type("date")
    columns = np.flatnonzero(compared & (statistics.deviation > 0))
    if not len(columns):
        return "none", []
    names = [words_of(features.names[column]) for column in columns.tolist()]
    deviations, beside_vector = statistics.deviation[columns], features.of_type("vector").any()
    # A slip in a narrow column of a series would go unseen among the wide ones.
    typical = float(np.quantile(deviations, 0.25 if settings.for_outliers else 0.5))
    if not beside_vector and _share_a_unit(names if features.named else [], deviations, typical):
        return "none", []
    if settings.for_outliers:
        return "standard", [_STANDARDISED]
    if (tailed := _long_tailed(statistics, sample, columns)).any():
        return "robust", [_tail_note(features, statistics, columns[tailed], find_extreme)]
    endings = {words[-1] if words else "" for words in names}
    has_unit = features.named and len(endings) == 1 and _UNIT.fullmatch(endings.pop())
    if not beside_vector and (has_unit or deviations.max() <= _UNEVEN * deviations.min()):
        return "none", []
    return "standard", [_STANDARDISED]


def _share_a_unit(names: list[list[str]], deviations: Floats, typical: float) -> bool:
    """Tells whether these are the axes of one space, or a long series such as pixels."""
    if len(names) > 1 and all(_AXIS.search(" ".join(words)) for words in names):
        return len({_AXIS.sub("", " ".join(words)) for words in names}) == 1  # not acc_x, gyro_x
    stems = {tuple(word for word in words if not word.isdigit()) for words in names}
    even = deviations.max() <= _UNEVEN_IN_SERIES * typical
    return bool(len(deviations) >= _SERIES and len(stems) <= 1 and even)


def _long_tailed(statistics: Statistics, sample: Matrix, columns: Ints) -> Flags:
    """Marks the columns in which a few far rows hold enough variance to be a cluster."""
    scores = (sample[:, columns] - statistics.mean[columns]) / statistics.deviation[columns]
    few = max(1, int(_TAIL_ROWS * len(sample)))
    in_sample = np.partition(scores**2, -few, axis=0)[-few:].sum(axis=0) / len(sample)
    farthest = _farthest(statistics)[columns]  # which a sample may have missed
    share = np.maximum(in_sample, farthest**2 / statistics.count[columns])
    tailed: Flags = (share > _TAIL_SHARE) & (farthest > _FAR)
    return tailed


def _farthest(statistics: Statistics) -> Floats:
    """Gives how many standard deviations from its mean each column's most extreme value is."""
    gaps = np.maximum(statistics.high - statistics.mean, statistics.mean - statistics.low)
    farthest: Floats = gaps / np.where(statistics.deviation > 0, statistics.deviation, 1)
    return farthest


def _tail_note(
    features: Features, statistics: Statistics, columns: Ints, find: FindExtreme
) -> Note:
    columns = columns[np.argsort(-_farthest(statistics)[columns], kind="stable")]
    names = [features.names[column] for column in columns.tolist()]
    where = f" The most extreme is in {row}." if (row := find(int(columns[0]))) else ""
    return (
        f"A few rows have extreme values in {listing(names, 5)}, so `scale` is robust, which keeps "
        f"them from deciding the result.{where} `scale`: standard gives them their full weight."
    )
