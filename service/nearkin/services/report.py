"""Gathers what the report on a clustering shows: its profile, pictures and its scores."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from nearkin.base.clustering import NOISE, ClusteringAlgorithm
from nearkin.base.clusters import renumbered
from nearkin.messages import Note
from nearkin.models import sample
from nearkin.models.stored import Clusters, StoredModel
from nearkin.plots.canvas import SVG
from nearkin.profiles.typical import dispersion_of
from nearkin.reports.page import Picture, Report, render
from nearkin.reports.quality import Quality
from nearkin.runtime.memory import reserve, scratch
from nearkin.search.index import Index, index_memory, reserve_search
from nearkin.services import pictures
from nearkin.services.profile import Profiled
from nearkin.services.scoring import sampled_silhouettes

_PAIRS, _FEWEST_SCORED = 10**8, 300  # of rows for the silhouette, and the rows that get one
# A silhouette up to this understates clusters that may wind, and any among very many columns.
_DISTINCT, _WIDE = 0.5, 100


def report_of(profiled: Profiled, notes: tuple[Note, ...]) -> bytes:
    """Writes the report on a profile as one HTML page. `notes` are those of the whole reply."""
    stored, prepared = profiled.stored, profiled.prepared
    fitted = stored.require_clusters()
    sizes = np.bincount(profiled.labels - NOISE, minlength=len(fitted.sizes) + 1)[1:]
    report = Report(
        profile=profiled.profile,
        model_id=stored.model_id,
        algorithm=stored.algorithm_name,
        metric=stored.metric.name,
        preparation=stored.preparation,
        dropped=prepared.row_map.total - len(prepared.rows),
        quality=_quality(profiled),
        pictures=_pictures(profiled, Clusters(sizes, fitted.centers)),
        sizes=sizes,
        limits=_limits(stored),
        transitions=stored.details.get("transitions") if profiled.is_training else None,
        notes=tuple(dict.fromkeys(map(str, notes))),
    )
    return render(report)


def _limits(stored: StoredModel) -> str:
    """Words the size limits of a fit, since they explain borders that no column does."""
    low, high = stored.params.get("min_size"), stored.params.get("max_size")
    bounds = {"exactly": low} if low == high else {"at least": low, "at most": high}
    size = " and ".join(f"{words} {bound:,.12g}" for words, bound in bounds.items() if bound)
    rule = f"weigh {size}" if "weighted_sizes" in stored.details else f"have {size} rows"
    return size and f"When they were formed, each segment had to {rule}."


def _pictures(profiled: Profiled, clusters: Clusters) -> list[Picture]:
    """Draws the rows that were profiled, which need not be those that the model has kept."""
    stored, rows, labels = profiled.stored, profiled.prepared.rows, profiled.labels
    drawn = sample.draw(rows, labels, None)
    shown = replace(stored, n_samples=len(rows), clusters=clusters, sample=drawn)

    def picture(axes: tuple[str, str] | None) -> Picture:
        x, y = axes or (None, None)
        return Picture(pictures.picture(pictures.drawing_of(shown, "clusters", x, y), SVG), axes)

    telling = _telling_axes(profiled)
    return [picture(None), picture(telling)] if telling else [picture(None)]


def _telling_axes(profiled: Profiled) -> tuple[str, str] | None:
    """Chooses the two features that part the clusters best, if there are more than two."""
    features, scores = profiled.stored.preparation.features, defaultdict[str, float](float)
    if len(features.names) <= 2:
        return None
    amounts = set(features.columns) - features.encoders.keys()
    for cluster in profiled.profile.clusters:
        for place, trait in enumerate(cluster.distinguishing, 1):
            if trait.kind == "mean" and trait.column in amounts:
                scores[trait.column] += cluster.share * abs(trait.effect) / place
    best = sorted(scores, key=scores.__getitem__, reverse=True)
    return (best[0], best[1]) if len(best) > 1 else None


def _quality(profiled: Profiled) -> Quality | None:
    """Scores the rows that are in a cluster, if there are two clusters and one has two rows."""
    stored = profiled.stored
    rows, labels, metric = profiled.prepared.rows, profiled.labels, stored.metric
    with scratch():
        reserve(64 * len(rows), "Scoring the clusters")
        if not (clustered := labels != NOISE).all():
            reserve(rows.nbytes, "Leaving out the noise")
            rows, labels = rows[clustered], labels[clustered]
        groups = renumbered(labels)
        if not 2 <= groups.max(initial=-1) + 1 < len(rows):
            return None
        size = max(_PAIRS // len(rows), _FEWEST_SCORED)
        silhouettes = sampled_silhouettes(rows, groups, metric, size, 0)
        explained = dispersion_of(rows, groups, metric).explained()
        quality = Quality.of(labels, silhouettes, explained)
        features, algorithm = stored.preparation.features, stored.algorithm
        is_wide = rows.shape[1] >= _WIDE or features.of_type("vector").any()
        any_shape = isinstance(algorithm, ClusteringAlgorithm) and algorithm.any_shape
        is_winding = any_shape or stored.params.get("linkage") == "single"
        if quality.silhouette > _DISTINCT or not (is_wide or is_winding):
            return quality
        some = sample.draw(rows, groups, None)
        assert some.labels is not None
        reserve(index_memory(*some.rows.shape), "Scoring the clusters")
        reserve_search(some.rows, 2)
        nearest = Index(some.rows, metric).nearest_others(1).indices[:, 0]
        return quality._replace(cohesion=float(np.mean(some.labels[nearest] == some.labels)))
