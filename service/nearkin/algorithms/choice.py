"""Chooses a clustering algorithm and its parameters, by trying a few on a sample of the rows."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from nearkin.algorithms import hdbscan, kmeans, leiden, spectral
from nearkin.arrays import Ints
from nearkin.base.clustering import ClusteringAlgorithm
from nearkin.base.contract import Shape, Training
from nearkin.base.sampling import random_sample
from nearkin.base.unique_rows import unique_rows
from nearkin.runtime.memory import reserve, scratch
from nearkin.scores.agreement import agreement
from nearkin.scores.silhouette import silhouettes
from nearkin.search.index import index_memory
from nearkin.selection.separation import Separation

WIDE = 64  # columns, from which density is too thin to judge
_SAMPLE, _FEWEST_ROWS = 4000, 20
_ROWS_EACH = 5  # that a cluster needs in the sample, to be judged
_LEAST_INFORMATION = 0.15  # about that of parting 4% of the rows from the rest
_AMPLE_INFORMATION = 0.5  # and of parting a fifth of them
_SAME = 0.98  # a score or an agreement this close to the best counts as equal to it
_NEAR = 0.9  # of k-means' score, which is enough for a cleaner cut into as many clusters
_CLEANER = 0.75  # of k-means' cut, which another algorithm must get below
_SEGMENTS, _USEFUL_SHARE = range(3, 9), 0.05
_ROUND_METRICS = ("euclidean", "cosine", "haversine")  # those of k-means
_CHOICES: dict[str, ClusteringAlgorithm[Any, Any]] = {
    each.ALGORITHM.name: each.ALGORITHM for each in (kmeans, hdbscan, spectral, leiden)
}
_PLANNED = ("assign_noise", "cluster_selection_method", "n_clusters")  # all that a plan may send

_ROUND = "k-means was chosen, as the rows form round clusters."
_SHAPED = "HDBSCAN was chosen, as sparse gaps part the rows into clusters that k-means would miss."
_WIDE = "Leiden was chosen, as in embeddings and wide rows, neighbours show more than density."
_LINKED = "Spectral clustering was chosen, as it parts the fewest rows from their neighbours."


class Plan(NamedTuple):
    """Names an algorithm, the parameters to send it beside the metric, and the reason."""

    algorithm: ClusteringAlgorithm[Any, Any]
    params: dict[str, Any]
    reason: str


def choose_algorithm(training: Training, n_clusters: int | None, seed: int, wide: bool) -> Plan:
    """Chooses how to cluster these rows. `wide` marks embeddings and rows of many columns."""
    if wide:
        return Plan(leiden.ALGORITHM, {"n_clusters": n_clusters}, _WIDE)
    with scratch():
        trials = _Trials(training, seed)
        if trials.distinct < max(_FEWEST_ROWS, _ROWS_EACH * (n_clusters or 0)) or n_clusters == 1:
            return _untried(training, n_clusters)
        separation = Separation(trials.unique.rows, training.metric)
        if n_clusters:
            return _with_count(trials, separation, n_clusters)
        return _without_count(trials, separation)


def plan_again(name: str, params: Mapping[str, Any], n_clusters: int | None) -> Plan | None:
    """Plans an earlier fit's algorithm and parameters, if `choose_algorithm` can choose it."""
    if name not in _CHOICES:
        return None
    kept = {field: params[field] for field in _PLANNED if field in params}
    if n_clusters:
        kept.pop("cluster_selection_method", None)
        kept["n_clusters"] = n_clusters
    reason = f"{name} was kept from `previous`. Send `n_clusters` auto to choose anew."
    return Plan(_CHOICES[name], kept, reason)


def _untried(training: Training, n_clusters: int | None) -> Plan:
    cause = "one cluster was asked for" if n_clusters == 1 else "there are too few different rows"
    why = f"was chosen without comparing algorithms, as {cause}."
    if training.metric.name in _ROUND_METRICS:
        return Plan(kmeans.ALGORITHM, {"n_clusters": n_clusters or "auto"}, f"k-means {why}")
    params = {"n_clusters": n_clusters, "assign_noise": True}
    return Plan(hdbscan.ALGORITHM, params, f"HDBSCAN {why}")


class _Trials:
    """Fits plans to one sample of the rows."""

    def __init__(self, training: Training, seed: int) -> None:
        (count, width), self.seed, self.whole = training.rows.shape, seed, training
        size = min(count, _SAMPLE)
        self._reserve(index_memory(size, width) + size * (24 * width + 2048))
        drawn = random_sample(count, size, seed)
        self.sample = Training(training.rows[drawn], training.metric)
        self.unique = unique_rows(self.sample)
        self.distinct = len(self.unique.rows)

    def params(self, algorithm: ClusteringAlgorithm[Any, Any], **sent: Any) -> Any:
        """Makes an algorithm's parameters, with the metric and the seed."""
        if "metric" in algorithm.params.model_fields:
            sent["metric"] = self.sample.metric.name
        return algorithm.params(random_state=self.seed, **sent)

    def labels(self, plan: Plan) -> Ints:
        """Labels each unique row of the sample. Noise joins its nearest cluster, to be judged."""
        every_row = {"assign_noise": True} if plan.algorithm is hdbscan.ALGORITHM else {}
        params = self.params(plan.algorithm, **plan.params | every_row)
        labels = np.empty(self.distinct, np.int64)
        with scratch():
            self._reserve(plan.algorithm.memory(Shape(*self.sample.rows.shape), params))
            labels[self.unique.inverse] = plan.algorithm.fit(self.sample, params).labels
        return labels

    def _reserve(self, size: int) -> None:
        reserve(size, "Choosing an algorithm", "Send the table to one algorithm's own route.")


