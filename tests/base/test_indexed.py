import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nearkin.base import indexed
from tests.helpers import post


@pytest.mark.parametrize("name", ["knn", "dbscan"])
def test_first_predictions_that_arrive_together_build_one_index(serve, monkeypatch, name):
    path = f"/models/{post(serve(), f'/{name}/fit', data='iris')['model_id']}/predict"
    client, together, built, build = serve(), threading.Barrier(6), [], indexed.Index

    def slow_build(*arguments):
        built.append(arguments)
        time.sleep(0.3)
        return build(*arguments)

    def predict(_):
        together.wait()
        return post(client, path, query=[[5, 3, 1, 0]])

    monkeypatch.setattr(indexed, "Index", slow_build)
    with ThreadPoolExecutor(6) as callers:
        replies = list(callers.map(predict, range(6)))
    assert replies == replies[:1] * 6
    assert len(built) == 1
