"""The application: its routes, what they share, and its start and end."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from nearkin.api import openapi, problems
from nearkin.api.routes import ROUTERS
from nearkin.api.shell import Shell
from nearkin.kernels.warmup import warm_up
from nearkin.operations.admission import WORKERS, Admission
from nearkin.operations.jobs import Jobs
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
    app.state.admission = Admission(settings)
    app.state.ready = threading.Event()
    # One flat list, ahead of the docs' routes, is quicker to search than included routers.
    app.router.routes[:0] = [route for router in ROUTERS for route in router.routes]
    problems.install(app)
    openapi.install(app)
    app.add_middleware(Shell, settings=settings)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    settings: Settings = app.state.settings
    # Bodies are decoded here, and one that waits for memory must not hold up the small ones.
    decoders = ThreadPoolExecutor(WORKERS + settings.max_queue, thread_name_prefix="bodies")
    asyncio.get_running_loop().set_default_executor(decoders)
    threading.Thread(target=_get_ready, args=(app.state.ready,), daemon=True).start()
    app.state.jobs = Jobs(app.state.store)
    yield
    await asyncio.to_thread(app.state.jobs.drain, settings.drain_timeout)


def _get_ready(ready: threading.Event) -> None:
    try:
        warm_up()
    except Exception:
        log.exception("The kernels could not be made ready")
    else:
        ready.set()
