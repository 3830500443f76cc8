"""What the fit and predict flows ask of the place where a table's rows are worked on."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from nearkin.base.contract import Algorithm, Fit, Params, Training
from nearkin.execution.paged import Rows
from nearkin.messages import Note
from nearkin.models.partitions import Partition
from nearkin.models.previous import Previous
from nearkin.models.results import RowResults
from nearkin.models.stored import Clusters, StoredModel, TrainingRows
from nearkin.preprocessing.earlier import EarlierScaling
from nearkin.preprocessing.fields import PreparationFields
from nearkin.preprocessing.preparation import Preparation, Prepared
from nearkin.store import Store
from nearkin.tables.table import Table

# Gives a model's results for the rows of one partition. It may be sent to another process.
Work = Callable[[Store, StoredModel, Partition, Table], RowResults]


class Fitted(NamedTuple):
    """A fit, and what is known of all its rows."""

    fit: Fit[Any]  # its per-row outputs are about the `TrainingSet.training` rows
    clusters: Clusters | None
    training_rows: TrainingRows
    on_saved: Callable[[str], None] = lambda model_id: None  # stores what belongs to the model


class TrainingSet(NamedTuple):
    """A prepared table, ready to be fitted."""

    preparation: Preparation
    training: Training  # all rows, or a sample if they are on a cluster
    n_samples: int
    notes: tuple[Note, ...]
    fit: Callable[[Params, Previous | None], Fitted]  # a clustering keeps the previous numbers


class Backend(Protocol):
    """A request's table with its roles, and the means to work on it."""

    def header(self) -> Table:
        """Gives a table with the columns' names, against which a request can be checked."""

    def require_storage(self) -> None:
        """Refuses to go on without a stored model, if per-row results would need one."""

    def digest(self, fields: PreparationFields, params: Params) -> object:
        """Gives all about the table and its preparation that goes into a model's id."""

    def training_set(
        self,
        algorithm: Algorithm[Any, Any],
        fields: PreparationFields,
        params: Params,
        will_store: bool,
        earlier: EarlierScaling | None = None,
    ) -> AbstractContextManager[TrainingSet]:
        """Prepares the table for a fit inside the block, whose model it `will_store` or not."""

    def prepared(self, preparation: Preparation) -> Prepared:
        """Gives all the rows in this process, as the preparation of their fit makes them."""

    def map(self, work: Work, stored: StoredModel, row_bytes: int, key: list[Any]) -> Rows:
        """Runs `work` on every partition, and joins the results.

        `row_bytes` estimates a row of the reply, and `key` tells this work from any other.
        """
