"""The count of the store's bytes: when it is taken, and who waits for it."""

import threading

import pytest

from nearkin.errors import StoreFull
from nearkin.store import quota as quotas
from nearkin.store.folder import FolderBackend
from nearkin.store.quota import Quota
from tests.helpers import eventually


class SlowListing(FolderBackend):
    """Holds each count, after it has listed the models, while `open_gate` is clear."""

    def __init__(self, path):
        super().__init__(path)
        self.counts, self.open_gate = 0, threading.Event()
        self.open_gate.set()

    def entries(self, folder, after=""):
        if folder == "datasets":
            self.counts += 1
            assert self.open_gate.wait(60)
        return super().entries(folder, after)


@pytest.fixture
def backend(tmp_path):
    return SlowListing(tmp_path)


def write(quota, backend, key, size):
    with quota.reserve(key, size):
        backend.write(key, [bytes(size)])


def test_a_deletion_frees_its_room_without_a_new_count(backend, monkeypatch):
    monkeypatch.setattr(quotas, "_DUTY", 1e-9)
    quota = Quota(backend, 100)
    for key in ("models/a", "results/b", "sheets/c"):
        write(quota, backend, key, 90)
        assert quota.used() == 90
        quota.delete(key)
        quota.delete(key)
    assert (quota.used(), backend.counts) == (0, 1)


def test_small_changes_do_not_wait_for_a_count_and_are_not_lost_in_it(backend, monkeypatch):
    monkeypatch.setattr(quotas, "_DUTY", 1)
    quota = Quota(backend, 10**6)
    write(quota, backend, "models/listed", 500)
    backend.write("models/foreign", [bytes(7)])
    backend.open_gate.clear()
    write(quota, backend, "datasets/early", 20)
    eventually(lambda: backend.counts == 2)
    write(quota, backend, "models/late", 100)
    quota.delete("models/listed")
    assert quota.used() == 120
    backend.open_gate.set()
    eventually(lambda: quota.used() == 127)


def test_a_write_near_the_limit_waits_to_learn_of_other_replicas(backend, monkeypatch):
    monkeypatch.setattr(quotas, "_DUTY", 1)
    quota = Quota(backend, 100)
    write(quota, backend, "models/a", 10)
    backend.write("models/foreign", [bytes(80)])
    with pytest.raises(StoreFull):
        write(quota, backend, "models/b", 20)
    backend.delete("models/foreign")
    write(quota, backend, "models/b", 90)


def test_a_report_never_waits(backend):
    backend.write("models/a", [bytes(5)])
    backend.open_gate.clear()
    quota = Quota(backend, 100)
    assert quota.used() is None
    backend.open_gate.set()
    assert eventually(quota.used) == 5
