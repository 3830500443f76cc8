"""Pictures of stored models."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.requests import Request
from starlette.responses import Response

from nearkin.api import openapi
from nearkin.api.call import Call
from nearkin.api.computing import NegotiatedRoute
from nearkin.api.decoding.validation import NO_OTHER_FIELDS
from nearkin.api.encoding.picture_reply import picture_reply
from nearkin.api.openapi import ModelId
from nearkin.api.work import respond
from nearkin.models.versions import with_sample
from nearkin.plots.canvas import PNG, SVG
from nearkin.services import pictures
from nearkin.services.models import named_model
from nearkin.services.pictures.axes import Layout

router = APIRouter(tags=["Models"], route_class=NegotiatedRoute)

Axis = Annotated[str | None, Query(description="A feature; by default `layout` decides.")]
_LAYOUT = (
    "How rows of many columns are flattened: onto two principal `components`, or so that "
    "`neighbors` stay together, as in UMAP. `auto` takes the second where the first shows little."
)


@router.get(
    "/models/{model_id}/plot",
    summary="Draw a model",
    response_class=Response,
    responses=openapi.replies(None, [PNG, SVG]),
    dependencies=NO_OTHER_FIELDS,
)
async def plot_model(
    request: Request,
    model_id: ModelId,
    kind: pictures.Kind = "clusters",
    x: Axis = None,
    y: Axis = None,
    layout: Annotated[Layout, Query(description=_LAYOUT)] = "auto",
) -> Response:
    """Draws the model as a PNG, or as an SVG by `Accept`.

    `clusters` shows the rows with their centres and noise, or a k-NN model's target. `history` is
    for k-means, `dendrogram` for AGNES, DIANA and HDBSCAN, and `silhouette` for any clustering.
    `weights` shows how much each column counts.
    """

    def work(call: Call) -> Response:
        stored = with_sample(named_model(call.store, model_id))
        drawing = pictures.drawing_of(stored, kind, x, y, layout)
        return picture_reply(drawing, call.prefers(SVG, default=PNG) or PNG)

    return await respond(request, work)
