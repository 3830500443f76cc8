"""The steps of the fit and predict flows, for a table whose rows stay on the cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from nearkin.base.contract import Algorithm, Params
from nearkin.errors import InvalidInput
from nearkin.execution import paged
from nearkin.execution.backend import TrainingSet, Work
from nearkin.execution.dask import kmeans, neighbours
from nearkin.execution.dask.client import DaskClient
from nearkin.execution.dask.partitioned import Partitioned
from nearkin.execution.dask.partitions import naming, read_partition
from nearkin.execution.dask.preparation import learn
from nearkin.execution.paged import PagedResults, Rows
from nearkin.models.partitions import Partition, PartitionedTable
from nearkin.models.reply_size import check_reply
from nearkin.models.results import RowResults, concatenate
from nearkin.models.stored import PartitionedRows, StoredModel, id_of
from nearkin.preprocessing.earlier import EarlierScaling
from nearkin.preprocessing.fields import PreparationFields
from nearkin.preprocessing.learning import fields_digest
from nearkin.preprocessing.preparation import Preparation, Prepared
from nearkin.preprocessing.training import settings_of, stated_metric
from nearkin.runtime.memory import scratch
from nearkin.runtime.tasks import stage
from nearkin.store import Store
from nearkin.store.datasets import joined_table
from nearkin.store.models import load_model
from nearkin.tables.table import Table

Answer = TypeVar("Answer")

# The algorithms that have a distributed form. Each module has a `prepare` and a `fit`.
FITS: dict[str, Any] = {"kmeans": kmeans, "knn": neighbours}


@dataclass
class DaskBackend:
    """Implements `Backend`. In a fit or a prediction, the service holds a sample or a page."""

    store: Store
    source: PartitionedTable

    def header(self) -> Table:
        """Gives a table of no rows."""
        names = tuple(self.store.datasets.summary(self.source.parts[0])["columns"])
        return Table(np.empty((0, len(names))), names)

    def require_storage(self) -> None:
        """Refuses a table so long that its results are kept in the store."""
        if len(self.source) > paged.IN_REPLY:
            raise InvalidInput(
                f"The results for over {paged.IN_REPLY:,} rows are kept in the store, with their "
                'model. Leave `"store": false` out, or for a fit send `"return_labels": false`.'
            )

    def digest(self, fields: PreparationFields, params: Params) -> object:
        """Differs from a local digest, since samples are drawn partition by partition."""
        learns = settings_of(fields, params).untuned
        return self.source.digest, fields_digest(fields, learns), stated_metric(params)

    @contextmanager
    def training_set(
        self,
        algorithm: Algorithm[Any, Any],
        fields: PreparationFields,
        params: Params,
        will_store: bool,
        earlier: EarlierScaling | None = None,
    ) -> Iterator[TrainingSet]:
        """Learns the preparation, and leaves each prepared partition on its worker."""
        client, distributed = DaskClient(self.store.settings), FITS[algorithm.name]
        with client.all_or_nothing():
            tables = Partitioned.read(client, self.source)
            with stage(0.0, 0.1):
                learnt = learn(tables, self.source, settings_of(fields, params, earlier), params)
            prepared: Partitioned[Any] = tables.then(partial(distributed.prepare, learnt.pipeline))
            del tables  # so that the workers let go of each table once it is prepared
            with stage(0.1, 0.15):  # an unusable row is named before any choosing
                prepared.each(lambda *_: None, report=True)
            sample = learnt.sample
            if sample.weights is not None and not sample.weights.any():
                sample = replace(sample, weights=None)
            fit = partial(distributed.fit, self.store if will_store else None, prepared, learnt)
            preparation, n_samples = learnt.pipeline.preparation, sum(learnt.counts)
            yield TrainingSet(preparation, sample, n_samples, learnt.notes, fit)

    def prepared(self, preparation: Preparation) -> Prepared:
        """Reads all partitions into this process, if they fit, and prepares them."""
        return preparation.apply(joined_table(self.store, self.source.parts), self.source.roles)

    def map(self, work: Work, stored: StoredModel, row_bytes: int, key: list[Any]) -> Rows:
        """Runs `work` on the workers. Long results stay in the store, to be used again."""
        if stored.model_id and len(self.source) > paged.IN_REPLY:
            result_id, write_all = id_of(self.source.digest, key), partial(self._run, work, stored)
            return PagedResults.obtain(self.store, stored.model_id, result_id, write_all)
        self.require_storage()
        check_reply(len(self.source) * row_bytes)
        return concatenate(self._run(work, stored, lambda store, number, results: results))

    def _run(
        self, work: Work, stored: StoredModel, finish: Callable[[Store, int, RowResults], Answer]
    ) -> list[Answer]:
        def run(store: Store, stored: StoredModel, partition: Partition) -> Answer:
            with naming(partition):
                results = work(store, stored, partition, read_partition(store, partition))
                return finish(store, partition.number, results)

        partitions = self.source.partitions
        if isinstance(stored.training_rows, PartitionedRows):
            # Each partition meets each of the model's, so the service takes them in turn.
            answers, count = [], len(partitions)
            for partition in partitions:
                with scratch(), stage(partition.number / count, (partition.number + 1) / count):
                    answers.append(run(self.store, stored, partition))
            return answers
        client, model_id = DaskClient(self.store.settings), stored.model_id or ""
        shared, unstored = client.store, None if model_id else stored

        def on_worker(partition: Partition) -> Answer:
            # A stored model may be too large to send. All tasks share it, so none is charged.
            here = unstored or Context().run(load_model, shared.cached(), model_id)
            return run(shared.uncached(), here, partition)

        return client.gather(client.start("predict", on_worker, partitions), report=True)
