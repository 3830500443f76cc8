"""Judges a clustering of any shape by the valleys of density between its clusters."""

import numpy as np

from nearkin.arrays import Floats, Ints, Matrix
from nearkin.search.index import Index
from nearkin.search.metrics import SMALLEST, Metric
from nearkin.selection.cluster_count import unrounded
from nearkin.selection.eps_candidates import DIMENSION_RANK, intrinsic_dimension

_RANKS = (5, 10, 30)  # density is measured over this many neighbours: for thin gaps, and for wide
_LINKS = 10  # of a row, in the graph whose cuts are counted
_CHANCE = 2.0  # standard errors


class Separation:
    """Keeps the neighbours of some distinct rows, in order to judge many labellings."""

    def __init__(self, rows: Matrix, metric: Metric) -> None:
        rows = unrounded(rows, metric)  # the steps of a year or a rating are no valleys
        self._ranks = sorted({min(rank, max(len(rows) // 4, 1)) for rank in _RANKS})
        count = min(_RANKS[-1], len(rows) - 1)
        self._others, self._distances = Index(rows, metric).nearest_others(count)
        from_itself = np.pad(self._distances[:, :DIMENSION_RANK], ((0, 0), (1, 0)))
        self._dimension = intrinsic_dimension(from_itself, rows.shape[1])

    def _depths(self, labels: Ints) -> Floats:
        """Measures the shallowest valley around each cluster, in standard errors.

        It is the log of the cluster's density, at its upper quartile, over that of the densest
        way out of it. A density from k neighbours has a standard error of 1 / sqrt(k) in the log.
        """
        rows, ranks = np.nonzero(labels[:, None] != labels[self._others])
        others = self._others[rows, ranks]
        used, sizes = np.unique_counts(labels)
        quartiles = sizes.cumsum() - sizes + (sizes - 1) / 4  # positions, once sorted by cluster
        depths = np.full(len(used), -np.inf)
        for rank in self._ranks:
            radii = np.maximum(self._distances[:, rank - 1], SMALLEST)
            ways = np.maximum(np.maximum(radii[rows], radii[others]), self._distances[rows, ranks])
            exits = np.full(labels.max() + 1, np.inf)
            for ends in (rows, others):
                np.minimum.at(exits, labels[ends], ways)
            inner = np.interp(quartiles, np.arange(len(radii)), radii[np.lexsort((radii, labels))])
            depths = np.maximum(depths, self._dimension * rank**0.5 * np.log(exits[used] / inner))
        return depths

    def margins(self, labels: Ints, straight: bool = False) -> Floats:
        """Gives how far each cluster's valley is beyond chance, in standard errors.

        Chance leaves wider gaps in a line of rows than in a plane, where there is a way round
        them. A `straight` boundary, such as k-means draws, cannot wind from gap to gap either.
        """
        narrowness = 1 / self._dimension
        return self._depths(labels) - _CHANCE * (narrowness + (narrowness if straight else 1))

    def information(self, labels: Ints, straight: bool = False) -> float:
        """Computes the labels' entropy, in which a cluster with no real valley counts against."""
        shares = np.unique(labels, return_counts=True)[1] / len(labels)
        trust = np.clip(self.margins(labels, straight) / _CHANCE, -1, 1)
        return float(-(shares * np.log(shares)) @ trust)

    def cut(self, labels: Ints) -> float:
        """Computes the normalised cut: the mean share of a cluster's links that lead out of it."""
        leaving = (labels[:, None] != labels[self._others[:, :_LINKS]]).mean(axis=1)
        sizes = np.bincount(labels)
        return float(np.mean(np.bincount(labels, leaving)[sizes > 0] / sizes[sizes > 0]))
