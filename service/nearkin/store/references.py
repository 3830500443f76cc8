"""Who needs which record, so that it is not deleted under them.

A reference is an empty file, `references/<target>/<referrer>`, written before the referrer itself.
It counts only while the referrer bears it out, so a crash leaves nothing to repair. References are
added, and targets deleted, under the store's lock.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from nearkin.errors import Conflict, NotFound
from nearkin.store.backend import StorageBackend, read


class Address(NamedTuple):
    """Names a model, dataset or alias. The name has been checked, and is safe as a file's."""

    kind: str  # "model", "dataset" or "alias"
    name: str

    @property
    def key(self) -> str:
        """Returns the key of the file that holds it."""
        if self.kind == "alias":
            return f"aliases/{self.name}"
        return f"{self.kind}s/{self.name}.safetensors"

    def missing(self) -> NotFound:
        """Builds the error that says that it does not exist."""
        return NotFound(f"There is no {self.kind} `{self.name[:100]}`. It may have been deleted.")


@contextmanager
def referring(
    backend: StorageBackend, referrer: Address, targets: Sequence[Address]
) -> Iterator[None]:
    """Records that `referrer` needs `targets`, and holds the lock while the caller writes it."""
    if not targets:
        yield
        return
    with backend.lock():
        for target in targets:
            if backend.stat(target.key) is None:
                raise target.missing()
            backend.touch(f"{_folder(target)}/{referrer.kind}.{referrer.name}")
        yield


@contextmanager
def unreferenced(backend: StorageBackend, target: Address) -> Iterator[None]:
    """Holds the lock while the caller deletes `target`, or raises a `Conflict` if it is in use."""
    with backend.lock():
        names = [entry.name for entry in backend.entries(_folder(target))]
        referrers = [Address(*name.split(".", 1)) for name in names if name[0] != "."]
        if users := [referrer for referrer in referrers if _refers(backend, referrer, target)]:
            named = ", ".join(f"the {kind} `{name}`" for kind, name in users[:10])
            more = f" and {len(users) - 10} more" if len(users) > 10 else ""
            raise Conflict(
                f"The {target.kind} `{target.name}` is used by {named}{more}. Delete what uses it "
                "first.",
                code="in_use",
            )
        yield
        for name in names:
            backend.delete(f"{_folder(target)}/{name}")


def _refers(backend: StorageBackend, referrer: Address, target: Address) -> bool:
    if referrer.kind == "alias":
        return read(backend, referrer.key) == target.name.encode()
    return backend.stat(referrer.key) is not None


def _folder(target: Address) -> str:
    return f"references/{target.kind}.{target.name}"
