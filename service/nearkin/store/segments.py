"""The files of the segments that k-NN models share. One is deleted when nothing needs it.

A segment's name is a hash of its content and of the segment before it, and its file is
`segments/<that one's name>.<name>`. So it is needed while a file's name begins with its own, or
while a model exists that ends in it. Such a model has first left the empty file
`references/segments/<name>.<model>`. References are added, and segments deleted, under the store's
lock, so a crash can leave a needless file, but never a model without its rows.
"""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

from nearkin.models.segment import Segment
from nearkin.runtime.locks import one_at_a_time
from nearkin.runtime.memory import reserve
from nearkin.store.backend import StorageBackend
from nearkin.store.quota import Quota
from nearkin.store.references import Address
from nearkin.store.tensors import Reader, Writer

_FILES, _REFERENCES = "segments", "references/segments"
_NONE = "first"  # stands for the segment before the first


class SegmentFile(NamedTuple):
    """Names the file of a segment."""

    previous: str
    name: str

    @classmethod
    def chain(cls, names: Sequence[str]) -> list["SegmentFile"]:
        """Gives the files of a model's segments."""
        return [cls(*pair) for pair in itertools.pairwise([_NONE, *names])]

    @property
    def key(self) -> str:
        """Gives the file's key in the store."""
        return f"{_FILES}/{self.previous}.{self.name}.safetensors"


class _Written(NamedTuple):
    name: str
    size: int


class SegmentFiles:
    """Writes, reads and deletes segments. One that any model holds in memory is not read again."""

    def __init__(self, backend: StorageBackend, quota: Quota) -> None:
        self._backend = backend
        self._quota = quota
        self._in_memory: WeakValueDictionary[str, Segment] = WeakValueDictionary()
        self._written: WeakKeyDictionary[Segment, _Written] = WeakKeyDictionary()

    def size(self, segment: Segment) -> int:
        """Gives the bytes of a segment's file, or 0 if it has none."""
        written = self._written.get(segment)
        return written.size if written else 0

    @contextmanager
    def storing(self, model_id: str, segments: Sequence[Segment]) -> Iterator[list[str]]:
        """Writes the segments that are new, and gives the names of all.

        Inside, the caller stores the model by `committing`. If it fails, they are deleted again.
        """
        names: list[str] = []
        try:
            for segment in segments:
                written = self._written.get(segment)
                names.append(written.name if written else self._write(segment, names))
            yield names
        except BaseException:
            if names:
                with self._backend.lock():
                    self.release(model_id, names)
            raise

    @contextmanager
    def committing(self, model_id: str, segments: Sequence[Segment]) -> Iterator[None]:
        """Holds the lock, with all these segments in the store, while the caller writes a model."""
        names = [self._written[segment].name for segment in segments]
        files = SegmentFile.chain(names)
        while True:
            with self._backend.lock():
                lost = [at for at, file in enumerate(files) if not self._backend.stat(file.key)]
                if not lost:
                    self.refer(model_id, names)
                    yield
                    return
            for at in lost:  # its last model was deleted meanwhile
                self._write(segments[at], names[:at])

    def read(self, file: SegmentFile) -> Segment:
        """Gives a segment, or raises `FileNotFoundError` or `Damaged`."""
        with one_at_a_time((self, file.name)):
            if (segment := self._in_memory.get(file.name)) is None:
                if entry := self._backend.stat(file.key):
                    reserve(entry.size, "Loading the model", "Fit it on fewer rows.")
                with self._backend.open(file.key) as (opened, entry):
                    segment = Reader(opened, entry.size).record(Segment)
                self._remember(segment, file.name, entry.size)
            return segment

    def release(self, model_id: str, names: Sequence[str]) -> None:
        """Deletes those of a model's segments that nothing needs. Hold the store's lock."""
        if not self._has_model(model_id):
            self._backend.delete(f"{_REFERENCES}/{names[-1]}.{model_id}")
        for file in reversed(SegmentFile.chain(names)):
            if not self.delete_if_needless(file):
                return

    def unreferenced(self) -> list[SegmentFile]:
        """Lists the segments that no segment follows and no model refers to."""
        if not (files := [SegmentFile(*pair) for pair in self._pairs(_FILES)]):
            return []
        models = {model_id for model_id, _ in self._pairs("models")}
        needed = {name for name, model_id in self._pairs(_REFERENCES) if model_id in models}
        needed.update(file.previous for file in files)
        return [file for file in files if file.name not in needed]

    def refer(self, model_id: str, names: Sequence[str]) -> None:
        """Records that a model needs these segments. Hold the store's lock."""
        self._backend.touch(f"{_REFERENCES}/{names[-1]}.{model_id}")

    def delete_if_needless(self, file: SegmentFile) -> bool:
        """Deletes a segment unless something needs it, and tells which. Hold the store's lock."""
        if any(self._pairs(_FILES, file.name)):
            return False
        for _, model_id in self._pairs(_REFERENCES, file.name):
            if self._has_model(model_id):
                return False
            self._backend.delete(f"{_REFERENCES}/{file.name}.{model_id}")
        self._quota.delete(file.key)
        return True

    def _write(self, segment: Segment, earlier: Sequence[str]) -> str:
        """Writes over any file of the same content, which mends a damaged one."""
        previous = earlier[-1] if earlier else _NONE
        content = Writer(segment, {"previous": previous})
        file = SegmentFile(previous, deque(content, maxlen=1)[0].hex())  # it ends in its checksum
        with self._quota.reserve(file.key, content.size):
            self._backend.write(file.key, content)
        self._remember(segment, file.name, content.size)
        return file.name

    def _remember(self, segment: Segment, name: str, size: int) -> None:
        self._written[segment], self._in_memory[name] = _Written(name, size), segment

    def _has_model(self, model_id: str) -> bool:
        return self._backend.stat(Address("model", model_id).key) is not None

    def _pairs(self, folder: str, first: str = "") -> Iterator[tuple[str, str]]:
        """Lists the first two words of each name in a folder that begins with `first`."""
        for entry in self._backend.entries(folder, first):
            if not entry.name.startswith(first):
                return
            one, _, rest = entry.name.partition(".")
            if one and rest:
                yield one, rest.partition(".")[0]
