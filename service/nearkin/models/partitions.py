"""A dataset made of `parts`, as a cluster works on it and a model refers to it."""

from collections.abc import Mapping
from dataclasses import dataclass

from nearkin.lazy import lazy
from nearkin.preprocessing.roles import Roles
from nearkin.tables.column import Column
from nearkin.tables.table import digest_of_parts


@dataclass(frozen=True, eq=False)
class Partition:
    """A run of a table's rows that is worked on at once. Local work has just one."""

    roles: Roles  # `ids`, `target` and `sample_weight`, for these rows
    start: int = 0  # its first row in the whole
    number: int = 0
    dataset_id: str = ""


@dataclass(frozen=True, eq=False)
class PartitionedTable:
    """The datasets whose rows make up a table, and the roles that a request gave its columns."""

    parts: tuple[str, ...]
    sizes: tuple[int, ...]  # each part's rows
    roles: Mapping[str, Column | str]

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def digest(self) -> str:
        """Gives a hash of the rows and their roles."""
        roles = sorted((r, v if isinstance(v, str) else [v.digest]) for r, v in self.roles.items())
        return digest_of_parts([*self.parts, repr(roles)])

    @lazy
    def partitions(self) -> list[Partition]:
        """Gives a partition for each part."""
        partitions, start = [], 0
        for number, (id, size) in enumerate(zip(self.parts, self.sizes, strict=True)):
            roles = {
                role: sent if isinstance(sent, str) else sent.excerpt(slice(start, start + size))
                for role, sent in self.roles.items()
            }
            partitions.append(Partition(roles, start, number, id))
            start += size
        return partitions
