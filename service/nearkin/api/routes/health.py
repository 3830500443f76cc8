"""The probes, the metrics, and the interactive docs."""

from importlib.resources import files

from fastapi import APIRouter
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from nearkin.api.encoding.replies import json_reply
from nearkin.api.openapi.schemas import Health
from nearkin.errors import Unavailable
from nearkin.kernels import warmup

router = APIRouter(tags=["Service"])


@router.get("/", include_in_schema=False)
async def root() -> Response:
    """Sends a browser on to the interactive docs."""
    return RedirectResponse("docs")


@router.get("/docs", include_in_schema=False)
def docs() -> Response:
    """Gives the page on which every route can be tried."""
    return HTMLResponse((files("nearkin.api") / "docs.html").read_bytes())


@router.get("/livez", summary="Ask whether the process answers", response_model=Health)
async def livez() -> Response:
    """Answers as long as the process runs, also during its warm-up."""
    return json_reply({"status": "alive"})


@router.get("/readyz", summary="Ask whether the service can predict", response_model=Health)
async def readyz(request: Request) -> Response:
    """Answers 503, and says why, while it starts or stops, or small predictions are held up."""
    if request.app.state.drain_deadline:
        raise Unavailable("The service is stopping.", code="not_ready")
    if not request.app.state.ready.is_set():
        raise Unavailable(warmup.status(), code="not_ready")
    if not request.app.state.scheduler.can_predict():
        raise Unavailable("Small predictions are held up, perhaps by the store.", code="not_ready")
    return json_reply({"status": "ready"})


@router.get(
    "/metrics",
    summary="Read the Prometheus metrics",
    operation_id="metrics",
    response_class=Response,
    responses={200: {"description": "The metrics.", "content": {"text/plain": {}}}},
)
def metrics(request: Request) -> Response:
    """Gives the metrics in Prometheus' text format."""
    return Response(request.app.state.metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