def _with_count(trials: _Trials, separation: Separation, count: int) -> Plan:
    """Takes HDBSCAN's clusters if all have real valleys, and else those with the cleanest cut."""
    metric, sent = trials.sample.metric.name, {"n_clusters": count}
    dense = Plan(hdbscan.ALGORITHM, sent | {"assign_noise": True}, _SHAPED)
    if metric not in _ROUND_METRICS:
        return dense._replace(reason=f"HDBSCAN was chosen, as it works under {metric}.")
    means = Plan(kmeans.ALGORITHM, sent, _ROUND)
    by_density, by_means = trials.labels(dense), trials.labels(means)
    if separation.margins(by_density).min() > 0:
        return means if agreement(by_density, by_means)["ari"] > _SAME else dense
    if not _has_dips(separation, by_means):
        why = f"No gaps part the rows into {count} clusters, so k-means cut them into segments."
        means = means._replace(reason=why)
    cuts = [(_CLEANER * separation.cut(by_means), means), (separation.cut(by_density), dense)]
    if metric == "euclidean":
        linked = Plan(spectral.ALGORITHM, sent, _LINKED)
        cuts.append((separation.cut(trials.labels(linked)), linked))
    return min(cuts, key=lambda pair: pair[0])[1]


def _without_count(trials: _Trials, separation: Separation) -> Plan:
    """Takes the plan that finds most clusters with real valleys; of equals, the plainest."""
    plans = list(_candidates(trials))
    labellings = [trials.labels(plan) for plan in plans]
    straight = [plan.algorithm is kmeans.ALGORITHM for plan in plans]
    scores = np.array(list(map(separation.information, labellings, straight)))
    best = int(np.argmax(scores >= _SAME * scores.max()))
    if straight[best]:  # a straight border can shave rows off a cluster, and so seem more even
        as_many = np.max(labellings, axis=1) == labellings[best].max()
        cuts = np.array(list(map(separation.cut, labellings)))
        rivals = as_many & (scores >= _NEAR * scores[best]) & (cuts < _CLEANER * cuts[best])
        best = int(np.where(rivals, cuts, np.inf).argmin()) if rivals.any() else best
    # Beyond a plane, the columns are traits, and a doubtful sliver is worth less than segments.
    in_doubt = separation.margins(labellings[best], straight[best]).min() < 1
    is_table = trials.sample.rows.shape[1] > 2
    if scores[best] >= (_AMPLE_INFORMATION if in_doubt and is_table else _LEAST_INFORMATION):
        return plans[best]
    if not any(straight):
        why = "The data shows no clear clusters. HDBSCAN was chosen, as it takes this metric."
        return plans[0]._replace(reason=why)
    if _has_dips(separation, labellings[0]) and _is_even(labellings[0]):
        return plans[0]._replace(reason="k-means was chosen, as the clusters are round and touch.")
    return _segments(trials)


def _candidates(trials: _Trials) -> Iterator[Plan]:
    metric = trials.sample.metric.name
    if metric in _ROUND_METRICS:
        chosen = kmeans.choose_clusters(trials.whole, trials.params(kmeans.ALGORITHM))
        count = min(chosen.values["n_clusters"], trials.distinct)
        yield Plan(kmeans.ALGORITHM, {"n_clusters": count}, _ROUND)
    for method in ("eom", "leaf"):
        # Among places, the rows between the hot spots are no part of any.
        params = {"cluster_selection_method": method, "assign_noise": metric != "haversine"}
        yield Plan(hdbscan.ALGORITHM, params, _SHAPED)
    if metric == "euclidean" and (count := spectral.clear_count(trials.sample, spectral.Params())):
        yield Plan(spectral.ALGORITHM, {"n_clusters": count}, _LINKED)


def _has_dips(separation: Separation, labels: Ints) -> bool:
    """Tells whether most of k-means' clusters are within a standard error of a real valley."""
    return bool(np.mean(separation.margins(labels, straight=True) > -1) > 0.5)


def _is_even(labels: Ints) -> bool:
    """Tells whether the smallest cluster has at least a quarter of the mean size."""
    sizes = np.bincount(labels)
    return bool(sizes.min() >= sizes.mean() / 4)


def _segments(trials: _Trials) -> Plan:
    """Chooses a handful of k-means segments: the best by silhouette that are all of useful size."""
    rows, counts, _ = trials.unique
    ranks = {}
    for count in _SEGMENTS:
        labels = trials.labels(Plan(kmeans.ALGORITHM, {"n_clusters": count}, ""))
        smallest = min(np.bincount(labels, counts).min() / counts.sum(), _USEFUL_SHARE)
        with scratch():
            ranks[count] = smallest, silhouettes(rows, labels, trials.sample.metric).mean()
    count = max(ranks, key=ranks.__getitem__)
    reason = (
        f"The data shows no clear clusters, so k-means cut it into {count} segments of similar "
        "rows. Send `n_clusters` for another number."
    )
    return Plan(kmeans.ALGORITHM, {"n_clusters": count}, reason)
