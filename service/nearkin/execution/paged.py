"""Per-row results that stay in the store, a page for each partition, and are read on demand."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from nearkin.errors import Conflict, NearkinError, NotFound
from nearkin.messages import Note
from nearkin.models.manifest import Manifest
from nearkin.models.reply_size import reserve_reply
from nearkin.models.results import RowResults, concatenate
from nearkin.models.stored import PagedRows, StoredModel
from nearkin.runtime.locks import one_at_a_time
from nearkin.store import Damaged, Store

TRAINING = "labels"  # the id of the result that is about a model's training rows
IN_REPLY = 1_000_000  # rows; for more, a JSON reply has `result_url` in place of its lists

_COPIES = 3  # of a page's rows while they are read and joined

# Stores one partition's results under its number, through any process's `Store`.
PageWriter = Callable[[Store, int, RowResults], Manifest]
WriteAll = Callable[[PageWriter], list[Manifest]]


class PagedResults(NamedTuple):
    """A stored result, which reads like `RowResults`."""

    store: Store
    model_id: str
    result_id: str
    manifest: Manifest
    selected: Collection[str] | None = None

    @classmethod
    def open(cls, store: Store, model_id: str, result_id: str) -> "PagedResults":
        """Opens a result that has been written whole."""
        try:
            manifest = store.results.get(model_id, result_id, Manifest)
        except NotFound as error:
            raise NotFound(f"{error.detail} The same request makes it again.") from None
        if not manifest.sizes:
            raise Conflict(
                "The result is still being written, or its writer has stopped. The same request "
                "completes it.",
                code="not_finished",
            )
        return cls(store, model_id, result_id, manifest)

    @classmethod
    def at(cls, store: Store, url: str) -> "PagedResults":
        """Opens the result that has this `url`."""
        model_id, *_, result_id = url.rpartition("/models/")[2].split("/")
        return cls.open(store, model_id, result_id)

    @classmethod
    def obtain(
        cls, store: Store, model_id: str, result_id: str, write_all: WriteAll
    ) -> "PagedResults":
        """Opens a result, after writing it if need be. A failure leaves nothing of it behind."""

        def write(store: Store, number: int, page: RowResults) -> Manifest:
            store.results.put(model_id, result_id, page, number)
            return Manifest.of(page)

        with one_at_a_time((store, model_id, result_id)):
            with suppress(NotFound, Conflict):
                return cls.open(store, model_id, result_id)
            try:
                store.results.put(model_id, result_id, Manifest())
                store.results.put(model_id, result_id, Manifest.merged(write_all(write)))
            except BaseException:
                with suppress(NearkinError):
                    store.results.delete(model_id, result_id)
                raise
            return cls.open(store, model_id, result_id)

    @property
    def url(self) -> str:
        """Gives the path at which callers read the result."""
        name = TRAINING if self.result_id == TRAINING else f"results/{self.result_id}"
        return f"/models/{self.model_id}/{name}"

    @property
    def total(self) -> int:
        """Gives the number of rows on all pages."""
        return sum(self.manifest.sizes)

    @property
    def notes(self) -> tuple[Note, ...]:
        """Gives the notes of all pages, with their counts added up."""
        return self.manifest.template.notes

    def select(self, names: Collection[str]) -> "PagedResults":
        """Keeps only these columns, as `RowResults.select` does."""
        return self._replace(selected=names)

    def slice(self, start: int, stop: int) -> RowResults:
        """Reads the rows from `start` up to `stop` into one table."""
        size = 0.0
        for number, first, last in self._spans(start, stop):
            share = (last - first) / self.manifest.sizes[number]
            size += share * self.store.results.size(self.model_id, self.result_id, number)
        advice = "Ask for a page at a time, with `offset` and `limit`, or for text/csv."
        reserve_reply(int(_COPIES * size), advice)
        return self._joined(*self._read(start, stop))

    def pages(self, start: int, stop: int) -> Iterator[RowResults]:
        """Reads the rows from `start` up to `stop`, a page at a time."""
        return map(self._joined, self._read(start, stop))

    def _joined(self, *pages: RowResults) -> RowResults:
        """Joins pages to the template, so that ids are text on every page if they are on any."""
        joined = concatenate([self.manifest.template, *pages])._replace(notes=self.notes)
        return joined if self.selected is None else joined.select(self.selected)

    def _read(self, start: int, stop: int) -> Iterator[RowResults]:
        for number, first, last in self._spans(start, stop):
            try:
                page = self.store.results.get(self.model_id, self.result_id, RowResults, number)
            except (Damaged, NotFound):
                self.store.results.delete(self.model_id, self.result_id)
                raise Damaged("The result is damaged. The same request makes it again.") from None
            yield page if last - first == page.total else page.slice(first, last).compacted()

    def _spans(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """Gives each page that has some of these rows, and their range within it."""
        sizes = self.manifest.sizes
        for number, (size, end) in enumerate(zip(sizes, accumulate(sizes), strict=True)):
            first, last = max(start - end + size, 0), min(stop - end + size, size)
            if first < last:
                yield number, first, last


Rows = RowResults | PagedResults


def training_results(store: Store, stored: StoredModel) -> Rows:
    """Gives what the fit found about each training row, from wherever that is kept."""
    if isinstance(stored.training_rows, PagedRows):
        return PagedResults.open(store, stored.model_id or "", TRAINING)
    return stored.local_rows
