"""Who needs which record, so that it is not deleted under them.

A reference is an empty file, `references/<target>/<referrer>`, written before the referrer itself.
It counts only while the referrer bears it out, so a crash leaves nothing to repair. References are
added, and targets deleted, under the store's lock.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from nearkin.errors import Conflict, NotFound
from nearkin.store.backend import Backend, read


class Address(NamedTuple):
    """A stored thing. Its name has been checked, and is safe as a file's."""

    noun: str  # "model", "dataset" or "alias"
    name: str

    @property
    def key(self) -> str:
        if self.noun == "alias":
            return f"aliases/{self.name}"
        return f"{self.noun}s/{self.name}.safetensors"

    def missing(self) -> NotFound:
        return NotFound(f"There is no {self.noun} `{self.name[:100]}`. It may have been deleted.")


@contextmanager
def referring(backend: Backend, referrer: Address, targets: Sequence[Address]) -> Iterator[None]:
    """Write the referrer inside."""
    if not targets:
        yield
        return
    with backend.lock():
        for target in targets:
            if backend.stat(target.key) is None:
                raise target.missing()
            backend.write(f"{_folder(target)}/{referrer.noun}.{referrer.name}", [])
        yield


@contextmanager
def unreferenced(backend: Backend, target: Address) -> Iterator[None]:
    """Delete the target inside."""
    with backend.lock():
        names = [entry.name for entry in backend.entries(_folder(target))]
        referrers = [Address(*name.split(".", 1)) for name in names if name[0] != "."]
        if users := [referrer for referrer in referrers if _refers(backend, referrer, target)]:
            named = ", ".join(f"the {noun} `{name}`" for noun, name in users[:10])
            more = f" and {len(users) - 10} more" if len(users) > 10 else ""
            raise Conflict(
                f"The {target.noun} `{target.name}` is used by {named}{more}. Delete what uses it "
                "first.",
                code="in_use",
            )
        yield
        for name in names:
            backend.delete(f"{_folder(target)}/{name}")


def _refers(backend: Backend, referrer: Address, target: Address) -> bool:
    if referrer.noun == "alias":
        return read(backend, referrer.key) == target.name.encode()
    return backend.stat(referrer.key) is not None


def _folder(target: Address) -> str:
    return f"references/{target.noun}.{target.name}"
