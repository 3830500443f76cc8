"""The columns of some training rows that a filter can name, each read as keys on first use."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nearkin.arrays import Flags
from nearkin.base.contract import Target
from nearkin.filters.filter import ID, Filter
from nearkin.filters.keys import Keys
from nearkin.preprocessing.attributes import Attribute
from nearkin.preprocessing.row_map import RowMap
from nearkin.runtime.event_loop import require_thread
from nearkin.tables.column import Column


@dataclass(frozen=True, eq=False)
class Columns:
    """Holds all that a filter can ask about some training rows."""

    row_map: RowMap
    ids: Column | None  # this and the attributes have the dropped rows too
    attributes: Mapping[str, Column]
    target: Target | None
    _keys: dict[tuple[str, Attribute], Keys] = field(default_factory=dict, init=False)

    def keys(self, name: str, attribute: Attribute) -> Keys:
        """Gives one column of the rows that were not dropped. It is read on first use."""
        if (column := ("" if attribute == ID else name, attribute)) not in self._keys:
            require_thread()
            self._keys[column] = self._read(name, attribute)
        return self._keys[column]

    def passing(self, filter: Filter) -> Flags:
        """Marks the rows that were not dropped and pass the filter's `where`."""
        kept = self.row_map.rows
        flags = np.ones(self.row_map.total if kept is None else len(kept), bool)
        for each in filter.conditions:
            flags &= each.test(self.keys(each.name, each.attribute)).flags()
        return flags

    def _read(self, name: str, attribute: Attribute) -> Keys:
        column = self.ids if attribute == ID else self.attributes.get(name)
        if column is not None:
            return Keys.of(name, column, attribute, self.row_map)
        assert self.target
        if self.target.classes is None:
            return Keys.of(name, Column("number", self.target.values), attribute)
        classes = Keys.of(name, Column.of(self.target.classes), attribute)
        return classes.take(self.target.values.astype(np.int64))
