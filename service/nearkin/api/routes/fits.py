"""One route for each algorithm of the registry."""

from typing import Any

from fastapi import APIRouter

from nearkin.algorithms.registry import ALGORITHMS
from nearkin.api import schemas
from nearkin.api.computing import Answer, Call, computing
from nearkin.api.encoding.paged_replies import rows_reply
from nearkin.api.encoding.row_replies import CSV
from nearkin.base.contract import Algorithm
from nearkin.services import engine
from nearkin.services.fit import FitRequest, request_class

router = APIRouter(tags=["Fit"])


def _add_route(algorithm: Algorithm[Any, Any]) -> None:
    @computing(
        router,
        f"/{algorithm.name}/fit",
        request=request_class(algorithm),
        reply=schemas.fit_reply(algorithm.name),
        example=algorithm.example,
        also=[CSV] if algorithm.predict else [],
        name=f"fit_{algorithm.name.replace('-', '_')}",
        summary=algorithm.summary,
    )
    def work(call: Call, body: FitRequest) -> Answer:
        """Fit a model.

        The model is stored under its `model_id`, and the same fit again is answered from the store.
        """
        if call.prefers(CSV) and algorithm.predict:  # which is nothing without the labels
            body = body.model_copy(update={"return_labels": True})
        return rows_reply(call, engine.fit(call.store, algorithm, body))


for _algorithm in ALGORITHMS.values():
    _add_route(_algorithm)
