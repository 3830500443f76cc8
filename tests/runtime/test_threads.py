import numpy as np
import pytest

from nearkin.errors import Cancelled
from nearkin.runtime.tasks import TaskContext, running, stage
from nearkin.runtime.threads import map_chunks, map_items, run_paced


def test_results_come_in_order_also_when_calls_nest():
    found = map_items(lambda total: map_chunks(lambda *span: span, total, 2), [5, 0, 2])
    assert found == [[(0, 2), (2, 4), (4, 5)], [], [(0, 2)]]


@pytest.mark.parametrize("total", [0, 1, 2, 5000])
def test_paced_chunks_cover_each_item_once(total):
    visits = np.zeros(total, int)
    run_paced(lambda start, stop: np.add.at(visits, np.arange(start, stop), 1), total)
    assert (visits == 1).all()


def test_the_earliest_failure_is_the_one_raised():
    with pytest.raises(KeyError, match="3"):
        map_items(lambda item: {0: 0, 1: 1, 2: 2}[item], range(50))


def test_a_cancel_stops_the_chunks_that_have_not_started():
    task, started = TaskContext(), []

    def work(item):
        started.append(item)
        task.cancelled = True

    with running(task), pytest.raises(Cancelled):
        map_items(work, range(10_000))
    assert len(started) < 1000


def test_stages_nest_into_one_progress():
    task = TaskContext()
    with running(task), stage(0.5, 1.0):
        with stage(0.0, 0.5):
            pass
        assert task.progress == 0.75
    assert task.progress == 1
