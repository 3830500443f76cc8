"""Small tables, and the fits that show how they were prepared."""

import numpy as np


def split(**columns):
    cells = [np.asarray(values, object).tolist() for values in columns.values()]
    return {"columns": list(columns), "data": list(zip(*cells, strict=True))}


def fit(client, data, **fields):
    return client.post("/knn/fit", json={"data": data, "n_neighbors": 1, **fields}).json()


def predict(client, data, query, **fields):
    body = {"data": data, "query": query, "n_neighbors": 1, "return_neighbors": True, **fields}
    return client.post("/knn/predict", json=body).json()


def distances(client, data, query, **fields):
    """From the one query row to each training row, in the table's order."""
    found = predict(client, data, query, n_neighbors=len(data["data"]), **fields)["neighbors"]
    return np.array(found["distances"][0])[np.argsort(found["indices"][0])]


def with_nulls(matrix):
    return np.where(np.isnan(matrix), None, matrix).tolist()


def gappy(rows):
    random = np.random.default_rng(rows)
    matrix = random.lognormal(size=(rows, 3)) * [1, 100, 0.01]
    matrix[random.random(matrix.shape) < 0.2] = np.nan
    return matrix


def noted(reply):
    return " ".join(reply["notes"])
