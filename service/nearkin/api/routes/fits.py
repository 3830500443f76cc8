"""One route for each algorithm of the registry, and one that chooses among them."""

from typing import Any

from fastapi import APIRouter

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.api import schemas
from nearkin.api.computing import Answer, Call, computing
from nearkin.api.encoding.row_replies import CSV, row_reply, with_labels
from nearkin.base.contract import Algorithm
from nearkin.services.auto_fit import AutoRequest, auto_fit
from nearkin.services.fit import fit
from nearkin.services.requests import FitRequest, fit_request

router = APIRouter(tags=["Fit"])


@computing(
    router,
    "/auto/fit",
    request=AutoRequest,
    reply=schemas.AutoReply,
    example={"data": "iris"},
    also=[CSV],
)
def fit_auto(call: Call, body: AutoRequest) -> Answer:
    """Find the clusters, with an algorithm that is chosen for the table.

    The reply is that of the `algorithm`'s own fit, to which its `params` can be sent. The first
    note says why it was chosen.
    """
    return row_reply(call, auto_fit(call.store, with_labels(call, body)))


def _add_route(algorithm: Algorithm[Any, Any]) -> None:
    @computing(
        router,
        f"/{algorithm.name}/fit",
        request=fit_request(algorithm),
        reply=schemas.fit_reply(algorithm),
        example=algorithm.example,
        also=[CSV] if algorithm.fit_outputs else [],
        name=f"fit_{algorithm.name.replace('-', '_')}",
        summary=algorithm.summary,
    )
    def work(call: Call, body: FitRequest) -> Answer:
        """Fit a model.

        The model is stored under its `model_id`, and the same fit again is answered from the store.
        """
        return row_reply(call, fit(call.store, algorithm, with_labels(call, body)))


for _algorithm in ALGORITHMS.values():
    _add_route(_algorithm)
