"""The record that says what the pages of a stored result hold."""

from collections.abc import Sequence
from typing import NamedTuple

from nearkin.models.results import RowResults, concatenate
from nearkin.preprocessing.row_map import RowMap


class Manifest(NamedTuple):
    """Describes one page, or all of a result's."""

    sizes: tuple[int, ...] = ()  # each page's rows; none until all pages are written
    template: RowResults = RowResults(RowMap(0))  # no rows, but every column and all the notes
    ascii: bool = True

    @classmethod
    def of(cls, page: RowResults) -> "Manifest":
        """Describes one page."""
        return cls((page.total,), page.slice(0, 0).compacted(), page.is_ascii())

    @classmethod
    def merged(cls, manifests: Sequence["Manifest"]) -> "Manifest":
        """Describes these pages together."""
        sizes, templates, ascii = zip(*manifests, strict=True)
        return cls(sum(sizes, ()), concatenate(templates), all(ascii))
