"""When k-means sorts its rows again, and how it shares out a step.

As centres drift, a tile comes to straddle clusters. Sorting mends that, at a price, so it is done
whenever the steps since the last sort have cost a few times that price. Costs are counted, in rough
nanoseconds a tile, and not timed. They steer the effort and never a result.
"""

_LARGEST_CHUNK = 2**11  # tiles
_PATIENCE = 3


class Schedule:
    """Keeps count of what k-means' steps cost, to decide when to sort and how to chunk."""

    def __init__(self, width: int, centres: int) -> None:
        self._to_visit, self._to_measure = 60 + 20 * width, 15 + 1.7 * width
        self._to_sort = 600.0 + 80 * width
        self._full_step = self._to_visit + centres * self._to_measure
        self._spent, self._expected = 0.0, self._full_step
        self._to_restart: float | None = 0.0  # the step after a sort, which has no bound gaps

    def wants_sort(self) -> bool:
        """Tells whether the rows should be sorted after the coming step."""
        if self._to_restart is None:
            return False
        # Until the first sort, every step is as dear as a restart.
        patience = _PATIENCE if self._to_restart else 1
        return self._spent + self._expected > patience * (self._to_sort + self._to_restart)

    def chunk(self, tiles: int) -> int:
        """Chooses the tiles per task: worth waking a thread for, yet soon done at the worst."""
        worthwhile = max(tiles / 8, 1e6 / (self._expected + 1))
        return int(min(worthwhile, 5e7 / self._full_step, _LARGEST_CHUNK))

    def note_step(self, visited: float, measured: float) -> None:
        """Records a step, by the share of tiles that it visited and the centres measured a tile."""
        cost = visited * self._to_visit + measured * self._to_measure
        if self._to_restart is None:
            self._to_restart, self._expected = cost, cost / 4
        else:
            self._spent, self._expected = self._spent + cost, cost

    def note_sort(self) -> None:
        """Records that the rows have just been sorted."""
        self._spent, self._expected, self._to_restart = 0.0, self._full_step, None
