"""Models that are too large for the cache."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nearkin.runtime.memory import Budget, Reservation, charging
from nearkin.store.cache import Cache
from tests.helpers import post

MIB = 2**20


def fit(client, rows):
    data = np.random.default_rng(0).normal(size=(rows, 20))
    return post(client, "/knn/fit", data=data.tolist(), target=data[:, 0].tolist())["model_id"]


def predict(client, model_id):
    return post(client, f"/models/{model_id}/predict", query=[[0.5] * 20])["predictions"]


def test_a_model_larger_than_the_cache_is_loaded_once(serve, caplog):
    small, large = (fit(serve(), rows) for rows in (10, 5000))
    client = serve(max_cache="1MiB", max_memory="64MiB")
    with ThreadPoolExecutor(4) as callers:
        answers = list(callers.map(lambda id: predict(client, id), [large, small] * 6))
    assert answers == answers[:2] * 6
    store = client.app.state.store
    assert store.cache_misses == 2
    assert store.cache_hits >= 10
    assert "NEARKIN_MAX_CACHE" not in caplog.text
    assert client.delete(f"/models/{large}").status_code == 204
    assert store.models.peek(large) is None


def test_the_log_says_once_that_models_push_each_other_out(serve, caplog):
    models = [fit(serve(), rows) for rows in (2000, 2001)]
    client = serve(max_cache="1MiB")
    for model_id in models * 3:
        predict(client, model_id)
    assert client.app.state.store.cache_misses == 6
    (warning,) = [line for line in caplog.messages if "NEARKIN_MAX_CACHE" in line]
    assert models[0] in warning


def test_work_takes_back_the_memory_of_a_large_value():
    cache, loader = Cache(MIB, budget := Budget(10 * MIB)), Reservation(budget)
    with charging(loader):
        budget.assign(loader, 5 * MIB)
        cache.put("large", "value", "1", 8 * MIB)
    budget.assign(loader, 0)
    budget.assign(other := Reservation(budget), MIB)
    assert cache.get("large", "1") == "value"
    budget.assign(other, 3 * MIB)
    assert cache.get("large", "1") is None


def test_a_shared_part_counts_once_and_until_its_last_holder_goes():
    cache, part = Cache(MIB), object()
    for key in "abc":
        cache.put(key, [part], "1", 1000, [(part, MIB // 2)])
    assert all(cache.get(key, "1") for key in "abc")
    cache.drop("a")
    cache.put("other", "value", "1", MIB * 3 // 4)
    assert [cache.get(key, "1") for key in ("b", "c", "other")] == [None, None, "value"]


def test_many_holders_of_one_part_push_out_only_one_another():
    cache, part = Cache(MIB), object()
    cache.put("other", "value", "1", 1000)
    for number in range(1000):
        cache.put(str(number), [part], "1", 10_000, [(part, 1000)])
    assert cache.get("other", "1") == "value"
    assert [n for n in range(1000) if cache.get(str(n), "1")] == list(range(968, 1000))
