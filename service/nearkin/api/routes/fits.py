"""One route for each algorithm of the registry, and one that chooses among them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.api.call import Answer, Call
from nearkin.api.computing import computing
from nearkin.api.decoding.validation import Schema
from nearkin.api.encoding.geojson_reply import map_reply, wants_map, without_map
from nearkin.api.encoding.profile_replies import profile_reply, with_profile
from nearkin.api.encoding.row_replies import row_reply, with_labels
from nearkin.api.media_types import CSV, GEOJSON, HTML
from nearkin.api.openapi import schemas
from nearkin.base.clustering import LABELS, ClusteringAlgorithm
from nearkin.base.contract import Algorithm
from nearkin.services.auto_fit import AutoRequest, auto_fit
from nearkin.services.fit import FitOutcome, fit
from nearkin.services.maps import is_mappable
from nearkin.services.models import resolve
from nearkin.services.requests import FitRequest, ProfileFields, can_map, fit_request

router = APIRouter(tags=["Fit"])

_CLUSTERS_AS = (CSV, HTML, GEOJSON)  # the types that a clustering is given in, beside JSON


@computing(
    router,
    "/auto/fit",
    request=AutoRequest,
    reply=schemas.AutoReply,
    example={"data": "iris"},
    also=_CLUSTERS_AS,
)
def fit_auto(call: Call, body: AutoRequest) -> Answer:
    """Find the clusters, with an algorithm that is chosen for the table.

    The reply is that of the `algorithm`'s own fit, to which its `params` can be sent. The first
    note says why it was chosen.
    """
    return _answer(call, body, partial(auto_fit, call.store))


def _add_route(algorithm: Algorithm[Any, Any]) -> None:
    also = [kind for kind in _CLUSTERS_AS if kind != GEOJSON or can_map(algorithm)]
    if not isinstance(algorithm, ClusteringAlgorithm):
        also = [CSV] if algorithm.fit_outputs else []

    @computing(
        router,
        f"/{algorithm.name}/fit",
        request=fit_request(algorithm),
        reply=schemas.fit_reply(algorithm),
        example=algorithm.example,
        also=also,
        name=f"fit_{algorithm.name.replace('-', '_')}",
        summary=algorithm.summary,
    )
    def work(call: Call, body: FitRequest) -> Answer:
        """Fit a model.

        The model is stored under its `model_id`, and the same fit again is answered from the store.
        """
        return _answer(call, body, partial(fit, call.store, algorithm))


def _answer(call: Call, body: Schema, run: Callable[[Schema], FitOutcome]) -> Answer:
    """Runs a fit, and writes its reply in the type that the caller prefers."""
    may_map = getattr(body, "metric", None) in ("haversine", "auto")
    points = getattr(body, "return_points", False)
    implied: dict[str, Any] = {}
    if wants_map(call, may_map, _CLUSTERS_AS) and points:  # a refusal comes before the work
        implied[LABELS.flag] = True
    if isinstance(body, ProfileFields) and call.prefers(CSV, HTML) == HTML:
        implied["return_profile"] = True
    if previous := getattr(body, "previous", None):  # once, as an alias may move meanwhile
        implied["previous"] = resolve(call.store, previous)
    reply, stored, profiled = run(with_labels(call, body.model_copy(update=implied)))
    if profiled:
        reply = with_profile(reply, profiled)
    if wants_map(call, is_mappable(stored), _CLUSTERS_AS):
        return map_reply(call.store, stored, reply.fields, reply.rows if points else None)
    reply = reply._replace(fields=without_map(reply.fields, points))
    return profile_reply(call, reply, profiled) if profiled else row_reply(call, reply)


for _algorithm in ALGORITHMS.values():
    _add_route(_algorithm)
