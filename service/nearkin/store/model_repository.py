"""The repository of models, which keeps a k-NN model's rows in segments that versions share."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from nearkin.errors import Conflict, NotFound
from nearkin.models.segment import Segment, is_small
from nearkin.models.segmented_rows import SegmentedRows
from nearkin.models.stored import StoredModel
from nearkin.models.versions import as_record, assembled
from nearkin.settings import Settings
from nearkin.store.backend import StorageBackend
from nearkin.store.cache import Cache
from nearkin.store.quota import Quota
from nearkin.store.references import Address
from nearkin.store.repository import Repository, Summary
from nearkin.store.segments import SegmentFile, SegmentFiles
from nearkin.store.tensors import Damaged, Writer

_SEGMENTS = "segments"  # in a file's summary: the names of the segments that it does not hold


class ModelRepository(Repository):
    """Keeps models. A last segment that is small stays in its model's file, to save a write."""

    def __init__(
        self,
        backend: StorageBackend,
        cache: Cache,
        quota: Quota,
        settings: Settings,
        remove_belongings: Callable[[str], None],
    ) -> None:
        super().__init__("model", backend, cache, quota, settings, remove_belongings)
        self._segments = SegmentFiles(backend, quota)

    def summary(self, id: str) -> Summary:
        """Reads a model's summary, without its arrays."""
        return {name: value for name, value in super().summary(id).items() if name != _SEGMENTS}

    def sweep(self) -> None:
        """Deletes the segments that a crash has left without a model."""
        if not (suspects := {file.name for file in self._segments.unreferenced()}):
            return
        for id, _ in self._entries():  # a restored copy of the store may lack its empty files
            if (names := self._segment_names(id)) and names[-1] in suspects:
                with self._backend.lock():
                    self._segments.refer(id, names)
        deleted = True
        while deleted and (files := self._segments.unreferenced()):
            with self._backend.lock():
                deleted = sum(map(self._segments.delete_if_needless, files)) > 0

    def _write(
        self, address: Address, record: Any, summary: Mapping[str, Any], needs: Sequence[str]
    ) -> None:
        shared = _shared_segments(record)
        if not shared:
            super()._write(address, record, summary, needs)
            return
        own = record.segmented.segments[len(shared) :]
        with self._segments.storing(address.name, shared) as names:
            file = Writer(as_record(record, own), {**summary, _SEGMENTS: names})
            with (
                self._quota.reserve(address.key, file.size),
                self._segments.committing(address.name, shared),
            ):
                self._backend.write(address.key, file)

    def _completed(self, id: str, record: Any, summary: Summary) -> Any:
        if _SEGMENTS not in summary:
            return record
        try:
            shared = tuple(map(self._segments.read, SegmentFile.chain(summary[_SEGMENTS])))
        except (FileNotFoundError, Damaged) as error:
            self._stat(id)  # which raises if the model was deleted meanwhile
            cause = error.detail if isinstance(error, Damaged) else "it is gone"
            raise Damaged(
                f"A file with rows of the model `{id}` is damaged: {cause}. Send the same fit, and "
                "any updates, again to mend it, or delete the model."
            ) from None
        return assembled(record, SegmentedRows(shared + record.training_rows.segments))

    def _shared_parts(self, record: Any) -> list[tuple[object, int]]:
        segments = _shared_segments(record)
        return [(each, size) for each in segments if (size := self._segments.size(each))]

    def _remove(self, id: str) -> None:
        names = self._segment_names(id)
        super()._remove(id)
        if names:
            self._segments.release(id, names)

    def _segment_names(self, id: str) -> list[str]:
        with suppress(Conflict, NotFound):  # a damaged model's segments are left to the next sweep
            return list(super().summary(id).get(_SEGMENTS, ()))
        return []


def _shared_segments(record: object) -> tuple[Segment, ...]:
    """Gives those of a model's segments that have files of their own."""
    if not (isinstance(record, StoredModel) and record.segmented):
        return ()
    segments = record.segmented.segments
    return segments[:-1] if is_small(segments[-1].size) else segments
