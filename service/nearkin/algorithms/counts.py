"""The `auto` hook of the algorithms whose only open parameter is the number of clusters."""

from collections.abc import Callable
from typing import Any

from nearkin.base.contract import Choice, P, Training
from nearkin.selection.cluster_count import Memory, Sweep, choose_count


def count_by_silhouette(sweep: Sweep[P], memory: Memory[P]) -> Callable[[Training, P], Choice]:
    """Makes a hook that chooses `n_clusters` if it is `auto`, unless a height cuts the tree."""

    def auto(training: Training, params: Any) -> Choice:
        wanted = params.n_clusters == "auto" and getattr(params, "distance_threshold", None) is None
        return choose_count(training, params, sweep, memory) if wanted else Choice()

    return auto
