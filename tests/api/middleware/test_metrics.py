from tests.helpers import ENDLESS, eventually, outcome, post, scrape
from tests.samples import LINE


def test_the_metrics_follow_jobs_memory_store_and_cache(serve, tmp_path):
    model_id = post(serve(), "/knn/fit", **LINE)["model_id"]
    client = serve(threads=2, max_memory="64MiB", max_store="1MiB")
    for _ in range(3):
        post(client, f"/models/{model_id}/predict", query=[[8]])
    jobs = [
        client.post("/minibatch-kmeans/fit?async=true", json=ENDLESS).headers["location"]
        for _ in range(3)
    ]
    (file,) = (tmp_path / "store" / "models").iterdir()
    expected = {
        "jobs running": 1,
        "jobs queued": 2,
        "queue_length jobs": 2,
        "queue_length requests": 0,
        "work_running jobs": 1,
        "memory_limit_bytes": 2**26,
        "store_bytes": file.stat().st_size,
        "store_limit_bytes": 2**20,
        "cache_misses_total": 1,
    }
    eventually(
        lambda: expected.items() <= (now := scrape(client)).items() and now["memory_reserved_bytes"]
    )
    assert scrape(client)["cache_hits_total"] >= 2
    for job in jobs:
        client.delete(job)
    outcome(client, client.post("/knn/fit?async=true", json=LINE).headers["location"])
    expected = {"jobs_ended_total cancelled": 3, "jobs_ended_total succeeded": 1}
    expected |= {"jobs running": 0, "jobs queued": 0, "memory_reserved_bytes": 0}
    eventually(lambda: expected.items() <= scrape(client).items())
