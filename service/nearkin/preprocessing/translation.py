"""Carries points from one fit's matrix into another's, by name and through the caller's units."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.preprocessing.encoders import OneHot, category_key
from nearkin.preprocessing.features import Block, Features
from nearkin.preprocessing.preparation import Preparation
from nearkin.tables.table import fold


class _Changed(NamedTuple):
    """The columns of one category that only the source has, and those that only the target has."""

    in_source: list[int]
    in_target: list[int]


class Translation(NamedTuple):
    """Pairs the columns of two preparations that mean the same."""

    source: Preparation
    target: Preparation
    source_columns: Ints
    target_columns: Ints  # the same columns, in the target's order
    changed: list[_Changed]
    absent: list[str]  # the target's features that the source lacks, or has as another type

    @classmethod
    def between(cls, source: Preparation, target: Preparation) -> "Translation":
        """Pairs features by name, or a bare array's by position, and categories by value."""
        pairs, changed, absent = [], [], []
        for own, other in _counterparts(target.features, source.features):
            if other is None:
                absent.append(own.name)
                continue
            exact = any(getattr(block.encoder, "exact", False) for block in (own, other))
            theirs, ours = _columns(other, exact), _columns(own, exact)
            pairs += [(theirs.pop(key), ours.pop(key)) for key in list(ours) if key in theirs]
            if ours:
                changed.append(_Changed(list(theirs.values()), list(ours.values())))
        source_columns, target_columns = np.array(pairs, np.int64).reshape(-1, 2).T
        return cls(source, target, source_columns, target_columns, changed, absent)

    def apply(self, points: Matrix) -> Matrix:
        """Translates prepared points. A feature that the source lacks gets the target's mean.

        A value that only the source has counts as the values that only the target has, each by its
        share, so a category that was renamed, split or merged stays itself.
        """
        plain, means = self.source.unscale_points(points), self.target.means
        result = np.tile(means, (len(points), 1))
        result[:, self.target_columns] = plain[:, self.source_columns]
        for in_source, in_target in self.changed:
            shares = means[in_target] / (means[in_target].sum() or 1)
            result[:, in_target] = np.outer(plain[:, in_source].sum(axis=1), shares)
        return self.target.scaling.apply(result, result) if self.target.scaling else result

    def stretches(self) -> dict[str, float]:
        """Gives how much more each shared column counts in the source, beside the median one."""
        source = _units(self.source, self.source_columns)
        target = _units(self.target, self.target_columns)
        if not len(varying := np.flatnonzero((source > 0) & (target > 0))):
            return {}
        ratios, names = target[varying] / source[varying], self.source.features.names
        columns = self.source_columns[varying].tolist()
        relative = (ratios / np.median(ratios)).tolist()
        return {names[column]: ratio for column, ratio in zip(columns, relative, strict=True)}


def _units(preparation: Preparation, columns: Ints) -> Floats:
    return preparation.scaling.unit[columns] if preparation.scaling else np.ones(len(columns))


def _counterparts(own: Features, other: Features) -> Iterator[tuple[Block, Block | None]]:
    """Yields each block of `own`, with the block of `other` that is the same feature."""
    blocks = list(other.blocks.values())
    if own.named and other.named:
        folded = {fold(block.name): block for block in blocks}
        found = [other.blocks.get(name) or folded.get(fold(name)) for name in own.columns]
    else:
        found = [*blocks] if len(blocks) == len(own.columns) else [None] * len(own.columns)
        if not (own.named or other.named) and own.table_columns == other.table_columns:
            found = [other.blocks.get(name) for name in own.columns]
    for block, candidate in zip(own.blocks.values(), found, strict=True):
        yield block, candidate if candidate and _encoding(block) == _encoding(candidate) else None


def _encoding(block: Block) -> object:
    """Gives what two blocks must share for their columns to be comparable."""
    encoder = block.encoder
    if isinstance(encoder, OneHot):
        return OneHot
    return encoder.type == "date", block.span.stop - block.span.start, encoder.differing


def _columns(block: Block, exact: bool) -> dict[object, int]:
    """Gives the matrix columns of a block: a category's by value, and any other's by position."""
    columns = range(block.span.start, block.span.stop)
    if not isinstance(block.encoder, OneHot):
        return dict(enumerate(columns))
    values = block.encoder.values
    return dict(zip(values if exact else map(category_key, values), columns, strict=True))
