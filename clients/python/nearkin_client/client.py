"""The service's routes as methods. Further keyword arguments are the route's fields."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, Self, cast
from urllib.parse import quote

import httpx
import orjson

from nearkin_client.results import Dataset, Evaluation, Fit, Labels, Prediction, Profile, Tuning
from nearkin_client.session import Session


class Shaped(Protocol):
    """A NumPy array, or a frame or series of pandas or Polars."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Table = Shaped | Sequence[Any] | Mapping[str, Any] | Dataset | os.PathLike[str] | str
Column = Shaped | Sequence[Any] | os.PathLike[str] | str
Model = Fit | Prediction | str  # a result that has a `model_id`, an id, or an alias


class Client:
    """Calls one Nearkin service. Threads may share it.

    `url` and `api_key` default to the variables NEARKIN_URL and NEARKIN_API_KEY. A busy service is
    waited for up to `retry_for` seconds. `progress` defaults to true in a terminal or a notebook.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float | None = None,
        retry_for: float = 60,
        progress: bool | None = None,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        url = url or os.environ.get("NEARKIN_URL") or "localhost:8000"
        key = (api_key or os.environ.get("NEARKIN_API_KEY", "")).strip()
        http = httpx.Client(
            base_url=url if "://" in url else f"http://{url}",
            headers={"authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout, connect=10),
            transport=transport,
        )
        self._session = Session(http, retry_for, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections."""
        self._session.http.close()

    def fit(
        self, algorithm: str, data: Table, *, previous: Model | None = None, **fields: Any
    ) -> Fit:
        """Fits a model. `algorithm` is as in the routes: "auto", "knn", "kmeans" and so on."""
        if previous is not None:
            fields["previous"] = _id_of(previous)
        return Fit.of(self._post(_path(algorithm, "fit"), data=data, **fields))

    def predict(self, model: Model, query: Table, **fields: Any) -> Prediction:
        """Predicts new rows with any stored model."""
        return Prediction.of(self._post(_model_path(model, "predict"), query=query, **fields))

    def knn_predict(
        self, data: Table, target: Column | None, query: Table, **fields: Any
    ) -> Prediction:
        """Fits k-NN and predicts in one call."""
        reply = self._post("/knn/predict", data=data, target=target, query=query, **fields)
        return Prediction.of(reply)

    def transform(self, model: Model, query: Table, **fields: Any) -> list[list[float] | None]:
        """Measures the distance from each row to each cluster's centre."""
        reply = self._post(_model_path(model, "transform"), query=query, **fields)
        return cast(list[list[float] | None], reply["center_distances"])

    def update(self, model: Model, data: Table | None = None, **fields: Any) -> Fit:
        """Makes a model that has also seen `data`, or that lacks the ids in `remove`."""
        return Fit.of(self._post(_model_path(model, "update"), **_sent(data=data), **fields))

    def evaluate(
        self, data: Table | None = None, *, model: Model | None = None, **fields: Any
    ) -> Evaluation:
        """Scores labels, predictions or a model, or cross-validates, as the fields say."""
        named = _sent(data=data, model_id=None if model is None else _id_of(model))
        return Evaluation.of(self._post("/evaluate", **named, **fields))

    def tune(
        self, algorithm: Literal["knn", "kmeans", "dbscan"], data: Table, **fields: Any
    ) -> Tuning:
        """Tries a range of `n_neighbors`, `n_clusters` or `eps`, and gives the best."""
        return Tuning.of(self._post(_path(algorithm, "tune"), data=data, **fields))

    def labels(
        self, model: Model, offset: int = 0, limit: int | None = None, **fields: Any
    ) -> Labels:
        """Reads the labels or the outlier scores of the training rows."""
        window = _sent(offset=offset, limit=limit, **fields)
        return Labels.of(self._get(_model_path(model, "labels"), **window))

    def profile(self, model: Model, data: Table, **fields: Any) -> Profile:
        """Says what sets each cluster apart in `data`: the training rows, or new ones."""
        return Profile.of(self._post(_model_path(model, "profile"), data=data, **fields))

    def report(self, model: Model, data: Table, **fields: Any) -> bytes:
        """Gives the profile as one HTML page, with pictures and scores."""
        path = _model_path(model, "profile")
        return self._session.compute(path, {"data": data, **fields}, "text/html").content

    def plot(self, model: Model, format: Literal["png", "svg"] = "png", **fields: Any) -> bytes:
        """Draws a stored model."""
        headers = {"accept": {"png": "image/png", "svg": "image/svg+xml"}[format]}
        path = _model_path(model, "plot")
        return self._session.send("GET", path, params=fields, headers=headers).content

    def geojson(self, model: Model, return_points: bool = False) -> dict[str, Any]:
        """Gives a haversine clustering's outlines and centres, as a GeoJSON FeatureCollection."""
        query, headers = {"return_points": return_points}, {"accept": "application/geo+json"}
        reply = self._session.send("GET", _model_path(model), params=query, headers=headers)
        return cast(dict[str, Any], orjson.loads(reply.content))

    def model(self, model: Model) -> Fit:
        """Gives the reply of the model's fit, without its per-row lists."""
        return Fit.of(self._get(_model_path(model)))

    def models(self) -> Iterator[dict[str, Any]]:
        """Lists the stored models."""
        return self._pages("models")

    def delete_model(self, model: Model) -> None:
        """Deletes a model, unless an alias points at it."""
        self._session.send("DELETE", _model_path(model))

    def upload(self, data: Table | None = None, **fields: Any) -> Dataset:
        """Keeps a table for later calls. Instead of `data`, send `blobs` or `parts`."""
        return Dataset.of(self._post("/datasets", **_sent(data=data), **fields))

    def dataset(self, dataset: Dataset | str) -> Dataset:
        """Describes a stored or built-in dataset."""
        return Dataset.of(self._get(_dataset_path(dataset)))

    def datasets(self) -> Iterator[dict[str, Any]]:
        """Lists the stored datasets."""
        return self._pages("datasets")

    def delete_dataset(self, dataset: Dataset | str) -> None:
        """Deletes a dataset, unless something refers to it."""
        self._session.send("DELETE", _dataset_path(dataset))

    def set_alias(self, name: str, model: Model) -> None:
        """Points a name at a model."""
        self._session.send("PUT", _path("aliases", name), json={"model_id": _id_of(model)})

    def alias(self, name: str) -> str:
        """Gives the id of the model that the name stands for."""
        return str(self._get(_path("aliases", name))["model_id"])

    def delete_alias(self, name: str) -> None:
        """Deletes a name, and keeps its model."""
        self._session.send("DELETE", _path("aliases", name))

    def _post(self, path: str, /, **fields: Any) -> Any:
        return orjson.loads(self._session.compute(path, fields).content)

    def _get(self, path: str, /, **query: Any) -> Any:
        return orjson.loads(self._session.send("GET", path, params=query).content)

    def _pages(self, kind: str) -> Iterator[dict[str, Any]]:
        page = self._get(_path(kind))
        yield from page[kind]
        while token := page["next_page_token"]:
            page = self._get(_path(kind), page_token=token)
            yield from page[kind]


def _sent(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _id_of(model: Model) -> str:
    id = model if isinstance(model, str) else model.model_id
    if not id:
        raise ValueError("This model was not stored, so it has no id. Fit it with store=True.")
    return id


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def _model_path(model: Model, *action: str) -> str:
    return _path("models", _id_of(model), *action)


def _dataset_path(dataset: Dataset | str) -> str:
    return _path("datasets", dataset if isinstance(dataset, str) else dataset.dataset_id)
