"""The service that one would write in an afternoon: FastAPI in front of scikit-learn."""

import sys
from contextlib import contextmanager

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.cluster import DBSCAN, KMeans
from sklearn.metrics import silhouette_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.harness import free_port, running

app = FastAPI()
classifier = KNeighborsClassifier()


class Query(BaseModel):
    query: list[list[float]]


class Request(BaseModel):
    data: list[list[float]]
    query: list[list[float]] = []
    target: list[int] = []
    labels: list[int] = []
    init: list[list[float]] = []
    n_clusters: int = 0
    eps: float = 0.5


@app.post("/read")
def read(request: Request) -> dict[str, int]:
    return {"n_samples": len(np.array(request.data))}


@app.post("/knn/fit")
def fit_knn(request: Request) -> None:
    classifier.fit(request.data, request.target)


@app.post("/predict/threaded")
def predict_in_a_thread(request: Query) -> dict[str, list[int]]:
    return {"predictions": classifier.predict(request.query).tolist()}


@app.post("/predict/inline")
async def predict_on_the_loop(request: Query) -> dict[str, list[int]]:
    return predict_in_a_thread(request)


@app.post("/knn/predict")
def fit_and_predict(request: Request) -> dict[str, list[int]]:
    jobs = (
        -1 if len(request.query) > 1000 else None
    )  # threads cost a small request more than they save
    model = KNeighborsClassifier(n_jobs=jobs).fit(request.data, request.target)
    return {"predictions": model.predict(request.query).tolist()}


@app.post("/kmeans/fit")
def fit_kmeans(request: Request) -> dict[str, list[int]]:
    model = KMeans(request.n_clusters, init=request.init or "k-means++", random_state=0)
    return {"labels": model.fit_predict(request.data).tolist()}


@app.post("/dbscan/fit")
def fit_dbscan(request: Request) -> dict[str, list[int]]:
    jobs = -1 if len(request.data) > 1000 else None
    return {"labels": DBSCAN(request.eps, n_jobs=jobs).fit_predict(request.data).tolist()}


@app.post("/evaluate")
def evaluate(request: Request) -> dict[str, dict[str, float]]:
    return {"scores": {"silhouette": silhouette_score(request.data, request.labels)}}


@contextmanager
def plain_service():
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", f"{__name__}:app", "--port", str(port)]
    with running([*command, "--no-access-log"], port, "/openapi.json") as server:
        yield server
