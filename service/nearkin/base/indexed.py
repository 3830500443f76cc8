"""The search index of a model that holds rows."""

from nearkin.arrays import AnyMatrix
from nearkin.lazy import lazy
from nearkin.runtime.event_loop import require_thread
from nearkin.runtime.locks import one_at_a_time
from nearkin.runtime.memory import reserve
from nearkin.search.index import Index, index_memory
from nearkin.search.metrics import Metric


class Indexed:
    """A base for models with `rows` and a `metric`. The index is not stored with them."""

    rows: AnyMatrix
    metric: Metric

    @lazy
    def index(self) -> Index:
        """Builds the index on first use. Callers that arrive together share one build."""
        require_thread()
        with one_at_a_time(("index", id(self))):
            if "index" not in vars(self):
                reserve(index_memory(*self.rows.shape), "The search index")
                vars(self)["index"] = Index(self.rows, self.metric)
        built: Index = vars(self)["index"]
        return built
