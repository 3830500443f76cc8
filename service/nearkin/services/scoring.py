"""Scores as a reply gives them: with noise set aside, and a note for each that is undefined."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.base.clustering import NOISE
from nearkin.base.contract import Target
from nearkin.base.fields import Count
from nearkin.messages import Note
from nearkin.runtime.memory import reserve, scratch
from nearkin.scores import prediction
from nearkin.scores.dispersion import Dispersion
from nearkin.scores.silhouette import silhouette_memory, silhouettes
from nearkin.search import metrics
from nearkin.search.embedding import embed
from nearkin.search.metrics import EARTH_RADIUS, Metric

EXACT_ROWS = 50_000
_MOST_CLASSES = 1000  # in a confusion matrix

Noise = Literal["ignore", "cluster"]


class SampleFields(BaseModel):
    """The field of a request that computes silhouettes."""

    sample_size: Count | None = Field(
        None,
        description="The rows whose silhouettes are averaged, each measured against all rows. "
        f"By default all of them, up to {EXACT_ROWS:,}.",
    )


@dataclass
class Scorecard:
    """Collects the reply of an evaluation."""

    notes: list[Note] = field(default_factory=list)
    scores: dict[str, float | None] = field(default_factory=dict)
    fields: dict[str, Any] = field(default_factory=dict)

    def reply(self) -> dict[str, Any]:
        """Gives the reply with all that was added."""
        return {"scores": self.scores, **self.fields, "notes": self.notes}

    def add_predictions(self, predicted: Floats, truth: Target) -> None:
        """Adds the scores of predicted classes or amounts."""
        if truth.classes is None:
            self.scores |= prediction.regression(predicted, truth.values)
            if self.scores["r2"] is None:
                self.notes.append("`r2` is undefined, as the target is constant.")
            return
        codes, count = (
            (predicted.astype(np.int64), truth.values.astype(np.int64)),
            len(truth.classes),
        )
        self.scores |= prediction.classification(*codes)
        self.fields["classes"] = truth.classes
        if count <= _MOST_CLASSES:
            reserve(count * count * 16, "The confusion matrix")
            self.fields["confusion"] = prediction.confusion(*codes, count)
        else:
            self.notes.append(
                f"`confusion` is left out, as there are over {_MOST_CLASSES} classes."
            )

    def add_clustering(
        self, rows: Matrix, labels: Ints, metric: Metric, noise: Noise, size: int | None, seed: int
    ) -> Floats:
        """Adds the scores of a clustering, and gives each row's silhouette or NaN."""
        reserve(len(rows) * 64, "Scoring the clusters")
        is_noise, values = labels == NOISE, np.full(len(rows), np.nan)
        self.scores |= dict.fromkeys(
            ("silhouette", "davies_bouldin", "calinski_harabasz", "inertia")
        )
        self.scores["noise_fraction"] = float(is_noise.mean())
        scored = ~is_noise | (noise == "cluster")
        if not scored.any():
            self.notes.append("Every row is noise, so there are no clusters to score.")
            return values
        if not scored.all():
            reserve(rows.nbytes, "Leaving out the noise")
            rows, labels = rows[scored], labels[scored]
            self.notes.append("Noise is left out of the scores, unless `noise` is cluster.")
        labels = renumbered(labels)
        count = int(labels.max()) + 1
        dispersion = Dispersion.of(self._as_points(rows, metric), labels)
        self.scores["inertia"] = dispersion.inertia
        if not 2 <= count < len(rows):
            self.notes.append(
                "The silhouette, Davies-Bouldin and Calinski-Harabasz scores are undefined, as "
                + ("there is only one cluster." if count == 1 else "each cluster has only one row.")
            )
            return values
        self._add_ratios(dispersion)
        values[scored] = sampled_silhouettes(rows, labels, metric, size, seed)
        self.scores["silhouette"] = float(np.nanmean(values))
        self.notes += sampling_notes(len(rows), size)
        return values

    def _as_points(self, rows: Matrix, metric: Metric) -> Matrix:
        if metric.name == "haversine":
            self.notes.append(
                "All scores but the silhouette use straight lines in space, in metres."
            )
            return embed(metric, rows) * EARTH_RADIUS
        if metric.formula.code != metrics.EUCLIDEAN:
            self.notes.append(f"Only the silhouette is {metric.name}; other scores are Euclidean.")
        return rows

    def _add_ratios(self, dispersion: Dispersion) -> None:
        self.scores["davies_bouldin"] = dispersion.davies_bouldin()
        self.scores["calinski_harabasz"] = dispersion.calinski_harabasz()
        if self.scores["davies_bouldin"] is None:
            self.notes.append("`davies_bouldin` is undefined, as two clusters have the same mean.")
        if self.scores["calinski_harabasz"] is None:
            self.notes.append("`calinski_harabasz` is undefined, as no cluster has any spread.")


def renumbered(labels: Ints) -> Ints:
    """Numbers the clusters from 0 with none skipped. Noise becomes a cluster."""
    return (np.cumsum(np.bincount(labels + 1) > 0) - 1)[labels + 1]


def sampled_silhouettes(
    rows: Matrix, labels: Ints, metric: Metric, size: int | None, seed: int
) -> Floats:
    """Gives each row's silhouette, or NaN for one outside the sample."""
    size = _sample_size(len(rows), size)
    with scratch():
        reserve(silhouette_memory(*rows.shape), "The silhouette")
        if size == len(rows):
            return silhouettes(rows, labels, metric)
        values = np.full(len(rows), np.nan)
        chosen = np.random.default_rng(seed).choice(len(rows), size, replace=False)
        values[chosen] = silhouettes(rows, labels, metric, chosen)
        return values


def sampling_notes(rows: int, size: int | None) -> list[str]:
    """Gives a note if the silhouette of so many rows comes from a sample."""
    size = _sample_size(rows, size)
    note = (
        f"The silhouette is the mean over a sample of {size:,} rows, each measured against all "
        f"{rows:,}. `sample_size` sets how many."
    )
    return [note] if size < rows else []


def _sample_size(rows: int, asked: int | None) -> int:
    usual = rows if rows <= EXACT_ROWS else int(np.clip(10**9 // rows, 1000, 10_000))
    return min(asked or usual, rows)
