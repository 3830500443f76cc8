"""Builds the profile of a clustering: for each cluster, its size, its traits and typical rows."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.clustering import NOISE
from nearkin.base.clusters import centres_of
from nearkin.messages import Note, listing
from nearkin.plots.canvas import plain
from nearkin.preprocessing.preparation import Prepared
from nearkin.profiles import formatting
from nearkin.profiles.columns import Columns
from nearkin.profiles.contrast import Comparison, Trait
from nearkin.profiles.membership import Membership
from nearkin.profiles.traits import TraitChooser
from nearkin.profiles.typical import typical_rows
from nearkin.runtime.memory import reserve
from nearkin.runtime.tasks import checkpoint
from nearkin.search.metrics import Metric

_ROW_BYTES, _CLUSTER_BYTES = 80, 12_000
_EXAMPLE_LENGTH = 200
_OPAQUE_NOTE = (
    "No readable column tells the clusters apart, so the profile names coordinates or codes. "
    "Send text or other columns beside them, and it uses those."
)


class Place(NamedTuple):
    """Where a cluster of places lies."""

    latitude: float
    longitude: float
    radius: float  # metres from there, within which half of its rows, or of its weight, are

    def text(self) -> str:
        """Words the place."""
        where = formatting.position(*self)
        if self.radius < 0.5:
            return f"At {where}"
        return f"Around {where}, half within {formatting.length(self.radius)}"


class ClusterProfile(NamedTuple):
    """What one cluster, or the noise, is like."""

    cluster: int
    size: int
    share: float  # of the weight, if the rows have weights
    weight: float | None
    name: str
    summary: str
    distinguishing: list[Trait]
    place: Place | None
    typical_rows: list[int]  # as the caller numbers them
    typical_ids: list[Any]
    examples: list[str]  # the typical rows' text, if the cluster has words


@dataclass(frozen=True, eq=False)
class Profile:
    """The profiles of all clusters that have rows, by their number, and then of the noise."""

    clusters: list[ClusterProfile]
    comparisons: Callable[[int, bool], list[Comparison]]  # as `TraitChooser.comparisons`
    id_name: str | None  # None if the rows' numbers stand for ids
    notes: tuple[Note, ...]


def profile_of(
    prepared: Prepared, labels: Ints, metric: Metric, roles: Mapping[str, str]
) -> Profile:
    """Profiles the clusters of prepared rows, by every column of their table that has no role."""
    table, weights = prepared.table, prepared.weights()
    numbers, groups = _grouped(labels)
    reserve(_ROW_BYTES * len(table) + _CLUSTER_BYTES * len(numbers), "The profile")
    # The largest weight becomes 1, so that their squares stay finite.
    relative = np.ones(len(labels)) if weights is None else weights / weights.max()
    members = Membership(groups, len(numbers), relative)
    on_globe = metric.name == "haversine"
    coordinates = prepared.preparation.features.match(table) if on_globe else ()
    everyone = _with_dropped_rows(members, prepared)
    columns = Columns(table, everyone, prepared.preparation, {*roles.values(), *coordinates})
    meaningful, opaque = columns.by_preference()
    contrasts, notes = columns.contrasts(meaningful), list[Note]()
    if not (contrasts or on_globe) and (contrasts := columns.contrasts(opaque)):
        notes.append(_OPAQUE_NOTE)
    if columns.ambiguous:
        notes.append(
            f"The profile leaves out {listing(sorted(columns.ambiguous))}, where the day could be "
            "first or second. Fit with `day_first`: true or false."
        )
    chooser = TraitChooser(contrasts)
    chosen = [chooser.choose(group) for group in range(len(numbers))]
    names = _names([traits.leading for traits in chosen])
    ids, id_name = prepared.ids, roles.get("ids", "id")
    if ids is None and (id_name := columns.id_column or ""):
        ids = table.column(id_name)
    typicals = typical_rows(prepared, members, metric)
    centres = centres_of(prepared.rows, groups, metric, relative) if on_globe else None

    def describe(group: int, number: int) -> ClusterProfile:
        checkpoint()
        rows, traits = members.members(group), chosen[group]
        typical = rows[:0] if number == NOISE else typicals[group]
        share, place = float(members.totals[group] / members.totals.sum()), None
        if centres is not None and number != NOISE and members.totals[group]:
            own = None if weights is None else relative[rows]
            place = _place(prepared.rows[rows], own, centres[group], metric)
        text = next((each.column for each in traits.distinguishing if each.words), None)
        examples = dict.fromkeys(columns.texts(text, typical) if text else ())
        return ClusterProfile(
            number,
            len(rows),
            share,
            None if weights is None else float(weights[rows].sum()),
            "Noise" if number == NOISE else formatting.position(*place) if place else names[group],
            _summary(number, share, place, traits.leading),
            traits.distinguishing,
            place,
            typical.tolist(),
            typical.tolist() if ids is None else ids.take(typical).tolist(),
            [_excerpt(example) for example in examples if example],
        )

    clusters = [describe(group, number) for group, number in enumerate(numbers)]
    return Profile(clusters, chooser.comparisons, id_name or None, tuple(notes))


def _grouped(labels: Ints) -> tuple[list[int], Ints]:
    """Gives the labels that occur, with noise last, and each row's position among them."""
    numbers = np.flatnonzero(np.bincount(labels - NOISE)) + NOISE
    if NOISE in numbers:
        numbers = np.roll(numbers, -1)
    positions = np.zeros(int(labels.max(initial=0)) + 2, np.int64)
    positions[numbers] = np.arange(len(numbers))
    return numbers.tolist(), positions[labels]


