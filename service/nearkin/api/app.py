"""The application: its routes, what they share, and its start and end."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from fastapi_offline import FastAPIOffline

from nearkin import __version__
from nearkin.api import openapi
from nearkin.api.middleware.metrics import Metrics
from nearkin.api.middleware.request import RequestMiddleware
from nearkin.api.middleware.root_path import RootPathMiddleware
from nearkin.api.routes import ROUTERS
from nearkin.kernels.warmup import warm_up
from nearkin.runtime.scheduler import Scheduler
from nearkin.services.jobs import JobRunner
from nearkin.settings import Settings
from nearkin.store import Store

log = logging.getLogger("nearkin")


def create_app(settings: Settings) -> FastAPI:
    """Builds the application. Its `state` holds what the requests of one process share."""
    app = FastAPIOffline(
        title="Nearkin",
        version=__version__,
        description=openapi.DESCRIPTION,
        # One flat list is much quicker to search than included routers.
        routes=[route for router in ROUTERS for route in router.routes],
        docs_url=None,
        redoc_url=None,
        lifespan=_lifespan,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.settings = settings
    app.state.scheduler = Scheduler(settings)
    app.state.store = Store(settings, app.state.scheduler.budget)
    app.state.spooling = asyncio.Lock()
    app.state.ready = threading.Event()
    app.state.drain_deadline = None  # on the monotonic clock, once a signal has come
    app.state.metrics = Metrics()
    openapi.install(app)
    # In place of the default layers, each of which would slow a one-row prediction.
    router = AsyncExitStackMiddleware(app.router)
    app.middleware_stack = RequestMiddleware(router, settings, app.state.metrics)
    if settings.root_path:
        paths = [getattr(route, "path", "/") for route in app.routes]
        app.middleware_stack = RootPathMiddleware(app.middleware_stack, settings.root_path, paths)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    settings: Settings = app.state.settings
    threading.Thread(target=_load_kernels, args=(app.state.ready,), daemon=True).start()
    app.state.jobs = JobRunner(app.state.store, app.state.scheduler)
    with app.state.metrics.following(app.state.scheduler, app.state.jobs, app.state.store):
        yield
    deadline = app.state.drain_deadline or time.monotonic() + settings.drain_timeout
    await asyncio.to_thread(app.state.jobs.drain, deadline - time.monotonic())


def _load_kernels(ready: threading.Event) -> None:
    try:
        warm_up()
    except Exception:
        log.exception("The kernels could not be made ready")
    else:
        ready.set()
