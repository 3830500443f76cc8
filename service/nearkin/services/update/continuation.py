"""Continues mini-batch k-means or BIRCH with another batch of rows."""

from dataclasses import replace

from nearkin.base.clustering import ClusterFit
from nearkin.base.contract import Shape
from nearkin.execution.local import reserve_fit, results_of
from nearkin.models import sample
from nearkin.models.stored import Clusters, StoredModel, array_bytes, digest_of
from nearkin.preprocessing.preparation import Prepared
from nearkin.preprocessing.training import scaled, training_of
from nearkin.runtime.memory import reserve


def continued(old: StoredModel, batch: Prepared) -> StoredModel:
    """Continues a clustering. It forgets earlier labels, so as not to grow with the stream."""
    algorithm = old.algorithm
    assert algorithm.update and old.sample  # noqa: PT018
    params, _ = scaled(algorithm.params.model_construct(**old.params), old.preparation)
    reserve_fit(algorithm, Shape(*batch.rows.shape), params)
    reserve(array_bytes(old.model) + batch.rows.nbytes, "The larger model")
    training = training_of(batch, params, old.metric)
    with batch.restating():
        found = algorithm.update(old.model, training, params)
    assert isinstance(found, ClusterFit)
    clusters, earlier_sizes = Clusters.of(found), old.require_clusters().sizes
    clusters.sizes[: len(earlier_sizes)] += earlier_sizes
    rows = sample.blend(old.sample.rows, old.n_samples, batch.rows)
    labels = replace(old, model=found.model).predict_labels(rows)
    return replace(
        old,
        params={**old.params, **found.chosen},
        model=found.model,
        n_samples=old.n_samples + len(batch.rows),
        notes=(*batch.notes, *found.notes),
        details=dict(found.details),
        clusters=clusters,
        training_rows=results_of(algorithm, found, batch),
        sample=sample.Sample(rows, labels),
        rows_digest=digest_of(batch.rows),
    )