def _with_dropped_rows(members: Membership, prepared: Prepared) -> Membership:
    """Gives the membership of all the table's rows, in which a dropped one has no weight."""
    total, kept = prepared.row_map.total, prepared.row_map.rows
    if kept is None:
        return members
    groups, weights = np.zeros(total, np.int64), np.zeros(total)
    groups[kept], weights[kept] = members.groups, members.weights
    return Membership(groups, members.count, weights)


def _place(rows: Matrix, weights: Floats | None, centre: Floats, metric: Metric) -> Place:
    latitude, longitude = centre.tolist()
    distances = metric.between(rows, centre[None])[:, 0]
    radius = np.quantile(distances, 0.5, weights=weights, method="inverted_cdf")
    return Place(latitude, longitude, float(radius))


def _names(leading: list[list[Trait]]) -> list[str]:
    """Names each cluster as in "Low Age, high Income", with a further trait if two would match."""

    def name(traits: list[Trait]) -> str:
        text = ", ".join(trait.label for trait in traits) or "nothing stands out"
        # A column's own name keeps its case.
        return text if traits and text.startswith(traits[0].column) else text[0].upper() + text[1:]

    short = [name(traits[: 1 if traits and traits[0].words else 2]) for traits in leading]
    uses = Counter(short)
    return [own if uses[own] == 1 else name(t) for own, t in zip(short, leading, strict=True)]


def _summary(number: int, share: float, place: Place | None, traits: list[Trait]) -> str:
    """Writes one line about a cluster. Only its first comparison says "overall"."""
    compared = next((trait for trait in traits if trait.baseline), None)
    phrases = [place.text()] if place else []
    phrases += [trait.text() if trait is compared else trait.text("") for trait in traits]
    if number == NOISE:
        return "; ".join(["Rows that fit no cluster", *phrases])
    if not phrases and share > 0.9:
        return "All the rows" if share == 1 else "Nearly all the rows"
    return "; ".join(phrases) or "No column sets these rows clearly apart"


def _excerpt(text: str) -> str:
    cut = text if len(text) <= _EXAMPLE_LENGTH else f"{text[: _EXAMPLE_LENGTH - 1]}…"
    return plain(cut, _EXAMPLE_LENGTH).strip()
