"""Kills the service 25 times while it stores models, and checks all that it had acknowledged."""

import itertools
import random
import tempfile
import threading
import time
from contextlib import suppress

import httpx

from benchmarks.harness import serving
from benchmarks.tables import blobs

KILLS = 25
ROWS = blobs(20_000, 8)


def run(bench):
    if not bench.wants("kills"):
        return
    bench.table("Kills during writes", "Kills", "Models acknowledged", "That predict the same")
    acknowledged, seeds, rng = {}, itertools.count(), random.Random(0)
    with tempfile.TemporaryDirectory() as store:
        for _ in range(KILLS):
            with serving(store=store) as server:
                writer = threading.Thread(target=_write, args=(server, seeds, acknowledged))
                writer.start()
                time.sleep(rng.uniform(0.1, 0.4))
                server.process.kill()
                writer.join()
        with serving(store=store) as server:
            same = sum(
                server.post("/knn/predict", model_id=model, query=ROWS[:50])["predictions"] == said
                for model, said in acknowledged.items()
            )
    bench.row(KILLS, len(acknowledged), same)
    assert same == len(acknowledged) > 0


def _write(server, seeds, acknowledged):
    with suppress(httpx.TransportError):
        for seed in seeds:
            target = ROWS[:, 0] + seed  # a new model each time
            reply = server.post("/knn/predict", data=ROWS, target=target, query=ROWS[:50])
            acknowledged[reply["model_id"]] = reply["predictions"]
