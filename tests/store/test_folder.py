"""Crashes, full disks and old age."""

import errno
import os
import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np
import pytest

from nearkin.arrays import Floats
from nearkin.errors import StoreFull, Unavailable
from nearkin.settings import Settings
from nearkin.store import Store

DAY = 86400

# Forks a writer 50 times and kills each one mid-stream. A writer prints what was acknowledged.
KILLER = """
import dataclasses, itertools, os, random, signal, sys, time
import numpy as np
from nearkin.settings import Settings
from nearkin.store import Store

Record = dataclasses.make_dataclass("Record", [("values", object)])
settings = Settings(store=sys.argv[1], threads=1)
random.seed(0)
for life in range(50):
    started, starting = os.pipe()
    if not (writer := os.fork()):
        store = Store(settings)
        for count in itertools.count(1000 * life):
            store.models.put(str(count), Record(np.full(30_000, count)), {})
            os.write(1, b"%d " % count)
            store.models.put("shared", Record(np.full(30_000, count)), {})
            store.aliases.put("latest", str(count))
            os.write(starting, b".")
    os.close(starting)
    os.read(started, 1)
    time.sleep(random.uniform(0, 0.01))
    os.kill(writer, signal.SIGKILL)
    os.waitpid(writer, 0)
"""


@dataclass(frozen=True)
class Record:
    values: Floats


def open_store(path, **settings):
    return Store(Settings(store=path, threads=1, **settings))


def test_fifty_kills_lose_nothing_that_was_acknowledged(tmp_path):
    acknowledged = subprocess.check_output(
        [sys.executable, "-c", KILLER, tmp_path],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        text=True,
    ).split()
    store = open_store(tmp_path)
    found = {path.stem for path in (tmp_path / "models").iterdir()} - {"shared"}
    assert len(acknowledged) >= 50
    assert found >= {*acknowledged, store.aliases.get("latest")}
    for id in found:
        assert (store.models.get(id, Record).values == int(id)).all()
    assert np.ptp(store.models.get("shared", Record).values) == 0
    assert sum(draft.stat().st_size for draft in (tmp_path / "drafts").iterdir()) == 0


def test_a_file_is_synced_before_its_rename_and_its_folder_after(tmp_path, monkeypatch):
    backend, path, synced = open_store(tmp_path).backend, tmp_path / "new/file", []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    backend.write("new/file", [b"x"])
    assert synced == [
        (path.stat().st_ino, False),
        (tmp_path.stat().st_ino, False),
        (path.parent.stat().st_ino, True),
    ]


def test_a_starting_replica_spares_a_write_in_progress(tmp_path):
    def chunks():
        yield bytes(100_000)
        open_store(tmp_path)
        yield b"end"

    open_store(tmp_path).backend.write("file", chunks())
    assert (tmp_path / "file").stat().st_size == 100_003


def test_a_full_disk_keeps_the_old_record_readable_and_deletable(tmp_path, monkeypatch):
    open_store(tmp_path).models.put("a", Record(np.ones(2)), {})
    store, fsync = open_store(tmp_path), os.fsync

    def no_space(descriptor):
        if os.path.isdir(descriptor):  # noqa: PTH112
            return fsync(descriptor)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(StoreFull, match="disk is full"):
        store.models.put("a", Record(np.ones(3)), {})
    assert len(store.models.get("a", Record).values) == 2
    assert not any((tmp_path / "drafts").iterdir())
    store.models.delete("a")


def test_a_file_in_place_of_the_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match="NEARKIN_STORE"):
        open_store(tmp_path / "file")


def test_expiry_counts_from_the_last_use_and_spares_what_is_referred_to(tmp_path):
    store = open_store(tmp_path)
    for id in ("idle", "used", "named"):
        store.models.put(id, Record(np.ones(1)), {"id": id})
    store.aliases.put("live", "named")
    store.jobs.put("old", {})
    store.jobs.put_result("old", b"")
    for path in tmp_path.rglob("*"):
        os.utime(path, (time.time() - 9 * DAY,) * 2)
    open_store(tmp_path).models.get("used", Record)  # before expiry is switched on

    def left_after(expire_after):
        open_store(tmp_path, expire_after=expire_after).expire()
        return [summary["id"] for summary in store.models.page(9).summaries]

    assert left_after(None) == left_after("10d") == ["idle", "named", "used"]
    assert left_after("1w") == ["named", "used"]
    assert not [*(tmp_path / "jobs").iterdir(), *(tmp_path / "results").iterdir()]
