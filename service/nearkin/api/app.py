"""The application: its routes, what they share, and its start and end."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp, Receive, Scope, Send

from nearkin.api import openapi
from nearkin.api.encoding import problems
from nearkin.api.middleware.request import RequestMiddleware
from nearkin.api.routes import ROUTERS, predictions
from nearkin.kernels.warmup import warm_up
from nearkin.runtime.executors import REQUEST_THREADS, Runtime
from nearkin.services.jobs import JobRunner
from nearkin.settings import Settings
from nearkin.store import Store

log = logging.getLogger("nearkin")


def create_app(settings: Settings) -> FastAPI:
    app = FastAPIOffline(
        title="Nearkin",
        description=openapi.DESCRIPTION,
        redoc_url=None,
        lifespan=_lifespan,
        swagger_ui_parameters={"defaultModelsExpandDepth": -1, "validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.settings = settings
    app.state.store = Store(settings)
    app.state.runtime = Runtime(settings)
    app.state.ready = threading.Event()
    # One flat list, ahead of the docs' routes, is quicker to search than included routers.
    app.router.routes[:0] = [route for router in ROUTERS for route in router.routes]
    problems.install(app)
    openapi.install(app)
    app.add_middleware(_Express, routes=predictions.router.routes)
    app.add_middleware(RequestMiddleware, settings=settings)
    return app


class _Express:
    """Hands predictions straight to their routes, since the layers between add a fifth to one.

    The shell around this turns their errors into problems.
    """

    def __init__(self, app: ASGIApp, routes: Sequence[Any]) -> None:
        self._app = app
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        for route in self._routes if scope.get("method") == "POST" else ():
            if found := route.path_regex.match(scope["path"]):
                app, scope["route"], scope["path_params"] = route.app, route, found.groupdict()
                break
        await app(scope, receive, send)


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    settings: Settings = app.state.settings
    # Bodies are decoded here, and one that waits for memory must not hold up the small ones.
    decoders = ThreadPoolExecutor(REQUEST_THREADS + settings.max_queue, thread_name_prefix="bodies")
    asyncio.get_running_loop().set_default_executor(decoders)
    threading.Thread(target=_get_ready, args=(app.state.ready,), daemon=True).start()
    app.state.jobs = JobRunner(app.state.store, app.state.runtime.jobs)
    yield
    await asyncio.to_thread(app.state.jobs.drain, settings.drain_timeout)


def _get_ready(ready: threading.Event) -> None:
    try:
        warm_up()
    except Exception:
        log.exception("The kernels could not be made ready")
    else:
        ready.set()
