"""What the container files promise, as far as that can be checked without an engine."""

import logging
from pathlib import Path

import yaml
from distributed import system
from distributed.worker_memory import parse_memory_limit

from nearkin import server
from nearkin.settings import Settings

SERVICES = yaml.safe_load((Path(__file__).parents[1] / "compose.yaml").read_text())["services"]


def test_a_dask_worker_gets_most_of_its_container_on_a_host_of_many_cores(monkeypatch):
    monkeypatch.setattr(system, "MEMORY_LIMIT", 4 * 2**30)
    command = SERVICES["worker"]["entrypoint"]
    given = command[command.index("--memory-limit") + 1]
    limit = parse_memory_limit(given, nthreads=1, total_cores=16, logger=logging.getLogger())
    assert 3 * 2**30 < limit < 4 * 2**30


def test_a_default_stop_fits_the_grace_period_of_compose_and_of_kubernetes():
    settings, grace = Settings(), int(SERVICES["nearkin-1"]["stop_grace_period"].removesuffix("s"))
    assert settings.drain_delay + settings.drain_timeout + server._EXIT_TIME < min(grace, 30)
