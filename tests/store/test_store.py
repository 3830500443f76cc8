"""The store as replicas share it. Each test runs on a folder and on a bucket."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytest

from nearkin.arrays import Floats
from nearkin.errors import Conflict, InvalidInput, NotFound, StoreFull
from nearkin.store import Damaged, cache
from nearkin.store.backend import read

A, B, C = "a" * 32, "b" * 32, "c" * 32


@dataclass(frozen=True)
class Record:
    values: Floats


def put(repository, id, size=3, needs=()):
    repository.put(id, Record(np.arange(float(size))), {"id": id}, needs)


def test_a_record_reaches_another_replica(replica):
    size = 1_200_000  # more than one part of an upload to S3
    put(replica().models, A, size)
    other = replica().models
    assert other.peek(A) is None
    np.testing.assert_array_equal(other.get(A, Record).values, np.arange(size))
    assert other.peek(A) is other.get(A, Record)
    assert other.summary(A) == {"id": A}
    assert 8 * size < other.size(A) < 8 * size + 1000


def test_memory_is_not_trusted_for_a_second(replica, monkeypatch):
    one, two = replica(), replica()
    put(one.models, A)
    two.aliases.put("live", A)
    assert one.models.peek(one.aliases.peek(one.aliases.resolve("live")))
    two.aliases.delete("live")
    two.models.delete(A)
    later = time.monotonic() + 0.9
    monkeypatch.setattr(cache.time, "monotonic", lambda: later)
    assert one.models.peek(A) is None
    assert one.aliases.peek("live") == "live"


def test_get_sees_a_replacement_and_a_deletion_at_once(replica):
    one, two = replica().models, replica().models
    put(one, A, 3)
    put(two, A, 4)
    assert len(one.get(A, Record).values) == 4
    two.delete(A)
    with pytest.raises(NotFound):
        one.get(A, Record)
    with pytest.raises(NotFound):
        one.delete(A)


def test_the_cache_drops_what_was_used_longest_ago(replica, monkeypatch):
    monkeypatch.setattr(cache, "TTL", 60)
    models = replica(max_cache=40_000).models
    put(models, A, 1000)
    put(models, B, 1000)
    models.get(A, Record)
    put(models, C, 1000)
    assert [models.peek(id) is not None for id in (A, B, C)] == [True, False, True]
    assert len(models.get(B, Record).values) == 1000


def test_callers_at_once_share_one_copy(replica):
    put(replica().models, A, 100_000)
    models = replica().models
    with ThreadPoolExecutor(4) as pool:
        records = list(pool.map(lambda _: models.get(A, Record), range(4)))
    assert len({id(record) for record in records}) == 1


def test_paging_survives_deletions_and_foreign_files(replica):
    store = replica()
    for id in "edcba":
        put(store.datasets, id)
    store.backend.write("datasets/.DS_Store", [b"x"])
    first = store.datasets.page(2)
    store.datasets.delete("b")
    rest = store.datasets.page(3, first.next_token)
    assert [summary["id"] for summary in first.summaries + rest.summaries] == list("abcde")
    assert rest.next_token is None
    assert store.models.page(5) == ([], None)
    with pytest.raises(InvalidInput):
        store.datasets.page(2, "../x")


@pytest.mark.parametrize("name", ["../lock", "..", "", "a/b", "a\\b", "a\0", "a\n", "é", "x" * 300])
def test_no_name_leaves_the_store(replica, name):
    store = replica()
    put(store.models, A)
    for call in (store.models.summary, store.datasets.delete, store.aliases.get, store.jobs.get):
        with pytest.raises(NotFound):
            call(name)
    with pytest.raises(InvalidInput):
        store.aliases.put(name, A)


def test_damage_touches_one_id_and_a_new_put_mends_it(replica):
    store = replica()
    put(store.models, A)
    put(store.models, B)
    key = f"models/{A}.safetensors"
    store.backend.write(key, [read(store.backend, key)[:-5]])
    with pytest.raises(Damaged, match=f"{A}.*same fit"):
        store.models.get(A, Record)
    assert store.models.page(5).summaries == [{"model_id": A, "damaged": True}, {"id": B}]
    put(store.models, A)
    assert len(replica().models.get(A, Record).values) == 3


def test_what_is_referred_to_cannot_be_deleted(replica):
    one, two = replica(), replica()
    put(one.datasets, A)
    put(one.datasets, B, needs=[A, A])
    put(one.models, C, needs=[B])
    one.aliases.put("v1.2", C)
    chain = [(two.datasets, A, B), (two.datasets, B, C), (two.models, C, "v1.2")]
    for repository, id, user in chain:
        with pytest.raises(Conflict, match=user):
            repository.delete(id)
    two.aliases.delete("v1.2")
    for repository, id, _ in reversed(chain):
        repository.delete(id)
    with pytest.raises(NotFound, match=A):
        put(one.datasets, B, needs=[A])


def test_an_alias_lets_go_of_its_former_model(replica):
    store = replica()
    put(store.models, A)
    put(store.models, B)
    store.aliases.put("Live", A)
    assert store.aliases.put("before", "LIVE") == A
    store.aliases.put("live", B)
    store.aliases.delete("before")
    store.models.delete(A)
    assert replica().aliases.resolve("Live") == B
    with pytest.raises(NotFound):
        store.aliases.put("live", A)
    with pytest.raises(InvalidInput):
        store.aliases.put(C, B)


def test_no_race_leaves_an_alias_without_its_model(replica):
    one, two = replica(), replica()
    with ThreadPoolExecutor(2) as pool:
        for _ in range(5):
            put(one.models, A)
            naming, deleting = (
                pool.submit(one.aliases.put, "x", A),
                pool.submit(two.models.delete, A),
            )
            failures = {type(naming.exception()), type(deleting.exception())} - {type(None)}
            assert failures in ({NotFound}, {Conflict})
            with suppress(NotFound):
                one.aliases.delete("x")


def test_a_full_store_refuses_only_what_would_grow_it(replica):
    put(replica().models, A, 1000)
    store = replica(max_store=12_000)
    with pytest.raises(StoreFull, match="NEARKIN_MAX_STORE"):
        put(store.datasets, B, 1000)
    with pytest.raises(StoreFull):
        store.jobs.put_result(C, bytes(8000))
    put(store.models, A, 1000)
    store.jobs.put(C, {"status": "failed"})
    assert store.datasets.page(5).summaries == []
    store.models.delete(A)
    put(store.datasets, B, 1000)


def test_jobs_are_shared(replica):
    one, two = replica().jobs, replica().jobs
    one.put(A, {"progress": 0})
    one.put(A, {"progress": 1})
    one.put_result(A, b"\0result")
    assert not one.is_cancelled(A)
    two.cancel(A)
    assert (two.get(A)[0], two.result(A), one.is_cancelled(A)) == (
        {"progress": 1},
        b"\0result",
        True,
    )
    one.put_outcome(A, {"progress": 2})
    one.put(A, {"progress": 1})
    assert two.get(A)[0] == {"progress": 2}
    two.delete(A)
    for call in (one.get, one.result):
        with pytest.raises(NotFound):
            call(A)
