"""What each picture of a stored model shows. All come from the sample of its training rows."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from nearkin.arrays import Ints
from nearkin.base.clustering import NOISE
from nearkin.base.clusters import renumbered
from nearkin.base.outliers import OutlierModel
from nearkin.errors import InvalidInput
from nearkin.messages import counted
from nearkin.models.sample import Sample
from nearkin.models.stored import PartitionedRows, StoredModel
from nearkin.plots.canvas import Drawing, plain, render
from nearkin.plots.condensed_tree import draw_condensed_tree
from nearkin.plots.dendrogram import draw_dendrogram
from nearkin.plots.groups import Groups
from nearkin.plots.plane import Plane
from nearkin.plots.scatter import Scatter
from nearkin.plots.silhouettes import draw_silhouettes
from nearkin.plots.weights import draw_weights
from nearkin.runtime.memory import reserve
from nearkin.scores.silhouette import silhouettes
from nearkin.services.pictures.axes import Layout, plane_of
from nearkin.services.pictures.outliers import outlier_drawing

Kind = Literal["clusters", "history", "dendrogram", "silhouette", "weights"]


def picture(drawing: Drawing, media_type: str) -> bytes:
    """Renders a drawing as PNG or SVG."""
    reserve(2**25, "Drawing the picture")
    return render(drawing, media_type)


def drawing_of(
    stored: StoredModel, kind: Kind, x: str | None, y: str | None, layout: Layout = "auto"
) -> Drawing:
    """Works out a picture of this kind, with `x` and `y` as its axes or else in this layout."""
    sample = stored.sample
    assert sample, "`with_sample` gives any model one"
    reserve(4 * sample.rows.nbytes, "Drawing the picture")
    if kind == "clusters" and isinstance(stored.model, OutlierModel):
        return outlier_drawing(stored, sample, x, y, layout)
    if kind in ("clusters", "history"):
        view = plane_of(stored, sample, x, y, layout, needs_centres=kind == "history")
        return (_rows if kind == "clusters" else _history)(stored, sample, view)
    if x is not None or y is not None or layout != "auto":
        raise InvalidInput(
            f"The {kind} picture has axes of its own. Leave `x`, `y` and `layout` out."
        )
    if kind == "weights":
        title, columns = _title(stored, "the columns' weights"), stored.preparation.describe()
        return lambda figure: draw_weights(figure, title, columns["columns"])
    return _dendrogram(stored) if kind == "dendrogram" else _silhouettes(stored, sample)


def _rows(stored: StoredModel, sample: Sample, view: Plane) -> Drawing:
    def scatter(subject: str) -> Scatter:
        return Scatter(_title(stored, subject, sample), view, sample.rows)

    if sample.labels is not None and stored.clusters:
        groups = _clusters(stored)
        draw = scatter(counted(groups.count, "cluster")).of_groups
        return partial(draw, groups=groups, labels=sample.labels, centres=stored.clusters.centers)
    if sample.target is None:
        return scatter("the training rows").of_rows
    name = plain(stored.preparation.roles.get("target", "target"), 24)
    if (classes := sample.target.classes) is None:
        return partial(scatter(name).of_amounts, name=name, amounts=sample.target.values)
    sizes = np.bincount(stored.model.target.values.astype(np.int64), minlength=len(classes))
    if isinstance(rows := stored.training_rows, PartitionedRows) and rows.class_sizes is not None:
        sizes = rows.class_sizes
    groups, labels = Groups(f"{name} (rows)", classes, sizes), sample.target.values.astype(np.int64)
    draw = scatter(f"classes of {name}").of_groups
    return partial(draw, groups=groups, labels=labels, centres=sample.rows[:0])


def _history(stored: StoredModel, sample: Sample, view: Plane) -> Drawing:
    if (history := stored.details.get("history")) is None or sample.labels is None:
        keeps = "history" in stored.algorithm.report.model_fields
        raise InvalidInput(
            f"This {stored.algorithm_name} model has no history. "
            f"Fit {'it again' if keeps else 'k-means'} with `return_history`: true.",
            code="no_history",
        )
    title = _title(stored, f"the centres over {counted(len(history) - 1, 'step')}", sample)
    draw = Scatter(title, view, sample.rows).of_history
    return partial(draw, groups=_clusters(stored), labels=sample.labels, history=history)


def _condensed_tree(stored: StoredModel) -> Drawing:
    reserve(56 * len(stored.model.labels), "Drawing the picture")
    groups, tree = _clusters(stored), stored.model.condensed_tree
    labels = _numbers(stored, stored.model.labels)
    title = _title(stored, f"the condensed tree of {counted(groups.count, 'cluster')}")
    measure = f"Mutual reachability distance ({stored.metric.name})"
    return lambda figure: draw_condensed_tree(figure, title, measure, groups, tree, labels)


def _dendrogram(stored: StoredModel) -> Drawing:
    if hasattr(stored.model, "condensed_tree"):
        return _condensed_tree(stored)
    if (tree := getattr(stored.model, "dendrogram", None)) is None:
        raise InvalidInput(
            f"A {stored.algorithm_name} model has no tree to draw. Fit agnes, diana or hdbscan.",
            code="no_tree",
        )
    rows, ids = stored.local_rows.identify(tree.first_rows)
    names = [f"row {row}" for row in rows] if ids is None else ids.tolist()
    groups, tree = _clusters(stored), replace(tree, labels=_numbers(stored, tree.labels))
    title = _title(stored, f"the tree, cut into {counted(groups.count, 'cluster')}")
    linkage = stored.params.get("linkage")
    measure = f"{f'{linkage.title()} linkage' if linkage else 'Diameter'} ({stored.metric.name})"
    return lambda figure: draw_dendrogram(figure, title, measure, groups, tree, names)


def _silhouettes(stored: StoredModel, sample: Sample) -> Drawing:
    labels = np.empty(0, np.int64) if sample.labels is None else sample.labels
    clustered = np.flatnonzero(labels != NOISE)
    if len(np.unique(labels := labels[clustered])) < 2:
        raise InvalidInput(
            "A silhouette needs a model with two clusters or more.", code="no_silhouette"
        )
    values = silhouettes(sample.rows[clustered], renumbered(labels), stored.metric)
    title = _title(stored, "silhouettes", sample)
    return lambda figure: draw_silhouettes(figure, title, _clusters(stored), labels, values)


def _clusters(stored: StoredModel) -> Groups:
    sizes = stored.require_clusters().sizes
    return Groups("Cluster (rows)", range(len(sizes)), sizes, stored.n_samples - int(sizes.sum()))


def _numbers(stored: StoredModel, labels: Ints) -> Ints:
    """Turns labels from inside the algorithm's model into the numbers that replies show."""
    return stored.numbering.apply(labels) if stored.numbering else labels


def _title(stored: StoredModel, subject: str, sample: Sample | None = None) -> str:
    rows = counted(stored.n_samples, "row")
    if sample and len(sample.rows) < stored.n_samples:
        rows = f"{len(sample.rows):,} of {rows}"
    return f"{stored.algorithm_name}: {subject} ({rows})"
