import errno
import fcntl
import json
import logging
import os
import sys
import tempfile

from nearkin.server import JsonFormatter, _writable_folders
from nearkin.settings import Settings


def test_an_exception_is_logged_without_the_data_in_its_message():
    cell = "private"
    try:
        float(cell)
    except ValueError:
        record = logging.LogRecord("", logging.ERROR, "", 0, "a\nb", (), sys.exc_info())
    line = JsonFormatter().format(record)
    assert "\n" not in line
    assert cell not in line
    assert json.loads(line)["exception"] == "ValueError"
    assert __file__ in json.loads(line)["traceback"][0]


def test_a_start_on_nfs_removes_only_the_folders_of_dead_replicas(tmp_path, monkeypatch):
    def as_on_nfs(descriptor, operation, flock=fcntl.flock):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "An exclusive lock needs a file that is open for writing")
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    settings, dead = Settings(store=tmp_path / "store"), tmp_path / "nearkin-run-dead"
    with _writable_folders(settings) as live:
        dead.mkdir()
        (dead / "lock").touch()
        for folder in (live, dead):
            os.utime(folder, (0, 0))
        monkeypatch.setenv("TMPDIR", str(tmp_path))
        with _writable_folders(settings):
            assert (live.exists(), dead.exists()) == (True, False)
    assert not live.exists()
